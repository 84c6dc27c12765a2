"""Immutable loop nests. Candidates share all the parts in which they do not differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pyhalide.autoschedule.cpu.arrangements import Arrangement
from pyhalide.autoschedule.cpu.kernels import Kernel, Visit
from pyhalide.autoschedule.cpu.laps import Lap
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.nodes import Node, Stage, Tile
from pyhalide.autoschedule.sites import Site

_TASKS_A_CORE = 16
_TASKS_ALONG_ROWS = 4  # fewer, since memory is quicker in long runs
_WIDEST_BLOCK = 4  # vectors
_LEAST_GROUP = 8  # iterations, for it to be worth a split to make one task of them
_UNEVENNESS = 0.25  # of a task: how much later than the others the last core ends


class Placement(NamedTuple):
    """A Func is computed at `site`, so many `times` in a run, over a region with these `extents`.

    No site is the root. If it is stored further out it slides, and the region is what is new.
    """

    site: Site | None
    store: Site | None
    extents: Tile
    times: float
    lap: Lap
    bytes: int = 0
    allocations: float = 0  # on the heap


class Tiling(NamedTuple):
    """The tiles of a stage at which others are computed or stored, each inside the one before.

    Something slides to each of `sliding` from the tile before it, so nothing may come between.
    """

    tiles: tuple[Tile, ...] = ()
    sliding: frozenset[Tile] = frozenset()


class Nest(NamedTuple):
    """The loops of one stage. It `repeats` its `visit`, over its smallest tile, so often."""

    kernel: Kernel
    placement: Placement
    extents: Tile
    tiling: Tiling
    lap: Lap
    visit: Visit
    repeats: float

    @property
    def stage(self) -> Stage:
        return self.kernel.stage

    @property
    def tile(self) -> Tile:
        return self.tiling.tiles[-1] if self.tiling.tiles else self.extents


class Block:
    """A stage at the root, and then all that is computed inside it, consumers first."""

    def __init__(self, nests: tuple[Nest, ...]) -> None:
        self.nests = nests

    @cached_property
    def pending(self) -> frozenset[Node]:
        return frozenset().union(*(nest.kernel.pending for nest in self.nests))

    @cached_property
    def positions(self) -> dict[Stage, int]:
        return {nest.stage: position for position, nest in enumerate(self.nests)}

    def around(self, position: int) -> Iterator[tuple[int, Tile | None]]:
        """A nest and then its hosts, each with its tile in which the one before is computed."""
        yield position, None
        while site := self.nests[position].placement.site:
            position = self.positions[site.host]
            yield position, site.tile


def is_small(stage: Stage, extents: Tile, tile: Tile, machine: Machine) -> bool:
    """Such a tile is split off along every free axis, so that its size is a constant."""
    cells = 1
    for axis in stage.free:
        if tile[axis] == extents[axis] > _WIDEST_BLOCK * machine.lanes:
            return False
        cells *= tile[axis]
    return cells <= machine.register_cells


def tiles_in(stage: Stage, extents: Tile, tile: Tile, machine: Machine) -> float:
    """A partial tile takes its share of the time, unless it is small and so mostly unrolled."""
    if is_small(stage, extents, tile, machine):
        return math.prod([-(-extent // size) for extent, size in zip(extents, tile, strict=True)])
    return math.prod(extents) / math.prod(tile)


class Tasks(NamedTuple):
    """A parallel loop along `axes`, over a `number` of tiles, in a `share` of the serial time."""

    tile: Tile
    axes: tuple[int, ...]
    number: int
    share: float


def tasks_for(
    extents: Tile, unit: Tile, how: Arrangement, order: tuple[int, ...], cores: int
) -> Tasks:
    """Takes loops over `unit` from the outermost inwards, until there are enough iterations."""
    tile, axes, count, exact = list(extents), list[int](), 1, 1.0
    for axis in reversed(order):
        wanted = cores * (_TASKS_ALONG_ROWS if axis == order[0] else _TASKS_A_CORE)
        spare = count * extents[axis] // (unit[axis] * wanted)
        size = unit[axis] << (spare.bit_length() - 1 if spare >= _LEAST_GROUP else 0)
        # A fused loop can't be cut where the guards of unrolled copies start to fail, so those
        # need a loop of their own inside it.
        is_fused = bool(axes) or not spare
        if is_fused and axis != how.vector and size == how.block[axis] > 1:
            size *= 2
        if count < wanted and size < extents[axis]:
            tile[axis] = size
            axes.append(axis)
            count *= -(-extents[axis] // size)
            exact *= extents[axis] / size
    share = (math.ceil(count / cores) + _UNEVENNESS) / exact
    return Tasks(tuple(tile), tuple(axes), count, min(share, 1))
