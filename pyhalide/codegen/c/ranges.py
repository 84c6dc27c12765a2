"""The values that the lanes of a vector of integers can hold, whatever memory holds."""

from __future__ import annotations

from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis.ranges import Range, range_given, value_range
from pyhalide.ir import Expr, Op, Type, noted


class Shift(NamedTuple):
    """`value` over 2^`bits`, rounded down, or with a half upwards."""

    value: Expr
    bits: int
    rounds: bool = False


def constant_of(node: Expr) -> int | None:
    match node:
        case ir.Broadcast(ir.Const(value=int(value))):
            return value
    return None


def holds(type_: Type, *ranges: Range) -> bool:
    return all(type_.min <= low and high <= type_.max for low, high in ranges)


@noted
def lane_range(node: Expr) -> Range:
    type_ = node.type
    if type_.lanes == 1 or not type_.is_integer:
        return value_range(node)
    found = exact_range(node)
    return found if found and holds(type_, found) else (type_.min, type_.max)


def never_wraps(node: Expr) -> bool:
    found = exact_range(node)
    return found is not None and holds(node.type, found)


def exact_range(node: Expr) -> Range | None:
    """Of the result, before it is wrapped to its type."""
    if not all(child.type.is_integer for child in node.children):
        return None
    if shift := as_shift(node):
        low, high = lane_range(shift.value)
        half = shift.rounds << shift.bits >> 1
        return (low + half) >> shift.bits, (high + half) >> shift.bits
    match node, [lane_range(child) for child in node.children]:
        case ir.Cast() | ir.Broadcast(), [only]:
            return only
        case ir.Ramp(lanes=lanes), [(low, high), (least, most)]:
            return low + min(least, 0) * (lanes - 1), high + max(most, 0) * (lanes - 1)
        case (ir.Shuffle(), [*parts]) | (ir.Select(), [_, *parts]):
            return min(low for low, _ in parts), max(high for _, high in parts)
        case ir.Add(), [(a, b), (c, d)]:
            return a + c, b + d
        case ir.Sub(), [(a, b), (c, d)]:
            return a - d, b - c
        case (ir.Mul() | ir.Min() | ir.Max() | ir.Div() | ir.Mod()) as binary, [left, right]:
            return range_given(binary, left, right)
        case ir.Intrinsic(op=Op.SHL), [(a, b), (c, d)] if 0 <= c == d < node.type.bits:
            return a << c, b << c
        case ir.Intrinsic(op=Op.BITWISE_AND), [(a, b), (c, d)] if max(a, c) >= 0:
            return 0, min(high for low, high in ((a, b), (c, d)) if low >= 0)
        case ir.Intrinsic(op=Op.BITWISE_OR | Op.BITWISE_XOR), [(a, b), (c, d)] if min(a, c) >= 0:
            return 0, (1 << max(b, d).bit_length()) - 1
        case ir.Intrinsic(op=Op.ABS), [(a, b)]:
            return 0, max(-a, b)
    return None


def as_shift(node: Expr) -> Shift | None:
    """Any of the ways to write a shift to the right by a constant."""
    match node:
        case ir.Sub(a, b) if (doubled := _plain_shift(a)) and (whole := _plain_shift(b)):
            if whole == Shift(doubled.value, doubled.bits + 1):
                return whole._replace(rounds=True)
    shift = _plain_shift(node)
    match shift:
        case Shift(ir.Add(a, b) as total, bits) if bits and never_wraps(total):
            if constant_of(b) == 1 << bits - 1:
                return Shift(a, bits, rounds=True)
    return shift


def _plain_shift(node: Expr) -> Shift | None:
    match node:
        case ir.Intrinsic(op=Op.SHR, args=(value, amount)):
            bits = constant_of(amount)
            if bits is not None and 0 <= bits < node.type.bits:
                return Shift(value, bits)
        case ir.Div(value, divisor):
            by = constant_of(divisor)
            if by and by > 0 and by.bit_count() == 1:
                return Shift(value, by.bit_length() - 1)
    return None
