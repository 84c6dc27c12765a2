"""Random programs that Halide gets wrong, each cut down to the few lines that show it."""

import pytest

from conformance.api.support import buffer, listed

pytestmark = pytest.mark.scheduled


def squares(hl):
    x, f = hl.Var("x"), hl.Func("squares")
    f[x] = x * x + 1000
    return x, f


@pytest.mark.peer_fails("its window leaves a value uncomputed")
def test_a_window_whose_near_edge_is_clamped(hl):
    x, f = squares(hl)
    out = hl.Func("out")
    out[x] = f[hl.max(x, 0)] + f[x + 1] * 3
    f.compute_at(out, x).store_root()
    assert listed(out.realize([3])) == [4003, 4013, 4031]


@pytest.mark.peer_fails("its window takes in values that were never computed")
def test_a_producer_beside_a_vectorized_window(hl):
    x, f = squares(hl)
    window, out = hl.Func("window"), hl.Func("out")
    window[x] = f[x]
    out[x] = window[x]
    out.unroll(x, 2)
    window.compute_at(out, x).store_root().vectorize(x, 2)
    f.compute_at(out, x)
    assert listed(out.realize([3])) == [1000, 1001, 1004]


@pytest.mark.peer_fails("it drops the stage, and reports nothing")
def test_a_bounded_extent_that_is_less_than_a_shifted_tile(hl):
    x, f = squares(hl)
    copy, out = hl.Func("copy"), hl.Func("out")
    copy[x] = f[x]
    out[x] = copy[x]
    copy.compute_root()
    f.compute_at(copy, x).bound_extent(x, 1)
    f.split(x, hl.Var("xo"), hl.Var("xi"), 2, hl.TailStrategy.ShiftInwards)
    assert listed(out.realize([3])) == [1000, 1001, 1004]


@pytest.mark.peer_fails("it leaves out the last point")
def test_a_blend_over_a_shifted_split_that_is_fused_again(hl):
    x, f = squares(hl)
    xo, xi, fused, out = hl.Var("xo"), hl.Var("xi"), hl.Var("fused"), hl.Func("out")
    out[x] = f[x]
    f.compute_root().split(x, xo, xi, 5, hl.TailStrategy.ShiftInwards).fuse(xo, xi, fused)
    f.vectorize(fused, 8, hl.TailStrategy.RoundUpAndBlend)
    assert listed(out.realize([7])) == [1000, 1001, 1004, 1009, 1016, 1025, 1036]


@pytest.mark.peer_fails("it stores the components in turn")
def test_a_tuple_is_updated_at_once_under_predicated_loads(hl):
    x, pair, out = hl.Var("x"), hl.Func("pair"), hl.Func("out")
    pair[x] = (x + 1, x + 2)
    pair[x] = (pair[x][0] * 10 + pair[x][1], pair[x][1] * 10 + pair[x][0])
    out[x] = pair[x][0] * 100 + pair[x][1]
    pair.update().unroll(x, 3, hl.TailStrategy.PredicateLoads)
    assert listed(out.realize([2])) == [1221, 2332]


@pytest.mark.ours_only("Halide reads the input that is not there yet, and crashes")
def test_inferring_an_input_that_is_read_at_one_of_its_own_values(hl):
    image, out = hl.ImageParam(hl.Int(32), 1, "image"), hl.Func("out")
    out[()] = image[image[1] % 2 + 1]
    out.infer_input_bounds([])
    assert (image.get().dim(0).min(), image.get().dim(0).extent()) == (1, 2)
    image.set(buffer(hl, [5, 7, 9]))
    assert out.realize([])[()] == 9


@pytest.mark.peer_fails("it trims the loop by the first value, and keeps the last term")
def test_the_minimum_of_terms_that_rise(hl):
    x, r, out = hl.Var("x"), hl.RDom([(0, 2)]), hl.Func("out")
    out[x] = hl.minimum(x + r.x * 3)
    assert listed(out.realize([3])) == [0, 1, 2]


@pytest.mark.peer_fails("it has an internal error, and under some GPU schedules a wrong count")
def test_a_predicate_that_reads_an_inlined_func_with_an_update(hl):
    x, r = hl.Var("x"), hl.RDom([(0, 4)])
    doubled, counts = hl.Func("doubled"), hl.Func("counts")
    doubled[x] = x
    doubled[x] += x
    r.where(doubled[r.x] % 3 != 0)
    counts[x] = 0
    counts[doubled[r.x] % 2] += 1
    assert listed(counts.realize([2])) == [2, 0]
