"""What Anderson2021 makes of some typical pipelines, and of awkward ones."""

from collections import Counter

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.autoschedule.costs import Featurization
from pyhalide.autoschedule.gpu.formula import FORMULA
from tests.autoschedule import campaign, pipelines
from tests.autoschedule.gpu.workloads import TARGET, assert_within_limits, kernels_of
from tests.autoschedule.pipelines import bind, c, estimated, func, image, x, y


def schedule(pipeline, **parameters):
    """Its source, and the features of each kernel, consumers first."""
    results = pipeline.autoschedule(target=TARGET, **parameters)
    rows = Featurization.from_bytes(bytes(results.featurization), FORMULA).rows
    assert_within_limits(pipeline)
    return results.schedule_source, [dict(zip(FORMULA.features, r, strict=True)) for r in rows]


def checked(pipeline, sizes):
    report = hl.check(pipeline, sizes, engines=[], progress=False)
    report.raise_if_failed()
    return report.kernels


def test_a_costly_stencil_is_one_kernel_whose_loads_are_coalesced():
    source = image(hl.Float(32), 3008, 2008)
    costly = func("costly", (x, y), hl.sin(source[x, y]))
    taps = (costly[x + i, y + j] for i in range(3) for j in range(3))
    pipeline = estimated(func("out", (x, y), sum(taps)), 3000, 2000)
    text, (kernel,) = schedule(pipeline)
    assert "costly.compute_at(out, x).store_in(hl.MemoryType.GPUShared)" in text
    assert kernel["coalescing_percent"] > 75 and kernel["bank_efficiency_percent"] > 75
    bind(pipeline, (39, 7))
    assert checked(pipeline, [37, 5])[0].shared_bytes == kernel["shared_bytes"]


def test_a_transpose_goes_through_a_padded_shared_tile():
    source = image(hl.Float(32), 4096, 4096)
    _, (kernel,) = schedule(estimated(func("out", (x, y), source[y, x]), 4096, 4096))
    assert kernel["coalescing_percent"] == 100 and kernel["shared_requests"]
    assert not kernel["bank_conflicts"]


@pytest.mark.parametrize("into_output", [False, True])
def test_a_product_keeps_a_tile_of_totals_and_its_operands_in_registers(into_output):
    pipeline = pipelines.product(into_output)
    text, (kernel, *_) = schedule(pipeline)
    assert kernel["serial_points"] >= 8 and ".in_(" in text
    lowered = kernels_of(pipeline)[-1]
    statements = list(ir.substatements(lowered.body))
    own = {stmt.memory for stmt in statements if isinstance(stmt, ir.Allocate)}
    nodes = (n for n in ir.postorder(lowered.body) if isinstance(n, ir.Load | ir.Store))
    indices = [node.index for node in nodes if node.memory in own]
    assert len(own) >= 2 and all(isinstance(index, ir.Const) for index in indices)
    bind(pipeline, (3, 9), (5, 3))
    checked(pipeline, [5, 9])


def test_a_histogram_has_a_shared_one_for_each_block():
    pipeline = pipelines.histogram()
    pipeline.outputs()[0].bound(x, 0, 256)
    text, kernels = schedule(pipeline)
    assert ".rfactor(" in text and any(kernel["shared_atomic_turns"] for kernel in kernels)
    bind(pipeline, (37, 3))
    checked(pipeline, [256])


def test_a_long_sum_is_shared_out():
    pipeline = pipelines.total()
    text, kernels = schedule(pipeline)
    assert text.count(".rfactor(") == 2
    assert max(kernel["blocks"] * kernel["threads_per_block"] for kernel in kernels) >= 2048
    bind(pipeline, (70,))
    checked(pipeline, [])


@pytest.mark.parametrize(
    ("make", "parameters"),
    [(pipelines.histogram, {"disable_rfactor": 1}), (lambda: pipelines.total(hl.strict_float), {})],
)
def test_a_reduction_that_must_keep_its_order_does(make, parameters):
    text, _ = schedule(make(), **parameters)
    assert "rfactor" not in text and "atomic" not in text


def test_a_scan_along_rows_is_stored_by_columns():
    pipeline = pipelines.row_scan()
    text, _ = schedule(pipeline)
    assert "reorder_storage(y, x)" in text
    bind(pipeline, (9, 5))
    checked(pipeline, [9, 5])


def test_storage_in_a_kernel_does_not_trust_the_estimate_of_a_param():
    source, reach = image(hl.Float(32), 3008, 2000), hl.Param(hl.Int(32), "reach", 1)
    costly = func("costly", (x, y), hl.sin(source[x, y]))
    taps = (costly[x + i * reach, y] for i in range(5))
    pipeline = estimated(func("out", (x, y), sum(taps)), 3000, 2000)
    schedule(pipeline)
    reach.set(9)
    bind(pipeline, (41, 2))
    checked(pipeline, [5, 2])


def test_an_interleaved_input_may_be_mirrored():
    source = hl.ImageParam(hl.Float(32), 2, "source")
    source.dim(0).set_stride(hl.Expr())
    source.set(hl.Buffer(np.ones((40, 30), np.float32), reverse_axes=False))
    edged = hl.BoundaryConditions.mirror_image(source)
    pipeline = estimated(func("out", (x, y), edged[x - 1, y] + edged[x + 1, y]), 3000, 2000)
    schedule(pipeline, beam_size=1)
    checked(pipeline, [5, 2])


def test_more_than_three_dimensions_and_very_many_rows_fit_the_grid():
    n = hl.Var("n")
    source = image(hl.UInt(8), 64, 20_000_000, 1, 1)
    text, _ = schedule(
        estimated(func("out", (x, y, c, n), source[x, y, c, n]), 64, 20_000_000, 1, 1),
        disable_subtiling=1,
    )
    assert ".gpu_blocks(block)" in text


def test_one_element_and_several_outputs_with_reductions():
    source = image(hl.Int(32), 500)
    r = hl.RDom([(0, source.width())])
    least, sums = func("least", (), hl.minimum(source[r.x])), func("sums", x, 0)
    sums[x] += source[r.x] * x + least[()]
    pipeline = hl.Pipeline([least, sums.set_estimates([(0, 100)])])
    schedule(pipeline)
    bind(pipeline, (7,))
    checked(pipeline, [hl.Buffer(np.zeros((), np.int32)), hl.Buffer(np.zeros(5, np.int32))])


def test_a_func_that_prints_stays_on_the_host():
    source = image(hl.Int(32), 5000)
    loud = func("loud", x, hl.print_when(source[x] < 0, source[x], "is negative"))
    pipeline = estimated(func("out", x, loud[x] * 2), 5000)
    text, _ = schedule(pipeline)
    assert "\nloud.compute_root()\n" in text
    assert not any(kernel.has & ir.Has.INVOKE for kernel in kernels_of(pipeline))


def test_generated_programs_get_schedules_that_check_passes():
    schedules = ("gpu-searched", "gpu-drawn")
    reached = sum((campaign.examine(seed, (), schedules) for seed in (2, 8, 12, 13)), Counter())
    assert reached.keys() >= {"RDoms", "compute_at", "compute_root", "unroll"}
