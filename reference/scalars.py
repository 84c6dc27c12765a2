"""What each operation does to one lane of defined values. Ints are ints, and floats are floats."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from ctypes import c_float
from typing import Any

from pyhalide import ir
from pyhalide.ir import Op, Type
from pyhalide.reference.libm import LIBM
from pyhalide.reference.poison import Origin, Poison, anything

Scalar = Any  # an int, a float, or Poison
Operation = Callable[..., Scalar]


def operation(node: ir.Expr) -> Operation:
    """The function from the values of a node's children to its own."""
    type_ = node.type.element
    match node:
        case ir.Sum(_, factors, constant):
            return _sum(factors, constant)
        case ir.Binary() if type_.is_float:
            return _rounded(type_, _FLOAT_ARITHMETIC.get(type(node)) or _float_remainder(type_))
        case ir.Binary():
            return _exact(node, _INTEGER_ARITHMETIC[type(node)])
        case ir.Cast(value=value):
            return _cast(node, value.type.element, type_)
        case ir.Reinterpret(value=value):
            return lambda x: from_bits(type_, to_bits(value.type.element, x))
        case ir.Intrinsic(op=Op.LIKELY):
            return lambda x: x
        case ir.Intrinsic(op=op) if type_.is_float:
            return _rounded(type_, _FLOAT_FUNCTIONS.get(op) or LIBM[op])
        case ir.Intrinsic(op=Op.SHL | Op.SHR as op):
            return _shift(type_, operator.lshift if op is Op.SHL else operator.rshift)
        case ir.Intrinsic(op=op):
            return lambda *args: type_.wrap(_BIT_FUNCTIONS[op](type_.bits, *args))
    test = _TESTS[type(node)]
    return lambda *args: int(test(*args))


def _overflow(type_: Type, cause: str) -> Poison:
    return anything(Origin("overflow", cause), type_)


_SPELLINGS: dict[type, str] = {
    ir.Add: "{} + {}",
    ir.Sub: "{} - {}",
    ir.Mul: "{} * {}",
    ir.Div: "{} / {}",
}


def _exact(node: ir.Expr, function: Operation) -> Operation:
    """Integer arithmetic: the exact result if it fits, or else wrapped or poison."""
    type_ = node.type.element

    def apply(*args: int) -> Scalar:
        result = function(*args)
        if type_.min <= result <= type_.max:
            return result
        if type_.wraps:
            return type_.wrap(result)
        what = _SPELLINGS.get(type(node), "an index").format(*args)
        return _overflow(type_, f"{what} is {result}, which overflows {type_}")

    return apply


def _sum(factors: tuple[int, ...], constant: int) -> Operation:
    def apply(*terms: int) -> Scalar:
        total: int = sum(map(operator.mul, terms, factors), constant)
        if ir.INDEX.min <= total <= ir.INDEX.max:
            return total
        return _overflow(ir.INDEX, f"an index is {total}, which overflows")

    return apply


def _rounded(type_: Type, function: Operation) -> Operation:
    """A double has over twice the digits of a narrower float, so rounding twice does no harm."""
    if type_ is ir.FLOAT32:
        return lambda *args: c_float(function(*args)).value
    return function if type_ is ir.FLOAT64 else lambda *args: type_.round(function(*args))


def _cast(node: ir.Expr, source: Type, target: Type) -> Operation:
    if target.is_float:
        return target.round
    if source.is_index and target is ir.INT32:
        return _exact(node, int)
    if not source.is_float:
        return target.wrap

    def truncate(x: float) -> Scalar:
        if math.isfinite(x) and target.min <= int(x) <= target.max:
            return int(x)
        return _overflow(target, f"{x} is cast to {target}, which cannot hold it")

    return truncate


def _shift(type_: Type, shift: Operation) -> Operation:
    def apply(x: int, amount: int) -> Scalar:
        if 0 <= amount < type_.bits:
            return type_.wrap(shift(x, amount))
        return _overflow(type_, f"a value of type {type_} is shifted by {amount}")

    return apply


def _float_quotient(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _float_remainder(type_: Type) -> Operation:
    quotient, product = _rounded(type_, _float_quotient), _rounded(type_, operator.mul)
    return lambda a, b: a - product(b, _FLOAT_FUNCTIONS[Op.FLOOR](quotient(a, b)))


def _whole(rounding: Callable[[float], int]) -> Operation:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


_FLOAT_CODES = {16: "<e", 32: "<f", 64: "<d"}


def to_bits(type_: Type, value: Scalar) -> int:
    if type_ is ir.BFLOAT16:
        return to_bits(ir.FLOAT32, value) >> 16
    if type_.is_float:
        return int.from_bytes(struct.pack(_FLOAT_CODES[type_.bits], value), "little")
    return int(value) % (1 << type_.bits)


def from_bits(type_: Type, bits: int) -> Scalar:
    if type_ is ir.BFLOAT16:
        return from_bits(ir.FLOAT32, bits << 16)
    if type_.is_float:
        return struct.unpack(_FLOAT_CODES[type_.bits], bits.to_bytes(type_.bytes, "little"))[0]
    return type_.wrap(bits)


_ARITHMETIC: dict[type, Operation] = {
    ir.Add: operator.add,
    ir.Sub: operator.sub,
    ir.Mul: operator.mul,
    ir.Min: lambda a, b: a if a < b else b,
    ir.Max: lambda a, b: a if a > b else b,
}
_INTEGER_ARITHMETIC: dict[type, Operation] = {
    **_ARITHMETIC,
    ir.Div: lambda a, b: (a - a % abs(b)) // b if b else 0,
    ir.Mod: lambda a, b: a % abs(b) if b else 0,
}
_FLOAT_ARITHMETIC: dict[type, Operation] = {**_ARITHMETIC, ir.Div: _float_quotient}

_TESTS: dict[type, Operation] = {
    ir.EQ: operator.eq,
    ir.NE: operator.ne,
    ir.LT: operator.lt,
    ir.LE: operator.le,
    ir.And: operator.and_,
    ir.Or: operator.or_,
    ir.Not: operator.not_,
}

_FLOAT_FUNCTIONS: dict[Op, Operation] = {
    Op.ABS: abs,
    Op.SQRT: lambda x: math.nan if x < 0 else math.sqrt(x),
    Op.FLOOR: _whole(math.floor),
    Op.CEIL: _whole(math.ceil),
    Op.ROUND: _whole(round),
    Op.TRUNC: _whole(math.trunc),
}

# Each takes the type's width first.
_BIT_FUNCTIONS: dict[Op, Operation] = {
    Op.BITWISE_AND: lambda _, a, b: a & b,
    Op.BITWISE_OR: lambda _, a, b: a | b,
    Op.BITWISE_XOR: lambda _, a, b: a ^ b,
    Op.BITWISE_NOT: lambda _, a: ~a,
    Op.ABS: lambda _, a: abs(a),
    Op.POPCOUNT: lambda bits, a: (a % (1 << bits)).bit_count(),
    Op.COUNT_LEADING_ZEROS: lambda bits, a: bits - (a % (1 << bits)).bit_length(),
    Op.COUNT_TRAILING_ZEROS: lambda bits, a: (a & -a).bit_length() - 1 if a else bits,
}
