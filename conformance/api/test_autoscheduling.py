"""An autoscheduler is loaded, named and given its parameters as in Halide."""

from pathlib import Path

import numpy as np
import pytest

from conformance.api.support import buffer, listed


def load(hl, name):
    """Halide needs the path of a plugin, unless its folder is one that the system searches."""
    stem = f"autoschedule_{name.lower()}"
    hl.load_plugin(str(next(Path(hl.__file__).parent.glob(f"*/*{stem}.*"), stem)))


@pytest.mark.scheduled
@pytest.mark.parametrize("name", ["Adams2019", "Mullapudi2016", "Li2018"])
def test_an_autoscheduler_schedules_in_place_and_says_what_it_did(hl, name):
    load(hl, name)
    values = buffer(hl, np.arange(66) ** 2)
    x, step, bend = hl.Var("x"), hl.Func("step"), hl.Func("bend")
    step[x] = values[x + 1] - values[x]
    bend[x] = step[x + 1] - step[x]
    bend.set_estimate(x, 0, 64)
    pipeline, target = hl.Pipeline(bend), hl.get_jit_target_from_environment()
    results = pipeline.apply_autoscheduler(
        target, hl.AutoschedulerParams(name, {"parallelism": "2"})
    )
    assert isinstance(results, hl.AutoSchedulerResults)
    assert (results.target, results.autoscheduler_params.name) == (target, name)
    assert ".vectorize(" in results.schedule_source
    assert listed(pipeline.realize([64])) == [2] * 64


@pytest.mark.scheduled
@pytest.mark.parametrize("target", ["host", "host-cuda"])
@pytest.mark.parametrize(
    ("name", "extra", "heeds_the_gpu"),
    [
        ("Li2018", {}, True),
        ("Mullapudi2016", {}, False),
        ("Mullapudi2016", {"experimental_gpu_schedule": "1"}, True),
    ],
)
def test_which_autoschedulers_use_the_targets_gpu(hl, name, extra, heeds_the_gpu, target):
    load(hl, name)
    x, ramp = hl.Var("x"), hl.Func("ramp")
    ramp[x] = x
    ramp.set_estimate(x, 0, 100_000)
    params = hl.AutoschedulerParams(name, extra)
    source = hl.Pipeline(ramp).apply_autoscheduler(hl.Target(target), params).schedule_source
    assert ("gpu" in source) == (heeds_the_gpu and target != "host")
