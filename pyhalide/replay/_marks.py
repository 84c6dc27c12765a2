"""Makes inlined Funcs visible. Each reports the points where it is evaluated, as `print` would."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pyhalide import graph, ir
from pyhalide.oracle._graphs import as_scheduled, is_inlined
from pyhalide.oracle._inside import with_stages_marked
from pyhalide.oracle._quiet import Muted


@dataclass(frozen=True)
class Evaluated(ir.Action):
    """Is given the coordinates of a point of an inlined Func."""

    name: str
    component: int

    accepts_poison = True

    def __call__(self, arguments: Any, *values: Any) -> None:
        """It is there to be watched."""

    def __str__(self) -> str:
        return f"evaluated[{self.name}]"


def marked(pipeline: graph.Pipeline) -> graph.Pipeline:
    """The same loops, loads and stores, with stages numbered and inlined Funcs reporting."""
    silent = addressed_by_data(pipeline)

    def reporting(func: graph.Func) -> graph.Func:
        if not is_inlined(pipeline, func) or func.array in silent:
            return func
        (stage,) = func.stages
        values = tuple(
            value
            if value.has & ir.Has.UNDEF
            else ir.Effect(value, ir.TRUE, Evaluated(func.name, component), func.args)
            for component, value in enumerate(stage.definition.values)
        )
        definition = replace(stage.definition, values=values)
        return replace(func, stages=(replace(stage, definition=definition),))

    return with_stages_marked(replace(pipeline, funcs=tuple(map(reporting, pipeline.funcs))))


def addressed_by_data(pipeline: graph.Pipeline) -> set[ir.Array]:
    """The inlined Funcs whose coordinates may come from loads.

    To report those could keep a load that lowering would drop, and so change what is shown.
    """
    wired = as_scheduled(pipeline, lambda stage: stage)
    calls = {f.array: [c for s in f.stages for c in s.written.calls] for f in wired.funcs}
    inlined = {func.array for func in pipeline.funcs if is_inlined(pipeline, func)}
    first = (
        call.array
        for found in calls.values()
        for call in found
        if call.array in inlined and any(at.has & ir.Has.CALL for at in call.coordinates)
    )

    def beneath(array: ir.Array) -> list[ir.Array]:
        return [call.array for call in calls[array] if call.array in inlined]

    return set(ir.postorder(*first, beneath=beneath))


def evaluated_by(stmt: ir.Stmt) -> Evaluated | None:
    """What a statement reports, if it is a mark, or a mark with a condition around it."""
    match stmt:
        case ir.Invoke(Muted(Evaluated() as mark)):
            return mark
        case ir.IfThenElse(then=then, otherwise=ir.NOTHING):
            return evaluated_by(then)
    return None
