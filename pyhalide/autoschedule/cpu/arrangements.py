"""The ways to run a stage over one tile: which axis has the lanes, and what is unrolled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.cpu.machine import Home, Machine
from pyhalide.autoschedule.nodes import Stage, Tile

_MOST_UNROLLED_OPERATIONS = 1200
_CHANNELS = 4  # an axis that is no longer than this may be unrolled whole
_LEAST_LANES = 4


class Arrangement(NamedTuple):
    """The innermost loop's body covers a `block`: `lanes` along the axis `vector`, and copies.

    The ordered axes come next, and then the free ones. But if it `sweeps`, all of the vector's
    axis is inside the ordered ones.
    """

    vector: int | None
    lanes: int
    block: Tile
    sweeps: bool = False

    def copies(self, axis: int) -> int:
        return math.ceil(self.block[axis] / self.lanes) if axis == self.vector else self.block[axis]

    def loops(self, stage: Stage, order: tuple[int, ...]) -> tuple[int, ...]:
        """The axes of the loops around the block, from the inside."""
        if self.sweeps and self.vector is not None:
            return (self.vector, *stage.ordered, *(axis for axis in order if axis != self.vector))
        return (*stage.ordered, *order)


def storage_order(stage: Stage, home: Home) -> tuple[int, ...]:
    """The free axes, with the one that stores to neighbouring cells first."""

    def place(axis: int) -> int:
        dimensions = stage.writes.dimensions_along(axis)
        return min(map(home.layout.index, dimensions), default=len(home.layout))

    return tuple(sorted(stage.free, key=place))


def natural_lanes(body: Body, machine: Machine) -> int:
    """Enough to fill a register with the narrowest values, but two at most with the usual ones."""
    arrays = (node.array for node in (body.stage.node, *body.reads))
    narrowest = min(type_.bytes for array in arrays for type_ in array.types)
    operations = body.operations
    usual = operations.total_bytes / operations.total if operations.total else 1
    return machine.register_bytes // max(narrowest, 1 << round(math.log2(max(usual / 2, 1))))


def arrangements(
    body: Body,
    order: tuple[int, ...],
    tile: Tile,
    natural: int,
    is_smooth: Callable[[int, int], bool],
    has_registers: bool,
    machine: Machine,
) -> list[Arrangement]:
    """`is_smooth(axis, lanes)` says that such vectors need no gather or scatter.

    If it `has_registers`, something that it touches could be in them once all is unrolled.
    """
    point = Arrangement(None, 1, (1,) * len(tile))
    if body.stage.is_opaque or body.stage.has_effects:
        return [point]
    found = []
    for axis in (axis for axis in order if tile[axis] > 1):
        lanes = min(natural, 1 << (tile[axis] - 1).bit_length())
        if tile[axis] >= _LEAST_LANES:
            found.append(_with(point._replace(vector=axis, lanes=lanes), tile, {axis: lanes}))
            if 2 * lanes >= natural and is_smooth(axis, lanes):
                break
    else:
        found = [*found[:2], point]
    size = body.operations.total + sum(len(edge.accesses) for edge in body.reads.values())
    most = min(_MOST_UNROLLED_OPERATIONS // (size + 1), machine.registers)
    variations = (
        new for one in found for new in _variations(one, body.stage, order, tile, has_registers)
    )
    fitting = (one for one in variations if math.prod(map(one.copies, range(len(tile)))) <= most)
    return list(dict.fromkeys((*found, *fitting)))


def _variations(
    plain: Arrangement, stage: Stage, order: tuple[int, ...], tile: Tile, has_registers: bool
) -> Iterator[Arrangement]:
    vector = plain.vector
    others = [axis for axis in order if axis != vector and tile[axis] > 1]
    reduced = [axis for axis in stage.ordered if tile[axis] > 1]
    if reduced or has_registers:
        yield _with(plain, tile, {axis: tile[axis] for axis in order})
    channels = (axis for axis in others if stage.extents[axis] <= _CHANNELS)
    yield _with(plain, tile, {axis: tile[axis] for axis in channels})
    if vector is None:
        for axis in (*reduced[:1], *others[:1]):
            yield _with(plain, tile, {axis: 4})
    elif reduced:
        # Independent totals keep the processor busy, and share what they load.
        yield plain._replace(sweeps=True)
        yield _with(plain, tile, {vector: 4 * plain.lanes})
        for axis in others[:2]:
            yield _with(plain, tile, {axis: 8})
            yield _with(plain, tile, {vector: 2 * plain.lanes, axis: 4})


def _with(arrangement: Arrangement, tile: Tile, sizes: dict[int, int]) -> Arrangement:
    """With other sizes of block, which cover no more than whole vectors of the tile."""
    vector, lanes, block = arrangement.vector, arrangement.lanes, list(arrangement.block)
    for axis, size in sizes.items():
        unit = lanes if axis == vector else 1
        block[axis] = math.ceil(min(size, tile[axis]) / unit) * unit
    return Arrangement(vector, lanes, tuple(block))
