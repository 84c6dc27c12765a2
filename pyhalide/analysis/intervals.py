"""Symbolic intervals of indices, arithmetic on them, and boxes of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyhalide.analysis import index
from pyhalide.analysis.ranges import at_most, value_range
from pyhalide.analysis.simplify import replace
from pyhalide.ir import Const, Expr, Var

_INFINITY = 1 << 900  # so far out that no arithmetic brings it back, and so it needs no cases
_OUT_OF_REACH = 1 << 450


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
    def has_low(self) -> bool:
        return value_range(self.low)[0] > -_OUT_OF_REACH

    @property
    def has_high(self) -> bool:
        return value_range(self.high)[1] < _OUT_OF_REACH

    @property
    def is_bounded(self) -> bool:
        return self.has_low and self.has_high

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

    def mirrored(self) -> Interval:
        return Interval(index.subtract(0, self.high), index.subtract(0, self.low))

    def where(self, values: Mapping[Var, Expr]) -> Interval:
        return Interval(replace(self.low, values), replace(self.high, values))


EVERYTHING = Interval.between(-_INFINITY, _INFINITY)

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


def _magnitude(interval: Interval) -> Expr:
    return index.maximum(interval.high, index.subtract(0, interval.low))


def product(a: Interval, b: Interval) -> Interval:
    if a.is_point and not b.is_constant:
        a, b = b, a
    if (b.is_constant or (b.is_point and a.is_bounded)) and (sign := _sign(b)):
        return Interval(*(index.multiply(end, b.low) for end in a[::sign]))
    is_natural = _sign(a) == _sign(b) == 1
    if not (a.is_bounded and b.is_bounded):
        return Interval(index.ZERO, EVERYTHING.high) if is_natural else EVERYTHING
    if is_natural:
        return Interval(*map(index.multiply, a, b))
    return hull(Interval.point(index.multiply(x, y)) for x in a for y in b)


def quotient(a: Interval, b: Interval) -> Interval:
    if b.is_constant or (b.is_point and a.is_bounded):
        ends = [index.divide(end, b.low) for end in a]
        return Interval(*ends[::sign]) if (sign := _sign(b)) else hull(map(Interval.point, ends))
    if not a.is_bounded:
        return EVERYTHING
    most = _magnitude(a)
    anything = Interval(index.ZERO if _sign(a) == _sign(b) == 1 else index.subtract(0, most), most)
    if not b.is_bounded:
        return anything
    excludes_zero = index.any_of((index.less(0, b.low), index.less(b.high, 0)))
    corners = hull(Interval.point(index.divide(x, y)) for x in a for y in b)
    return choice(Interval.point(excludes_zero), corners, anything)


def remainder(a: Interval, b: Interval) -> Interval:
    if a.is_point and b.is_point:
        return Interval.point(index.modulo(a.low, b.low))
    top = index.maximum(index.add(_magnitude(b), -1), 0)
    return Interval(index.ZERO, index.minimum(top, a.high) if _sign(a) == 1 else top)


def choice(condition: Interval, a: Interval, b: Interval) -> Interval:
    """The interval of a Select. That of its condition is (it surely holds, it may hold)."""
    if not (condition.is_constant or (a.is_bounded and b.is_bounded)):
        return hull((a, b))
    surely, possibly = condition
    return _select(surely, a, b if condition.is_point else _select(possibly, hull((a, b)), b))


def _select(condition: Expr, a: Interval, b: Interval) -> Interval:
    return Interval(index.select(condition, a.low, b.low), index.select(condition, a.high, b.high))
