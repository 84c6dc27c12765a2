"""Undefined values, and what can still be said about them.

Legal schedules compute on garbage and discard it, even in addresses. So poison carries the integers
that it could stand for, which is enough to tell whether an access stays inside its storage.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyhalide import ir
from pyhalide.reference.faults import Fault, FaultKind


@dataclass
class Origin:
    """Why a value is undefined. The first store that it reaches fills in the rest."""

    kind: FaultKind
    cause: str
    func: str = ""
    coordinates: tuple[int, ...] = ()
    location: ir.Location = ir.NOWHERE
    during: str = ""
    first_store: str = ""
    is_of_tail: bool = False

    def settle(
        self,
        func: str,
        coordinates: tuple[int, ...],
        location: ir.Location,
        position: Mapping[ir.Var, int] | None = None,
    ) -> None:
        if self.during:
            return
        self.location, self.during = location, func
        if not self.func:
            self.func, self.coordinates = func, coordinates
        if position is not None:
            counters = ", ".join(f"{var.name} = {at}" for var, at in position.items())
            self.first_store = f"{func}{list(coordinates)}{f', at {counters}' if counters else ''}"

    def fault(self, subject: str) -> Fault:
        """The fault of observing this poison in `subject`."""
        explanation = f"{subject} has no defined value, because {self.cause}."
        if self.first_store:
            explanation += f"\nThat happens while computing {self.first_store}."
        if self.is_of_tail:
            explanation += f"\nThat is a tail of {self.during}, whose values should go unused."
        place = self.func, self.coordinates, self.location
        return Fault(self.kind, *place, explanation, self.during, self.is_of_tail)


@dataclass(frozen=True, eq=False)
class Poison:
    """An undefined value. As an integer it is `low`, plus one step out of each of `steps`."""

    origin: Origin
    low: int = 0
    steps: tuple[range, ...] = ()

    @property
    def high(self) -> int:
        return self.low + sum(span[-1] for span in self.steps)


def within(origin: Origin, low: int, high: int) -> Poison:
    return Poison(origin, low, (range(high - low + 1),))


def anything(origin: Origin, type_: ir.Type) -> Poison:
    return within(origin, type_.min, type_.max)


def first_poison(*values: Any) -> Poison | None:
    for value in values:
        if type(value) is Poison:
            return value
    return None


def ends(value: Any) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Poison) else (value, value)


def candidates(value: Any) -> Iterable[int]:
    """The integers that a value could be."""
    if not isinstance(value, Poison):
        return (value,)
    return {value.low + sum(taken) for taken in itertools.product(*value.steps)}


def spread(node: ir.Expr, type_: ir.Type, operands: Sequence[Any]) -> Poison:
    """The result of an operation, in one lane, when some of its operands are poison."""
    origin = next(operand.origin for operand in operands if isinstance(operand, Poison))
    if not type_.is_integer or any(child.type.is_float for child in node.children):
        return anything(origin, type_)
    if linear := _linear(node, operands):
        result = _weighted_sum(origin, *linear)
    else:
        result = within(
            origin, *(_interval(node, type_, *map(ends, operands)) or (type_.min, type_.max))
        )
    return (
        result if type_.min <= result.low and result.high <= type_.max else anything(origin, type_)
    )


def _linear(
    node: ir.Expr, operands: Sequence[Any]
) -> tuple[Sequence[Any], Sequence[int], int] | None:
    """The operation as terms, their factors and a constant."""
    match node:
        case ir.Sum(_, factors, constant):
            return operands, factors, constant
        case ir.Cast() | ir.Add():
            return operands, [1] * len(operands), 0
        case ir.Sub():
            return operands, (1, -1), 0
        case ir.Mul() if not isinstance(operands[1], Poison):
            return operands[:1], operands[1:], 0
        case ir.Mul() if not isinstance(operands[0], Poison):
            return operands[1:], operands[:1], 0
        case ir.Intrinsic(type_, ir.Op.BITWISE_NOT):
            return operands, (-1,), type_.wrap(-1)
    return None


def _weighted_sum(origin: Origin, terms: Sequence[Any], factors: Sequence[int], low: int) -> Poison:
    """Keeps the terms' steps apart, so that garbage in one coordinate spoils no other's rows."""
    steps: list[range] = []
    for term, factor in zip(terms, factors, strict=True):
        low += min(factor * end for end in ends(term))
        if isinstance(term, Poison) and (scale := abs(factor)):
            steps += (range(0, span[-1] * scale + 1, span.step * scale) for span in term.steps)
    result = Poison(origin, low, tuple(steps))
    return result if len(steps) <= _MOST_STEPS else within(origin, low, result.high)


_MOST_STEPS = 16


def _interval(node: ir.Expr, type_: ir.Type, *operands: tuple[int, int]) -> tuple[int, int] | None:
    a, b = operands[-2:] if len(operands) > 1 else operands * 2
    magnitude = max(-a[0], a[1])
    match node.op if isinstance(node, ir.Intrinsic) else type(node):
        case ir.Min:
            return min(a[0], b[0]), min(a[1], b[1])
        case ir.Max:
            return max(a[0], b[0]), max(a[1], b[1])
        case ir.Select:
            return _hull((*a, *b))
        case ir.Mul:
            return _hull(x * y for x in a for y in b)
        case ir.Div if b[0] > 0 or b[1] < 0:
            return _hull(x // y if y > 0 else -(x // -y) for x in a for y in b)
        case ir.Div:
            return (
                (0, 0) if b == (0, 0) else (0 if a[0] >= 0 and b[0] >= 0 else -magnitude, magnitude)
            )
        case ir.Mod:
            top = max(-b[0], b[1], 1) - 1
            return 0, min(top, a[1]) if a[0] >= 0 else top
        case ir.Op.ABS:
            return max(0, a[0], -a[1]), magnitude
        case ir.Op.POPCOUNT | ir.Op.COUNT_LEADING_ZEROS | ir.Op.COUNT_TRAILING_ZEROS:
            return 0, type_.bits
        case ir.Op.BITWISE_AND if a[0] >= 0 or b[0] >= 0:
            return 0, min(high for low, high in (a, b) if low >= 0)
        case ir.Op.BITWISE_AND if b[0] == b[1] and b[0] & -b[0] == -b[0]:
            return a[0] & b[0], a[1] & b[0]
        case ir.Op.BITWISE_OR | ir.Op.BITWISE_XOR if a[0] >= 0 and b[0] >= 0:
            return 0, min(a[1] + b[1], (1 << max(a[1], b[1]).bit_length()) - 1)
        case ir.Op.SHL | ir.Op.SHR as op:
            amounts = b if b[0] >= 0 and b[1] < type_.bits else (0, type_.bits - 1)
            return _hull(x << n if op is ir.Op.SHL else x >> n for x in a for n in amounts)
        case ir.Op.UNSAFE_PROMISE_CLAMPED:
            return operands[0]
        case ir.Op.LIKELY:
            return a
    return None


def _hull(values: Iterable[int]) -> tuple[int, int]:
    ordered = sorted(values)
    return ordered[0], ordered[-1]
