"""`check` and `profile` show the counts of GPU kernels, and `fuzz` draws them."""

import pytest

from pyhalide.fuzzing.candidates import Programs
from pyhalide.fuzzing.plan import Plan
from pyhalide.strategies._choices import Recorded


@pytest.mark.parametrize("words", ["check --engine vm", "profile --engine reference"])
def test_the_counts_of_a_kernel(command, tmp_path, words):
    lines = ["import pyhalide as hl", 'x, t, f = *hl.vars("x t"), hl.Func("f")', "f[x] = x"]
    (tmp_path / "k.py").write_text("\n".join([*lines, "f.gpu_tile(x, t, 32)"]))
    name, flags = words.split(" ", 1)
    assert "Occupancy 50%" in command(f"{name} k.py:f --size 64 {flags}").ok.out
    (kernel,) = command(f"{name} k.py:f --size 64 {flags} --json").ok.json["kernels"]
    (store,) = kernel["accesses"]
    assert (kernel["blocks"], store["location"]["line"], store["transactions"]) == (2, 3, 8)


def test_fuzz_draws_gpu_schedules_if_it_is_asked_to(command):
    assert ".gpu_" in str(Programs(Plan(gpu=True)).draw(Recorded(0)))
    assert command("fuzz --gpu --count 1 --jobs 1 --engine vm").ok
    assert "--gpu was on" in command("fuzz --count 1 --jobs 1 --engine vm").err
