"""When float results may differ from the algorithm's, and by how much.

No fixed tolerance suits both a sum that cancels and one that does not. So the algorithm runs twice
more, with each operation that may round differently pushed up, and then down, by its greatest
rounding error. How far a result moves is how far it is in doubt.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.oracle._graphs import producers_first, redefined

_ULPS_OF_LARGEST = 16  # allowed everywhere, for errors that cancel when all are pushed one way


class Tolerance:
    """`doubtful` has the Funcs whose values may differ. `reason` is None if there are none."""

    def __init__(self, pipeline: graph.Pipeline) -> None:
        self._pipeline = pipeline
        self._reordered = {
            stage: func.name
            for func in pipeline.funcs
            for stage in func.stages[1:]
            if any(type_.is_float for type_ in func.array.types) and _is_reordered(stage)
        }
        self.doubtful: set[ir.Array] = set()
        self.rounded: set[ir.Array] = set()  # those in which more than the sign of zero may differ
        is_strict = not (self._reordered or pipeline.relaxed_floats)
        for func in [] if is_strict else producers_first(pipeline, *pipeline.func_of):
            read = {call.array for stage in func.stages for call in stage.written.calls}
            if read & self.rounded or any(
                self._nudged(func, s, 1) != s.written for s in func.stages
            ):
                self.rounded.add(func.array)
            is_reordered = any(stage in self._reordered for stage in func.stages)
            if is_reordered or read & self.doubtful or func.array in self.rounded:
                self.doubtful.add(func.array)

    @property
    def reason(self) -> str | None:
        if self.doubtful.isdisjoint(self._pipeline.outputs):
            return None
        why = "floats are relaxed"
        if not self._pipeline.relaxed_floats:
            names = ", ".join(dict.fromkeys(self._reordered.values()))
            why = f"the schedule reorders the float reduction in {names}"
        return (
            f"Values were compared within a tolerance, because {why}: twice as far as a value "
            f"moves when each rounding errs one way, plus {_ULPS_OF_LARGEST} ulps of the largest "
            "value, or 1 for an integer."
        )

    @property
    def engines_agree(self) -> bool:
        """Whether the reference and the fast engines must still give the same bits."""
        schedules = [stage.schedule for stage in self._reordered]
        return not self._pipeline.relaxed_floats and not any(map(_is_concurrent, schedules))

    def nudged(self, direction: int) -> graph.Pipeline:
        return redefined(self._pipeline, lambda func, stage: self._nudged(func, stage, direction))

    def _nudged(self, func: graph.Func, stage: graph.Stage, direction: int) -> graph.Definition:
        is_relaxed = self._pipeline.relaxed_floats
        if not is_relaxed and stage not in self._reordered:
            return stage.written
        accumulating: set[ir.Expr] = set()

        def nudge(node: ir.Expr, children: list[ir.Expr]) -> ir.Expr:
            is_own = isinstance(node, ir.Call) and node.array is func.array
            if is_own or not accumulating.isdisjoint(node.children):
                accumulating.add(node)
            new: ir.Expr = ir.rebuild(node, children)
            if not (node.type.is_float and isinstance(node, _ROUNDING)):
                return new
            if not is_relaxed and node not in accumulating:
                return new
            parts = children if isinstance(node, (ir.Add, ir.Sub)) else [new, new]
            size = ir.Add(*(ir.Intrinsic(node.type, ir.Op.ABS, (part,)) for part in parts))
            error = direction * float(np.finfo(node.type.dtype).eps)
            return ir.Add(new, ir.Mul(size, ir.const(node.type, error)))

        memo: dict[Any, ir.Expr] = {}
        return replace(
            stage.written, values=tuple(ir.fold(v, nudge, memo) for v in stage.written.values)
        )


_ROUNDING = (ir.Add, ir.Sub, ir.Mul, ir.Div)


def slack(expected: NDArray[Any], *nudged: NDArray[Any]) -> NDArray[np.float64]:
    """How far each value may be from `expected`. Where anything is not finite, any distance."""
    with np.errstate(all="ignore"):
        exact = expected.astype(np.float64)
        moved = np.maximum.reduce([np.abs(other.astype(np.float64) - exact) for other in nudged])
        floor = float(expected.dtype.kind in "iu")
        if expected.dtype.kind == "f":
            largest = np.abs(exact).max(initial=0, where=np.isfinite(exact))
            floor = _ULPS_OF_LARGEST * float(np.finfo(expected.dtype).eps) * largest
        return np.where(np.isfinite(moved), 2 * moved + floor, np.inf)


def _is_concurrent(schedule: graph.StageSchedule) -> bool:
    return any(loop.is_ordered and loop.kind.is_concurrent for loop in schedule.loops)


def _is_reordered(stage: graph.Stage) -> bool:
    """Whether a cell may get its updates in another order than that written."""
    schedule = stage.schedule
    if stage.definition != stage.written or _is_concurrent(schedule):
        return True
    if not any(loop.is_ordered for loop in schedule.loops):
        return False
    order = [graph.Axis((rvar.var.name,)) for rvar in stage.definition.domain]
    for step in schedule.steps:
        if isinstance(step, graph.Fuse):
            old, new = [axis for axis in (step.inner, step.outer) if axis in order], [step.fused]
        else:
            old = [step.old] if step.old in order else []
            new = [step.new] if isinstance(step, graph.Rename) else [step.inner, step.outer]
        if old:
            at = order.index(old[0])
            if order[at : at + len(old)] != old:
                return True
            order[at : at + len(old)] = new
    return order != [loop.axis for loop in schedule.loops if loop.axis in order]
