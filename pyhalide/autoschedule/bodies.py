"""What a stage does for one point, once some of its producers are inlined into it."""

from __future__ import annotations

from pyhalide.autoschedule.coordinates import moved
from pyhalide.autoschedule.nodes import Edge, Node, Stage
from pyhalide.autoschedule.operations import Operations

# Larger bodies are never the fastest, and take long to compile.
_MOST_CALLS, _MOST_OPERATIONS = 255, 4000


class Body:
    """`calls` counts the distinct points of Funcs that it has taken in."""

    def __init__(
        self, stage: Stage, operations: Operations, reads: dict[Node, Edge], calls: int = 0
    ) -> None:
        self.stage, self.operations, self.reads, self.calls = stage, operations, reads, calls
        self._inlined: dict[Node, Body] = {}

    @staticmethod
    def of(stage: Stage) -> Body:
        return Body(stage, stage.operations, stage.reads)

    def can_inline(self, node: Node) -> bool:
        calls, each = len(self.reads[node].accesses), node.stages[0].operations.total
        is_small = calls <= _MOST_CALLS and self.operations.total + calls * each <= _MOST_OPERATIONS
        return node.can_inline and (is_small or each == 0)

    def inlining(self, node: Node) -> Body:
        if node not in self._inlined:
            (stage,), reads = node.stages, dict(self.reads)
            points = reads.pop(node).accesses
            for producer, edge in stage.reads.items():
                earlier = reads[producer].accesses if producer in reads else ()
                more = (moved(access, point) for point in points for access in edge.accesses)
                reads[producer] = producer.edge((*earlier, *more))
            operations = self.operations.plus(stage.operations, len(points))
            self._inlined[node] = Body(self.stage, operations, reads, self.calls + len(points))
        return self._inlined[node]
