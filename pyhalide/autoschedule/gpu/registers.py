"""What a thread can keep in registers, which have no addresses: all its indices must be constants.

That is a small Func which is computed in the thread, or a *staged* copy of the box that an unrolled
tile reads again and again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.gpu.kernels import Kernel, Level, Member
from pyhalide.autoschedule.gpu.stencils import (
    Demand,
    Line,
    Stencil,
    Stencils,
    Use,
    is_affine,
)
from pyhalide.autoschedule.gpu.visits import unit
from pyhalide.autoschedule.gpu.walks import Loops
from pyhalide.autoschedule.nodes import Axis, Edge, Node, Stage, Tile, extents_of
from pyhalide.autoschedule.operations import Operations

MOST_BYTES = 256  # of one allocation
_LEAST_REUSE = 1.25  # loads of each staged cell


class Staging(NamedTuple):
    """`copy` reads a box of `source` with these `extents`, by `stencil`, to meet the `demand`."""

    source: Node
    copy: Stage
    stencil: Stencil
    demand: Demand
    extents: Tile

    @property
    def bytes(self) -> int:
        return math.prod(self.extents) * self.source.cell_bytes


class Registers:
    def __init__(self, stencils: Stencils) -> None:
        self._stencils = stencils
        self._is_steady, self._copy = cache(_is_steady), cache(_copy_of)
        self._staging = cache(self._staging_for)

    def can_hold(self, kernel: Kernel, node: Node, loops: Mapping[Stage, Loops]) -> bool:
        """Whether only unrolled loops move about in a Func that is computed in a thread."""
        own = [member for member in kernel.members if member.stage.node is node]
        host = own[0].placement.host
        touches = [(m, m.body.reads[node]) for m in kernel.members if node in m.body.reads]
        for member, edge in (*touches, *((member, member.stage.writes) for member in own)):
            if not self._is_steady(edge):
                return False
            if member.stage is not host:
                is_beside = member.placement.level is Level.THREAD and member.placement.host is host
                if not (is_beside and edge.axes.isdisjoint(loops[member.stage].rolled)):
                    return False
        return True

    def stagings(self, member: Member, unrolled: Tile) -> Iterator[Staging]:
        for node, edge in member.body.reads.items() if math.prod(unrolled) > 1 else ():
            is_fixed = node not in member.unstageable and self._is_steady(edge)
            if is_fixed and (staging := self._staging(member.stage, edge, unrolled)):
                yield staging

    def _staging_for(self, stage: Stage, edge: Edge, unrolled: Tile) -> Staging | None:
        stencil, *others = stencils = self._stencils[stage, edge]
        extents = extents_of(stencil.box(tuple((0, size - 1) for size in unrolled)))
        copy, own = self._copy(edge.node)
        demand = Demand(copy.node, (Use(stage, stencils, None),))
        staging = Staging(edge.node, copy, own, demand, extents)
        is_reread = len(stencil.taps) * math.prod(unrolled) >= _LEAST_REUSE * math.prod(extents)
        return staging if is_reread and not others and staging.bytes <= MOST_BYTES else None


def _is_steady(edge: Edge) -> bool:
    """Going backwards, an index would depend on how much of a last tile there is."""
    return all(
        len(bases) == 1 and is_affine(base) and min(base.slopes.values(), default=0) >= 0
        for bases in edge.spreads
        for base in bases
    )


def _copy_of(node: Node) -> tuple[Stage, Stencil]:
    """The wrapper is a Func of its own, with the same Vars. No update makes any of it rigid."""
    rank, wrapper = len(node.region), Node(node.array, node.region)
    names = [axis.name for axis in node.stages[0].axes] if node.forms else None
    axes = tuple(Axis(names[d] if names else f"_{d}", s, d) for d, s in enumerate(node.region))
    same = Stencil(tuple(Line(unit(rank, d, 1), 1, ()) for d in range(rank)), [(0,) * rank])
    return Stage(wrapper, 0, axes, Operations(), {}, wrapper.edge([])), same
