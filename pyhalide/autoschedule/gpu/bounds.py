"""The most that a tile can need of a Func, wherever it lies and whatever the Params are.

Memory inside a kernel has a fixed size, and the estimates can't vouch for that. So this follows
lowering's own footprints, from a tile that starts at a symbol.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import coordinate_var
from pyhalide.analysis.intervals import Box, Interval, box_hull, hull
from pyhalide.analysis.ranges import upper_bound
from pyhalide.analysis.values import ValueBounds
from pyhalide.autoschedule.coordinates import axis_var
from pyhalide.autoschedule.gpu.facts import Facts
from pyhalide.autoschedule.nodes import Node, Stage, Tile
from pyhalide.lower.footprints import Footprint

WHOLE = 0  # in a tile: all of an RVar, however long that turns out to be

Domain = Sequence[Interval | None]  # for each axis, with None for all of an RVar


@cache
def _start(axis: int) -> ir.Var:
    return coordinate_var(f"start {axis}")


class Bounds:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._sites: dict[tuple[Stage, Tile], dict[Node, Box | None]] = {}
        self._extents: dict[tuple[Stage, Tile, Node], Tile] = {}

    def extents(self, host: Stage, tile: Tile, node: Node) -> Tile:
        """They are vast if there is no bound."""
        if (host, tile, node) not in self._extents:
            boxes = self._sites.setdefault((host, tile), {})

            def consumers(one: Node) -> list[Node]:
                return [s.node for s, _ in one.readers if s.node.rank > host.node.rank]

            for one in ir.postorder(node, done=boxes, beneath=consumers):
                needs = list(self._needs(one, host, tile, boxes))
                boxes[one] = self._filled(one, box_hull(needs)) if needs else None
            box = boxes[node]
            assert box is not None
            self._extents[host, tile, node] = tuple(max(upper_bound(s.extent), 1) for s in box)
        return self._extents[host, tile, node]

    def _needs(
        self, node: Node, host: Stage, tile: Tile, boxes: dict[Node, Box | None]
    ) -> Iterator[Box]:
        for stage, _ in node.readers:
            if stage is host:
                sides = (
                    Interval.starting(_start(n), index.constant(s)) for n, s in enumerate(tile)
                )
                domain = [side if size else None for side, size in zip(sides, tile, strict=True)]
                yield self._read(stage, domain, node)
            elif (region := boxes.get(stage.node)) is not None:
                yield self._read(stage, _domain_for(stage, region), node)

    def _filled(self, node: Node, box: Box) -> Box:
        """Where an update has no pure Var, its storage covers all that any stage may touch."""
        if node.copied or not node.rigid:
            return box
        computed = self._facts.productions[node].computed
        boxes = [box := tuple(computed[d] if d in node.rigid else s for d, s in enumerate(box))]
        for stage in (stage for stage in node.stages if stage in self._facts.nests):
            footprint = self._footprint(stage, _domain_for(stage, box))
            boxes.append(footprint.writes())
            if node in stage.reads:
                boxes.append(footprint.reads(self._facts.productions[node].array))
        return tuple(hull(b[d] for b in boxes) if d in node.rigid else s for d, s in enumerate(box))

    def _read(self, stage: Stage, domain: Domain, node: Node) -> Box:
        if not stage.factoring:
            return self._footprint(stage, domain).reads(node.copied or node.array)
        # A merge reads each of the partial results. Only the number of lanes is fixed.
        lanes = {inner for _, inner, _ in stage.factoring.splits}
        scope = {
            axis_var(n): side
            or Interval.between(0, axis.span[1] if axis.name in lanes else 1 << 30)
            for n, (axis, side) in enumerate(zip(stage.axes, domain, strict=True))
        }
        (access,) = stage.reads[node].accesses
        return tuple(ValueBounds(scope).of(base.expr) for base, _ in access)

    def _footprint(self, stage: Stage, domain: Domain) -> Footprint:
        """A partial result is taken to need all that its whole reduction does."""
        nest = self._facts.nests[stage]
        body, sides = nest.body, dict(nest.body.domain)
        for axis, side in zip(stage.axes, domain, strict=True):
            if side and axis.dimension in body.pure:
                sides[body.pure[axis.dimension]] = side
        if stage.node.array is body.func.array:
            pairs = zip(body.domain, domain[len(body.pure) :], strict=True)
            sides.update({var: side for var, side in pairs if side})
        return nest.accesses.over(sides)


def _domain_for(stage: Stage, region: Box) -> Domain:
    return [None if axis.dimension is None else region[axis.dimension] for axis in stage.axes]
