"""Vectors of float32 sines, cosines, arctangents and tanh, with the very bits of the C library's.

Each is worked out in float64 to 45 bits or more. Unless that lies next to a boundary between two
float32s, it rounds as the library's value does. There, and for huge angles, that is called.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyhalide import ir
from pyhalide.codegen.c.nodes import Guess
from pyhalide.ir import FLOAT32, FLOAT64, INT64, UINT64, Add, Div, Expr, Mul, Op, Select, Sub
from pyhalide.ir.building import apply, both, cast, differing, magnitude, reinterpret, shl

_MARGIN = 2.0**-42
_LARGEST_ANGLE = 2.0**20
# The first two have 32 bits, so their multiples are exact.
_PI = tuple(map(float.fromhex, ("0x1.921fb544p+1", "0x1.0b4611a6p-33", "0x1.3198a2e037073p-68")))

# Taylor series: sin(r) / r and atan(r) / r in powers of r^2, and (exp(r) - 1) / r.
_SIN = [(-1) ** n / math.factorial(2 * n + 1) for n in range(10)]
_ATAN = [(-1) ** n / (2 * n + 1) for n in range(17)]
_EXPM1 = [1 / math.factorial(n + 1) for n in range(12)]


def has_series(node: Expr) -> bool:
    return isinstance(node, ir.Intrinsic) and node.type.element is FLOAT32 and node.op in _FUNCTIONS


def guessed(node: ir.Intrinsic) -> Expr:
    if not has_series(node):
        return node
    value = _FUNCTIONS[node.op](*(cast(FLOAT64, arg) for arg in node.args))
    low, high = (cast(FLOAT32, Mul(value, _like(value, 1 + by))) for by in (-_MARGIN, _MARGIN))
    is_sure: Expr = ir.EQ(low, high)
    if node.op in (Op.SIN, Op.COS):
        is_sure = ir.And(is_sure, ir.LT(magnitude(node.args[0]), _like(low, _LARGEST_ANGLE)))
    return Guess(node.type, node.op, (Select(is_sure, low, _like(low, math.nan)), *node.args))


def _sine(x: Expr, phase: float = 0) -> Expr:
    """sin(x + phase*pi)."""
    turns = Add(Mul(x, _like(x, 1 / math.pi)), _like(x, phase))
    k = Add(apply(Op.ROUND, turns), _like(x, 0))  # never -0, which would lose the sign of a zero
    for piece in _PI:
        x = Sub(x, Mul(Sub(k, _like(x, phase)), _like(x, piece)))
    return _with_sign(Mul(x, _series(Mul(x, x), _SIN)), shl(_low_bits(k), 63))


def _tanh(x: Expr) -> Expr:
    twice = ir.Min(_like(x, 40), Mul(magnitude(x), _like(x, 2)))
    k = apply(Op.ROUND, Mul(twice, _like(x, 1 / math.log(2))))
    r = Sub(twice, Mul(k, _like(x, math.log(2))))
    scale = reinterpret(FLOAT64, shl(_low_bits(Add(k, _like(x, 1023))), 52))
    expm1 = Add(Mul(scale, Mul(r, _series(r, _EXPM1))), Sub(scale, _like(x, 1)))
    return _with_sign(Div(expm1, Add(expm1, _like(x, 2))), _sign(x))


def _atan2(y: Expr, x: Expr) -> Expr:
    """Mirrors the point into the first eighth of a turn, and rotates its upper half down."""
    up, across = magnitude(y), magnitude(x)
    is_steep = ir.LT(across, up)
    small, large = Select(is_steep, across, up), Select(is_steep, up, across)
    is_upper = ir.LT(Mul(large, _like(x, math.tan(math.pi / 8))), small)
    run = Add(Select(is_upper, Add(small, large), large), _like(x, 2.0**-900))  # never 0
    t = Div(Select(is_upper, Sub(small, large), small), run)
    angle: Expr = Mul(t, _series(Mul(t, t), _ATAN))
    angle = Select(is_upper, Add(_like(x, math.pi / 4), angle), angle)
    angle = Select(is_steep, Sub(_like(x, math.pi / 2), angle), angle)
    is_left = ir.LT(reinterpret(INT64, x), ir.const(INT64.with_lanes(x.type.lanes), 0))
    return _with_sign(Select(is_left, Sub(_like(x, math.pi), angle), angle), _sign(y))


_FUNCTIONS: dict[Op, Callable[..., Expr]] = {
    Op.SIN: _sine,
    Op.COS: lambda x: _sine(x, 0.5),
    Op.TANH: _tanh,
    Op.ATAN: lambda y: _atan2(y, _like(y, 1)),
    Op.ATAN2: _atan2,
}


def _like(x: Expr, value: float) -> Expr:
    return ir.const(x.type, value)


def _series(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = _like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = Add(Mul(x, total), _like(x, coefficient))
    return total


def _low_bits(whole: Expr) -> Expr:
    return reinterpret(UINT64, Add(whole, _like(whole, 3 << 51)))


def _sign(x: Expr) -> Expr:
    return both(reinterpret(UINT64, x), 1 << 63)


def _with_sign(x: Expr, flip: Expr) -> Expr:
    return reinterpret(FLOAT64, differing(reinterpret(UINT64, x), flip))
