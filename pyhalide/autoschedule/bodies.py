"""What a stage does for one point, once some of its producers are inlined into it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from pyhalide.autoschedule.coordinates import moved
from pyhalide.autoschedule.nodes import Edge, Node, Stage
from pyhalide.autoschedule.operations import Operations

# Larger bodies are never the fastest, and take long to compile.
_MOST_CALLS, _MOST_OPERATIONS = 255, 4000


class Body:
    """`parts` has its operations by the axes that they vary along.

    `calls` counts the distinct points of Funcs that it has taken in.
    """

    def __init__(
        self,
        stage: Stage,
        parts: dict[frozenset[int], Operations],
        reads: dict[Node, Edge],
        calls: int = 0,
    ) -> None:
        self.stage, self._parts, self.reads, self.calls = stage, parts, reads, calls
        self._inlined: dict[Node, Body] = {}

    @staticmethod
    def of(stage: Stage) -> Body:
        return Body(stage, {frozenset(range(len(stage.axes))): stage.operations}, stage.reads)

    @cached_property
    def operations(self) -> Operations:
        return self.operations_for_each((1,) * len(self.stage.axes))

    def operations_for_each(self, copies: Sequence[int]) -> Operations:
        """Of so many unrolled `copies` along each axis, which share what is the same in them."""
        total = Operations()
        for axes, part in self._parts.items():
            total = total.plus(part, 1 / sharing(copies, axes))
        return total

    @cached_property
    def loads(self) -> int:
        return sum(len(edge.accesses) for edge in self.reads.values())

    @cached_property
    def size(self) -> float:
        """Roughly its instructions."""
        return 1 + self.operations.total + self.loads

    def can_inline(self, node: Node) -> bool:
        calls, each = len(self.reads[node].accesses), node.stages[0].operations.total
        is_small = calls <= _MOST_CALLS and self.operations.total + calls * each <= _MOST_OPERATIONS
        return node.can_inline and is_small

    def inlining(self, node: Node) -> Body:
        if node not in self._inlined:
            (stage,), reads = node.stages, dict(self.reads)
            inlined = reads.pop(node)
            points = inlined.accesses
            for producer, edge in stage.reads.items():
                earlier = reads[producer].accesses if producer in reads else ()
                more = (moved(access, point) for point in points for access in edge.accesses)
                reads[producer] = producer.edge((*earlier, *more))
            part = self._parts.get(inlined.axes, Operations()).plus(stage.operations, len(points))
            parts = {**self._parts, inlined.axes: part}
            self._inlined[node] = Body(self.stage, parts, reads, self.calls + len(points))
        return self._inlined[node]


def sharing(copies: Sequence[int], axes: frozenset[int]) -> int:
    """How many unrolled copies have the same value of what varies along `axes` alone."""
    return math.prod([count for axis, count in enumerate(copies) if axis not in axes])
