"""Coordinates that come from floats, bits and other Funcs."""

import math

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.lower.helpers import program_after, stores

x, y, yo, yi = hl.vars("x y yo yi")
PIXELS = np.arange(8 * 10, dtype=np.uint8).reshape(8, 10)


def resize(scale):
    factor, image = hl.Param(hl.Float(32), "factor", scale), hl.Buffer(PIXELS)
    source, rows, out = hl.Func(), hl.Func(), hl.Func()
    source[x, y] = image[x, y] + 1
    rows[x, y] = source[x, hl.i32(y * factor)] + image[x, hl.i32(y * factor)]
    out[x, y] = rows[hl.i32(hl.floor(x * factor)), y]
    return source, rows, out.split(y, yo, yi, 4)


@pytest.mark.parametrize("source_at", [yo, yi], ids=str)
@pytest.mark.parametrize("is_stored_at_root", [False, True])
def test_a_resampled_producer_needs_no_more_input_for_being_tiled(source_at, is_stored_at_root):
    source, rows, out = resize(0.5)
    rows.compute_at(out, yi)
    source.compute_at(out, source_at)
    if is_stored_at_root:
        source.store_root()
    assert stores(out, [20, 16])[source.name()] == 10 * (8 if source_at.name() == "yo" else 16)


@pytest.mark.parametrize("scale", [math.nan, math.inf, -math.inf, 1e30])
def test_a_scale_that_means_nothing_is_refused(scale):
    source, rows, out = resize(scale)
    rows.compute_at(out, yi)
    source.store_root().compute_at(out, yi)
    with pytest.raises(hl.HalideError, match=r"is accessed at|far outside"):
        out.realize([20, 16], engine="vm")


def test_shifts_and_masks_of_coordinates_are_index_arithmetic():
    image, out = hl.Buffer(PIXELS), hl.Func()
    out[x, y] = image[(x << 1) + (y & 1), y >> 1] + image[x, y & ~1]
    out.vectorize(x, 4)
    loads = ir.find(program_after(out, "vectorize_loops").body, ir.Load)
    assert {load.index.stride.value for load in loads} == {1, 2}
    assert stores(out, [5, 8])[out.name()] == 8 * 8


def test_garbage_from_a_rounded_up_tail_cannot_leave_a_table():
    table, level, looked_up, out = hl.funcs("table level looked_up out")
    table[x] = x * x
    level[x] = hl.clamp(hl.i32(hl.Buffer(PIXELS[0])[x]), 0, 3)
    looked_up[x] = table[level[x]]
    out[x] = looked_up[x]
    for func in (table, level, looked_up):
        func.compute_root()
    looked_up.vectorize(x, 8, hl.TailStrategy.RoundUp)
    assert stores(out, [5])[table.name()] == 4


def table(length):
    return hl.Buffer(np.arange(length, dtype=np.int32))


def param(type_, value):
    return hl.Param(type_, "p", value)


WORDS = np.array([0, 1 << 24, 0x7F000000, 5], np.uint32)
COORDINATES = {  # each with the shortest table that it may read, and its first four values
    "a top byte": (lambda: hl.i32(hl.Buffer(WORDS)[x] >> 24), 256, [0, 1, 127, 0]),
    "a ratio in 64 bits": (lambda: hl.i32(hl.i64(x) * param(hl.Int(32), 20) / 10), 7, [0, 2, 4, 6]),
    "a distance": (lambda: hl.i32(hl.absd(x, 2)), 3, [2, 1, 0, 1]),
    "a neighbour": (lambda: x ^ 1, 4, [1, 0, 3, 2]),
    "a float quotient": (lambda: hl.i32(x / param(hl.Float(32), 2.0)), 2, [0, 0, 1, 1]),
    "a float minimum": (lambda: hl.i32(hl.min(hl.floor(x / 2.0), 1000.0)), 2, [0, 0, 1, 1]),
    "a saturated float": (lambda: hl.i32_sat(x * 0.5), 2, [0, 0, 1, 1]),
    "a float magnitude": (lambda: hl.i32(hl.abs(x * 0.5 + 1)) - 1, 2, [0, 0, 1, 1]),
    "a float choice": (
        lambda: hl.i32(hl.select(param(hl.Bool(), True), x * 0.5, x * 2.0)),
        2,
        [0, 0, 1, 1],
    ),
    "a float remainder": (lambda: hl.i32((x * 2.5) % 3.0), 4, [0, 2, 2, 1]),
}


@pytest.mark.parametrize("name", COORDINATES)
@pytest.mark.parametrize("engine", ["reference", "vm"])
def test_a_table_need_hold_only_what_the_coordinate_can_reach(name, engine):
    coordinate, length, expected = COORDINATES[name]
    out = hl.Func()
    out[x] = table(length)[coordinate()]
    assert np.asarray(out.realize([4], engine=engine)).tolist() == expected
    short = hl.Func()
    short[x] = table(length - 1)[coordinate()]
    with pytest.raises(hl.HalideError, match="beyond the max"):
        short.realize([4], engine=engine)


def test_the_remainder_of_any_float_is_unbounded():
    """1e9 % 7.0 is 64.0 in float32."""
    out = hl.Func()
    out[x] = table(8)[hl.i32(hl.Buffer(np.float32([1e9]))[x] % 7.0)]
    with pytest.raises(hl.HalideError, match="unbounded"):
        out.realize([1], engine="vm")


@pytest.mark.parametrize("engine", ["vm", "native"])
def test_a_limit_that_overflows_cannot_lead_outside(engine):
    limit, out = param(hl.Int(32), -65536) * param(hl.Int(32), 32769), hl.Func()
    out[x] = table(1)[hl.clamp(hl.Buffer(np.int32([0, 2_000_000_000]))[x], 0, limit)]
    assert np.asarray(out.realize([2], engine=engine)).tolist() == [0, 0]


@pytest.mark.parametrize("engine", ["reference", "vm", "native"])
def test_a_coefficient_never_outgrows_an_index(engine):
    doubled, out = x + 0, hl.Func()
    for _ in range(70):
        doubled = doubled + doubled
    out[x] = table(8)[hl.clamp(doubled, 0, 7)]
    assert out.realize([1], engine=engine)[0] == 0


def reduced(coordinate, source):
    r, out = hl.RDom([(1, 3)]), hl.Func()
    out[x] = 0
    out[x] += source[coordinate(r.x)]
    return out


@pytest.mark.parametrize(
    ("coordinate", "length", "total"),
    [
        (lambda r: hl.i32(12.0 / hl.f32(r)), 13, 12 + 6 + 4),
        (lambda r: hl.i32(hl.i64(r) * r * r), 28, 1 + 8 + 27),
        (lambda r: 1 << r, 9, 2 + 4 + 8),
    ],
)
def test_an_rdom_bounds_what_is_computed_from_it(coordinate, length, total):
    assert reduced(coordinate, table(length)).realize([1], engine="reference")[0] == total


def test_garbage_that_only_its_type_confines_finds_room_in_the_table():
    fraction, squares = hl.Func(), hl.Func()
    fraction[x] = hl.clamp(hl.Buffer(np.float32([0.5, 1, 0]))[x], 0.0, 1.0)
    squares[x] = x * x
    out = reduced(lambda r: hl.u8(fraction.compute_root()[x] / hl.f32(r)), squares.compute_root())
    consumer = hl.Func()
    consumer[x] = out.compute_root()[x]
    out.update().vectorize(x, 4)
    assert stores(consumer, [3])[squares.name()] == 2


@pytest.mark.parametrize("is_tiled", [False, True])
def test_zero_times_anything_is_within_the_bounds(is_tiled):
    data, gain = hl.Buffer(np.float32([3, -4, 5])), param(hl.Float(32), 0.0)
    source, out = hl.Func(), hl.Func()
    source[x] = x
    out[x] = source[hl.i32(hl.clamp(data[x] * (hl.f32(x - 1) if is_tiled else gain) + 2, 0, 10))]
    source.compute_at(out, x) if is_tiled else source.compute_root()
    assert out.realize([3], engine="vm")[1] == 2


def test_a_resampled_producer_may_shift_its_tail():
    source, out = hl.Func(), hl.Func()
    source[x] = table(8)[x] * 2
    out[x] = source[hl.i32(hl.floor(x * 0.5))]
    out.split(x, yo, yi, 4)
    source.compute_at(out, yo).vectorize(x, 2, hl.TailStrategy.ShiftInwards)
    assert stores(out, [12])[source.name()] == 6


def test_a_float_cast_to_64_bits_is_not_taken_to_be_small():
    source, out = hl.Func(), hl.Func()
    source[x] = x
    wide = hl.i64(hl.f64(x) * hl.f64(2.0**42))
    out[x] = source.compute_root()[hl.clamp(hl.i32(wide >> 40), 0, 99)]
    assert np.asarray(out.realize([4], engine="vm")).tolist() == [0, 4, 8, 12]


def test_hoisted_storage_is_as_small_as_a_float_coordinate_allows():
    x, y, source, out = hl.Var("x"), hl.Var("y"), hl.Func("source"), hl.Func("out")
    source[x, y] = x + y * 3
    out[x, y] = source[x, hl.i32(hl.round(hl.clamp(y * -0.75, -3, 3)))]
    source.compute_at(out, y).hoist_storage_root()
    assert stores(out, [2, 5])[source.name()] == 10


def test_a_bound_on_hoisted_storage_that_is_past_int64_is_no_bound():
    x, y, source, out = hl.Var("x"), hl.Var("y"), hl.Func("source"), hl.Func("out")
    n = hl.Param(hl.Int(32), "n", 3)
    source[x, y] = x + y
    out[x, y] = source[x * y, y] + source[x - y * n, y + 1]
    source.compute_at(out, x).store_at(out, y).hoist_storage_root().ring_buffer(n)
    assert stores(out, [3, 3])[out.name()] == 9


def test_a_float_coordinate_is_followed_through_a_warm_up():
    x, (scaled, plain, middle, out) = hl.Var("x"), hl.funcs("scaled plain middle out")
    scaled[x], plain[x] = x * 7, x * x
    middle[x] = plain[x] + plain[x + 1] + scaled[hl.i32(x * 0.75)]
    out[x] = middle[x] + middle[x - 2] * 3
    for func in (scaled, plain, middle):
        func.store_root().compute_at(out, x)
    assert stores(out, [4])[middle.name()] == 6


@pytest.mark.parametrize(
    ("place", "size"),
    [
        (lambda shift: y + shift, 40),
        (lambda shift: y / 2 + shift, 22),
        (lambda shift: 35 - y + shift, 40),
        (lambda shift: hl.i32(y * 0.5), 18),
    ],
)
def test_a_producer_inside_a_guarded_tail_needs_no_more_input(place, size):
    shifts, image = (hl.Buffer(np.arange(n, dtype=np.uint8)) for n in (36, size))
    warped, out = hl.Func(), hl.Func()
    warped[y] = image[place(hl.clamp(hl.i32(shifts[y]), 0, 4))]
    out[y] = warped[y] + warped[y + 1]
    out.split(y, yo, yi, 16, hl.TailStrategy.GuardWithIf)
    warped.compute_at(out, yi)
    assert stores(out, [35])[warped.name()] == 70
    with pytest.raises(hl.HalideError, match="is accessed at"):
        out.realize([37], engine="vm")
