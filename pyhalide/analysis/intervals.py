"""Symbolic intervals of indices, and boxes of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyhalide.analysis import index
from pyhalide.analysis.ranges import value_range
from pyhalide.analysis.simplify import replace
from pyhalide.ir import Expr, Var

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
