"""The parts of the function DAG. Every size in them is a number, from the estimates."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pyhalide import ir
from pyhalide.autoschedule.coordinates import Access, Base
from pyhalide.autoschedule.operations import Operations
from pyhalide.autoschedule.survey import Box, Span

Tile = tuple[int, ...]  # an extent for each axis of a stage


def extents_of(box: Box) -> Tile:
    return tuple([high - low + 1 for low, high in box])


class Axis(NamedTuple):
    """A loop of a stage before it is scheduled. A pure Var has a `dimension`, and an RVar none.

    The iterations of an ordered axis may touch one cell, so they keep their order and one thread.
    A constant one has the same extent whatever the sizes.
    """

    name: str
    span: Span
    dimension: int | None = None
    is_ordered: bool = False
    is_constant: bool = False

    @property
    def extent(self) -> int:
        return self.span[1] - self.span[0] + 1


@dataclass(eq=False, repr=False)
class Node:
    """A Func or an input. `region` is all of it that one run needs.

    In its `rigid` dimensions it is computed whole, however little is read, and the `constant` ones
    have one extent whatever the sizes. Only a caller's buffer has `strides` from the start, and a
    `layout`: its dimensions from the innermost. `forms` are the ways to compute it, the first as it
    is written.
    """

    array: ir.Array
    region: Box
    rigid: frozenset[int] = frozenset()
    constant: frozenset[int] = frozenset()
    layout: tuple[int, ...] | None = None
    strides: tuple[int, ...] = ()
    can_inline: bool = False
    is_extern: bool = False
    copied: ir.Array | None = None  # the input that it is an optional copy of
    forms: list[Form] = field(default_factory=list)
    readers: list[tuple[Stage, Edge]] = field(default_factory=list)  # in every form
    rank: int = 0  # consumers rank below their producers
    _edges: dict[tuple[Access, ...], Edge] = field(default_factory=dict)

    @cached_property
    def extents(self) -> Tile:
        return extents_of(self.region)

    @cached_property
    def cell_bytes(self) -> int:
        return sum(type_.bytes for type_ in self.array.types)

    @cached_property
    def bytes(self) -> int:
        return math.prod(self.extents) * self.cell_bytes

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.forms[0].stages

    @cached_property
    def is_reduction(self) -> bool:
        return any(stage.ordered for form in self.forms for stage in form.stages)

    def edge(self, accesses: Iterable[Access]) -> Edge:
        distinct = tuple(dict.fromkeys(accesses))
        if distinct not in self._edges:
            self._edges[distinct] = Edge(self, distinct)
        return self._edges[distinct]


class Reach(NamedTuple):
    """About how many cells of one dimension a tile touches, which is quicker to find than where.

    That is `least`, plus each slope times the tile's steps along that axis. It is all of the
    dimension once the tile has a step along an axis that `jumps`.
    """

    least: int
    slopes: tuple[tuple[int, float], ...]
    jumps: tuple[int, ...]
    whole: int

    def over(self, tile: Sequence[int]) -> float:
        cells: float = self.least
        for axis, slope in self.slopes:
            cells += slope * (tile[axis] - 1)
        for axis in self.jumps:
            if tile[axis] > 1:
                return self.whole
        return min(cells, self.whole)

    def distinct(self, tile: Sequence[int]) -> float:
        """The same, less the cells that a long step passes over."""
        steps = [tile[axis] for axis in (*self.jumps, *(axis for axis, _ in self.slopes))]
        return min(self.over(tile), self.least * math.prod(steps))


def _reach(spread: dict[Base, Span], whole: int) -> Reach:
    slopes: dict[int, float] = {}
    for axis, slope in (pair for base in spread for pair in base.slopes.items()):
        slopes[axis] = max(slopes.get(axis, 0), abs(slope))
    jumps = {axis for base in spread for axis in base.axes if axis not in base.slopes}
    least = sum(greatest - least + 1 for least, greatest in spread.values())
    return Reach(least, tuple(slopes.items()), tuple(sorted(jumps)), whole)


@dataclass(eq=False, repr=False)
class Edge:
    """The distinct places in `node` that a stage touches for one point."""

    node: Node
    accesses: tuple[Access, ...]

    @cached_property
    def spreads(self) -> list[dict[Base, Span]]:
        """For each dimension, the least and greatest offset from each base."""
        spreads: list[dict[Base, Span]] = [{} for _ in self.node.region]
        for access in self.accesses:
            for spread, (base, offset) in zip(spreads, access, strict=True):
                least, greatest = spread.get(base, (offset, offset))
                spread[base] = min(least, offset), max(greatest, offset)
        return spreads

    @cached_property
    def axes(self) -> frozenset[int]:
        """Those that it moves with."""
        return frozenset(axis for spread in self.spreads for base in spread for axis in base.axes)

    @cached_property
    def has_data(self) -> bool:
        return any(base.has_data for spread in self.spreads for base in spread)

    @cached_property
    def reaches(self) -> list[Reach]:
        return [_reach(*side) for side in zip(self.spreads, self.node.extents, strict=True)]

    def dimensions_along(self, axis: int) -> list[int]:
        """Those in which it moves steadily with an axis."""
        return [d for d, bases in enumerate(self.spreads) if any(axis in b.slopes for b in bases)]

    def touched(self, domain: Box) -> Box:
        """The box that is touched while the axes range over `domain`."""
        box = []
        for spread in self.spreads:
            lows, highs = [], []
            for base, (least, greatest) in spread.items():
                low, high = base.span(domain)
                lows.append(low + least)
                highs.append(high + greatest)
            box.append((min(lows), max(highs)))
        return tuple(box)


@dataclass(eq=False, repr=False)
class Stage:
    """Definition `number` of a Func. Its axes are its pure Vars, and then its RVars from the first.

    The loops of an opaque stage are left as they are. It is extern, or never runs, or has a
    reduction inlined in it.
    """

    node: Node
    number: int
    axes: tuple[Axis, ...]
    operations: Operations
    reads: dict[Node, Edge]
    writes: Edge
    is_opaque: bool = False
    has_effects: bool = False
    factoring: Factoring | None = None  # if it is what rfactor leaves to merge the partial results
    has_phases: bool = False  # it divides a coordinate, or picks out one of its values

    @cached_property
    def domain(self) -> Box:
        return tuple(axis.span for axis in self.axes)

    @cached_property
    def extents(self) -> Tile:
        return extents_of(self.domain)

    @cached_property
    def points(self) -> int:
        return math.prod(self.extents)

    @cached_property
    def ordered(self) -> tuple[int, ...]:
        return tuple(n for n, axis in enumerate(self.axes) if axis.is_ordered)

    @cached_property
    def free(self) -> tuple[int, ...]:
        return tuple(n for n, axis in enumerate(self.axes) if not axis.is_ordered)

    def domain_for(self, region: Box) -> Box:
        """What the axes range over to compute `region` of its Func."""
        return tuple([a.span if a.dimension is None else region[a.dimension] for a in self.axes])

    def extents_for(self, region: Tile) -> Tile:
        return tuple([a.extent if a.dimension is None else region[a.dimension] for a in self.axes])


class Factoring(NamedTuple):
    """A call to rfactor, after `splits` of an RVar into itself and an inner one of some extent."""

    partial: Node
    splits: tuple[tuple[str, str, int], ...]
    preserved: tuple[tuple[str, str], ...]


class Form(NamedTuple):
    stages: tuple[Stage, ...]

    @property
    def partials(self) -> list[Node]:
        return [stage.factoring.partial for stage in self.stages if stage.factoring]
