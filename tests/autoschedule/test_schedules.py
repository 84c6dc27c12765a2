"""The search finds what good hand schedules do, and its schedules suit any size."""

import re

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import Settings
from pyhalide.lower import loop_nest
from tests.autoschedule import pipelines
from tests.autoschedule.pipelines import assert_right, best, bind, estimated, func, x, y


def nest_of(pipeline):
    return loop_nest(internals.frozen(pipeline))


def test_a_costly_producer_slides_in_parallel_strips():
    pipeline = pipelines.stencils()
    source = best(pipeline).source
    assert re.search(r"across\.store_at\(down, \w+\)\.compute_at\(down, \w+\)", source)
    assert ".parallel(" in source and "recomputed" not in nest_of(pipeline)
    bind(pipeline, (15, 13))
    assert_right(pipeline, [11, 5])


@pytest.mark.parametrize("into_output", [False, True])
def test_a_matrix_product_gets_a_tile_of_registers_and_a_packed_operand(into_output):
    pipeline = pipelines.product(into_output)
    candidate = best(pipeline)
    features = candidate.featurization
    busiest = features.rows[np.argmax(features.weights * features.rows[:, 0])]
    row = dict(zip(features.formula.features, busiest, strict=True))
    assert 8 <= row["unrolled_copies"] <= 12 and row["dense_stores"] == row["spills"] == 0
    assert re.search(r"image\w*_copy\.compute_at", candidate.source)
    assert ("rfactor([])" in candidate.source) == into_output
    bind(pipeline, (3, 7), (9, 3))
    assert_right(pipeline, [9, 7])


def test_a_packed_input_stays_free_for_other_pipelines():
    source, k = pipelines.image(hl.Int(32), 1024, 1024), hl.RDom([(0, 1024)])
    outputs = [func("dot", (x, y), source[x, y]) for _ in range(2)]
    for dot in outputs:
        dot[x, y] += func("left", (x, y), source[x, y] + 1)[k.x, y] * source[k.x, x]
        assert "image_copy.compute_" in best(estimated(dot, 1024, 1024), beam_size=1).source
    data = np.arange(3 * 1024, dtype=np.int32).reshape(3, 1024) % 7
    source.set(data)
    for dot in outputs:
        assert np.array_equal(dot.realize([3, 3], engine="vm"), data[:, :3] + (data + 1) @ data.T)
    plain = func("plain", (x, y), source[x, y])
    assert np.array_equal(plain.realize([3, 3], engine="vm"), data[:, :3])
    before = nest_of(outputs[1])
    hl.strategies.Schedule.reset(outputs[0])
    assert "image_im" in before and nest_of(outputs[1]) == before
    assert "image_im" not in nest_of(outputs[0])


def test_an_input_is_not_packed_for_a_func_that_has_to_stay_inlined():
    source, k = pipelines.image(hl.Int(32), 1024, 1024), hl.RDom([(0, 1024)])
    flipped = func("flipped", (x, y), hl.select(x != 1, source[y, x], hl.undef(hl.Int(32))))
    only = func("only", (x, y), 0)
    only[x, y] += flipped[x, k.x] * (y + k.x)
    best(estimated(only, 1024, 1024), beam_size=1)
    source.set(np.ones((2, 1024), np.int32))
    assert np.asarray(only.realize([2, 1], engine="vm")).tolist() == [[1023 * 512, 0]]


def test_an_input_is_not_packed_for_a_reader_that_a_param_may_turn_off():
    source, k = pipelines.image(hl.Int(32), 1024, 1024), hl.RDom([(0, 1024)])
    dot = func("dot", (x, y), 0)
    dot[x, y] += source[k.x, y] * source[k.x, x]
    out = func("out", (x, y), hl.select(hl.Param(hl.Bool(), "is_on", False), dot[x, y], 0))
    out[x, y] += source[y, x]
    assert "image_copy" not in best(estimated(out, 1024, 1024), beam_size=1).source
    source.set(np.array([[1, 2], [3, 4]], np.int32))
    assert np.asarray(out.realize([2, 2], engine="vm")).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("is_func_first", [False, True])
def test_an_input_may_be_read_both_directly_and_as_a_func(is_func_first):
    source, k = pipelines.image(hl.Int(32), 1024, 1024), hl.RDom([(0, 1024)])
    first, second = (hl.Func(source), source)[:: 1 if is_func_first else -1]
    left = func("left", (x, y), first[x, y] + 1)
    pipeline = estimated(func("dot", (x, y), hl.sum(left[k.x, y] * second[k.x, x])), 1024, 1024)
    assert "image_im.compute_" in best(pipeline, beam_size=1).source
    data = np.arange(3 * 1024, dtype=np.int32).reshape(3, 1024) % 7
    source.set(data)
    assert np.array_equal(pipeline.realize([3, 3], engine="vm"), (data + 1) @ data.T)


def test_a_histogram_is_cut_into_parallel_pieces():
    pipeline = pipelines.histogram()
    source = best(pipeline).source
    assert "rfactor([(r_y, piece)])" in source and "parallel(piece)" in source
    bind(pipeline, (3, 70))
    assert_right(pipeline, [256])


def test_a_sum_gets_both_pieces_and_lanes():
    pipeline = pipelines.total()
    source = best(pipeline).source
    assert re.search(r"rfactor\(\[\(\w+, piece\), \(\w+, lane\)\]\)", source)
    assert "parallel(piece)" in source and "vectorize(lane" in source
    bind(pipeline, (77,))
    hl.check(pipeline, [], reference=False, engines=["vm"]).raise_if_failed()


def test_floats_keep_their_order_if_that_is_asked_for():
    assert "rfactor" not in best(pipelines.total(), disable_rfactor=True).source
    assert "rfactor" not in best(pipelines.total(hl.strict_float)).source
    strict = pipelines.AVX2.with_feature(hl.TargetFeature.StrictFloat)
    assert "rfactor" not in pipelines.total().autoschedule(None, strict).schedule_source


def test_a_scan_along_rows_has_a_row_in_each_lane():
    pipeline = pipelines.row_scan()
    source = best(pipeline).source
    assert "reorder_storage(y, x)" in source
    assert re.search(r"scan\.update\(0\).*vectorize\(yi", source)
    bind(pipeline, (6, 11))
    assert_right(pipeline, [6, 11])


def test_unrolled_channels_do_not_fix_their_number():
    pipeline = pipelines.channels()
    assert re.search(r"split\(c, c, ci, 3, guard\).*unroll\(ci\)", best(pipeline).source, re.DOTALL)
    bind(pipeline, (10, 2, 4))
    assert_right(pipeline, [9, 2, 4])


@pytest.mark.parametrize(
    ("build", "shapes", "sizes"),
    [
        (pipelines.stencils, [(1104, 158)], [1100, 150]),
        (pipelines.product, [(20, 70), (150, 20)], [150, 70]),
        (pipelines.row_scan, [(100, 300)], [100, 300]),
    ],
)
def test_random_schedules_are_right_over_many_tiles(build, shapes, sizes):
    pipeline = build()
    planner = Planner(pipeline, pipelines.AVX2, Settings(parallelism=4, disable_rfactor=True))
    bind(pipeline, *shapes)
    unscheduled = np.asarray(pipeline.realize(sizes, engine="vm"))
    for seed in range(4):
        with planner.applied(planner.draw(FORMULA, seed, wildness=1)):
            assert np.array_equal(pipeline.realize(sizes, engine="vm"), unscheduled)


def test_an_upsampling_knows_where_its_output_starts_and_takes_other_starts():
    source = pipelines.image(hl.Float(32), 1000, 1000)
    doubled = func("doubled", (x, y), source[x / 2, y])
    pipeline = estimated(func("out", (x, y), doubled[x, y] + 1), 2000, 1000)
    assert "out.specialize(" in best(pipeline).source
    bind(pipeline, (12, 3))
    for start in (0, 1):
        out = hl.Buffer(np.zeros((2, 19), np.float32))
        out.set_min([start, 0])
        assert_right(pipeline, out)
    assert "specialize" not in best(pipelines.row_scan()).source


def test_a_short_rdom_has_code_for_its_estimate_and_takes_other_extents():
    source, taps = pipelines.image(hl.Float(32), 1008, 1000), hl.Param(hl.Int(32), "taps")
    taps.set(3)
    r = hl.RDom([(0, taps)])
    pipeline = estimated(func("out", (x, y), hl.sum(source[x + r.x, y])), 1000, 1000)
    assert "rvars()[0].extent == 3" in best(pipeline).source
    bind(pipeline, (14, 2))
    for count in (3, 5):
        taps.set(count)
        assert_right(pipeline, [9, 2])


def test_the_totals_of_a_short_axis_get_vectors_that_need_no_mask():
    left, right = pipelines.image(hl.Float(32), 64, 3), pipelines.image(hl.Float(32), 24, 64)
    k = hl.RDom([(0, 64)])
    pipeline = estimated(func("out", (x, y), hl.sum(left[k.x, y] * right[x, k.x])), 24, 3)
    target = hl.Target("x86-64-linux-avx-avx2-avx512")
    features = best(pipeline, target, disable_rfactor=True).featurization
    busiest = features.rows[np.argmax(features.weights * features.rows[:, 0])]
    row = dict(zip(features.formula.features, busiest, strict=True))
    assert row["masked_vectors"] == row["dense_stores"] == 0 and row["lanes"] == 8


def costly(value):
    return hl.sin(hl.sin(value))


def test_a_func_whose_box_would_leave_the_input_stays_inlined():
    def build(extent):
        source = hl.ImageParam(hl.Float(32), 1, "source")
        source.set(np.ones(extent, np.float32))
        skewed = func("skewed", (x, y), costly(source[x - y + 1000]))
        band = func("band", (x, y), sum(skewed[x + y + i, y] for i in range(8)))
        return estimated(band, 200, 200)

    assert "skewed" in best(build(2000)).source
    pipeline = build(1207)
    assert "skewed" not in best(pipeline).source
    assert np.asarray(pipeline.realize([200, 200], engine="vm")).shape == (200, 200)


def skewed_sums(extent):
    """`band` reads a parallelogram of a reduction, and `out` is an ordinary stencil of `band`."""
    source, k = hl.ImageParam(hl.Float(32), 1, "source"), hl.RDom([(0, 3)])
    source.set(np.arange(extent, dtype=np.float32))
    wave = func("wave", x, costly(x))
    skewed = func("skewed", (x, y), hl.f32(0))
    skewed[x, y] += source[x - y + k.x] * wave[x]
    band = func("band", (x, y), skewed[x + y, y] + skewed[x + y + 1, y])
    return func("out", (x, y), costly(band[x, y] + band[x, y + 1]))


@pytest.mark.parametrize("target", ["host", "host-opencl"])
@pytest.mark.parametrize("estimate", [20, 2000], ids=["its own size", "another size"])
def test_a_reduction_whose_box_would_leave_the_input_stays_inlined(estimate, target):
    out = skewed_sums(23)
    source = out.autoschedule([estimate, estimate], hl.Target(target)).schedule_source
    assert "skewed" not in source and "wave.compute_root()" in source
    assert re.search(r"(?m)^out\..*(vectorize|gpu_threads)", source)
    hl.check(out, [20, 4], engines=["vm"]).raise_if_failed()


def test_inputs_bound_for_a_smaller_run_still_do_for_it():
    """At the estimated size the clamp hides what storing `folded` adds."""
    source = hl.ImageParam(hl.Float(32), 1, "source")
    source.set(np.ones(9, np.float32))
    folded = func("folded", (x, y), costly(source[hl.clamp(x - y, 0, 100)]))
    out = func("out", (x, y), sum(folded[x + y + i, y] for i in range(8)))
    assert "folded" not in out.autoschedule([2000, 2000]).schedule_source
    hl.check(out, [2, 4], engines=["vm"]).raise_if_failed()


def test_a_small_input_does_not_keep_an_ordinary_stencil_inlined():
    pipeline = pipelines.stencils()
    bind(pipeline, (15, 13))
    assert "across.store_at" in best(pipeline).source


def test_a_func_that_data_could_read_anywhere_stays_inlined_and_a_table_does_not():
    source = pipelines.image(hl.Int(32), 100_000)
    anywhere, table = func("anywhere", x, costly(x)), func("table", x, costly(x))
    pipeline = estimated(func("out", x, anywhere[source[x]] + table[source[x] & 255]), 100_000)
    schedule = best(pipeline).source
    assert "table.compute_root()" in schedule and "anywhere" not in schedule
    bind(pipeline, (5,))
    assert_right(pipeline, [5])


def test_a_func_with_undef_stays_inlined_so_that_its_stores_are_skipped():
    some = func("some", x, hl.select(x % 2 == 0, costly(x), hl.undef(hl.Float(32))))
    pipeline = estimated(func("out", (x, y), some[x]), 1000, 1000)
    assert "some" not in best(pipeline).source
    cells = np.full((1, 2), 7, np.float32)
    pipeline.realize(cells, engine="vm")
    assert cells.tolist() == [[0, 7]]


@pytest.mark.parametrize(
    "guarded",
    [lambda i: hl.unsafe_promise_clamped(i, 0, 15), lambda i: hl.require(i < 16, i & 15, "big")],
    ids=["promise", "require"],
)
def test_a_promise_or_requirement_is_not_tried_between_the_points_that_are_read(guarded):
    def build(step):
        positions = hl.Buffer(np.tile(np.array([3, 1 << 28], np.int32), 2048))
        table = hl.Buffer(np.ones(16, np.float32))
        found = func("found", x, table[guarded(positions[x])])
        wave = func("wave", x, costly(found[x]))
        return estimated(func("out", x, sum(wave[2 * x + step * k] for k in range(9))), 2000)

    pipeline = build(step=2)
    assert "compute_" not in best(pipeline).source
    assert_right(pipeline, [10])
    assert "wave.compute_" in best(build(step=1)).source


def test_a_bound_is_kept_and_keeps_its_effect():
    inner = func("inner", x, x * 2).bound(x, 0, 8)
    pipeline = estimated(func("out", x, inner[x]), 8)
    assert "inner.compute_" in best(pipeline).source
    with pytest.raises(hl.HalideError, match="do not cover"):
        pipeline.realize([9], engine="vm")


def test_no_allocation_is_over_the_limit():
    sparse = func("sparse", (x, y), costly(x + y))
    reads = (sparse[x * 100 + i, y * 100] for i in range(0, 400, 100))
    pipeline = estimated(func("out", (x, y), sum(reads)), 1000, 1000)
    assert "sparse.compute_root" not in best(pipeline).source


def test_a_long_chain_needs_no_deep_stack():
    last = func("step", x, hl.f32(x))
    for _ in range(400):
        last = func("step", x, last[x + 1] * 2)
    assert "vectorize" in best(estimated(last, 1000), beam_size=1).source


def test_a_gradient_gets_parallel_pieces():
    source, gain = pipelines.image(hl.Float(32), 2000, 2000), pipelines.image(hl.Float(32), 3)
    r = hl.RDom([(0, 2000), (0, 2000)])
    scaled = func("scaled", (x, y), sum(source[x + i, y] * gain[i] for i in range(3)))
    loss = func("loss", (), hl.sum(scaled[r.x, r.y] ** 2))
    schedule = best(estimated(hl.propagate_adjoints(loss)[gain], 3)).source
    assert "rfactor" in schedule and "parallel(" in schedule


def test_what_an_extern_stage_reads_keeps_its_rows_dense():
    turned, out = func("turned", (x, y), pipelines.image(hl.Float(32), 64, 64)[y, x]), hl.Func()
    out.define_extern(lambda region, values: values, [turned], hl.Float(32), 2)
    planner = Planner(estimated(out, 64, 64))
    for seed in range(8):
        assert "turned.compute_root().reorder_st" not in planner.draw(FORMULA, seed, 1).source
