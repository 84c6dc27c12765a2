"""Shorthand for the nodes that expansions are made of. All of it works lane by lane."""

from __future__ import annotations

from pyhalide.ir.expr import LT, Cast, Const, Expr, Intrinsic, Reinterpret, Select, const
from pyhalide.ir.ops import Op
from pyhalide.ir.types import Type, TypeCode


def apply(op: Op, first: Expr, *rest: Expr | int) -> Expr:
    """An operation in the type of its first operand, which the ints among the rest take too."""
    others = (const(first.type, one) if isinstance(one, int) else one for one in rest)
    return Intrinsic(first.type, op, (first, *others))


def both(a: Expr, b: Expr | int) -> Expr:
    return apply(Op.BITWISE_AND, a, b)


def either(a: Expr, b: Expr | int) -> Expr:
    return apply(Op.BITWISE_OR, a, b)


def differing(a: Expr, b: Expr | int) -> Expr:
    return apply(Op.BITWISE_XOR, a, b)


def shl(x: Expr, amount: Expr | int) -> Expr:
    return apply(Op.SHL, x, amount)


def shr(x: Expr, amount: Expr | int) -> Expr:
    return apply(Op.SHR, x, amount)


def cast(to: Type, x: Expr) -> Expr:
    to = to.with_lanes(x.type.lanes)
    return x if x.type is to else Cast(to, x)


def reinterpret(to: Type, x: Expr) -> Expr:
    to = to.with_lanes(x.type.lanes)
    if isinstance(x, Reinterpret):
        x = x.value
    return x if x.type is to else Reinterpret(to, x)


def unsigned(type_: Type) -> Type:
    return type_.with_code(TypeCode.UINT)


def is_negative(x: Expr) -> Expr:
    return LT(x, const(x.type, 0))


def magnitude(x: Expr) -> Expr:
    return Intrinsic(x.type if x.type.is_float else unsigned(x.type), Op.ABS, (x,))


def shift_either_way(x: Expr, amount: Expr, forwards: Op, backwards: Op) -> Expr:
    """`forwards` by an integer of any type, and `backwards` if that is negative."""
    if isinstance(amount, Const):
        distance = min(abs(amount.value), x.type.bits)
        return apply(backwards if amount.value < 0 else forwards, x, distance)
    shifted = apply(forwards, x, cast(x.type, amount))
    if not amount.type.is_signed:
        return shifted
    back = apply(backwards, x, cast(x.type, magnitude(amount)))
    return Select(is_negative(amount), back, shifted)
