"""Interval arithmetic on data, for indices that are computed from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.coordinates import FARTHEST, as_index
from pyhalide.analysis.intervals import EVERYTHING, Interval, choice, product, quotient
from pyhalide.analysis.ranges import value_range
from pyhalide.analysis.simplify import make
from pyhalide.ir import FLOAT64, INDEX, Const, Expr, Op, Type, Var

Contents = Callable[[ir.Call], Interval | None]

_WIDEST_ENUMERABLE = 16  # bits; a wider integer that is bounded only by its type is unbounded
_HUGE = 1 << 62

_ROUNDINGS = frozenset((Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC))
_NEARLY_INCREASING = frozenset((Op.EXP, Op.FAST_EXP, Op.LOG, Op.FAST_LOG))
_SLACK = 1e-4  # covers the error of their polynomials
_LIMITS = {
    **dict.fromkeys((Op.SIN, Op.COS, Op.TANH, Op.ERF, Op.LIBM_ERF), 1.0),
    **dict.fromkeys((Op.FAST_SIN, Op.FAST_COS), 1 + _SLACK),
    **dict.fromkeys((Op.ATAN, Op.ASIN), 1.5708),
    **dict.fromkeys((Op.ATAN2, Op.ACOS), 3.1416),
}


class ValueBounds(IndexBounds):
    """Bounds on any scalar. Those of an integer are indices, and those of a float have its type.

    Without `contents`, they hold for whatever bits the reads give. With it they are tighter, and
    hold unless there is poison: they use what Funcs can contain, the ranges of floats, and that
    int32 does not overflow.
    """

    def __init__(self, scope: Mapping[Var, Interval], contents: Contents | None = None) -> None:
        super().__init__(scope)
        self._contents = contents

    def _of_fixed(self, node: Expr) -> Interval:
        if node.type is INDEX or node.type.is_float or node.type.is_bool:
            return Interval.point(node)
        if node.type.bits == 64 and not isinstance(node, Const):
            return _of_type(node.type)  # index arithmetic on it could overflow
        return Interval.point(
            index.constant(node.value) if isinstance(node, Const) else as_index(node)
        )

    def _operands(self, node: Expr) -> tuple[Expr, ...]:
        if node.type.is_bool:
            return super()._operands(node)
        return () if isinstance(node, (ir.Call, ir.Load, ir.Reinterpret)) else node.children

    def _combine(self, node: Expr) -> Interval:
        if isinstance(node, ir.Call) and not node.type.is_bool:
            return (self._contents and self._contents(node)) or _of_type(node.type)
        if node.type.is_float:
            return (self._contents and self._of_float(node)) or _of_type(node.type)
        if node.type.is_bool or (node.type is INDEX and not isinstance(node, ir.Cast)):
            return super()._combine(node)
        exact = self._of_integer(node)
        return self._fitted(exact, node) if exact else _of_type(node.type)

    def _fitted(self, exact: Interval, node: Expr) -> Interval:
        """What is left of an exact result once it is held in the node's type."""
        type_ = node.type
        least, most = value_range(exact.low)[0], value_range(exact.high)[1]
        if _cannot_overflow(node) or (
            max(type_.min, -_HUGE) <= least and most <= min(type_.max, _HUGE)
        ):
            return exact
        whole = _of_type(type_)
        if exact.is_bounded and type_.bits < 64:
            whole = Interval.between(type_.min, type_.max)
        if (exact.has_low and least < -_HUGE) or (exact.has_high and most > _HUGE):
            return whole  # the bounds themselves could overflow
        if self._contents and _overflows_to_poison(node):
            return Interval(*(index.clamp(end, *_of_type(type_)) for end in exact))
        if not exact.is_bounded:
            return whole
        fits = Interval.between(max(type_.min, -_HUGE), min(type_.max, _HUGE)).contains(exact)
        return choice(Interval.point(fits), exact, whole)

    def _of_integer(self, node: Expr) -> Interval | None:
        match node:
            case ir.Cast(value=value) if value.type.is_bool:
                return Interval.between(0, 1)
            case ir.Cast(value=value) if value.type.is_float:
                return _truncated(self.of(value)) if self._contents else None
            case ir.Cast(value=value):
                return self.of(value)
            case ir.Add(a, b):
                return Interval(*map(index.add, self.of(a), self.of(b)))
            case ir.Sub(a, b):
                return Interval(*map(index.add, self.of(a), self.of(b).mirrored()))
            case ir.Intrinsic(op=op, args=args) if op is not Op.UNSAFE_PROMISE_CLAMPED:
                return _of_bit_operation(op, node.type, *map(self.of, args))
            case ir.Binary() | ir.Select() | ir.Intrinsic():
                return super()._combine(node)
        return None

    def _of_float(self, node: Expr) -> Interval | None:
        type_ = node.type
        match node:
            case ir.Cast(value=value) if value.type.is_bool:
                return _floats(type_, 0, 1)
            case ir.Cast(value=value) if value.type.is_float:
                return Interval(*(make(ir.Cast(type_, end)) for end in self.of(value)))
            case ir.Cast(value=value):
                source, whole = self.of(value), _of_type(type_)
                low = make(ir.Cast(type_, source.low)) if source.has_low else whole.low
                return Interval(
                    low, make(ir.Cast(type_, source.high)) if source.has_high else whole.high
                )
            case ir.Extremum(a, b):
                low, high = (
                    make(type(node)(*ends)) for ends in zip(self.of(a), self.of(b), strict=True)
                )
                return _float_hull([low, high, *(self.of(b) if _may_be_nan(a) else ())])
            case ir.Select(_, a, b):
                return _float_hull([*self.of(a), *self.of(b)])
            case ir.Add(a, b):
                return _ends(ir.Add, self.of(a), self.of(b))
            case ir.Sub(a, b):
                return _ends(ir.Sub, self.of(a), Interval(*reversed(self.of(b))))
            case ir.Mod(_, Const(value=modulus)) if modulus > 0:
                return _floats(type_, 0, modulus)
            case ir.Div(_, b) if not _keeps_its_sign(self.of(b)):
                return None
            case ir.Mul(a, b) | ir.Div(a, b):
                corners = [make(type(node)(x, y)) for x in self.of(a) for y in self.of(b)]
                return None if any(map(_is_nan, corners)) else _float_hull(corners)
            case ir.Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED, args=(_, low, high)):
                return Interval(self.of(low).low, self.of(high).high)
            case ir.Intrinsic(op=op, args=(operand, *_)):
                return _of_function(op, self.of(operand))
        return None


def _cannot_overflow(node: Expr) -> bool:
    if isinstance(node, ir.Cast) and (source := node.value.type).is_integer:
        return node.type is INDEX or node.type.min <= source.min <= source.max <= node.type.max
    return isinstance(node, (ir.Extremum, ir.Select))


def _overflows_to_poison(node: Expr) -> bool:
    if isinstance(node, ir.Cast):
        return node.value.type.is_float or (node.value.type is INDEX and not node.type.wraps)
    return not node.type.wraps and not isinstance(node, ir.Intrinsic)


def _of_type(type_: Type) -> Interval:
    if type_.is_float:
        return _floats(type_, -math.inf, math.inf)
    if type_.bits <= _WIDEST_ENUMERABLE:
        return Interval.between(type_.min, type_.max)
    return EVERYTHING if type_.is_signed else Interval(index.ZERO, EVERYTHING.high)


def _of_bit_operation(op: Op, type_: Type, *operands: Interval) -> Interval | None:
    if not operands:
        return None
    a, b = operands[0], operands[-1]
    natural = [one for one in operands if value_range(one.low)[0] >= 0]
    match op:
        case Op.ABS:
            nearest = index.maximum(0, a.low, a.mirrored().low)
            return Interval(nearest, index.maximum(a.high, a.mirrored().high))
        case Op.POPCOUNT | Op.COUNT_LEADING_ZEROS | Op.COUNT_TRAILING_ZEROS:
            return Interval.between(0, type_.bits)
        case Op.BITWISE_NOT:
            return Interval(*(index.subtract(type_.wrap(-1), end) for end in reversed(a)))
        case Op.BITWISE_AND if natural:
            return Interval(index.ZERO, index.minimum(*(one.high for one in natural)))
        case Op.BITWISE_AND if (
            b.low is b.high and (mask := index.as_int(b.low)) and mask & -mask == -mask
        ):
            step = Interval.point(index.constant(-mask))
            return product(quotient(a, step), step)
        case Op.BITWISE_OR | Op.BITWISE_XOR if len(natural) == 2:
            widest = max(value_range(one.high)[1] for one in natural).bit_length()
            return Interval(index.ZERO, index.minimum((1 << widest) - 1, index.add(a.high, b.high)))
        case Op.SHL | Op.SHR:
            least, most = value_range(b.low)[0], value_range(b.high)[1]
            if least < 0 or most >= type_.bits:
                least, most = 0, type_.bits - 1
            if op is Op.SHR and least != most and not a.is_bounded:
                return None
            return (product if op is Op.SHL else quotient)(
                a, Interval.between(1 << least, 1 << most)
            )
    return None


def _of_function(op: Op, operand: Interval) -> Interval | None:
    type_ = operand.low.type
    zero = ir.const(type_, 0)

    def applied(*ends: Expr) -> Interval:
        return Interval(*(make(ir.Intrinsic(type_, op, (end,))) for end in ends))

    if op in _LIMITS:
        return _floats(type_, -_LIMITS[op], _LIMITS[op])
    if op in _ROUNDINGS:
        return applied(*operand)
    if op is Op.SQRT:
        return applied(*(make(ir.Max(end, zero)) for end in operand))
    if op is Op.ABS:
        return Interval(zero, make(ir.Max(*applied(*operand))))
    if op in _NEARLY_INCREASING and not any(map(_is_infinite, operand)):
        if op in (Op.LOG, Op.FAST_LOG):
            operand = Interval(*(make(ir.Max(end, zero)) for end in operand))
        scales = [ir.const(type_, 1 + slack) for slack in (-_SLACK, _SLACK)]
        return _float_hull([make(ir.Mul(end, by)) for end in applied(*operand) for by in scales])
    return None


def _floats(type_: Type, low: float, high: float) -> Interval:
    return Interval(ir.const(type_, low), ir.const(type_, high))


def _is_infinite(end: Expr) -> bool:
    return isinstance(end, Const) and math.isinf(end.value)


def _is_nan(end: Expr) -> bool:
    return isinstance(end, Const) and math.isnan(end.value)


def _keeps_its_sign(divisor: Interval) -> bool:
    low, high = divisor
    return (
        low is high
        or (isinstance(low, Const) and low.value > 0)
        or (isinstance(high, Const) and high.value < 0)
    )


def _ends(kind: type[ir.Binary], a: Interval, b: Interval) -> Interval:
    """An end that depends on an infinite one is infinite, whatever Params are added to it."""
    pairs = zip(a, b, _of_type(a.low.type), strict=True)
    return Interval(
        *(far if _is_infinite(x) or _is_infinite(y) else make(kind(x, y)) for x, y, far in pairs)
    )


def _float_hull(values: list[Expr]) -> Interval:
    distinct, whole = list(dict.fromkeys(values)), _of_type(values[0].type)
    return Interval(
        *(
            far if far in distinct else reduce(lambda a, b: make(kind(a, b)), distinct)
            for kind, far in zip((ir.Min, ir.Max), whole, strict=True)
        )
    )


def _truncated(floats: Interval) -> Interval:
    """Bounds on a cast to an integer. They are never poison, nor empty, even for NaN."""

    def truncate(end: Expr) -> Expr:
        near = make(ir.Min(make(ir.Cast(FLOAT64, end)), ir.const(FLOAT64, FARTHEST)))
        near = make(ir.Max(near, ir.const(FLOAT64, -FARTHEST)))
        if isinstance(near, Const):
            return index.constant(int(near.value))
        return index.clamp(ir.Cast(INDEX, near), -FARTHEST, FARTHEST)

    low, high = (
        far if _is_infinite(end) else truncate(end)
        for end, far in zip(floats, EVERYTHING, strict=True)
    )
    return Interval(low, high if _is_infinite(floats.low) else index.maximum(low, high))


@ir.noted
def _may_be_nan(node: Expr) -> bool:
    if not node.type.is_float or isinstance(node, Var):
        return False
    if isinstance(node, ir.Extremum):
        return _may_be_nan(node.b)
    if isinstance(node, (ir.Add, ir.Sub, ir.Mul, ir.Cast, ir.Select)):
        return any(map(_may_be_nan, node.children))
    return _is_nan(node) or not isinstance(node, Const)
