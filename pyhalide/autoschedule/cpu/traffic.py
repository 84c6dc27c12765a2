"""The bytes that one visit moves into the caches, or out of them, for one Edge.

Going outwards through the loops, what an iteration touches is reused by the next for as long as it
fits the cache. So the first loop whose footprint does not fit moves it all, each time that it runs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.cpu.machine import CACHE_LINE, L1_BYTES, L2_BYTES
from pyhalide.autoschedule.nodes import Edge, Stage, Tile

Storage = tuple[tuple[int, ...], int]  # the layout and the width of a Home

_STREAMS = 16  # that a prefetcher follows at once
_SHORT_RUN = 512  # bytes


class Traffic(NamedTuple):
    """If the array were in neither cache: what would enter the first, and the second."""

    footprint: float
    near_bytes: float
    near_runs: float
    far_bytes: float
    far_runs: float


def traffic_of(
    edge: Edge, storage: Storage, stage: Stage, block: Tile, loops: Sequence[int], tile: Tile
) -> Traffic:
    """`loops` lists, from the inside, the axes along which a `block` is repeated to fill `tile`."""
    footprint, runs = _footprint(edge, storage, tile)
    near = far = (footprint, runs, 1.0)
    if footprint > L1_BYTES / 2:
        points, covered = math.prod(tile), list(block)
        found = []
        for axis in loops:
            covered[axis] = tile[axis]
            found.append((*_footprint(edge, storage, covered), points / math.prod(covered)))
        near = next((one for one in found if one[0] > L1_BYTES / 2), near)
        far = next((one for one in found if one[0] > L2_BYTES / 2), far)
    near_bytes, near_runs = near[0] * near[2], near[1] * near[2]
    if footprint / runs <= _SHORT_RUN:  # the next visit is likely to go on along these rows
        near_runs *= near[1] ** 2 / (near[1] ** 2 + _STREAMS**2)
    far_bytes = far[0] * far[2] * _fresh_share(edge, stage, tile)
    far_runs = near_runs * min(far_bytes / near_bytes, 1)
    return Traffic(footprint, near_bytes, near_runs, far_bytes, far_runs)


def _footprint(edge: Edge, storage: Storage, tile: Sequence[int]) -> tuple[float, float]:
    """Its bytes, and the runs of consecutive ones that they make."""
    layout, width = storage
    if not layout:
        return CACHE_LINE, 1
    reaches = edge.reaches
    length, runs = reaches[layout[0]].over(tile), 1.0
    is_joined = length >= width
    for dimension in layout[1:]:
        if is_joined:
            cells = reaches[dimension].over(tile)
            length, is_joined = length * cells, cells >= reaches[dimension].whole
        else:
            runs *= reaches[dimension].over(tile)
    most = len(edge.accesses) * math.prod(tile)
    size = runs * max(length * edge.node.cell_bytes, CACHE_LINE)
    return min(size, most * CACHE_LINE), min(runs, most)


def _fresh_share(edge: Edge, stage: Stage, tile: Tile) -> float:
    """The margin that a tile shares with its neighbours is still at hand from their visits."""
    share = 1.0
    for reach in edge.reaches:
        step = 0.0
        for axis, slope in reach.slopes:
            if tile[axis] < stage.extents[axis]:
                step += slope * tile[axis]
        if step:
            share *= min(step / reach.over(tile), 1)
    return share


@cache
def share_beyond(size: int, cache_bytes: int) -> float:
    """How much of a working set of that size class is not in a cache. Others use the cache too."""
    return min(max((size - math.log2(cache_bytes) + 1.5) / 2.5, 0), 1)
