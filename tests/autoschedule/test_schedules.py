"""The search finds what good hand schedules do, and its schedules suit any size."""

import re

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals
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
    assert re.search(r"image_im\w*\.compute_at", candidate.source)
    assert ("rfactor([])" in candidate.source) == into_output
    bind(pipeline, (3, 7), (9, 3))
    assert_right(pipeline, [9, 7])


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
