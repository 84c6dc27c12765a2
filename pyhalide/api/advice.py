"""Warnings about schedules that are legal, but unlikely to be what was meant."""

from __future__ import annotations

from collections.abc import Iterator

from pyhalide import graph
from pyhalide.api.freezing import Snapshot
from pyhalide.api.printing import text_of
from pyhalide.api.state import FuncState


def advice_on(snapshot: Snapshot) -> Iterator[str]:
    for state, func in zip(snapshot.funcs, snapshot.pipeline.funcs, strict=True):
        is_placed = func.schedule.compute is not None or func.array in snapshot.pipeline.outputs
        if len(func.stages) > 1:
            yield from _forgotten_updates(state)
        elif not is_placed:
            yield from _steps_without_loops(func)
            yield from _bounds_without_a_region(func)


def _forgotten_updates(func: FuncState) -> Iterator[str]:
    mentioned = {entry.stage for entry in func.plan.log}
    is_scheduled = [
        index in mentioned or bool(stage.schedule.steps) or stage != default
        for index, (stage, default) in enumerate(
            zip(func.plan.stages, func.default_plan.stages, strict=True)
        )
    ]
    for index in range(1, len(is_scheduled)):
        if any(is_scheduled) and not is_scheduled[index]:
            yield (
                f"Update definition {index - 1} of function {func.name} has not been scheduled, "
                "even though some other definitions have been. If that is meant, call "
                f"{func.stage_name(index)}.unscheduled()."
            )


def _steps_without_loops(func: graph.Func) -> Iterator[str]:
    for step in func.stages[0].schedule.steps:
        axis = step.inner if isinstance(step, graph.Fuse) else step.old
        yield (
            f"{step.location}: It is meaningless to {type(step).__name__.lower()} variable "
            f"{axis.name} of function {func.name} because {func.name} is scheduled inline. "
            "Give it loops with compute_at or compute_root."
        )


def _bounds_without_a_region(func: graph.Func) -> Iterator[str]:
    for bound in func.schedule.bounds:
        subject = f"dimension {func.args[bound.dimension].name} of function {func.name}"
        action = f"{'bound the extent' if bound.extent else 'align the bounds'} of {subject}"
        if bound.min and bound.extent:
            action = f"bound {subject} to be within [{text_of(bound.min)}, {text_of(bound.extent)}]"
        yield f"It is meaningless to {action} because the function is scheduled inline."
