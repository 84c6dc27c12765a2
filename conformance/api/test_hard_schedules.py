"""Where features meet: cases that Halide has got wrong. NumPy gives the answers."""

import contextlib

import numpy as np
import pytest

from conformance.api.support import buffer, f32, i8, i16, listed, realized, u8, u16, u32


def noise(shape, low, high):
    return np.random.default_rng(0).integers(low, high, shape)


@pytest.mark.peer_fails("its warm-up misses values")
def test_two_sliding_producers_stored_at_different_levels(hl):
    data = noise((9, 8), 0, 256)
    x, y, yo, yi = hl.vars("x y yo yi")
    image = hl.BoundaryConditions.repeat_edge(buffer(hl, data, u8))
    near, far, out = hl.funcs("near far out")
    near[x, y] = hl.i32(image[x, y])
    far[x, y] = near[x - 1, y - 1] + 3 * near[x + 1, y + 1]
    out[x, y] = near[x - 1, y - 1] - near[x + 1, y + 1] + 5 * far[x - 1, y - 1] + far[x + 1, y + 1]
    out.split(y, yo, yi, 2, hl.TailStrategy.RoundUp)
    near.store_at(out, yo).compute_at(out, x)
    far.store_root().compute_at(out, x)

    j, i = np.mgrid[:6, :7]
    weights = {-2: 5, -1: 1, 0: 16, 1: -1, 2: 3}  # along the diagonal
    padded = np.pad(data, 2, mode="edge")
    expected = sum(weight * padded[j + 2 + d, i + 2 + d] for d, weight in weights.items())
    assert realized(hl, out, [7, 6]) == expected.tolist()


@pytest.mark.peer_fails("an internal error")
def test_hoisting_into_a_consumer_whose_update_does_not_read_the_producer(hl):
    x, y = hl.vars("x y")
    ramp, pairs, out = hl.funcs("ramp pairs out")
    middle = hl.RDom([(1, 2)])
    ramp[x, y] = 10 * x - y
    pairs[x, y] = ramp[x, y] + ramp[x + 1, y]
    pairs[middle.x, y] *= 3
    out[x, y] = pairs[x, y]
    pairs.compute_at(out, y)
    ramp.compute_at(pairs, x).store_at(pairs, y).hoist_storage(pairs, hl.Var.outermost())
    assert realized(hl, out, [4, 2]) == [[10, 90, 150, 70], [8, 84, 144, 68]]


@pytest.mark.peer_fails("it asks for rows beyond the input")
def test_fused_loops_of_different_extents_need_no_more_of_their_producer(hl):
    data = noise((24, 6), 0, 256)
    x, y, yi = hl.vars("x y yi")
    source, large, small = hl.funcs("source large small")
    source[x, y] = hl.i32(buffer(hl, data, u8)[x, y]) + 1
    large[x, y] = 3 * source[x, y]
    small[x, y] = source[2 * x, 2 * y] - 4
    large.bound(x, 0, 6).bound(y, 0, 24).split(y, y, yi, 8)
    small.bound(x, 0, 3).bound(y, 0, 12).compute_with(large, y, hl.LoopAlignStrategy.AlignEnd)
    source.store_root().compute_at(large, y)
    results = tuple(hl.Buffer(hl.Int(32), sizes) for sizes in ([6, 24], [3, 12]))
    hl.Pipeline([large, small]).realize(results)
    assert listed(results) == ((3 * data + 3).tolist(), (data[::2, ::2] - 3).tolist())


def test_folding_under_two_nested_windows(hl):
    x, y, yo, yi = hl.vars("x y yo yi")
    source, window, out = hl.funcs("source window out")
    r = hl.RDom([(-1, 3), (-1, 4)])
    source[x, y] = x * x + 11 * y
    window[x, y] = 1
    window[x, y] += source[x + r.x, y + r.y]
    out[x, y] = window[x, y] - y
    out.split(y, yo, yi, 1)
    window.store_root().compute_at(out, yo)
    source.store_root().compute_at(window, x)
    j, i = np.mgrid[:11, :13]
    assert realized(hl, out, [13, 11]) == (12 * i * i + 131 * j + 75).tolist()


@pytest.mark.peer_fails("the tail overwrites values that the window keeps")
def test_a_backwards_window_over_predicated_loads(hl):
    x, (squares, shifted, out) = hl.Var("x"), hl.funcs("squares shifted out")
    squares[x] = x * x + 5
    shifted[x] = squares[x] - 2
    out[x] = shifted[20 - x] + 3 * shifted[22 - x]
    squares.compute_root()
    shifted.store_root().compute_at(out, x).vectorize(x, 4, hl.TailStrategy.PredicateLoads)
    assert realized(hl, out, [17]) == [(20 - i) ** 2 + 3 * (22 - i) ** 2 + 12 for i in range(17)]


@pytest.mark.peer_fails("it reorders the update")
def test_fusing_ordered_rvars_the_wrong_way_round(hl):
    x, r, digits = hl.Var("x"), hl.RDom([(1, 3), (0, 2)]), hl.Func("digits")
    digits[x] = hl.u32(x)
    digits[x] = digits[x] * 10 + hl.u32(r.x + 3 * r.y)
    with contextlib.suppress(hl.HalideError):  # a refusal must leave the stage as it was
        digits.update().fuse(r.y, r.x, hl.RVar("both"))
    assert realized(hl, digits, [2], dtype=u32) == [123456, 1123456]


@pytest.mark.peer_fails("an internal error")
def test_the_masked_lanes_of_a_reversed_load_lie_before_its_buffer(hl):
    x, (ramp, mirrored, out) = hl.Var("x"), hl.funcs("ramp mirrored out")
    ramp[x] = hl.i16(5 * x)
    mirrored[x] = ramp[3 - x]
    out[x] = mirrored[x] - 2 * mirrored[x + 2]
    mirrored.compute_at(out, x).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    ramp.compute_at(mirrored, x)
    assert realized(hl, out, [6], dtype=i16) == [5, 10, 15, 20, 25, 30]


@pytest.mark.peer_fails("the RVar takes the bounds of the output")
def test_an_rvar_in_the_update_that_implies_a_pure_definition(hl):
    data = buffer(hl, [1, 10, 100, 1000, 10000, 100000, 0])
    r, out = hl.RDom([(0, 3), (0, 3)]), hl.Func("out")
    out[r.x] += data[r.x + r.y] * (r.y + 1)
    out.update().unroll(r.y)
    assert realized(hl, out, [5]) == [321, 3210, 32100, 0, 0]


@pytest.mark.peer_fails("it pushes a negation through the wrapping cast")
def test_subtracting_a_wrapped_product(hl):
    data = noise(32, -128, 128)
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = hl.i32(x) - hl.i32(hl.u8(hl.i16(buffer(hl, data, i8)[x] & 7) * -9))
    out.vectorize(x, 8)
    assert realized(hl, out, [32]) == (np.arange(32) - (data & 7) * -9 % 256).tolist()


@pytest.mark.peer_fails("it takes the update for a saturating sum")
def test_rfactor_of_what_only_resembles_a_saturating_sum(hl):
    data = buffer(hl, [[1, 2, 200, 3, 4, 100], [5, 6, 150, 160, 7, 8], [9, 8, 7, 6, 5, 4]], u8)
    x, r, out = hl.Var("x"), hl.RDom([(0, 6)]), hl.Func("out")
    out[x] = hl.u8(0)
    out[x] = hl.select(out[x] > 255 - data[r.x, x], hl.u8(255), data[r.x, x])
    outer = hl.RVar("outer")
    out.update().split(r.x, outer, hl.RVar("inner"), 3)
    with contextlib.suppress(hl.HalideError):  # a refusal must leave the stage as it was
        out.update().rfactor(outer, hl.Var("u")).compute_root()
    assert realized(hl, out, [3], dtype=u8) == [100, 255, 4]


@pytest.mark.peer_fails("vector code drops the middle cast")
def test_a_cast_from_float_through_int32(hl):
    data = buffer(hl, [-300, -1, 1, 300, 65535, 65536, 70000, -70000], f32)
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = hl.u16(hl.i32(data[x]))
    out.vectorize(x, 4)
    assert realized(hl, out, [8], dtype=u16) == [65236, 65535, 1, 300, 65535, 0, 4464, 61072]


@pytest.mark.peer_fails("a false out-of-bounds error")
def test_a_predicate_reads_its_input_only_inside_the_guard_of_a_split(hl):
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(buffer(hl, [[1, 2, 3, 4, 5, 6, 7], [30, 10, 20, 60, 90, 40, 33]]))
    x, r, out = hl.Var("x"), hl.RDom([(0, image.width())]), hl.Func("out")
    r.where(image[r.x, x] % 3 != 0)
    out[x] = 0
    out[x] += image[r.x, x]
    out.update().unroll(r.x, 4, hl.TailStrategy.GuardWithIf)
    assert listed(out.realize([2])) == [19, 70]


@pytest.mark.peer_fails("the second value sees the new first one")
def test_a_tuple_is_updated_at_once_through_a_float_remainder(hl):
    x, pair, out = hl.Var("x"), hl.Func("pair"), hl.Func("out")
    pair[x] = (hl.f32(x), hl.i32(x))
    a, b = pair[x][0], pair[x][1]
    pair[x] = (
        a * 0.5 + hl.f32(x) + hl.f32(b % 1009) * 0.25,
        (b * 3 + x + hl.i32(a % 1009 * 37) % 1009 * 5) % 1009,
    )
    out[x] = hl.i32(pair[x][0]) + pair[x + 1][1]
    assert realized(hl, out, [1]) == [3 + 1 + 37 * 5]
