"""Symbolic intervals of indices, arithmetic on them, and boxes of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyhalide.analysis import index
from pyhalide.analysis.ranges import at_most
from pyhalide.analysis.simplify import replace
from pyhalide.ir import FALSE, TRUE, Const, Expr, Var


class Interval(NamedTuple):
    """The values from `low` to `high`, both included. It is empty if low > high."""

    low: Expr
    high: Expr

    @staticmethod
    def point(value: Expr) -> Interval:
        return Interval(value, value)

    @staticmethod
    def between(low: int, high: int) -> Interval:
        return Interval(index.constant(low), index.constant(high))

    @staticmethod
    def starting(first: Expr, extent: Expr) -> Interval:
        return Interval(first, index.add(first, extent, -1))

    @property
    def extent(self) -> Expr:
        return index.subtract(index.add(self.high, 1), self.low)

    @property
    def vars(self) -> frozenset[Var]:
        return self.low.vars | self.high.vars

    @property
    def magnitude(self) -> Expr:
        """How far from 0 it reaches."""
        return index.maximum(self.high, index.subtract(0, self.low))

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def is_constant(self) -> bool:
        return self.is_point and isinstance(self.low, Const)

    def is_empty(self) -> Expr:
        return index.less(self.high, self.low)

    def contains(self, other: Interval) -> Expr:
        return index.all_of(
            (index.less_equal(self.low, other.low), index.less_equal(other.high, self.high))
        )

    def intersection(self, other: Interval) -> Interval:
        return Interval(index.maximum(self.low, other.low), index.minimum(self.high, other.high))

    def clamped(self, limits: Interval) -> Interval:
        return Interval(index.clamp(self.low, *limits), index.clamp(self.high, *limits))

    def mirrored(self) -> Interval:
        return Interval(index.subtract(0, self.high), index.subtract(0, self.low))

    def where(self, values: Mapping[Var, Expr]) -> Interval:
        return Interval(replace(self.low, values), replace(self.high, values))


# The interval of a condition is (it surely holds, it may hold).
UNDECIDED = Interval(FALSE, TRUE)

Box = tuple[Interval, ...]


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return Interval(index.minimum(*dict.fromkeys(lows)), index.maximum(*dict.fromkeys(highs)))


def box_hull(boxes: Iterable[Box]) -> Box:
    return tuple(hull(sides) for sides in zip(*boxes, strict=True))


def box_is_empty(box: Box) -> Expr:
    return index.any_of(side.is_empty() for side in box)


def _sign(interval: Interval) -> int:
    """1 if it holds nothing negative, else -1 if nothing positive, and 0 if that is not known."""
    return 1 if at_most(0, interval.low) else -1 if at_most(interval.high, 0) else 0


def product(a: Interval, b: Interval) -> Interval:
    if a.is_point and not b.is_constant:
        a, b = b, a
    if b.is_point and (sign := _sign(b)):
        return Interval(*(index.multiply(end, b.low) for end in a[::sign]))
    if _sign(a) == _sign(b) == 1:
        return Interval(*map(index.multiply, a, b))
    return hull(Interval.point(index.multiply(x, y)) for x in a for y in b)


def quotient(a: Interval, b: Interval) -> Interval:
    if b.is_point:
        ends = [index.divide(end, b.low) for end in a]
        return Interval(*ends[::sign]) if (sign := _sign(b)) else hull(map(Interval.point, ends))
    least = index.ZERO if _sign(a) == _sign(b) == 1 else index.subtract(0, a.magnitude)
    excludes_zero = index.any_of((index.less(0, b.low), index.less(b.high, 0)))
    corners = hull(Interval.point(index.divide(x, y)) for x in a for y in b)
    return _select(excludes_zero, corners, Interval(least, a.magnitude))


def remainder(a: Interval, b: Interval) -> Interval:
    if a.is_point and b.is_point:
        return Interval.point(index.modulo(a.low, b.low))
    top = index.maximum(index.add(b.magnitude, -1), 0)
    return Interval(index.ZERO, index.minimum(top, a.high) if _sign(a) == 1 else top)


def choice(condition: Interval, a: Interval, b: Interval) -> Interval:
    surely, possibly = condition
    return _select(surely, a, b if condition.is_point else _select(possibly, hull((a, b)), b))


def _select(condition: Expr, a: Interval, b: Interval) -> Interval:
    return Interval(index.select(condition, a.low, b.low), index.select(condition, a.high, b.high))
