"""Edges as affine maps, which can be applied with plain arithmetic.

That is exact for a coordinate that is a sum of multiples of the axes. Any other is taken to go on
as it does in the middle of its stage, where no clamp has an effect.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from operator import mul
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis.linear import linear
from pyhalide.autoschedule.coordinates import Base
from pyhalide.autoschedule.nodes import Edge, Node, Stage
from pyhalide.autoschedule.survey import Box, hull

Vector = tuple[float, ...]


def dot(a: Iterable[float], b: Iterable[float]) -> float:
    total: float = sum(map(mul, a, b))
    return total


def is_affine(base: Base) -> bool:
    return all(isinstance(atom, ir.Var) for atom in linear(base.expr).terms)


class Line(NamedTuple):
    """How a coordinate moves. Data along the axes `jumps` picks one of `choices` places."""

    slopes: Vector
    choices: int
    jumps: tuple[int, ...]


class Stencil:
    """Accesses that move together. Its `taps` are where they are when every axis is at 0."""

    def __init__(self, lines: tuple[Line, ...], taps: Sequence[Vector]) -> None:
        self.lines, self.taps = lines, taps

    @cached_property
    def _ends(self) -> list[tuple[float, float]]:
        columns = zip(self.lines, zip(*self.taps, strict=True), strict=True)
        return [(min(taps), max(taps) + line.choices - 1) for line, taps in columns]

    def box(self, domain: Box) -> Box:
        box = []
        for line, (low, high) in zip(self.lines, self._ends, strict=True):
            for slope, (first, last) in zip(line.slopes, domain, strict=True):
                if slope:
                    low += slope * (first if slope > 0 else last)
                    high += slope * (last if slope > 0 else first)
            box.append((math.floor(low), math.floor(high)))
        return tuple(box)

    def motion(self, step: Vector) -> Vector:
        return tuple([dot(line.slopes, step) for line in self.lines])


class Stencils(dict[tuple[Stage, Edge], tuple[Stencil, ...]]):
    """Those of each Edge of each stage."""

    def __missing__(self, key: tuple[Stage, Edge]) -> tuple[Stencil, ...]:
        stage, edge = key
        middle = [(low + high) // 2 for low, high in stage.domain]
        bases = {base for access in edge.accesses for base, _ in access}
        fits = {base: _fit(base, middle) for base in bases}
        taps: dict[tuple[Line, ...], list[Vector]] = {}
        for access in edge.accesses:
            tap = tuple([fits[base][1] + offset for base, offset in access])
            taps.setdefault(tuple([fits[base][0] for base, _ in access]), []).append(tap)
        stencils = self[key] = tuple(Stencil(*pair) for pair in taps.items())
        return stencils


def _fit(base: Base, point: Sequence[int]) -> tuple[Line, float]:
    """A coordinate that wraps around is taken to advance by 1."""
    others = tuple(axis for axis in base.axes if axis not in base.slopes)
    slopes = {**dict.fromkeys(others, 0 if base.has_data else 1), **base.slopes}
    vector = tuple(slopes.get(axis, 0) for axis in range(len(point)))
    low, high = base.span(tuple((at, at) for at in point))
    return Line(vector, high - low + 1, others * base.has_data), low - dot(vector, point)


class Use(NamedTuple):
    """A stage reads some `stencils`. It is the host of a site, or else it meets a `demand`."""

    stage: Stage
    stencils: tuple[Stencil, ...]
    demand: Demand | None


class Demand:
    """What a tile of some host needs of `node`, directly or through the Funcs inside it."""

    def __init__(self, node: Node, uses: tuple[Use, ...]) -> None:
        self.node, self._uses = node, uses
        self._boxes: dict[Box, Box] = {}
        self._motions: dict[Vector, Vector] = {}

    def box(self, tile: Box) -> Box:
        if tile not in self._boxes:
            boxes = []
            for stage, stencils, demand in self._uses:
                domain = stage.domain_for(demand.box(tile)) if demand else tile
                boxes += [stencil.box(domain) for stencil in stencils]
            node, sides = self.node, enumerate(reduce(hull, boxes))
            self._boxes[tile] = tuple([node.region[d] if d in node.rigid else s for d, s in sides])
        return self._boxes[tile]

    def motion(self, step: Vector) -> Vector:
        """How far that box moves with the tile. Its size is bounded, so all uses agree."""
        if step not in self._motions:
            stage, stencils, demand = self._uses[0]
            moved = stencils[0].motion(along_axes(stage, demand.motion(step)) if demand else step)
            rigid = self.node.rigid
            self._motions[step] = tuple([0 if d in rigid else m for d, m in enumerate(moved)])
        return self._motions[step]


def along_axes(stage: Stage, motion: Vector) -> Vector:
    """The motion of a stage's domain, given that of its Func's region."""
    return tuple([0 if axis.dimension is None else motion[axis.dimension] for axis in stage.axes])
