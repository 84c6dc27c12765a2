"""Interval arithmetic on floats. The ends are float expressions, which may be infinite.

Rounding is monotonic, so an end computed by the same operations bounds the rounded result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make
from pyhalide.ir import FLOAT64, Const, Expr, Op, Type

_ROUNDINGS = frozenset((Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC))
_NEARLY_INCREASING = frozenset((Op.EXP, Op.FAST_EXP, Op.LOG, Op.FAST_LOG))
_SLACK = 1e-4  # covers the error of their polynomials
_LIMITS = {
    **dict.fromkeys((Op.SIN, Op.COS, Op.TANH, Op.ERF, Op.LIBM_ERF), 1.0),
    **dict.fromkeys((Op.FAST_SIN, Op.FAST_COS), 1 + _SLACK),
    **dict.fromkeys((Op.ATAN, Op.ASIN), 1.5708),
    **dict.fromkeys((Op.ATAN2, Op.ACOS), 3.1416),
}


def floats(type_: Type, low: float = -math.inf, high: float = math.inf) -> Interval:
    return Interval(ir.const(type_, low), ir.const(type_, high))


def float_interval(node: Expr, of: Callable[[Expr], Interval]) -> Interval | None:
    """Where a float lies unless it is NaN, given that of its operands. None if anywhere."""
    type_ = node.type
    match node:
        case ir.Cast(value=value) if value.type.is_bool:
            return floats(type_, 0, 1)
        case ir.Cast(value=value):
            return Interval(*(_converted(type_, end) for end in of(value)))
        case ir.Extremum(a, b):
            ends = [
                make(type(node)(*pair)) for pair in zip(_sound(of(a)), _sound(of(b)), strict=True)
            ]
            return _hull([*ends, *of(b)]) if may_be_nan(a) else Interval(*ends)
        case ir.Select(condition, a, b):
            (surely, possibly), either = of(condition), _hull([*of(a), *of(b)])
            sides = zip(of(a), either, of(b), strict=True)
            return Interval(*(_select(surely, x, _select(possibly, y, z)) for x, y, z in sides))
        case ir.Add(a, b):
            return _end_by_end(ir.Add, of(a), of(b))
        case ir.Sub(a, b):
            return _end_by_end(ir.Sub, of(a), Interval(*reversed(of(b))))
        case ir.Mod(a, Const(value=modulus) as b) if 0 < modulus < math.inf:
            return _remainder(of(a), b)
        case ir.Div(_, b) if not _keeps_its_sign(of(b)):
            return None
        case ir.Mul(a, b) | ir.Div(a, b):
            return _hull(make(type(node)(x, y)) for x in of(a) for y in of(b))
        case ir.Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED, args=(_, low, high)):
            return Interval(of(low).low, of(high).high)
        case ir.Intrinsic(op=op, args=(operand, *_)):
            return _of_function(op, of(operand))
    return None


def truncated(interval: Interval, type_: Type) -> Interval | None:
    """Bounds on a cast to an integer type. They are never poison, nor empty."""
    if type_.bits > 32 and not all(isinstance(end, Const) for end in interval):
        return None  # an index could not hold them

    def truncate(end: Expr) -> Expr:
        if isinstance(end, Const):
            return index.constant(int(min(max(end.value, type_.min), type_.max)))
        near = make(ir.Min(make(ir.Cast(FLOAT64, end)), ir.const(FLOAT64, type_.max)))
        near = make(ir.Max(near, ir.const(FLOAT64, type_.min)))
        return ir.Cast(ir.INDEX, ir.Cast(type_, near))

    low, high = map(truncate, _sound(interval))
    return Interval(low, index.maximum(low, high))


@ir.noted
def may_be_nan(node: Expr) -> bool:
    """Whether a float can be NaN while its interval is finite. Params are taken to be numbers."""
    match node:
        case _ if not node.type.is_float:
            return False
        case Const() | ir.Var():
            return _is_nan(node)
        case ir.Extremum(_, b):
            return may_be_nan(b)
        case ir.Div(a, b):
            return may_be_nan(a) or bool(b.has & ir.Has.READ) or b is ir.const(b.type, 0)
        case ir.Intrinsic(op=Op.SQRT | Op.LOG | Op.FAST_LOG, args=(ir.Max(_, Const(value=least)),)):
            return not least >= 0
        case ir.Intrinsic(op=op) if op not in (*_ROUNDINGS, Op.ABS, Op.EXP, Op.FAST_EXP):
            return True
        case ir.Call() | ir.Load() | ir.Reinterpret() | ir.Mod():
            return True
    return any(map(may_be_nan, node.children))


def _converted(type_: Type, end: Expr) -> Expr:
    return ir.const(type_, end.value) if isinstance(end, Const) else make(ir.Cast(type_, end))


def _select(condition: Expr, a: Expr, b: Expr) -> Expr:
    return make(ir.Select(condition, a, b))


def _remainder(a: Interval, modulus: Const) -> Interval | None:
    """a - m*floor(a / m) strays from 0 .. m by the rounding error of a, unless m is 2^n."""
    type_ = modulus.type
    if math.frexp(modulus.value)[0] == 0.5:
        return floats(type_, 0, modulus.value)
    if any(map(_is_infinite, a)):
        return None
    error = make(ir.Mul(_magnitudes(a).high, ir.const(type_, 2.0 ** (10 - type_.bits))))
    return Interval(make(ir.Sub(ir.const(type_, 0), error)), make(ir.Add(modulus, error)))


def _applied(op: Op, ends: Iterable[Expr]) -> Interval:
    return Interval(*(make(ir.Intrinsic(end.type, op, (end,))) for end in ends))


def _magnitudes(interval: Interval) -> Interval:
    zero = ir.const(interval.low.type, 0)
    nearest = _hull([zero, interval.low, make(ir.Sub(zero, interval.high))]).high
    return Interval(nearest, _hull(_applied(Op.ABS, interval)).high)


def _of_function(op: Op, operand: Interval) -> Interval | None:
    type_ = operand.low.type
    if op in _LIMITS:
        return floats(type_, -_LIMITS[op], _LIMITS[op])
    if op in _ROUNDINGS:
        return _applied(op, operand)
    if op is Op.ABS:
        return _magnitudes(operand)
    if op in (Op.SQRT, Op.LOG, Op.FAST_LOG):
        operand = Interval(*(make(ir.Max(end, ir.const(type_, 0))) for end in operand))
    if op is Op.SQRT:
        return _applied(op, operand)
    if op in _NEARLY_INCREASING and not any(map(_is_infinite, operand)):
        scales = [ir.const(type_, 1 + slack) for slack in (-_SLACK, _SLACK)]
        return _hull(make(ir.Mul(end, by)) for end in _applied(op, operand) for by in scales)
    return None


def _is_infinite(end: Expr) -> bool:
    return isinstance(end, Const) and math.isinf(end.value)


def _is_nan(end: Expr) -> bool:
    return isinstance(end, Const) and math.isnan(end.value)


def _keeps_its_sign(divisor: Interval) -> bool:
    low, high = divisor
    is_positive = isinstance(low, Const) and low.value > 0
    return divisor.is_point or is_positive or (isinstance(high, Const) and high.value < 0)


def _end_by_end(kind: type[ir.Binary], a: Interval, b: Interval) -> Interval:
    """An end that depends on an infinite one is infinite, whatever Params are added to it."""
    ends = zip(a, b, floats(a.low.type), strict=True)
    return Interval(
        *(far if _is_infinite(x) or _is_infinite(y) else make(kind(x, y)) for x, y, far in ends)
    )


def _sound(interval: Interval) -> Interval:
    """An end that comes out as NaN, as 0 times infinity does, says nothing: it goes to infinity."""
    (low, high), whole = interval, floats(interval.low.type)
    return Interval(make(ir.Max(low, whole.low)), make(ir.Min(high, whole.high)))


def _hull(values: Iterable[Expr]) -> Interval:
    lows, highs = zip(*(_sound(Interval.point(one)) for one in dict.fromkeys(values)), strict=True)

    def extreme(kind: type[ir.Extremum], ends: Sequence[Expr], far: Expr) -> Expr:
        return far if far in ends else reduce(lambda a, b: make(kind(a, b)), ends)

    return Interval(*map(extreme, (ir.Min, ir.Max), (lows, highs), floats(lows[0].type)))
