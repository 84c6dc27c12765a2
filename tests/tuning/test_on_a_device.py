"""`pyhalide tune` with a GPU in the target."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.autoschedule.gpu.formula import FORMULA
from pyhalide.autoschedule.model import load_weights
from pyhalide.engines.devices import device_for
from pyhalide.tuning.answer import right_answer
from pyhalide.tuning.bench import Bench
from pyhalide.tuning.plan import Plan
from pyhalide.tuning.subject import Subject
from tests.autoschedule.pipelines import func, x, y


@pytest.fixture(autouse=True)
def device(opencl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HL_JIT_TARGET", "host-opencl")


def ramp():
    return hl.Pipeline(func("ramp", (x, y), x + 3 * y))


def test_it_times_kernels_and_trains_the_gpus_model(command, script):
    script("""
        ramp = hl.Func("ramp")
        ramp[x, y] = x + 3 * y
    """)
    line = "tune p.py:ramp --size 64x8 --count 3 --jobs 1 --timeout 600 --json"
    printed = command(line).ok.json
    assert (printed["candidates"], printed["failures"]) == (3, [])
    weights = Path(printed["folder"], "weights.json")
    assert load_weights(FORMULA, weights).timings == 3
    assert ".gpu_blocks(" in Path(printed["schedule"]).read_text()
    runpy.run_path(printed["schedule"], {"pipeline": (tuned := ramp())})
    assert np.asarray(tuned.realize([5, 2])).tolist() == [[0, 1, 2, 3, 4], [3, 4, 5, 6, 7]]
    assert ".gpu_blocks(" in ramp().autoschedule([64, 8], weights_path=weights).schedule_source
    with pytest.raises(hl.HalideError, match="other features"):
        ramp().autoschedule([64, 8], hl.Target("host"), weights_path=weights)


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [("HL_GPU_DEVICE", "99", "HL_GPU_DEVICE"), ("HL_JIT_TARGET", "host-metal", "(?i)metal")],
)
def test_no_device_is_refused_before_any_folder_is_made(
    command, script, monkeypatch, variable, value, words
):
    script('ramp = hl.Func("ramp"); ramp[x] = x')
    monkeypatch.setenv(variable, value)
    assert re.search(words, command("tune p.py:ramp --size 64").refusal)
    assert not [*Path().glob("tune-*")]


def test_copies_are_no_part_of_a_timing(monkeypatch):
    photo = hl.Buffer(np.arange(64, dtype=np.int32), "photo")
    doubled = hl.Pipeline(func("doubled", x, photo[x] * 2))
    plan = Plan.of(doubled, [64], 2, 60)
    source = doubled.autoschedule([64]).schedule_source
    monkeypatch.setattr("pyhalide.api.context._uses_of_name", {})  # a Subject clears it
    bench = Bench(plan, right_answer(Subject(plan)))
    bench.compile(source)
    bench.run(source)
    assert bench.objection(source) is None
    copies = []
    for name in ("read", "write"):
        monkeypatch.setattr(device_for("OpenCL"), name, lambda *_, name=name: copies.append(name))
    bench.race([source], 2, 0)
    assert copies == ["write"]
