"""The composite operations, each defined once in terms of primitives, for scalar types.

Only a shift by the type's width or more, and a widen_right_* that overflows int32 or int64, turn
defined operands into poison.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from pyhalide.errors import DefinitionError
from pyhalide.ir import fixed_point, polynomials
from pyhalide.ir.building import apply, cast, is_negative, magnitude, shift_either_way, unsigned
from pyhalide.ir.expr import (
    EQ,
    LT,
    NE,
    Add,
    Cast,
    Div,
    Expr,
    Intrinsic,
    Max,
    Min,
    Mod,
    Mul,
    Select,
    Sub,
    const,
)
from pyhalide.ir.node import Has
from pyhalide.ir.ops import COMPOSITE_OPS, Op
from pyhalide.ir.types import FLOAT32, FLOAT64, Type, TypeCode
from pyhalide.ir.walk import rewrite

# What each function is in float32, and in float64.
_TRANSCENDENTALS: dict[Op, tuple[Callable[..., Expr], Op]] = {
    Op.EXP: (polynomials.exp, Op.LIBM_EXP),
    Op.LOG: (polynomials.log, Op.LIBM_LOG),
    Op.POW: (polynomials.power, Op.LIBM_POW),
    Op.ERF: (polynomials.erf, Op.LIBM_ERF),
    Op.FAST_EXP: (polynomials.fast_exp, Op.LIBM_EXP),
    Op.FAST_LOG: (polynomials.fast_log, Op.LIBM_LOG),
    Op.FAST_POW: (polynomials.fast_power, Op.LIBM_POW),
    Op.FAST_SIN: (polynomials.fast_sin, Op.SIN),
    Op.FAST_COS: (polynomials.fast_cos, Op.COS),
}


def expand(node: Intrinsic) -> Expr:
    """The definition of a composite, as primitives over its operands."""
    type_, args = node.type, node.args
    match node.op, args:
        case op, _ if op in _TRANSCENDENTALS:
            polynomial, libm = _TRANSCENDENTALS[op]
            if type_ is FLOAT64:
                return Intrinsic(type_, libm, args)
            return cast(type_, polynomial(*(cast(FLOAT32, arg) for arg in args)))
        case op, _ if op in fixed_point.EXPANSIONS:
            return fixed_point.EXPANSIONS[op](type_, *args)
        case Op.MEMOIZE_TAG | Op.STRICT_FLOAT, (value, *_):
            return value
        # The CPUs' estimates of these two differ from each other, so they are exact here.
        case Op.FAST_INVERSE, (x,):
            return Div(const(type_, 1), x)
        case Op.FAST_INVERSE_SQRT, (x,):
            return Div(const(type_, 1), apply(Op.SQRT, x))
        case Op.IS_NAN, (x,):
            return NE(x, x)
        case Op.IS_INF, (x,):
            return EQ(magnitude(x), const(x.type, math.inf))
        case Op.IS_FINITE, (x,):
            return LT(magnitude(x), const(x.type, math.inf))
        case Op.SHIFT_LEFT, (x, amount):
            return shift_either_way(x, amount, Op.SHL, Op.SHR)
        case Op.SHIFT_RIGHT, (x, amount):
            return shift_either_way(x, amount, Op.SHR, Op.SHL)
        case Op.ABSD, (a, b):
            return _absd(a, b)
        case Op.LERP, (a, b, weight):
            return _lerp(a, b, weight)
        case Op.MUX, (index, *values):
            return _mux(index, values)
        case Op.SATURATING_CAST, (x,):
            return _saturating_cast(type_, x)
        case Op.DIV_ROUND_TO_ZERO, (a, b):
            if not type_.is_signed:
                return Div(a, b)
            return _signed(
                Div(magnitude(a), magnitude(b)), is_negative(apply(Op.BITWISE_XOR, a, b))
            )
        case Op.MOD_ROUND_TO_ZERO, (a, b):
            if not type_.is_signed:
                return Mod(a, b)
            return _signed(Mod(magnitude(a), magnitude(b)), is_negative(a))
    raise ValueError(f"{node} has no expansion")


def expand_all(root: Expr) -> Expr:
    """`root` with every composite Intrinsic in it expanded."""

    def expand_composite(node: Expr) -> Expr:
        return expand(node) if isinstance(node, Intrinsic) and node.op in COMPOSITE_OPS else node

    expanded: Expr = rewrite(root, expand_composite, only_where=Has.COMPOSITE)
    return expanded


def _absd(a: Expr, b: Expr) -> Expr:
    if a.type.is_float:
        return magnitude(Sub(a, b))
    if a.type.is_bool:
        return NE(a, b)
    return Sub(cast(unsigned(a.type), Max(a, b)), cast(unsigned(a.type), Min(a, b)))


def _lerp(a: Expr, b: Expr, weight: Expr) -> Expr:
    if a.type.is_float:
        return _lerp_floats(a, b, weight)
    if a.type.is_bool:
        middle = 0.5 if weight.type.is_float else weight.type.max // 2
        return Select(LT(const(weight.type, middle), weight), b, a)
    if a.type.bits == 64:
        raise DefinitionError("Lerping between 64-bit integers is not supported.")
    if not a.type.is_signed:
        return _lerp_unsigned(a, b, weight)
    # Adding half the range keeps the order of signed values, and makes them unsigned.
    work = unsigned(a.type)
    bias = const(work, -a.type.min)
    biased = _lerp_unsigned(Add(Cast(work, a), bias), Add(Cast(work, b), bias), weight)
    return Cast(a.type, Sub(biased, bias))


def _lerp_floats(a: Expr, b: Expr, weight: Expr) -> Expr:
    if weight.type.is_float:
        work = weight.type if weight.type.bits > a.type.bits else a.type
        fraction = cast(work, weight)
    else:
        work = FLOAT64 if a.type is FLOAT64 else FLOAT32
        fraction = Div(Cast(work, weight), const(work, weight.type.max))
    blend = Add(Mul(cast(work, a), Sub(const(work, 1), fraction)), Mul(cast(work, b), fraction))
    return cast(a.type, blend)


def _lerp_unsigned(a: Expr, b: Expr, weight: Expr) -> Expr:
    """(a*(max - w) + b*w) / max, rounded to nearest."""
    narrow, wide = a.type, a.type.with_bits(2 * a.type.bits)
    w = _as_fraction_of(narrow, weight)
    rest = apply(Op.BITWISE_NOT, w)
    total = Add(Mul(Cast(wide, a), Cast(wide, rest)), Mul(Cast(wide, b), Cast(wide, w)))
    # 1 / (2^n - 1) is 2^-n + 2^-2n + ..., and two terms are exact for totals up to max^2.
    bits, total = const(wide, narrow.bits), Add(total, const(wide, 1 << narrow.bits - 1))
    return Cast(narrow, apply(Op.SHR, Add(total, apply(Op.SHR, total, bits)), bits))


def _as_fraction_of(type_: Type, weight: Expr) -> Expr:
    """A weight as a fraction of the type's maximum, rounded down. Floats are clamped to 0 .. 1."""
    given = weight.type
    if given.is_float:
        work = FLOAT64 if given is FLOAT64 or type_.bits == 32 else FLOAT32
        return _saturating_cast(type_, Mul(cast(work, weight), const(work, type_.max)))
    if given.bits < type_.bits:
        return Mul(Cast(type_, weight), const(type_, type_.max // given.max))
    if given.bits > type_.bits:
        return Cast(type_, Div(weight, const(given, given.max // type_.max)))
    return weight


def _mux(index: Expr, values: list[Expr]) -> Expr:
    chosen = values[-1]
    for at in reversed(range(min(len(values) - 1, index.type.max + 1))):
        chosen = Select(EQ(index, const(index.type, at)), values[at], chosen)
    return chosen


def _saturating_cast(to: Type, x: Expr) -> Expr:
    if to.is_float:
        return cast(to, x)
    if x.type.is_float:
        return _saturate_float(to, x if x.type is FLOAT64 else cast(FLOAT32, x))
    if x.type.max > to.max:
        x = Min(x, const(x.type, to.max))
    if x.type.min < to.min:
        x = Max(x, const(x.type, to.min))
    return cast(to, x)


def _saturate_float(to: Type, x: Expr) -> Expr:
    raised = Max(x, const(x.type, to.min))  # NaN becomes the minimum
    result: Expr
    if x.type.round(to.max) == to.max:
        result = Cast(to, Min(raised, const(x.type, to.max)))
    else:
        result = Select(LT(raised, const(x.type, to.max + 1)), Cast(to, raised), const(to, to.max))
    return Select(EQ(x, x), result, const(to, 0)) if to.is_signed else result


def _signed(size: Expr, negative: Expr) -> Expr:
    negated = Sub(const(size.type, 0), size)
    return Cast(size.type.with_code(TypeCode.INT), Select(negative, negated, size))
