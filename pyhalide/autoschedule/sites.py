"""The places where a Func can be computed, and how much of it each one needs.

A site is named by a tile of its host, not by a loop. So what it needs does not depend on how the
rest is scheduled, and adding a level of tiling to the host leaves its other sites as they are.
"""

from __future__ import annotations

from functools import cached_property, reduce

from pyhalide import ir
from pyhalide.autoschedule.nodes import Node, Stage, Tile, extents_of
from pyhalide.autoschedule.survey import Box, Span, hull


class Site:
    """The start of each `tile` of the stage `host`. One tile near the middle stands for all."""

    def __init__(self, host: Stage, tile: Tile, shift: int = 0) -> None:
        self.host, self.tile = host, tile
        spans = map(_middle, host.domain, tile)
        self._domain = tuple((low + shift, high + shift) for low, high in spans)
        self._boxes: dict[Node, Box | None] = {}
        self._extents: dict[Node, Tile] = {}

    def extents(self, node: Node) -> Tile:
        """Of the region that a tile needs of `node`, directly or through other Funcs."""
        if node not in self._extents:
            for one in ir.postorder(node, done=self._boxes, beneath=self._consumers):
                self._boxes[one] = self._box(one)
            box = self._boxes[node]
            assert box is not None
            self._extents[node] = tuple(map(min, extents_of(box), node.extents))
        return self._extents[node]

    def is_exact(self, node: Node) -> bool:
        """Whether the extents are the same wherever the tiles start, which is not known ahead."""
        return self.extents(node) == self._shifted.extents(node)

    @cached_property
    def _shifted(self) -> Site:
        return Site(self.host, self.tile, shift=1)

    def _consumers(self, node: Node) -> list[Node]:
        return [stage.node for stage, _ in node.readers if stage.node.rank > self.host.node.rank]

    def _box(self, node: Node) -> Box | None:
        boxes = []
        for stage, edge in node.readers:
            if stage is self.host:
                boxes.append(edge.touched(self._domain))
            elif (region := self._boxes.get(stage.node)) is not None:
                boxes.append(edge.touched(stage.domain_for(region)))
        if not boxes:
            return None
        sides = enumerate(reduce(hull, boxes))
        return tuple([node.region[d] if d in node.rigid else (a, max(a, b)) for d, (a, b) in sides])


def _middle(whole: Span, extent: int) -> Span:
    low, high = whole
    first = low + (high - low + 1) // extent // 2 * extent
    return first, min(first + extent - 1, high)


class Sites(dict[tuple[Stage, Tile], Site]):
    """One Site for each host and tile."""

    def __missing__(self, key: tuple[Stage, Tile]) -> Site:
        site = self[key] = Site(*key)
        return site
