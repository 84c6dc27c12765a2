"""Each optional pass has its effect. That none changes a result is for the random tests."""

import itertools

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.lower.helpers import dense_loads, program_after, slots_of, stores

x, y, xo, xi = hl.vars("x y xo xi")


def padded_blur():
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.arange(40, dtype=np.int16)))
    out = hl.Func()
    out[x] = image[x - 1] + image[x + 1]
    return out.vectorize(x, 8, hl.TailStrategy.GuardWithIf)


def vector_loads(func):
    loads = ir.find(program_after(func, "vectorize_loops").body, ir.Load)
    return [load for load in loads if load.type.lanes > 1]


def test_a_clamped_loop_has_dense_vectors_inside_and_masked_ones_at_its_tail():
    forms = {
        (type(load.index) is ir.Ramp, load.mask is ir.TRUE) for load in vector_loads(padded_blur())
    }
    assert forms == {(True, True), (False, True), (False, False)}
    out = padded_blur()
    assert stores(out, [37])[out.name()] == 37


def test_never_partition_leaves_the_clamps():
    out = padded_blur().never_partition([x])
    assert {bool(ir.find(load.index, ir.Min)) for load in vector_loads(out)} == {True}
    assert stores(out, [37])[out.name()] == 37


def test_an_edge_that_would_gather_runs_a_point_at_a_time():
    image, out = hl.Buffer(np.arange(40, dtype=np.int16)), hl.Func()
    out[x] = hl.BoundaryConditions.mirror_image(image)[x - 3]
    assert {type(load.index) for load in vector_loads(out.vectorize(x, 8))} == {ir.Ramp}


def test_a_partial_tile_keeps_the_vectors_that_are_whole():
    image, half, out = hl.Buffer(np.arange(200, dtype=np.int16), name="wide"), hl.Func(), hl.Func()
    half[x] = image[2 * x]
    out[x] = half[x] + 1
    out.split(x, xo, xi, 64, hl.TailStrategy.GuardWithIf)
    half.compute_at(out, xo).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    assert dense_loads(out, [99], image.name()) == 96


@pytest.mark.parametrize("is_aligned", [False, True])
def test_each_phase_of_an_upsample_is_a_dense_vector(is_aligned):
    image, out = hl.Buffer(np.arange(64, dtype=np.int16)), hl.Func()
    out[x] = hl.select(x % 2 == 0, 7, image[x / 2 + 3 * (x % 2)])
    out.vectorize(x, 8, hl.TailStrategy.RoundUp).align_bounds(x, 2 if is_aligned else 1)
    assert {(load.index.stride.value, load.type.lanes) for load in vector_loads(out)} == {(1, 4)}
    assert bool(ir.find(program_after(out, "vectorize_loops").body, ir.Select)) != is_aligned
    assert stores(out, [16])[out.name()] == 16


def test_a_fused_loop_over_packed_channels_is_dense():
    image, out = hl.ImageParam(hl.UInt(8), 2), hl.Func()
    image.dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    image.set(np.arange(36, dtype=np.uint8).reshape(12, 3))
    out[x, y] = image[x, y + 1]
    out.bound(x, 0, 3).fuse(x, y, xi).vectorize(xi, 8)
    assert {load.index.stride.value for load in vector_loads(out)} == {1}
    assert stores(out, [3, 8])[out.name()] == 24


@pytest.mark.parametrize(("taps", "loops"), [(3, 1), (40, 2)])
def test_only_a_short_reduction_is_unrolled_unasked(taps, loops):
    image, r, out = hl.Buffer(np.arange(60, dtype=np.int32)), hl.RDom([(0, taps)]), hl.Func()
    out[x] = hl.sum(image[x + r.x])
    assert len(ir.find(program_after(out, "unroll_short_loops").body, ir.For)) == loops


@pytest.mark.parametrize(("dtype", "has_totals"), [(np.int32, True), (np.float32, False)])
def test_lanes_keep_their_own_totals_where_the_order_cannot_show(dtype, has_totals):
    image, r, out = hl.Buffer(np.arange(50, dtype=dtype)), hl.RDom([(0, 50)]), hl.Func()
    out[x] = image[x]
    out[x] += image[r.x]
    out.update().atomic().vectorize(r.x, 4)
    body = program_after(out, "vectorize_loops").body
    assert ("totals" in {one.memory.name for one in ir.find(body, ir.Allocate)}) == has_totals
    assert stores(out, [2])[out.name()] == 102


def test_alignment_turns_an_unrolled_upsample_into_dense_loads():
    image, out = hl.Buffer(np.arange(64, dtype=np.int16)), hl.Func()
    out[x] = hl.select(x % 2 == 0, image[x / 2], image[x / 2 + 1])
    out.align_bounds(x, 2).split(x, xo, xi, 2).unroll(xi).vectorize(xo, 4)
    assert not ir.find(program_after(out, "vectorize_loops").body, ir.Select)
    assert {load.index.stride.value for load in vector_loads(out)} == {1}


def test_a_triangular_reduction_walks_only_its_triangle():
    r, out = hl.RDom([(0, 100)]), hl.Func()
    r.where((r.x <= x) & (r.x > 2))
    out[x] = 0
    out[x] += r.x
    body = program_after(out, "trim_loops").body
    (inner,) = (loop for loop in ir.find(body, ir.For) if loop.var.name.endswith(r.x.name()))
    assert isinstance(inner.body, ir.Store)
    assert stores(out, [6])[out.name()] == 6 + 1 + 2 + 3


def test_a_chain_holds_two_allocations_at_a_time():
    funcs = [hl.Func() for _ in range(6)]
    funcs[0][x] = x
    for n in range(1, 6):
        funcs[n][x] = funcs[n - 1].compute_root()[x + 1] * 2
    (work,) = ir.find(program_after(funcs[-1], "free_early").body, ir.IfThenElse)
    changes = [
        isinstance(stmt, ir.Allocate) - isinstance(stmt, ir.Free) for stmt in work.then.stmts
    ]
    assert max(np.cumsum(changes)) == 2


def test_an_unread_component_is_neither_stored_nor_allocated():
    source, pair, out = hl.funcs("source pair out")
    source[x] = x * 3
    pair[x] = (x, source[x])
    out[x] = pair[x][0]
    source.compute_root()
    pair.compute_root()
    body = program_after(out, "remove_dead_allocations").body
    assert [one.memory.name for one in ir.find(body, ir.Allocate)] == [f"{pair.name()}.0"]
    assert len(ir.find(body, ir.Store)) == 2


def test_an_inline_reduction_is_vectorized_with_its_consumer():
    image, r, out = hl.Buffer(np.arange(30, dtype=np.int32)), hl.RDom([(0, 5)]), hl.Func()
    out[x] = hl.sum(image[x + r.x])
    out.vectorize(x, 4)
    body = program_after(out, "vectorize_loops").body
    assert {store.value.type.lanes for store in ir.find(body, ir.Store)} == {4}
    assert stores(out, [9])[out.name()] == 12


def test_a_guarded_tile_has_constant_storage():
    source, out = hl.Func(), hl.Func()
    source[x, y] = x + y
    out[x, y] = source[x - 1, y] + source[x + 1, y]
    out.split(x, xo, xi, 8, hl.TailStrategy.GuardWithIf)
    source.compute_at(out, xo).vectorize(x).align_storage(x, 4)
    assert slots_of(out, source) == [12, 1]
    assert stores(out, [11, 1])[source.name()] == 10 + 5


def test_no_loop_invariant_is_left_in_an_inner_loop():
    image, out = hl.ImageParam(hl.UInt(8), 2), hl.Func()
    out[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y * 3 + 1]
    body = program_after(out, "hoist_invariants").body
    innermost = [loop for loop in ir.find(body, ir.For) if not loop.body.has & ir.Has.LOOP]
    assert innermost
    for loop in innermost:
        inside = {loop.var, *(let.var for let in ir.find(loop.body, ir.LetStmt))}
        assert all(node.vars & inside for node in ir.find(loop.body, ir.Binary))


@pytest.mark.parametrize("scale", [2**16, 2**31 - 1])
def test_coordinates_that_overflow_int32_stay_inside_the_buffer(scale):
    image, factor, out = hl.Buffer(np.arange(8, dtype=np.uint8)), hl.Param(hl.Int(32)), hl.Func()
    out[x] = image[x * factor * factor]
    factor.set(scale)
    with pytest.raises(hl.HalideError, match="beyond the max"):
        out.realize([3], engine="vm")


BOUNDARIES = ["repeat_edge", "repeat_image", "mirror_image", "mirror_interior"]
SHAPES = {
    "rows": lambda f: f.vectorize(x, 4),
    "guarded": lambda f: f.vectorize(x, 4, hl.TailStrategy.GuardWithIf),
    "fused tiles": lambda f: f.split(x, xo, xi, 8).fuse(xo, y, y).vectorize(xi, 4),
    "fused vectors": lambda f: f.split(x, xo, xi, 4).fuse(xo, y, y).parallel(y).vectorize(xi),
}


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", SHAPES)
def test_most_of_an_image_is_read_by_dense_vectors(boundary, shape):
    pixels = hl.Buffer(np.arange(2 * 64, dtype=np.int16).reshape(2, 64))
    image, radius = getattr(hl.BoundaryConditions, boundary)(pixels), hl.Param(hl.Int(32), "r", 2)
    r, out = hl.RDom([(-radius, 2 * radius + 1)]), hl.Func()
    out[x, y] = hl.sum(image[x + r.x, y])
    SHAPES[shape](out)
    assert stores(out, [64, 2])[out.name()] == 128
    assert dense_loads(out, [64, 2], pixels.name()) == 2 * 56 * 5


def test_constraints_and_ranges_make_extents_constant():
    image, taps = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32), "taps", 2)
    image.set(np.arange(3, dtype=np.int32))
    image.dim(0).set_bounds(0, 3)
    taps.set_range(1, 4)
    r, out = hl.RDom([(0, image.width()), (0, taps)]), hl.Func()
    out[x] = x
    out[x] += image[r.x]
    out.output_buffer().dim(0).set_bounds(0, 2)
    out.unroll(x).update().unroll(r.x).unroll(r.y).unroll(x)
    assert not program_after(out, "unroll_loops").body.has & ir.Has.LOOP
    assert stores(out, [2])[out.name()] == 2 + 2 * 3 * 2


@pytest.mark.parametrize(
    "condition",
    [
        lambda r: r < hl.Param(hl.UInt(8), "n", 4),
        lambda r: r < hl.Param(hl.Int(32), "p", 2) * hl.Param(hl.Int(32), "q", 2),
        lambda r: r / 2 < 2,
        lambda r: hl.max(r, 2) < 4,
    ],
)
def test_a_predicate_narrows_the_input(condition):
    r, out = hl.RDom([(0, 20)]), hl.Func()
    r.where(condition(r.x))
    out[x] = 0
    out[x] += hl.Buffer(np.arange(4, dtype=np.int32))[r.x]
    assert stores(out, [1])[out.name()] == 1 + 4


def test_nested_producers_are_not_copied_exponentially():
    def loops(depth):
        funcs = [hl.Func() for _ in range(depth + 1)]
        funcs[0][x] = x
        for source, func in itertools.pairwise(funcs):
            func[x] = source[hl.clamp(x - 1, 0, 99)] + source[x + 40]
            func.split(x, xo, xi, 4, hl.TailStrategy.GuardWithIf).vectorize(xi)
            source.compute_at(func, xo)
        return len(ir.find(program_after(funcs[-1], "partition_loops").body, ir.For))

    assert loops(8) <= 5 * loops(4)


@pytest.mark.parametrize("coordinate", [hl.i32(x * 0.75), hl.max(x % 7, 3)], ids=["float", "mod"])
def test_a_clamp_with_no_interior_leaves_the_loop_vectorized(coordinate):
    out = hl.Func()
    out[x] = hl.Buffer(np.arange(40, dtype=np.int16))[coordinate]
    out.vectorize(x, 8)
    body = program_after(out, "vectorize_loops").body
    assert {store.value.type.lanes for store in ir.find(body, ir.Store)} == {8}


def test_a_factored_sum_under_guarded_splits_needs_no_more_input():
    data, total = hl.Buffer(np.arange(37, dtype=np.int32)), hl.Func()
    r, (ro, ri, p, q) = hl.RDom(data), map(hl.RVar, ["ro", "ri", "p", "q"])
    total[()] = 0
    total[()] += data[r.x]
    total.update().split(r.x, ro, ri, 4).rfactor(ri, x)
    total.update().split(ri, p, q, 3).split(q, q, ri, 8)
    assert total.realize([], engine="reference")[()] == 666


@pytest.mark.parametrize("extent", [0, hl.Param(hl.Int(32), "none", 0)], ids=["const", "param"])
def test_an_empty_reduction_needs_no_input(extent):
    image, r, out = hl.Buffer(np.int32([5])), hl.RDom([(0, extent)]), hl.Func()
    out[x] = 1
    out[x] += image[x + r.x] + image[3 - x - r.x]
    assert stores(out, [4])[out.name()] == 4


def test_a_boundary_that_is_never_reached_needs_no_input():
    source, out = hl.Func(), hl.Func()
    source[x] = hl.Buffer(np.arange(5, dtype=np.int32))[x]
    out[x] = hl.BoundaryConditions.mirror_interior(source, [(-2, 12)])[x]
    assert stores(out.bound(x, 0, 5), [5])[out.name()] == 5


def test_a_producer_is_not_computed_for_lanes_whose_stores_are_masked():
    source, out = hl.Func(), hl.Func()
    source[x] = hl.Buffer(np.arange(5, dtype=np.int32))[x]
    out[x] = source[x]
    out.split(x, xo, xi, 4, hl.TailStrategy.PredicateStores).vectorize(xi)
    source.compute_at(out, xo)
    assert stores(out, [5])[source.name()] == 5


def test_unrolling_settles_a_phase_that_is_used_as_data():
    image, out = hl.Buffer(np.arange(8, dtype=np.uint16) * 999), hl.Func()
    out[x] = image[x / 4] >> hl.u16(x % 4 * 2)
    out.align_bounds(x, 4).split(x, xo, xi, 4, hl.TailStrategy.RoundUp).unroll(xi)
    assert not ir.find(program_after(out, "unroll_loops").body, ir.Mod)
    assert stores(out, [8])[out.name()] == 8
