"""The ways to run a stage over one tile: which axis has the lanes, and what is unrolled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.cpu.homes import Home
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.nodes import Stage, Tile

_MOST_INSTRUCTIONS = 1200  # in an unrolled body
_CHANNELS = 4  # an axis that is no longer than this may be unrolled whole
_LEAST_LANES, _FEW_VECTORS = 4, 4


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

    @property
    def unrolled(self) -> int:
        return math.prod(self.block) // self.lanes

    def overshoots(self, tile: Tile) -> bool:
        return self.vector is not None and self.block[self.vector] > tile[self.vector]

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


def vectorizations(
    body: Body,
    order: tuple[int, ...],
    tile: Tile,
    natural: int,
    is_smooth: Callable[[int, int], bool],
) -> dict[Arrangement, bool]:
    """Those with nothing unrolled, and whether each `is_smooth`: free of gathers and scatters."""
    point = Arrangement(None, 1, (1,) * len(tile))
    # Lowering would unroll a short constant loop around the vector in any case.
    axes, found = body.stage.axes, {}
    channels = {
        n: tile[n] for n in order[:1] if axes[n].is_constant and axes[n].extent <= _CHANNELS
    }

    def along(axis: int, lanes: int) -> Arrangement:
        return _with(point._replace(vector=axis, lanes=lanes), tile, {**channels, axis: lanes})

    for axis in () if _is_left_alone(body.stage) else order:
        if tile[axis] >= _LEAST_LANES:
            lanes = min(natural, 1 << (tile[axis] - 1).bit_length())
            plain = along(axis, lanes)
            found[plain] = is_smooth(axis, lanes)
            if 2 * lanes >= natural and found[plain]:
                # Narrower vectors may fill a short axis exactly, and so need no mask.
                exact = math.gcd(tile[axis], lanes)
                if exact >= _LEAST_LANES and tile[axis] == axes[axis].extent < _FEW_VECTORS * lanes:
                    found[along(axis, exact)] = True
                return found
    return {**dict(islice(found.items(), 2)), point: True}


def unrolled_whole(
    plain: Iterable[Arrangement], body: Body, tile: Tile, machine: Machine
) -> list[Arrangement]:
    """With no loop left along a free axis, where that is not too much code.

    What is stored under a mask can't stay in a register, so those with none are preferred.
    """
    wholes = (_with(one, tile, {axis: tile[axis] for axis in body.stage.free}) for one in plain)
    fitting = [one for one in wholes if _fits(one, body, 4 * _MOST_INSTRUCTIONS, machine)]
    exact = {one.vector for one in fitting if not one.overshoots(tile)}
    return [one for one in fitting if not (one.overshoots(tile) and one.vector in exact)]


def variations(
    plain: dict[Arrangement, bool], body: Body, order: tuple[int, ...], tile: Tile, machine: Machine
) -> list[Arrangement]:
    stage = body.stage
    varied = (
        new for one, smooth in plain.items() for new in _varied(one, smooth, stage, order, tile)
    )
    fitting = (one for one in varied if _fits(one, body, _MOST_INSTRUCTIONS, machine))
    return list(dict.fromkeys((*plain, *fitting)))


def _is_left_alone(stage: Stage) -> bool:
    return stage.is_opaque or stage.has_effects


def _fits(how: Arrangement, body: Body, instructions: int, machine: Machine) -> bool:
    most = min(instructions / body.size, machine.registers)
    return how.unrolled <= most and not _is_left_alone(body.stage)


def _varied(
    plain: Arrangement, is_smooth: bool, stage: Stage, order: tuple[int, ...], tile: Tile
) -> Iterator[Arrangement]:
    vector = plain.vector
    others = [axis for axis in order if axis != vector and tile[axis] > 1]
    reduced = [axis for axis in stage.ordered if tile[axis] > 1]
    channels = (axis for axis in others if stage.extents[axis] <= _CHANNELS)
    yield _with(plain, tile, {axis: tile[axis] for axis in channels})
    if not is_smooth and others:
        # A transposed block uses the whole of each cache line that it gathers from.
        yield _with(plain, tile, {others[0]: plain.lanes})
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
