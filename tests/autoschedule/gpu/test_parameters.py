"""Each of Anderson2021's parameters has its effect."""

import math
import re

import pytest

import pyhalide as hl
from pyhalide.autoschedule.gpu import pricing
from pyhalide.autoschedule.gpu.formula import FORMULA
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import settings_for
from pyhalide.strategies import Schedule
from tests.autoschedule import pipelines
from tests.autoschedule.campaign import nest_of
from tests.autoschedule.gpu.test_gpu_schedules import schedule
from tests.autoschedule.gpu.workloads import TARGET
from tests.autoschedule.pipelines import estimated, func, image, x, y


def chain(length=1):
    latest = image(hl.Float(32), 1100, 1100)
    for number in range(length):
        costly = func(f"costly_{number}", (x, y), hl.sin(latest[x, y]))
        latest = func(f"mean_{number}", (x, y), sum(costly[x + i, y + i] for i in range(4)))
    return estimated(latest, 1024, 1024)


def test_halides_way_gives_source_that_makes_the_schedule_again():
    hl.load_plugin("autoschedule_anderson2021")
    params = hl.AutoschedulerParams("Anderson2021", {"parallelism": 80})
    first, second, third = (pipelines.stencils() for _ in range(3))
    source = first.apply_autoscheduler(hl.Target("host-cuda"), params).schedule_source
    exec(source, {"pipeline": second})
    results = third.autoschedule(target=TARGET, time_limit=None)
    assert results.autoscheduler_params.name == "Anderson2021"
    assert "gpu_block" in nest_of(first) and nest_of(first) == nest_of(second) == nest_of(third)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"memory_limit": 5}, "unknown keys: 'memory_limit'"),
        ({"for_gpu": 0}, "unknown keys: 'for_gpu'"),
        ({"search_space_options": "112"}, "four digits"),
        ({"partial_schedule_path": "nest.txt"}, "can't be read"),
        ({"active_warp_limit": 0}, "at least 1"),
        ({"num_passes": 1.5}, "whole number"),
        ({"weights_path": __file__}, "weights in .*test_parameters.py: It is damaged"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_pipeline_unscheduled(parameters, message):
    with pytest.raises(hl.HalideError, match=message):
        (pipeline := chain()).autoschedule(target=TARGET, **parameters)
    assert Schedule.of(pipeline) == Schedule()


def test_a_size_that_nothing_gives_is_named():
    with pytest.raises(hl.HalideError, match=r'Output "ramp.*" has no estimate'):
        (ramp := func("ramp", x, x)).autoschedule(target=TARGET)
    assert Schedule.of(ramp) == Schedule()


def test_the_tightest_limits_still_leave_a_schedule():
    limits = ("shared_memory_sm_limit_kb", "active_block_limit", "active_warp_limit")
    nothing = {"shared_memory_limit_kb": 0, "stack_factor": 0, "random_dropout": 0}
    _, kernels = schedule(pipelines.histogram(), **dict.fromkeys(limits, 1), **nothing)
    assert kernels and all(k["threads_per_block"] <= 32 and not k["shared_bytes"] for k in kernels)


def test_stencils_whose_margins_need_a_larger_block_share_a_kernel():
    assert len(schedule(chain(2), beam_size=4)[1]) == 1


@pytest.mark.parametrize(
    ("options", "placement"),
    [
        ("0000", r"compute_root\(\)"),
        ("0001", r"compute_root\(\)"),
        ("0010", None),
        ("0100", r"compute_at\(mean_0, x\).store_in\(hl.MemoryType.GPUShared"),
        ("1000", r"compute_at\(mean_0, xt\).store_in\(hl.MemoryType.Register"),
    ],
)
def test_the_search_space_can_be_narrowed(options, placement):
    source, _ = schedule(chain(), search_space_options=options)
    assert re.search(rf"costly_0\.{placement}", source) if placement else "costly" not in source


def test_the_limits_of_a_multiprocessor_are_kept():
    (usual,) = schedule(chain())[1]
    assert usual["shared_bytes"] > 1024 and usual["threads_per_block"] > 64
    for limit in ("shared_memory_limit_kb", "shared_memory_sm_limit_kb"):
        assert all(kernel["shared_bytes"] <= 1024 for kernel in schedule(chain(), **{limit: 1})[1])
    _, kernels = schedule(chain(), active_warp_limit=2)
    assert all(kernel["threads_per_block"] <= 64 for kernel in kernels)
    for kernel in schedule(chain(), active_block_limit=1)[1]:
        assert kernel["occupancy_percent"] == 100 * -(-kernel["threads_per_block"] // 32) / 64


def test_without_subtiling_a_thread_takes_one_point():
    _, (kernel,) = schedule(pipelines.product(), disable_subtiling=1)
    assert kernel["serial_points"] == 1


@pytest.mark.parametrize(("factor", "is_local"), [(0.95, True), (0, False)])
def test_local_memory_is_limited(factor, is_local):
    source, r = image(hl.UInt(8), 1000, 64), hl.RDom([(0, 64)])
    counts = func("counts", (x, y), 0)
    counts[hl.i32(source[y, r.x] % 4), y] += 1
    pipeline = estimated(func("out", y, counts[0, y] * counts[3, y]), 1000)
    text, _ = schedule(pipeline, search_space_options="1000", stack_factor=factor)
    assert ("MemoryType.Stack" in text) == is_local


def test_freezing_leaves_only_the_costliest_funcs_free_to_join_a_kernel():
    def joined(**parameters):
        source, _ = schedule(chain(2), search_space_options="0101", beam_size=1, **parameters)
        return source.count("GPUShared")

    assert 0 < joined(freeze_inline_compute_root=1) <= math.log2(4) < joined()


def test_sampling_and_a_deadline_cost_fewer_tilings(monkeypatch):
    def effort(deadline=math.inf, **parameters):
        rows, row_of = [], pricing.row_of
        with monkeypatch.context() as patch:
            patch.setattr(pricing, "row_of", lambda *given: rows.append(1) or row_of(*given))
            planner = Planner(chain(1), TARGET, settings_for("Anderson2021", parameters))
            return planner.best(FORMULA, deadline=deadline)[0].seconds, len(rows)

    seconds, rows = effort(beam_size=4)
    for quicker in ({"randomize_tilings": 1}, {"deadline": 0}):
        found, fewer = effort(beam_size=4, **quicker)
        assert fewer < rows and found < 3 * seconds
