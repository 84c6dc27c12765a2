"""`check` and `profile` show the counts of GPU kernels, and `fuzz` draws them."""

import pytest

from pyhalide.fuzzing.candidates import Programs
from pyhalide.fuzzing.plan import Checks, Plan
from pyhalide.fuzzing.trials import draw, script_of
from pyhalide.strategies._choices import Recorded


@pytest.mark.parametrize(
    "words", ["check --engine vm", "profile --engine reference", "profile --engine vm --runs 1"]
)
def test_the_counts_of_a_kernel(command, tmp_path, words):
    lines = ["import pyhalide as hl", 'x, t, f = *hl.vars("x t"), hl.Func("f")', "f[x] = x"]
    (tmp_path / "k.py").write_text("\n".join([*lines, "f.gpu_tile(x, t, 32)"]))
    name, flags = words.split(" ", 1)
    assert "Occupancy 50%" in command(f"{name} k.py:f --size 64 {flags}").ok.out
    (kernel,) = command(f"{name} k.py:f --size 64 {flags} --json").ok.json["kernels"]
    (store,) = kernel["accesses"]
    assert (kernel["blocks"], store["location"]["line"], store["transactions"]) == (2, 3, 8)


def test_profile_counts_at_a_smaller_size_than_it_times(command, tmp_path, monkeypatch):
    monkeypatch.setattr("pyhalide.oracle._kernel_sample._AFFORDABLE", 0.01)
    lines = ["import pyhalide as hl", 'x, c, t, f = *hl.vars("x c t"), hl.Func("f")', "f[x, c] = x"]
    (tmp_path / "k.py").write_text("\n".join([*lines, "f.bound(c, 0, 3).gpu_tile(x, t, 32)"]))
    found = command("profile k.py:f --size 100000x3 --engine vm --runs 1 --json").ok.json
    (width, channels), (kernel,) = found["kernels_size"], found["kernels"]
    assert width < 100000 and (channels, kernel["blocks"]) == (3, 3 * width // 32)
    monkeypatch.setattr("pyhalide.oracle._kernel_sample._AFFORDABLE", -1)
    assert "--engine reference" in command("profile k.py:f --size 64x3 --engine vm --runs 1").ok.out


def test_fuzz_gives_halide_a_device_for_gpu_schedules(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PYHALIDE_FLOATS", "strict")  # so that what `draw` sets is undone
    pytest.importorskip("halide")
    pytest.importorskip("pyopencl")
    plan = Plan(checks=Checks(False, (), "halide"), gpu=True)
    assert "opencl" in script_of(plan, draw(plan, 1)[0], plan.checks).splitlines()[-1]
    lines = ["import pyhalide as hl", 'x, f = hl.Var("x"), hl.Func("f")', "f[x] = x"]
    (tmp_path / "k.py").write_text("\n".join(lines))
    words = (
        "fuzz k.py:f --size 64 --gpu --against halide --count 1 --jobs 1 --engine vm --timeout 1000"
    )
    assert command(f"{words} --json").ok.json["counts"]["passed"] == 1


def test_fuzz_draws_gpu_schedules_if_it_is_asked_to(command):
    assert ".gpu_" in str(Programs(Plan(gpu=True)).draw(Recorded(0)))
    assert command("fuzz --gpu --count 1 --jobs 1 --engine vm").ok
    assert "--gpu was on" in command("fuzz --count 1 --jobs 1 --engine vm").err
