"""Constant folding of scalar primitives, with the bits that the engines would compute."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pyhalide import ir
from pyhalide.ir import Expr, Op, Type


def fold_constants(node: Expr) -> Expr:
    """The Const that a node over Consts equals.

    The node itself comes back if it is poison or no primitive, and where the result is best left to
    the machine: the bits of a NaN, and the C library's domain and range errors.
    """
    value = _value(node, [child.value for child in node.children]) if node.children else None
    return node if value is None else ir.const(node.type, value)


def _value(node: Expr, args: list[Any]) -> Any:
    """The result before it is rounded or wrapped to its type, or None.

    A float64 sum, product, quotient or root of narrower floats is safe to round a second time.
    """
    type_ = node.type
    match node:
        case ir.Cast(value=source):
            (value,) = args
            if source.type.is_float and type_.is_integer:
                return value if type_.min - 1 < value < type_.max + 1 else None
            return value
        case ir.Reinterpret(value=source):
            if ir.BFLOAT16 in (type_, source.type) or math.isnan(args[0]):
                return None
            value = np.array(args[0], source.type.dtype).view(type_.dtype).item()
            return None if math.isnan(value) else value
        case ir.Div() if type_.is_float:
            return _float_quotient(*args)
        case ir.Mod() if type_.is_float:
            a, b = args
            whole = _to_whole(math.floor, type_.round(_float_quotient(a, b)))
            return a - type_.round(b * whole)
        case ir.Binary():
            value = _OPERATORS[type(node)](*args)
            return value if type_.is_float or type_.wraps or type_.wrap(value) == value else None
        case ir.Intrinsic(op=op):
            return _intrinsic(op, type_, args)
    return _OPERATORS[type(node)](*args) if type(node) in _OPERATORS else None


def _intrinsic(op: Op, type_: Type, args: list[Any]) -> Any:
    if op in (Op.SHL, Op.SHR) and not 0 <= args[1] < type_.bits:
        return None
    if op in _OPERATORS:
        return _OPERATORS[op](*args)
    if op in _ROUNDINGS:
        return _to_whole(_ROUNDINGS[op], args[0])
    if op in _BIT_COUNTS:
        return _BIT_COUNTS[op](f"{args[0] % (1 << type_.bits):0{type_.bits}b}")
    if op in ir.LIBM_OPS:
        try:
            return getattr(math, op.value.removeprefix("libm_"))(*args)
        except (ValueError, OverflowError):
            return None
    return None


def _float_quotient(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _to_whole(rounding: Callable[[float], int], value: float) -> float:
    return math.copysign(rounding(value), value) if math.isfinite(value) else value


_OPERATORS: dict[type | Op, Callable[..., Any]] = {
    ir.Add: operator.add,
    ir.Sub: operator.sub,
    ir.Mul: operator.mul,
    ir.Div: lambda a, b: b and (a - a % abs(b)) // b,
    ir.Mod: lambda a, b: b and a % abs(b),
    ir.Min: lambda a, b: a if a < b else b,
    ir.Max: lambda a, b: a if a > b else b,
    ir.EQ: operator.eq,
    ir.NE: operator.ne,
    ir.LT: operator.lt,
    ir.LE: operator.le,
    ir.And: operator.and_,
    ir.Or: operator.or_,
    ir.Not: operator.not_,
    ir.Select: lambda condition, a, b: a if condition else b,
    Op.BITWISE_AND: operator.and_,
    Op.BITWISE_OR: operator.or_,
    Op.BITWISE_XOR: operator.xor,
    Op.BITWISE_NOT: operator.invert,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.ABS: abs,
    Op.SQRT: lambda value: math.nan if value < 0 else math.sqrt(value),
}

_ROUNDINGS: dict[Op, Callable[[float], int]] = {
    Op.FLOOR: math.floor,
    Op.CEIL: math.ceil,
    Op.ROUND: round,
    Op.TRUNC: math.trunc,
}

_BIT_COUNTS: dict[Op, Callable[[str], int]] = {
    Op.POPCOUNT: lambda digits: digits.count("1"),
    Op.COUNT_LEADING_ZEROS: lambda digits: len(digits) - len(digits.lstrip("0")),
    Op.COUNT_TRAILING_ZEROS: lambda digits: len(digits) - len(digits.rstrip("0")),
}
