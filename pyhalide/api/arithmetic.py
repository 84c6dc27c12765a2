"""Halide's typing rules: from operands of any types to a well-typed node.

Nothing is simplified here. Only casts of constants are folded, as Halide folds them.
"""

from __future__ import annotations

import math

from pyhalide import ir
from pyhalide.analysis.coordinates import as_index
from pyhalide.analysis.ranges import value_range
from pyhalide.api.context import refuse, warn_python
from pyhalide.api.printing import text_of
from pyhalide.api.types import holds
from pyhalide.ir import Op

HANDLE = ir.Type(ir.TypeCode.HANDLE, 64)
USER_CONTEXT = ir.Const(HANDLE, 0)

_BITWISE_ON_BOOLS: dict[Op, type[ir.And | ir.Or | ir.NE]] = {
    Op.BITWISE_AND: ir.And,
    Op.BITWISE_OR: ir.Or,
    Op.BITWISE_XOR: ir.NE,
}
# Arithmetic modulo two, in which a quotient by zero is zero.
_ARITHMETIC_ON_BOOLS: dict[type[ir.Binary], type[ir.And | ir.Or | ir.NE]] = {
    ir.Add: ir.NE,
    ir.Sub: ir.NE,
    ir.Mul: ir.And,
    ir.Div: ir.And,
    ir.Min: ir.And,
    ir.Max: ir.Or,
}


def describe(node: ir.Expr) -> str:
    return f"{text_of(node)} has type {node.type}"


def literal(value: float) -> ir.Expr:
    """A Python number by itself: bool, float32, or the first of int32, int64, uint64 to hold it."""
    if isinstance(value, bool):
        return ir.Const(ir.BOOL, value)
    if isinstance(value, int):
        for type_ in (ir.INT32, ir.INT64, ir.UINT64):
            if type_.min <= value <= type_.max:
                return ir.Const(type_, value)
        refuse("An integer constant does not fit in 64 bits.", "Write it as a float.")
    rounded = ir.FLOAT32.round(value)
    if rounded != value and not math.isnan(value):
        warn_python(
            f"The floating-point value {value} will be interpreted as a float32 by Halide and lose "
            "precision. Write hl.f32(...) if that is meant, or hl.f64(...) to keep it."
        )
    return ir.Const(ir.FLOAT32, rounded)


def exactly(type_: ir.Type, value: float) -> ir.Expr | None:
    """The constant of a type that equals `value`, if there is one."""
    if type_.is_float:
        fits = type_.round(value) == value or value != value
    else:
        fits = type_.min <= value <= type_.max and value == int(value)
    return ir.const(type_, value) if fits else None


def adapt(value: int, type_: ir.Type) -> ir.Expr:
    """A Python int beside an operand of `type_`."""
    return exactly(type_, value) or refuse(
        f"Integer constant {value} will be implicitly coerced to type {type_}, which changes its "
        f"value to {text_of(ir.const(type_, value))}.",
        "Cast the other operand to a type that holds the constant.",
    )


def signed_constant(node: ir.Expr) -> int | None:
    return int(node.value) if isinstance(node, ir.Const) and node.type.is_signed else None


def is_random(node: ir.Expr) -> bool:
    return any(one.op is Op.RANDOM for one in ir.find(node, ir.Intrinsic, ir.Has.COMPOSITE))


def cast(type_: ir.Type, node: ir.Expr) -> ir.Expr:
    if node.type is type_:
        return node
    if node.type is HANDLE:
        refuse(f"Can't cast a handle to {type_}.", "Take its bits with hl.reinterpret.")
    if isinstance(node, ir.Const) and (
        type_.is_float or node.type.is_integer or type_.min - 1 < node.value < type_.max + 1
    ):
        return ir.const(type_, node.value)
    return ir.Cast(type_, node)


def lossless_cast(type_: ir.Type, node: ir.Expr) -> ir.Expr | None:
    """`node` as a `type_`, if its form shows that no value can change."""
    while isinstance(node, ir.Cast) and not holds(type_, node.type):
        if not holds(node.type, node.value.type):
            return None
        node = node.value
    if isinstance(node, ir.Const):
        return exactly(type_, node.value)
    if holds(type_, node.type):
        return cast(type_, node)
    if type_.is_integer and node.type.is_integer:
        least, greatest = value_range(as_index(node))
        if type_.min <= least and greatest <= type_.max:
            return cast(type_, node)
    return None


def common_type(a: ir.Type, b: ir.Type) -> ir.Type:
    if HANDLE in (a, b):
        refuse("Can't do arithmetic on opaque pointer types.", "Use hl.reinterpret first.")
    if a.is_float != b.is_float:
        return a if a.is_float else b
    if a.is_float or a.code is b.code:
        return a if a.bits > b.bits else b
    return ir.Type(ir.TypeCode.INT, max(a.bits, b.bits))


def matched(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    type_ = common_type(a.type, b.type)
    return cast(type_, a), cast(type_, b)


def binary(kind: type[ir.Binary], a: ir.Expr, b: ir.Expr) -> ir.Expr:
    a, b = matched(a, b)
    if not a.type.is_bool:
        return kind(a, b)
    return ir.FALSE if kind is ir.Mod else _ARITHMETIC_ON_BOOLS[kind](a, b)


def floor_divide(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    quotient = binary(ir.Div, a, b)
    return intrinsic(Op.FLOOR, quotient) if quotient.type.is_float else quotient


def compare(kind: type[ir.Comparison], a: ir.Expr, b: ir.Expr) -> ir.Expr:
    a, b = matched(a, b)
    if a.type.is_bool and kind in (ir.LT, ir.LE):
        return (ir.And if kind is ir.LT else ir.Or)(ir.Not(a), b)
    return kind(a, b)


def intrinsic(op: Op, *operands: ir.Expr) -> ir.Expr:
    """An operation whose result has the type of its first operand."""
    return ir.Intrinsic(operands[0].type, op, operands)


def require_integers(operation: str, *operands: ir.Expr) -> None:
    for operand in operands:
        if not operand.type.is_integer:
            refuse(
                f"Argument to {operation} must be an integer, but {describe(operand)}.",
                "Cast it, or take its bits with hl.reinterpret.",
            )


def bitwise(op: Op, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    operation = op.value.replace("_", " ")
    require_integers(operation, a, b)
    if a.type.is_signed != b.type.is_signed:
        refuse(
            f"Arguments to {operation} must be both be signed or both be unsigned, but "
            f"{describe(a)} and {describe(b)}.",
            "Cast one of them. A constant takes a type from hl.u32(...) and its like.",
        )
    a, b = matched(a, b)
    return _BITWISE_ON_BOOLS[op](a, b) if a.type.is_bool else intrinsic(op, a, b)


def invert(a: ir.Expr) -> ir.Expr:
    require_integers("bitwise not", a)
    return ir.Not(a) if a.type.is_bool else intrinsic(Op.BITWISE_NOT, a)


def shift_by_constant(op: Op, a: ir.Expr, amount: int) -> ir.Expr:
    """`op` is SHL or SHR. A negative amount shifts the other way."""
    require_integers("a shift", a)
    if amount < 0:
        op, amount = Op.SHR if op is Op.SHL else Op.SHL, -amount
    if amount >= a.type.bits:
        refuse(
            f"Can't shift by {amount} bits, since {describe(a)}: the result would overflow or "
            "be undefined.",
            "Cast to a wider type first.",
        )
    return a if a.type.is_bool else intrinsic(op, a, ir.const(a.type, amount))


def shift(op: Op, a: ir.Expr, amount: ir.Expr) -> ir.Expr:
    require_integers("a shift", a, amount)
    bits = max(a.type.bits, amount.type.bits)
    a = cast(a.type.with_bits(bits), a)
    if isinstance(amount, ir.Const):
        return shift_by_constant(op, a, amount.value)
    if a.type.is_bool:
        refuse("Can't shift a bool by a bool.", "Cast one of them to a wider type.")
    if amount.type.is_signed:
        either_way = Op.SHIFT_LEFT if op is Op.SHL else Op.SHIFT_RIGHT
        return intrinsic(either_way, a, cast(amount.type.with_bits(bits), amount))
    return intrinsic(op, a, cast(a.type, amount))


def as_float(node: ir.Expr) -> ir.Expr:
    """The operand of a math function: float16 and float64 stay, and the rest become float32."""
    return node if node.type in (ir.FLOAT16, ir.FLOAT64) else cast(ir.FLOAT32, node)


def power(base: ir.Expr, exponent: ir.Expr) -> ir.Expr:
    count = signed_constant(exponent)
    if count is not None:
        return integer_power(base, count)
    base = as_float(base)
    return intrinsic(Op.POW, base, cast(base.type, exponent))


def integer_power(base: ir.Expr, count: int) -> ir.Expr:
    """Squares and multiplies, in the type of the base."""
    one = ir.const(base.type, 1)
    result = base if count else one
    for bit in f"{abs(count):b}"[1:]:
        result = binary(ir.Mul, result, result)
        if bit == "1":
            result = binary(ir.Mul, result, base)
    return binary(ir.Div, one, result) if count < 0 else result
