"""Boxes of cells with a poison mask, read and written at many coordinates at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyhalide.graph import Region, View
from pyhalide.ir import INT32
from pyhalide.reference.array_ops import CLEAN, UNDEF, Data, Poison, Values, spread

Box = tuple[range, ...]


def box_of(region: Region) -> Box:
    return tuple(range(first, first + extent) for first, extent in zip(*region, strict=True))


def region_of(box: Box) -> Region:
    return Region(tuple(span.start for span in box), tuple(map(len, box)))


def hull(a: Box, b: Box) -> Box:
    """The smallest box around two that are not empty."""
    pairs = zip(a, b, strict=True)
    return tuple(range(min(p.start, q.start), max(p.stop, q.stop)) for p, q in pairs)


def overlap(a: Box, b: Box) -> Box:
    pairs = zip(a, b, strict=True)
    return tuple(range(max(p.start, q.start), min(p.stop, q.stop)) for p, q in pairs)


def doubled_towards(box: Box | None, beyond: Box) -> Box:
    """A box around both, which adds at least the size of `box` on each side that must grow."""
    doubled = (
        range(
            max(span.start - len(span), INT32.min) if goal.start < span.start else span.start,
            min(span.stop + len(span), INT32.max) if goal.stop > span.stop else span.stop,
        )
        for span, goal in zip(box or beyond, beyond, strict=True)
    )
    return hull(tuple(doubled), beyond)


def box_around(coordinates: Sequence[Values]) -> Box | None:
    """The smallest box around the coordinates that are not poison, if there are any."""
    box = []
    for data, poison in coordinates:
        if poison is not CLEAN:
            data, poison = np.broadcast_arrays(data, poison)
            data = data[poison == 0]
        if data.size == 0:
            return None
        box.append(range(int(data.min()), int(data.max()) + 1))
    return tuple(box)


@dataclass(frozen=True)
class Table:
    """One component of an input or a Func, over `box`. The arrays' axes are in order, x first."""

    box: Box
    data: Data
    poison: Poison

    @classmethod
    def of_view(cls, view: View) -> Table:
        box = box_of(Region(view.mins, view.data.shape))
        return cls(box, view.data, np.broadcast_to(np.int32(0), view.data.shape))

    @classmethod
    def of_values(cls, box: Box, values: Values) -> Table:
        """New memory, dense and with x innermost."""
        shape = tuple(map(len, box))
        data, poison = (np.broadcast_to(one, shape or 1).reshape(shape) for one in values)
        return cls(box, data.copy(order="F"), poison)

    def crop(self, box: Box) -> Table:
        """The same memory, for a box within this one."""
        pairs = zip(box, self.box, strict=True)
        window: Any = (*(slice(p.start - q.start, p.stop - q.start) for p, q in pairs), ...)
        return Table(box, self.data[window], self.poison[window])

    def copy_from(self, source: Table) -> None:
        """Takes over the cells that both have."""
        common = overlap(self.box, source.box)
        if all(common):
            into, source = self.crop(common), source.crop(common)
            into.data[...], into.poison[...] = source.data, source.poison

    def read(self, coordinates: Sequence[Values], outside: Callable[[int], int]) -> Values:
        """`outside(dimension)` gives the poison for coordinates that are beyond the box."""
        offsets = [self._offsets(*pair) for pair in enumerate(coordinates)]
        poison = spread(*(coordinate.poison for coordinate in coordinates))
        if self.data.size == 0:
            values = Values(np.zeros(1, self.data.dtype), poison)
        else:
            # The extra axis keeps the result an array when there are no coordinates.
            index: Any = ([0], *(np.where(within, offset, 0) for offset, within in offsets))
            stored = self.poison[None][index]
            poison = spread(poison, stored) if stored.any() else poison
            values = Values(self.data[None][index], poison)
        for dimension, (_, within) in enumerate(offsets):
            values = values.poisoned(~within, outside, dimension)
        return values

    def write(self, coordinates: Sequence[Values], values: Values, condition: Values) -> None:
        """Stores where `condition` may hold. Cells beyond the box are dropped: none is ever read.

        A coordinate that is poison could be anything, so it poisons a whole line of cells.
        """
        poison = spread(values.poison, condition.poison, *(at.poison for at in coordinates))
        stores = (condition.data | (condition.poison != 0)) & (poison != UNDEF)
        offsets = []
        for dimension, coordinate in enumerate(coordinates):
            offset, within = self._offsets(dimension, coordinate)
            stores = stores & (within | (coordinate.poison != 0))
            offsets.append(np.where(coordinate.poison, -1, offset))

        stores, *columns = np.broadcast_arrays(stores, values.data, poison, *offsets)
        data, poison, *offsets = (column[stores] for column in columns)
        index = np.array([np.zeros(len(data), np.int64), *offsets])
        known = (index >= 0).all(axis=0)
        cells = tuple(index[:, known])
        self.data[None][cells], self.poison[None][cells] = data[known], poison[known]
        for place, origin in zip(index[:, ~known].T, poison[~known], strict=True):
            self.poison[None][tuple(slice(None) if at < 0 else at for at in place)] = origin

    def _offsets(self, dimension: int, coordinate: Values) -> tuple[Data, Data]:
        """Positions along an axis, and which of them lie within it."""
        span = self.box[dimension]
        offset = coordinate.data.astype(np.int64) - span.start
        return offset, (offset >= 0) & (offset < len(span))
