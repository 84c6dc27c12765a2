"""A Walk is one way through a tile, with all that its features are counted from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, partial

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.cpu.accesses import Moves, moves_of
from pyhalide.autoschedule.cpu.arrangements import Arrangement
from pyhalide.autoschedule.cpu.homes import Home
from pyhalide.autoschedule.cpu.laps import Lap
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.nodes import Edge, Node, Tile

Homes = Mapping[Node, Home | None]


class Walker:
    """Remembers what it finds for each Edge, since most visits differ in one producer alone."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._moves = cache(partial(moves_of, machine=machine))

    def moves(self, edge: Edge, homes: Homes, axis: int, lanes: int) -> Moves:
        home = homes[edge.node]
        return self._moves(edge, home and (home.layout, home.pitch), axis, lanes)

    def is_smooth(self, body: Body, homes: Homes, axis: int, lanes: int) -> bool:
        edges = (body.stage.writes, *body.reads.values())
        return not any(self.moves(edge, homes, axis, lanes).scattered for edge in edges)


class Walk:
    """Its `loops` make so many `trips` along each axis, over `blocks` of unrolled `copies`.

    A step is one copy: a vector, or a point. Each cell is the total of so many `terms`.
    """

    def __init__(
        self,
        walker: Walker,
        body: Body,
        homes: Homes,
        order: tuple[int, ...],
        tile: Tile,
        lap: Lap,
        how: Arrangement,
    ) -> None:
        self._walker, self.machine = walker, walker.machine
        self.body, self.homes, self.order = body, homes, order
        self.tile, self.lap, self.how = tile, lap, how
        self.stage = stage = body.stage
        home = homes[stage.node]
        assert home is not None
        self.home, self.loops = home, how.loops(stage, order)
        self.copies = [how.copies(axis) for axis in range(len(tile))]
        self.trips = [-(-extent // size) for extent, size in zip(tile, how.block, strict=True)]
        self.blocks, self.unrolled = math.prod(self.trips), how.unrolled
        self.steps = self.blocks * self.unrolled
        self.terms = math.prod([tile[axis] for axis in stage.ordered])
        own = body.reads.get(stage.node)
        self.is_recurrent = self.terms > 1 and own is not None
        self.is_scan = own is not None and len(own.accesses) > 1
        # What is held in registers is neither loaded nor stored.
        self.is_held = self._is_held()
        self.loads = [e for e in body.reads.values() if not (self.is_held and e is own)]
        self.stores = [] if self.is_held else [stage.writes]

    def moves(self, edge: Edge) -> Moves:
        if self.how.vector is None:
            return Moves()
        return self._walker.moves(edge, self.homes, self.how.vector, self.how.lanes)

    @property
    def registers_a_vector(self) -> float:
        return max(self.how.lanes * self.stage.node.cell_bytes / self.machine.register_bytes, 1)

    def _is_held(self) -> bool:
        """A Func can be as small as a block, and a compiler keeps a lone total out of memory."""
        how, stage = self.how, self.stage
        is_small = 0 < self.home.cells <= math.prod([how.block[axis] for axis in stage.free])
        is_lone = self.is_recurrent and self.unrolled == 1 and not (how.sweeps or self.is_scan)
        if not (is_small or is_lone) or stage.writes.has_data:
            return False
        return how.vector is None or self.moves(stage.writes).dense > 0
