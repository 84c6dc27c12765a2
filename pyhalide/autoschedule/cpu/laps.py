"""How one visit follows another, which decides what the caches and prefetchers have ready."""

from __future__ import annotations

import math
from typing import NamedTuple

from pyhalide.autoschedule.nodes import Stage, Tile


class Lap(NamedTuple):
    """One run of the loop around a stage's visits: so many `visits` cover these `extents`.

    Of the `total` visits in a run, a share are `partial`, being at the end of some axis. A share
    are `narrow`, being at the end of the innermost, where only the `rest` of its points are left.
    """

    extents: Tile
    visits: float = 1
    total: float = 1
    partial: float = 0
    narrow: float = 0
    rest: int = 0


def lap_of(
    stage: Stage,
    order: tuple[int, ...],
    extents: Tile,
    tiles: tuple[Tile, ...],
    tile: Tile,
    total: float,
) -> Lap:
    """For one of the `tiles` that a stage's `extents` are cut into."""
    outer = (extents, *tiles)[tiles.index(tile)]
    covered, visits = list(tile), 1.0
    for axis in [axis for axis in (*stage.ordered, *order) if tile[axis] < outer[axis]][:1]:
        covered[axis], visits = outer[axis], outer[axis] / tile[axis]
    full = [whole // size / -(-whole // size) for whole, size in zip(extents, tile, strict=True)]
    narrow, rest = (1 - full[order[0]], extents[order[0]] % tile[order[0]]) if order else (0, 0)
    return Lap(tuple(covered), visits, total, 1 - math.prod(full), narrow, rest)
