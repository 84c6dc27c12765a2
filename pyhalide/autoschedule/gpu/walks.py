"""How a stage's loops walk its points, and what that asks of memory. No loop is ever run."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

from pyhalide.autoschedule.gpu.homes import Home, Memory
from pyhalide.autoschedule.gpu.stencils import Demand, Stencil, Vector, along_axes, dot
from pyhalide.autoschedule.gpu.visits import Squad, Visit, unit
from pyhalide.autoschedule.gpu.warps import (
    Pattern,
    Phases,
    Stride,
    Traffic,
    period_of,
    swept,
    traffic_of,
)
from pyhalide.autoschedule.nodes import Stage, Tile
from pyhalide.autoschedule.survey import Box, hull


class Loops(NamedTuple):
    """Each thread takes an `unrolled` tile. `threads` has an axis and a count for x, y and z.

    The `parallel` axes come innermost first. Their remaining loops are over blocks for a kernel's
    own stage, and serial for any other. The `rolled` axes take more than one unrolled tile.
    """

    parallel: tuple[int, ...]
    threads: tuple[tuple[int, int], ...]
    unrolled: Tile
    rolled: frozenset[int] = frozenset()

    def round(self) -> Tile:
        """What all the threads cover at once."""
        counts = dict(self.threads)
        return tuple([size * counts.get(axis, 1) for axis, size in enumerate(self.unrolled)])


class Walk:
    """`starts` are the visits to the top of the stage's loops, in a block of the shape `group`.

    From one thread id to the next, their boxes move by `motions`.
    """

    def __init__(
        self,
        group: tuple[int, ...],
        starts: Sequence[Visit],
        motions: Sequence[Vector],
        loops: Loops,
    ) -> None:
        self.group, self.starts, self._loops = group, starts, loops
        self._entries, self.motions = motions, list(motions)
        for dimension, (axis, _) in enumerate(loops.threads):
            self.motions[dimension] = unit(len(loops.unrolled), axis, loops.unrolled[axis])
        self._traffic: dict[tuple[Stencil, Home, int], Traffic] = {}

    @staticmethod
    def of_kernel(group: tuple[int, ...], domain: Box, loops: Loops) -> Walk:
        whole, tile = Visit((Squad((range(1),) * len(group), domain),)), loops.round()
        blocks = _looping([whole], ((axis, tile[axis]) for axis in loops.parallel))
        still = [(0,) * len(domain)] * len(group)
        return Walk(group, [visit.as_blocks() for visit in blocks], still, loops)

    def in_block(self, stage: Stage, demand: Demand, extents: Tile, loops: Loops) -> Walk:
        """That of a stage which is computed in each block of this one."""
        starts = _meeting(self.starts, stage, demand, extents)
        return Walk(self.group, starts, [(0,) * len(stage.axes)] * len(self.group), loops)

    def in_thread(self, stage: Stage, demand: Demand, extents: Tile, loops: Loops) -> Walk:
        """That of a stage which is computed for each unrolled tile of this one."""
        motions = [along_axes(stage, demand.motion(step)) for step in self.motions]
        return Walk(self.group, _meeting(self._tiles, stage, demand, extents), motions, loops)

    @cached_property
    def blocks(self) -> int:
        return sum({visit.block: visit.blocks for visit in self.starts}.values())

    @cached_property
    def _tiles(self) -> list[Visit]:
        visits = _looping(self.starts, enumerate(self._loops.round()))
        for dimension, (axis, _) in enumerate(self._loops.threads):
            visits = [one.threading(dimension, axis, self._loops.unrolled[axis]) for one in visits]
        return visits

    @cached_property
    def _points(self) -> list[Visit]:
        copied = (axis for axis, size in enumerate(self._loops.unrolled) if size > 1)
        return _looping(self._tiles, ((axis, 1) for axis in copied))

    @cached_property
    def steps(self) -> int:
        """The unrolled tiles that the first thread of the first block goes through."""
        own = (visit for visit in self._tiles if visit.block == self.starts[0].block)
        return sum(math.prod([count for count, _ in visit.loops]) for visit in own)

    @cached_property
    def reach(self) -> Box:
        """All that the axes range over in the first block."""
        boxes = []
        for visit in (visit for visit in self.starts if visit.block == self.starts[0].block):
            for threads, box in visit.squads:
                moves = [*visit.loops, *zip(map(len, threads), self._entries, strict=True)]
                for count, step in moves:
                    ends = ((s * (count - 1), side) for s, side in zip(step, box, strict=True))
                    box = tuple([(a + int(min(s, 0)), b + int(max(s, 0))) for s, (a, b) in ends])
                boxes.append(box)
        return reduce(hull, boxes)

    @cached_property
    def activity(self) -> Traffic:
        """Its `requests` are the times that a warp computes a point, with so many `lanes`."""
        return self.traffic(Stencil((), [()]), Home(Memory.GLOBAL, (), (), ()), 1)

    def traffic(self, stencil: Stencil, home: Home, cell_bytes: int) -> Traffic:
        key = stencil, home, cell_bytes
        if key not in self._traffic:
            self._traffic[key] = self._count(*key)
        return self._traffic[key]

    def _count(self, stencil: Stencil, home: Home, size: int) -> Traffic:
        is_shared = home.memory is Memory.SHARED
        period, strides = period_of(is_shared), self._strides(stencil, home, size)
        gains = [  # in cells, for a step along each axis
            dot([line.slopes[axis] for line in stencil.lines], home.strides)
            for axis in range(len(self._loops.unrolled))
        ]
        starts = Counter(int(dot(tap, home.strides)) * size % period for tap in stencil.taps)
        taps: Phases = tuple(sorted(starts.items()))
        total = [0] * len(Traffic._fields)
        for visit in self._points:
            places = [int(dot(gains, [low for low, _ in box])) * size for _, box in visit.squads]
            # Shared memory moves along with the block.
            loops, times = (
                (visit.loops, visit.blocks) if is_shared else (visit.loops + visit.grid, 1)
            )
            origin = (
                [low for low, _ in home.demand.box(visit.block)] if home.demand else home.origin
            )
            phases = _shifted(taps, places[0] - int(dot(origin, home.strides)) * size, period)
            for count, motion in loops:
                if step := int(dot(gains, motion)) * size % period:
                    phases = swept(phases, count, step, period)
                else:
                    times *= count
            pairs = zip(visit.squads, places, strict=True)
            squads = tuple([(squad.threads, place - places[0]) for squad, place in pairs])
            pattern = Pattern(self.group, squads, strides, size, is_shared)
            total = [a + times * b for a, b in zip(total, traffic_of(pattern, phases), strict=True)]
        return Traffic(*total)

    def _strides(self, stencil: Stencil, home: Home, size: int) -> tuple[Stride, ...]:
        strides = []
        for line, stride in zip(stencil.lines, home.strides, strict=True):
            slopes = tuple([dot(line.slopes, motion) for motion in self.motions])
            differs = any(motion[axis] for motion in self.motions for axis in line.jumps)
            if differs or any(slopes):
                strides.append(Stride(stride * size, slopes, line.choices if differs else 1))
        return tuple(strides)


def _shifted(phases: Phases, offset: int, period: int) -> Phases:
    if not offset % period:
        return phases
    return tuple(sorted([((phase + offset) % period, times) for phase, times in phases]))


def _looping(visits: Sequence[Visit], sizes: Iterable[tuple[int, int]]) -> list[Visit]:
    for axis, size in sizes:
        visits = [inner for visit in visits for inner in visit.looping(axis, size)]
    return list(visits)


def _meeting(visits: Sequence[Visit], stage: Stage, demand: Demand, extents: Tile) -> list[Visit]:
    """In terms of the axes of a stage that meets the `demand` of each, within its `extents`."""

    def domain(tile: Box) -> Box:
        sides = zip(demand.box(tile), extents, strict=True)
        return stage.domain_for(tuple([(low, min(high, low + n - 1)) for (low, high), n in sides]))

    def motion(step: Vector) -> Vector:
        return along_axes(stage, demand.motion(step))

    return [visit.mapped(domain, motion) for visit in visits]
