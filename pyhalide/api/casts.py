"""Conversions between types."""

from __future__ import annotations

from collections.abc import Callable

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.context import refuse
from pyhalide.api.expr import Expr, ExprLike, node_of, number_of, wrap
from pyhalide.api.types import Type, public_type, value_type


def cast(type: Type, value: ExprLike) -> Expr:
    """`value` in another type. Integers keep their low bits, and floats are truncated."""
    return wrap(arithmetic.cast(value_type(type), node_of(value)), value)


def saturating_cast(type: Type, value: ExprLike) -> Expr:
    """The value of `type` that is nearest to `value`."""
    target, node = value_type(type), node_of(value)
    if node.type is not target:
        node = ir.Intrinsic(target, ir.Op.SATURATING_CAST, (node,))
    return wrap(node, value)


def reinterpret(type: Type, value: ExprLike) -> Expr:
    """The bits of `value` as another type of the same width."""
    target, node = value_type(type), node_of(value)
    if target.bits != node.type.bits:
        refuse(
            f"Reinterpret cast from type {node.type} which has {node.type.bits} bits, to type "
            f"{target} which has {target.bits} bits.",
            "Choose a type of the same width, or use hl.cast.",
        )
    if node is arithmetic.USER_CONTEXT:
        return wrap(ir.const(target, 0))
    return wrap(node if node.type is target else ir.Reinterpret(target, node), value)


def user_context_value() -> Expr:
    """The handle to pass to a native extern stage that takes a user context. It is null."""
    return wrap(arithmetic.USER_CONTEXT)


def _short_name(type_: ir.Type) -> str:
    return f"{type_.code.value[0]}{type_.bits}"


def _cast_to(type_: ir.Type) -> Callable[[ExprLike], Expr]:
    def convert(value: ExprLike) -> Expr:
        number = number_of(value)
        if number is not None and (type_.is_float or isinstance(number, int)):
            return wrap(ir.const(type_, number))
        return wrap(arithmetic.cast(type_, node_of(value)), value)

    convert.__name__ = convert.__qualname__ = _short_name(type_)
    convert.__doc__ = f"`value` cast to {type_}. A Python number is converted directly."
    return convert


def _saturate_to(type_: ir.Type) -> Callable[[ExprLike], Expr]:
    def convert(value: ExprLike) -> Expr:
        return saturating_cast(public_type(type_), value)

    convert.__name__ = convert.__qualname__ = f"{_short_name(type_)}_sat"
    convert.__doc__ = f"`value` clamped to the range of {type_}, and cast to it."
    return convert


_SIGNED = (ir.INT8, ir.INT16, ir.INT32, ir.INT64)
_UNSIGNED = (ir.UINT8, ir.UINT16, ir.UINT32, ir.UINT64)

f32, f64 = map(_cast_to, (ir.FLOAT32, ir.FLOAT64))
i8, i16, i32, i64 = map(_cast_to, _SIGNED)
u8, u16, u32, u64 = map(_cast_to, _UNSIGNED)
i8_sat, i16_sat, i32_sat, i64_sat = map(_saturate_to, _SIGNED)
u8_sat, u16_sat, u32_sat, u64_sat = map(_saturate_to, _UNSIGNED)
