"""All the times that a kernel's threads reach some place in it, in a few regular groups.

Loops with a partial last tile are the only irregularity. Each splits a Visit into one for its whole
tiles and one for the last, and thread loops split a Squad likewise.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from pyhalide.autoschedule.gpu.stencils import Vector
from pyhalide.autoschedule.gpu.warps import Threads
from pyhalide.autoschedule.survey import Box

Loop = tuple[int, Vector]  # its iterations, and how far each moves the boxes


class Squad(NamedTuple):
    """Threads whose boxes have one size. That of the first is `box`."""

    threads: Threads
    box: Box


class Visit(NamedTuple):
    """The `squads` run together, in each iteration of the `grid` of blocks and of their `loops`.

    The first of those blocks has the tile `block` of the kernel's own stage.
    """

    squads: tuple[Squad, ...]
    loops: tuple[Loop, ...] = ()
    grid: tuple[Loop, ...] = ()
    block: Box = ()

    @property
    def blocks(self) -> int:
        return math.prod([count for count, _ in self.grid])

    def as_blocks(self) -> Visit:
        """With a block for each iteration of its loops."""
        return Visit(self.squads, (), self.loops, self.squads[0].box)

    def mapped(self, box: Callable[[Box], Box], motion: Callable[[Vector], Vector]) -> Visit:
        return Visit(
            tuple([Squad(threads, box(own)) for threads, own in self.squads]),
            tuple([(count, motion(step)) for count, step in self.loops]),
            tuple([(count, motion(step)) for count, step in self.grid]),
            self.block,
        )

    def looping(self, axis: int, size: int) -> Iterator[Visit]:
        """Inside a serial loop over tiles of `size` along an axis."""
        extents = [box[axis][1] - box[axis][0] + 1 for _, box in self.squads]
        if max(extents) <= size:
            yield self
            return
        turns = {0, *(extent // size for extent in extents), *(-(-e // size) for e in extents)}
        step = unit(len(self.squads[0].box), axis, size)
        for first, end in pairwise(sorted(turns)):
            squads = [
                Squad(threads, _tile(box, axis, first, size))
                for (threads, box), extent in zip(self.squads, extents, strict=True)
                if first * size < extent
            ]
            loops = (*self.loops, (end - first, step)) if end - first > 1 else self.loops
            yield Visit(tuple(squads), loops, self.grid, self.block)

    def threading(self, dimension: int, axis: int, size: int) -> Visit:
        """Inside a thread loop, which gives each id along `dimension` a tile of `size`."""
        squads = []
        for threads, box in self.squads:
            extent = box[axis][1] - box[axis][0] + 1
            for ids in (range(extent // size), range(extent // size, -(-extent // size))):
                if ids:
                    own = (*threads[:dimension], ids, *threads[dimension + 1 :])
                    squads.append(Squad(own, _tile(box, axis, ids.start, size)))
        return Visit(tuple(squads), self.loops, self.grid, self.block)


def unit(rank: int, axis: int, size: int) -> Vector:
    return (0,) * axis + (size,) + (0,) * (rank - axis - 1)


def _tile(box: Box, axis: int, number: int, size: int) -> Box:
    first = box[axis][0] + number * size
    return (*box[:axis], (first, min(first + size - 1, box[axis][1])), *box[axis + 1 :])
