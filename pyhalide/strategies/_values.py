"""Typed source text, with a bound on its magnitude that keeps it clear of poison.

Nothing here loses an operand: sums have odd weights, and values are made smaller by a prime
modulus. So a wrong or stale cell anywhere in a pipeline is very likely to reach its output.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyhalide import ir
from pyhalide.ir import BOOL, INT32, Type
from pyhalide.strategies._choices import Choices

TYPE_WEIGHTS = {
    ir.INT32: 8,
    ir.UINT8: 5,
    ir.UINT16: 4,
    ir.UINT32: 5,
    ir.INT16: 3,
    ir.INT8: 2,
    ir.INT64: 2,
    ir.UINT64: 2,
    ir.FLOAT32: 6,
    ir.FLOAT64: 2,
    ir.BOOL: 1,
}
PRIME = 1009
SMALL = 1 << 12  # coordinates stay below this, and a product of two such values fits int32
LARGE = 1 << 24  # a hundred such values can be added in int32


class Value(NamedTuple):
    """An expression, safe to use as an operand, whose magnitude is at most `bound`."""

    text: str
    type: Type
    bound: float

    def __str__(self) -> str:
        return self.text


def value(text: str, type_: Type, bound: float = math.inf) -> Value:
    """A Value, with the bound that follows from its type where that is all there is to go by."""
    return Value(f"({text})", type_, 2**type_.bits if type_.wraps else bound)


def coordinate(text: str) -> Value:
    return value(text, INT32, SMALL)


def type_text(type_: Type) -> str:
    if type_.is_bool:
        return "hl.Bool()"
    if type_ is ir.BFLOAT16:
        return "hl.BFloat(16)"
    family = "Float" if type_.is_float else "Int" if type_.is_signed else "UInt"
    return f"hl.{family}({type_.bits})"


def cast_text(type_: Type) -> str:
    """The function that casts to a type other than bool."""
    return f"hl.{type_.dtype.kind}{type_.bits}"


def constant(type_: Type, number: int) -> Value:
    if type_.is_bool:
        return value(f"hl.cast(hl.Bool(), {number % 2})", BOOL)
    return value(f"{cast_text(type_)}({number})", type_, abs(number))


def within(operand: Value, limit: float) -> Value:
    """`operand`, made no larger than `limit` if its type can overflow."""
    if operand.type.wraps or operand.bound <= limit:
        return operand
    # Rounding can leave a float's remainder outside its divisor, by a few units in the last place.
    slack = operand.bound / 2**21 if operand.type.is_float else 0
    return within(value(f"{operand} % {PRIME}", operand.type, PRIME + slack), limit)


def convert(operand: Value, type_: Type) -> Value:
    """`operand` in another type, by casts that are in range and keep it distinctive."""
    old = operand.type
    if old is type_:
        return operand
    if old.is_float and not type_.is_float:
        operand = within(operand, LARGE)
        return convert(value(f"hl.i32({operand} * 37)", INT32, operand.bound * 37 + 1), type_)
    if type_.is_bool:
        return value(f"{operand} % 3 == 1", BOOL)
    if not type_.wraps and operand.bound > (LARGE if type_.is_float else type_.max):
        operand = Value(f"({operand} % {PRIME})", old, PRIME) if old.wraps else operand
        operand = within(operand, LARGE)
    return value(f"{cast_text(type_)}({operand})", type_, operand.bound)


def blend(choices: Choices, operands: Sequence[Value], type_: Type) -> Value:
    """A value of `type_` that depends on each of `operands`, and on their order."""
    terms = [within(convert(operand, type_), LARGE // 8) for operand in operands]
    if len(terms) == 1:
        return terms[0]
    if type_.is_bool:
        return value(" ^ ".join(term.text for term in terms), BOOL)
    text, bound = terms[0].text, terms[0].bound
    if choices.chance(15):  # the weight goes on the left
        text = f"{text} * {0.75 if type_.is_float else 3} {choices.pick('-+')} {terms[1]}"
        bound = 3 * bound + terms.pop(1).bound
    for position, term in enumerate(terms[1:]):
        weight = (0.75, 1.25, 0.375)[position % 3] if type_.is_float else 3 + 2 * (position % 3)
        scaling = "/ 3" if type_.is_float and choices.chance(25) else f"* {weight}"
        text += f" {choices.pick('+-')} {term} {scaling}"
        bound += term.bound * weight
    return value(text, type_, bound)
