"""The directives that make, order and mark a stage's loops."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from pyhalide.errors import DefinitionError
from pyhalide.graph.directives.context import Context, Name
from pyhalide.graph.directives.legality import check_order, checked
from pyhalide.graph.directives.tails import choose_tail
from pyhalide.graph.pipeline import Definition
from pyhalide.graph.schedule import (
    OUTERMOST,
    Axis,
    Fuse,
    Loop,
    Rename,
    Split,
    StageSchedule,
    Step,
    Tail,
)
from pyhalide.ir import Expr, LoopKind, Partition, Var


def default_schedule(
    func: str, definition: Definition, pure: Sequence[Var], ordered: Container[Var]
) -> StageSchedule:
    """The RVars innermost, and then the pure Vars. `ordered` has the RVars that could race."""
    loops = [
        Loop(Axis((rvar.var.name,)), is_reduction=True, is_ordered=rvar.var in ordered)
        for rvar in definition.domain
    ]
    loops += [*(Loop(Axis((var.name,))) for var in pure), Loop(OUTERMOST)]
    if name := repeated(loop.axis.name for loop in loops):
        problem = f'Two loops of Func "{func}" would have the name "{name}".'
        raise DefinitionError(definition.explain(problem, "Give the Var another name."))
    return StageSchedule(tuple(loops))


def repeated(names: Iterable[str]) -> str | None:
    """The first name that occurs twice."""
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


def split(
    context: Context,
    schedule: StageSchedule,
    old: str,
    outer: Name,
    inner: Name,
    factor: Expr,
    tail: Tail | None,
) -> StageSchedule:
    """Both halves run as `old` did. No tail asks for the default."""
    at = context.position(schedule, old, f"could not find split dimension: {old}.")
    loop = schedule.loops[at]
    if outer.text == inner.text:
        context.refuse(
            f"can't split {old} into {outer.text} and {inner.text} because the new Vars have the "
            "same name.",
            "Give the halves different names.",
        )
    halves = [_successor(context, loop, name, "split", "into") for name in (inner, outer)]
    tail = choose_tail(context, schedule.steps, loop, factor, tail)
    step = Split(loop.axis, halves[1].axis, halves[0].axis, factor, tail, location=context.location)
    return _with_step(
        context, schedule, step, [*schedule.loops[:at], *halves, *schedule.loops[at + 1 :]]
    )


def fuse(
    context: Context, schedule: StageSchedule, inner: str, outer: str, fused: Name
) -> StageSchedule:
    """The fused loop takes the place and the kind of `inner`."""
    first, second = (
        schedule.loops[
            context.position(schedule, name, f"could not find {role} dimension: {name}.")
        ]
        for role, name in (("inner fuse", inner), ("outer fuse", outer))
    )
    if first is second:
        context.refuse(f"can't fuse {inner} with itself.", "Name two different loops.")
    others = [loop for loop in schedule.loops if loop is not second]
    at = others.index(first)
    check_order(context, schedule.loops, [*others[: at + 1], second, *others[at + 1 :]], "fuse")
    merged = replace(
        first,
        is_reduction=first.is_reduction or second.is_reduction,
        is_ordered=first.is_ordered or second.is_ordered,
    )
    if merged.is_reduction != fused.is_reduction:
        source = Name(outer if second.is_reduction else inner, merged.is_reduction)
        context.refuse(f"Can't fuse {fused} from {source}.", _name_alike(merged))
    others[at] = replace(merged, axis=Axis((*first.axis.path, fused.text)))
    step = Fuse(first.axis, second.axis, others[at].axis, location=context.location)
    return _with_step(context, schedule, step, others)


def rename(context: Context, schedule: StageSchedule, old: str, new: Name) -> StageSchedule:
    at = context.position(schedule, old, f"could not find rename dimension: {old}.")
    loops = list(schedule.loops)
    loops[at] = _successor(context, loops[at], new, "rename", "to")
    step = Rename(schedule.loops[at].axis, loops[at].axis, location=context.location)
    return _with_step(context, schedule, step, loops)


def reorder(context: Context, schedule: StageSchedule, names: Sequence[str]) -> StageSchedule:
    """Puts the named loops, innermost first, into the places that they held between them."""
    if name := repeated(names):
        context.refuse(f"call to reorder references {name} twice.", "Name each loop once.")
    positions = [
        context.position(schedule, name, f"could not find var {name} to reorder.") for name in names
    ]
    loops = list(schedule.loops)
    for place, position in zip(sorted(positions), positions, strict=True):
        loops[place] = schedule.loops[position]
    check_order(context, schedule.loops, loops, "reorder")
    return checked(context, replace(schedule, loops=tuple(loops)))


def set_kind(context: Context, schedule: StageSchedule, name: str, kind: LoopKind) -> StageSchedule:
    missing = f"could not find dimension {name} to mark as {kind.name.lower()}."
    at = context.position(schedule, name, missing)
    loops = list(schedule.loops)
    loops[at] = replace(loops[at], kind=kind, location=context.location)
    return checked(context, replace(schedule, loops=tuple(loops)))


def set_device(context: Context, schedule: StageSchedule, name: str, device: str) -> StageSchedule:
    at = context.position(
        schedule, name, f"could not find dimension {name} to set to a device API."
    )
    loops = list(schedule.loops)
    loops[at] = replace(loops[at], device=device)
    return replace(schedule, loops=tuple(loops))


def set_partition(
    context: Context, schedule: StageSchedule, name: str, policy: Partition
) -> StageSchedule:
    at = context.position(schedule, name, f"could not find var {name} to set its partition policy.")
    loops = list(schedule.loops)
    loops[at] = replace(loops[at], partition=policy)
    return replace(schedule, loops=tuple(loops))


def _successor(context: Context, loop: Loop, name: Name, verb: str, preposition: str) -> Loop:
    if loop.is_reduction != name.is_reduction:
        old = Name(loop.axis.name, loop.is_reduction)
        context.refuse(f"Can't {verb} {old} {preposition} {name}.", _name_alike(loop))
    return replace(loop, axis=Axis((*loop.axis.path, name.text)))


def _name_alike(loop: Loop) -> str:
    return f"Name the new loop with {'an hl.RVar' if loop.is_reduction else 'an hl.Var'}."


def _with_step(
    context: Context, schedule: StageSchedule, step: Step, loops: Sequence[Loop]
) -> StageSchedule:
    if name := repeated(loop.axis.name for loop in loops):
        context.refuse(
            f"can't create var {name}, because {name} is already used in this Func's schedule "
            "elsewhere.",
            "Give the new loop a name of its own.",
        )
    return checked(context, replace(schedule, loops=tuple(loops), steps=(*schedule.steps, step)))
