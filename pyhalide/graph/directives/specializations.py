"""The directives that give a stage alternatives, as pure functions from one Stage to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyhalide.graph.directives.context import Context
from pyhalide.graph.pipeline import Specialization, Stage
from pyhalide.ir import TRUE, Array, Expr


def specialize(context: Context, stage: Stage, condition: Expr) -> Stage:
    """Adds a copy of the stage as it is now, unless it has one for this condition."""
    if not condition.type.is_bool:
        context.refuse(
            f"Argument passed to specialize must be of type bool, not {condition.type}.",
            "Compare it with something.",
        )
    if specialized(stage, [condition]):
        return stage
    if _fails(stage):
        context.refuse(
            "Cannot add new specializations after specialize_fail().", "Call that last of all."
        )
    copy = replace(stage, specializations=())
    return _with(context, stage, Specialization(condition, copy, location=context.location))


def specialize_fail(context: Context, stage: Stage, message: str) -> Stage:
    if not message:
        context.refuse(
            "Argument passed to specialize_fail() must not be empty.", "Say what has gone wrong."
        )
    if _fails(stage):
        context.refuse(
            "Only one specialize_fail() may be defined per Stage.", "Leave out one of the calls."
        )
    return _with(context, stage, Specialization(TRUE, None, message, location=context.location))


def check_fusible(context: Context, stage: Stage, parent: Array) -> None:
    """A stage that runs in the loops of `parent` has no others to choose from."""
    if stage.specializations:
        context.refuse(
            f"it is scheduled to be computed with {parent}, so it must not have any "
            "specializations.",
            f"Specialize {parent} instead.",
        )


def specialized(stage: Stage, conditions: Sequence[Expr]) -> Stage | None:
    """The stage that `specialize` gave for each of these in turn, if there is one."""
    if not conditions:
        return stage
    for entry in stage.specializations:
        if entry.stage and entry.condition is conditions[0]:
            return specialized(entry.stage, conditions[1:])
    return None


def with_specialized(stage: Stage, conditions: Sequence[Expr], new: Stage) -> Stage:
    """`stage`, with `new` in the place of `specialized(stage, conditions)`."""
    if not conditions:
        return new
    entries = (
        replace(entry, stage=with_specialized(entry.stage, conditions[1:], new))
        if entry.stage and entry.condition is conditions[0]
        else entry
        for entry in stage.specializations
    )
    return replace(stage, specializations=tuple(entries))


def _fails(stage: Stage) -> bool:
    return any(entry.stage is None for entry in stage.specializations)


def _with(context: Context, stage: Stage, entry: Specialization) -> Stage:
    stage = replace(stage, specializations=(*stage.specializations, entry))
    if stage.schedule.fusion:
        check_fusible(context, stage, stage.schedule.fusion.func)
    return stage
