"""The bytes that one visit moves into the caches, or out of them, for one Edge.

Going outwards through the loops, what an iteration touches is reused by the next for as long as it
fits the cache. So the first loop whose footprint does not fit moves it all, each time that it runs.
Beyond the visit's own loops come its lap, and then the whole run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.cpu.homes import Rows
from pyhalide.autoschedule.cpu.laps import Lap
from pyhalide.autoschedule.cpu.machine import CACHE_LINE, L1_BYTES, L1_SETS, L2_BYTES
from pyhalide.autoschedule.nodes import Edge, Stage, Tile

_STREAMS = 16  # that a prefetcher follows at once
_WARM_UP = 1024  # bytes of a run, by when a prefetcher is ahead of it
_ROWS_A_SET = 6  # that leave room in it for other data


class Flow(NamedTuple):
    """`bytes` that enter a cache, in `runs` of consecutive ones. The `cold` ones start a run.

    The `crowded` ones are in runs that advance along with many others, in so many `pieces`. Of the
    runs and the pieces, `conflicts` fall in a set that is full.
    """

    bytes: float
    runs: float
    cold: float
    crowded: float
    pieces: float
    conflicts: float


class Traffic(NamedTuple):
    """If the array were in neither cache: what would enter the first, and the second."""

    footprint: float
    near: Flow
    far: Flow


class Footprint(NamedTuple):
    """Some `runs` of one `length`, which take as much `room` in a cache as their sets allow."""

    length: float
    runs: float
    room: float

    @property
    def bytes(self) -> float:
        return self.length * self.runs


def traffic_of(
    edge: Edge, rows: Rows, stage: Stage, block: Tile, loops: Sequence[int], tile: Tile, lap: Lap
) -> Traffic:
    """`loops` lists, from the inside, the axes along which a `block` is repeated to fill `tile`."""
    points, covered = math.prod(tile), list(map(min, block, tile))
    levels = [(footprint_of(edge, rows, covered), points / math.prod(covered))]
    for axis in loops:
        if covered[axis] < tile[axis]:
            covered[axis] = tile[axis]
            levels.append((footprint_of(edge, rows, covered), points / math.prod(covered)))
    own = levels[-1][0].bytes
    for extents, visits in ((lap.extents, lap.visits), (stage.extents, lap.total)):
        # The box around visits that are far apart says nothing of what they touch.
        if visits > 1 and (outer := footprint_of(edge, rows, extents)).bytes <= 1.5 * own * visits:
            levels.append((outer, 1 / visits))
    return Traffic(own, _flow(levels, L1_BYTES), _flow(levels, L2_BYTES))


def _flow(levels: Sequence[tuple[Footprint, float]], cache_bytes: int) -> Flow:
    """Each level is the footprint of a loop, and how often that runs in a visit."""
    size = count = cold = crowded = pieces = conflicts = overflowed = 0.0
    inner, last, step = levels[0][0], levels[-1][0], None
    for footprint, times in levels:
        length, runs, room = footprint
        step, inner = inner if length > inner.length else step, footprint
        beyond = share_beyond(round(2 * math.log2(room)) / 2, cache_bytes)
        if (beyond := 1 if footprint is last else beyond) <= overflowed:
            continue
        runs, overflowed = runs * times * (beyond - overflowed), beyond
        size, count, cold = size + runs * length, count + runs, cold + runs * min(length, _WARM_UP)
        conflicts += runs * (room > footprint.bytes)
        if step:  # the footprint that advances along the runs
            share = step.runs**2 / (step.runs**2 + _STREAMS**2) / (1 + step.length / _WARM_UP)
            advances = runs * length / step.length
            crowded, pieces = crowded + runs * length * share, pieces + advances * share
            conflicts += advances * min(step.room / step.bytes - 1, 1)
        if overflowed == 1:
            break
    return Flow(size, count, cold, crowded, pieces, conflicts)


def footprint_of(edge: Edge, rows: Rows, tile: Sequence[int]) -> Footprint:
    layout, width, sets_along = rows
    if not layout:
        return Footprint(CACHE_LINE, 1, CACHE_LINE)
    reaches = edge.reaches
    length, runs, sets = reaches[layout[0]].over(tile), 1.0, 1.0
    is_joined = length >= width
    for dimension in layout[1:]:
        reach = reaches[dimension]
        cells = reach.distinct(tile)
        if is_joined and cells == reach.over(tile):
            length, is_joined = length * cells, cells >= reach.whole
        else:
            runs, sets, is_joined = runs * cells, sets * min(cells, sets_along[dimension]), False
    most = len(edge.accesses) * math.prod(tile)
    runs = min(runs, most)
    length = min(max(length * edge.node.cell_bytes, CACHE_LINE), most / runs * CACHE_LINE)
    # Rows that are a large power of two apart fill a few sets, and leave the others empty.
    stacked = (runs / sets - _ROWS_A_SET) * 2 * L1_SETS * CACHE_LINE
    return Footprint(length, runs, max(length * runs, stacked))


@cache
def share_beyond(size: float, cache_bytes: int) -> float:
    """How much of a working set of 2 ** `size` bytes is not in a cache, which others use too."""
    return min(max((size - math.log2(cache_bytes) + 1.5) / 2.5, 0), 1)
