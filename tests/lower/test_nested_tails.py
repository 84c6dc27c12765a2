"""Splits of splits, where one's tail reaches into the tiles of the other."""

import numpy as np
import pytest

import pyhalide as hl
from tests.lower.helpers import stores

x, y, xo, xi = hl.Var("x"), hl.Var("y"), hl.Var("xo"), hl.Var("xi")
Tail = hl.TailStrategy


def copy_of_ramp():
    ramp, out = hl.Func("ramp"), hl.Func("out")
    ramp[x] = x + 1
    out[x] = ramp[x]
    return ramp, out


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_spare_tile_without_loads_does_not_shift_back_over_real_points(size):
    ramp, out = copy_of_ramp()
    middle, last = out, hl.Func("last")
    last[x] = middle[x]
    ramp.compute_root()
    middle.compute_root().split(x, xo, xi, 2, Tail.GuardWithIf).vectorize(xi, 4)
    middle.parallel(xo, 2, Tail.PredicateLoads)
    assert stores(last, [size])[last.name()] == size


@pytest.mark.parametrize("inner", [Tail.GuardWithIf, Tail.ShiftInwardsAndBlend, Tail.ShiftInwards])
@pytest.mark.parametrize("outer", [Tail.RoundUp, Tail.PredicateLoads])
def test_a_factor_that_divides_still_holds_back_the_tail_of_its_outer_half(inner, outer):
    if outer is Tail.PredicateLoads and inner is not Tail.GuardWithIf:
        outer = Tail.RoundUpAndBlend
    ramp, out = copy_of_ramp()
    out.unroll(x, 2)
    ramp.store_root().compute_at(out, x).vectorize(x, 2, inner).unroll(x, 2, outer)
    assert stores(out, [4])[out.name()] == 4


def test_a_point_that_is_not_stored_does_not_read_its_own_func():
    total, r = hl.Func("total"), hl.RDom([(0, 1)])
    total[x] = x
    total[x] += x + r.x
    update = total.update().split(x, xo, xi, 2, Tail.GuardWithIf)
    update.split(xi, xi, y, 5, Tail.ShiftInwardsAndBlend).allow_race_conditions().parallel(xo)
    out = hl.Func()
    out[x] = total.compute_root()[x]
    assert stores(out, [3])[total.name()] == 6


def test_an_update_that_never_runs_may_scatter_through_a_func():
    ramp, out = copy_of_ramp()
    r = hl.RDom([(0, 0)])
    out[ramp[r.x] % 2 + ramp[r.x]] = 7
    ramp.compute_root()
    assert stores(out, [3])[out.name()] == 3


def test_a_blend_does_not_race_with_a_shifted_tail_whose_inner_half_is_parallel():
    grid, out = hl.Func("grid"), hl.Func("out")
    grid[x, y] = x + y * 3
    out[x, y] = grid[x, y]
    grid.compute_root().split(x, xo, xi, 2).reorder(y, xo, xi)
    grid.vectorize(y, 2, Tail.RoundUpAndBlend).parallel(xi)
    assert stores(out, [9, 1])[grid.name()] == 10


def test_a_masked_iteration_of_a_fused_loop_needs_no_more_storage_than_a_real_one():
    ramp, out = copy_of_ramp()
    out.split(x, xo, xi, 2, Tail.GuardWithIf).fuse(xo, xi, x).split(x, x, y, 5, Tail.Predicate)
    ramp.compute_at(out, y).bound_storage(x, 1)
    assert stores(out, [7])[out.name()] == 7


def test_a_guard_on_the_outer_half_limits_what_is_read_inside_it():
    ramp, copy = copy_of_ramp()
    out = hl.Func()
    out[x] = copy[x]
    out.split(x, xo, xi, 8, Tail.PredicateStores).parallel(xo, 4, Tail.GuardWithIf)
    copy.compute_at(out, xi).bound_extent(x, 1)
    ramp.compute_root().bound_storage(x, 8)
    assert stores(out, [3])[out.name()] == 3


def test_an_update_does_not_widen_a_vector_of_a_fixed_extent():
    grid, out = hl.Func("grid"), hl.Func("out")
    grid[x, y] = x + y * 3
    grid[x, 0] += 5
    out[x, y] = grid[x, y + 1]
    grid.compute_root().bound_extent(y, 2).vectorize(y)
    assert stores(out, [3, 1])[grid.name()] == 9
    with pytest.raises(hl.HalideError, match="do not cover required region"):
        out.realize([3, 2], engine="vm")


@pytest.mark.parametrize(
    "schedule",
    [
        lambda f, flag: (f.specialize(flag), f.vectorize(x)),
        lambda f, flag: (f.specialize(flag), f.specialize(~flag).vectorize(x)),
        lambda f, flag: f.rename(x, xi).vectorize(xi),
        lambda f, flag: f.split(x, xo, xi, 5).unroll(xo),
        lambda f, flag: f.bound_extent(y, 2).fuse(x, y, xi).vectorize(xi),
        lambda f, flag: f.bound_extent(y, 2).fuse(y, x, xi).split(xi, xo, xi, 3).unroll(xo),
    ],
)
def test_nor_does_it_widen_what_is_made_of_a_fixed_extent(schedule):
    r, grid, out = hl.RDom([(0, 2)]), hl.Func("grid"), hl.Func("out")
    grid[x, y] = x + y
    grid[2 * r, y] = grid[2 * r - 1, y] + 10
    out[x, y] = grid[x - 2, y]
    grid.compute_root().bound_extent(x, 15).update().unscheduled()
    schedule(grid, hl.Param(hl.Bool(), "flag", False))
    result = np.asarray(out.realize([6, 2], engine="reference"))
    assert result.tolist() == [[-2, -1, 9, 1, 11, 3], [-1, 0, 10, 2, 12, 4]]


def test_nor_a_loop_over_the_lanes_of_a_warp():
    r, grid, out = hl.RDom([(0, 2)]), hl.Func("grid"), hl.Func("out")
    grid[x, y] = x + y
    grid[2 * r, y] = grid[2 * r - 1, y] + 10
    out[x, y] = grid[x - 2, y]
    grid.compute_root().bound_extent(x, 15).gpu_blocks(y).gpu_lanes(x).update().unscheduled()
    result = np.asarray(out.realize([6, 2], hl.Target("host-cuda"), engine="reference"))
    assert result.tolist() == [[-2, -1, 9, 1, 11, 3], [-1, 0, 10, 2, 12, 4]]


def test_a_clamp_that_two_quotients_make_needless_needs_no_larger_input():
    image, out = hl.Buffer(np.array([4, 9], np.int32)), hl.Func()
    out[x] = hl.BoundaryConditions.repeat_edge(image)[(x - x / 4 * 4) / 2]
    assert stores(out, [11])[out.name()] == 11


def test_a_tile_s_guard_limits_what_an_upsample_reads_three_levels_in():
    image, guard = hl.Buffer(np.arange(12, dtype=np.uint8)), Tail.GuardWithIf
    a, b, c, out = (hl.Func() for _ in range(4))
    a[x] = image[x]
    b[x] = a[x / 8] + a[x / 8 + 1]
    c[x] = b[x]
    out[x] = c[x] + c[x + 2]
    out.split(x, x, xi, 64, guard)
    c.compute_at(out, x).split(x, x, xi, 16, guard)
    b.compute_at(c, x).split(x, x, xi, 16, guard).split(xi, xi, y, 8, guard)
    a.compute_at(b, x).split(x, x, xi, 4, guard)
    assert stores(out, [70])[out.name()] == 70


@pytest.mark.parametrize("outer", [2, 4])
def test_a_short_tile_that_is_read_backwards_and_split_again_needs_no_larger_input(outer):
    image, guard = hl.Buffer(np.arange(30, dtype=np.uint8)), Tail.GuardWithIf
    image.set_min([-29])
    a, b, out = (hl.Func() for _ in range(3))
    a[x] = image[x]
    b[x] = a[x - 1] + a[x]
    out[x] = b[-x]
    out.split(x, x, xi, outer, guard)
    b.compute_at(out, x).split(x, x, xi, 2, guard)
    a.compute_at(b, x)
    assert stores(out, [29])[out.name()] == 29


@pytest.mark.parametrize("blend", [Tail.ShiftInwardsAndBlend, Tail.RoundUpAndBlend])
def test_a_blend_does_not_store_back_where_a_rounded_up_inner_loop_meets_the_next_tile(blend):
    plane, out = hl.Func("plane"), hl.Func("out")
    yo, yi, lane = hl.vars("yo yi lane")
    plane[x, y] = x + 10 * y
    out[x, y] = plane[x, y]
    plane.compute_root().split(x, xo, xi, 2, blend).split(y, yo, yi, 2, Tail.GuardWithIf)
    plane.split(yi, yi, lane, 5, Tail.RoundUp).reorder(xi, yo, xo, lane, yi).parallel(lane)
    hl.check(out, [3, 4], engines=["vm"], blame=False, progress=False).raise_if_failed()


def test_a_storage_bound_need_not_span_a_masked_tail():
    source, out = hl.Func(), hl.Func()
    source[x] = x * x
    out[x] = source[x] + 1
    out.split(x, xo, xi, 8, Tail.PredicateStores)
    source.compute_at(out, xi).vectorize(x, 2).bound_storage(x, 2)
    assert stores(out, [9])[out.name()] == 9


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("is_fused", [False, True])
def test_nor_need_one_that_is_stored_further_out(is_reversed, is_fused):
    source, out, xoo, xoi = hl.Func(), hl.Func(), hl.Var("xoo"), hl.Var("xoi")
    source[x, y] = x * x + y
    out[x] = source[-x if is_reversed else x, 0] + 1
    out.split(x, xo, xi, 4, Tail.PredicateStores).split(xo, xoo, xoi, 5, Tail.PredicateStores)
    source.store_at(out, xoi).compute_at(out, xi).bound_storage(x, 5)
    if is_fused:
        source.fuse(y, x, x).vectorize(x, 2, Tail.RoundUp)
    else:
        source.vectorize(x, 2)
    assert stores(out, [21])[out.name()] == 21
