"""float16 and bfloat16. Each operation rounds once."""

import math

import numpy as np
import pytest

from conformance.api.support import (
    Operation,
    boolean,
    buffer,
    check_operations,
    f32,
    f64,
    i32,
    i64,
    listed,
    u16,
    u64,
)

f16, inf, nan = np.dtype("e"), math.inf, math.nan
TINY = 2.0**-24


def in_bfloat(formula):
    """Operands and result travel as float32, since NumPy has no bfloat16."""
    return f"hl.f32((lambda a, b: {formula})(hl.cast(hl.BFloat(16), a), hl.cast(hl.BFloat(16), b)))"


def to(type_):
    return f"hl.f32(hl.cast(hl.{type_}(16), a))"


ARITHMETIC = [
    Operation(
        "(a + b) + b", (f16, f16, f16), [(2048, 1, 2048), (65504, 16, inf), (TINY, TINY, 3 * TINY)]
    ),
    Operation("a - b", (f16, f16, f16), [(inf, inf, nan), (1, 2**-12, 1), (-0.0, 0, -0.0)]),
    Operation(
        "a * b", (f16, f16, f16), [(47, 47, 2208), (TINY, 0.5, 0), (-3 * TINY, 0.5, -2 * TINY)]
    ),
    Operation("a / b", (f16, f16, f16), [(1, 3, 0.333251953125), (-1, 0, -inf)]),
    Operation("a % b", (f16, f16, f16), [(7.5, 2, 1.5), (-7.5, 2, 0.5)]),
    Operation("hl.clamp(a, b, b + 1)", (f16, f16, f16), [(5, 1, 2), (-5, 1, 1)]),
    Operation("hl.select(a < b, a, b * 2)", (f16, f16, f16), [(1, 2, 1), (3, 2, 4)]),
    Operation("hl.sqrt(a)", (f16, f16), [(2, 1.4140625), (TINY, 2**-12)]),
    Operation("hl.floor(a) + hl.round(a)", (f16, f16), [(2.5, 4), (-1.5, -4)]),
    Operation("hl.abs(a)", (f16, f16), [(-TINY, TINY), (-inf, inf)]),
    Operation("hl.exp(a)", (f16, f16), [(1, 2.71875), (12, inf)]),
    Operation("hl.sin(a)", (f16, f16), [(1, 0.84130859375)]),
    Operation("hl.is_nan(a)", (f16, boolean), [(nan, True), (inf, False)]),
    Operation("hl.widening_mul(a, b)", (f16, f16, f32), [(47, 47, 2209)]),
    Operation("hl.reinterpret(hl.UInt(16), a + a)", (f16, u16), [(0.5, 0x3C00), (-TINY, 0x8002)]),
    Operation("hl.i32(a)", (f16, i32), [(-2.75, -2), (65504, 65504)]),
    Operation("hl.f64(a)", (f16, f64), [(TINY, TINY), (-inf, -inf)]),
    Operation(to("Float"), (f32, f32), [(2049, 2048), (2051, 2052), (65519, 65504), (65520, inf)]),
    Operation(to("BFloat"), (f32, f32), [(257, 256), (259, 260), (3.4e38, inf), (-inf, -inf)]),
    Operation(in_bfloat("(a + b) + b"), (f32, f32, f32), [(256, 1, 256), (128, 1, 130)]),
    Operation(in_bfloat("a * b"), (f32, f32, f32), [(17, 17, 288), (2.0**100, 2.0**100, inf)]),
    Operation(in_bfloat("a / b"), (f32, f32, f32), [(1, 3, 0.333984375)]),
    Operation(in_bfloat("hl.max(a, b)"), (f32, f32, f32), [(1, 3, 3), (-1, -3, -1)]),
]
# Each is just past a tie, and would be on it after a first rounding to float32.
NEAR_TIES = [
    Operation(to("Float"), (f64, f32), [(2049 + 2**-30, 2050), (TINY / 2 + 2**-60, TINY)]),
    Operation(to("BFloat"), (f64, f32), [(257 + 2**-30, 258), (1e300, inf), (nan, nan)]),
    Operation(to("BFloat"), (i32, f32), [((257 << 22) + 1, 258 << 22)]),
    Operation(to("BFloat"), (i64, f32), [(-(257 << 54) - 1, -258 << 54), (-(2**63), -(2**63))]),
    Operation(to("BFloat"), (u64, f32), [((257 << 55) + 1, 258 << 55), (2**64 - 1, 2**64)]),
]


def test_arithmetic(hl):
    check_operations(hl, ARITHMETIC)


@pytest.mark.peer_fails("It casts by way of float32, and so rounds twice.")
def test_casts_round_once(hl):
    check_operations(hl, NEAR_TIES)


@pytest.mark.parametrize(("kind", "ceiling"), [("Float", 2048), ("BFloat", 256)])
def test_halves_are_stored_and_accumulated(hl, kind, ceiling):
    half = getattr(hl, kind)(16)
    x, r = hl.Var("x"), hl.RDom([(0, 6)], "r")
    start, total, out = hl.Func("start"), hl.Func("total"), hl.Func("out")
    start[x] = hl.cast(half, buffer(hl, [0, ceiling - 3, -8, 1])[x])
    stored = start.realize([4])
    assert stored.type() == half
    total[x] = stored[x]
    total[x] += hl.cast(half, r - r + 1)
    out[x] = hl.i32(total[x])
    total.compute_root().vectorize(x, 4).update().vectorize(x, 4)
    assert listed(out.realize([4])) == [6, ceiling, -2, 7]


@pytest.mark.ours_only("Its Params cannot be set to a half from Python.")
@pytest.mark.parametrize(
    ("kind", "rounded"), [("Float", 0.0999755859375), ("BFloat", 0.10009765625)]
)
def test_half_params_and_results(hl, kind, rounded):
    scale = hl.Param(getattr(hl, kind)(16), "scale")
    scale.set(rounded)
    assert hl.evaluate((scale, scale * 4, hl.f64(scale))) == (rounded, 4 * rounded, rounded)


@pytest.mark.parametrize("kind", ["Float", "BFloat"])
def test_a_clamped_half_bounds_an_index(hl, kind):
    x, f = hl.Var("x"), hl.Func("f")
    level = hl.cast(getattr(hl, kind)(16), buffer(hl, [-1, 0.5, 7], f32)[x])
    f[x] = buffer(hl, [10, 11, 12, 13, 14])[hl.i32(hl.clamp(level, 0, 1) * 4)]
    assert listed(f.realize([3])) == [10, 12, 14]
