"""Draws `compute_with`, between a Func that is being placed and one that already has been."""

from __future__ import annotations

from collections.abc import Container
from itertools import takewhile

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._model import Func, Model, Stage
from pyhalide.strategies._nests import THREAD_KINDS, Loop, down_to, outer_blocks
from pyhalide.strategies._schedule import Argument, Code, Symbol

_ALIGNMENTS = [
    Code(f"hl.LoopAlignStrategy.{name}") for name in ("AlignStart", "AlignEnd", "NoAlign", "Auto")
]


def partners_for(model: Model, func: Func) -> list[Func]:
    """The Funcs that do not need `func`, and that are computed just where it could be."""
    needing, levels, known = {func}, func.levels(), 0
    while known < len(needing):
        known = len(needing)
        for each in model.funcs:
            if any(read.func in needing for stage in each.stages for read in stage.reads):
                needing.update(each.group or [each])

    def is_within_reach(other: Func) -> bool:
        if other.compute is None:
            return other.sites == [()]
        if other.compute.level not in (loop.level for loop in levels):
            return False
        return {down_to(use, other.compute) for use in func.uses} == set(other.sites)

    return [
        other
        for other in model.funcs
        if other.is_named and other not in needing and not (other.runs_alone or other.is_extern)
        if is_within_reach(other) and not any(stage.variable for stage in other.stages)
    ]


def draw_fusions(
    choices: Choices, draft: Draft, func: Func, partner: Func, hosts: Container[tuple[str, str]]
) -> None:
    """Joins stages of the two in order. `hosts` has the levels around all that has been placed."""
    may_lead = not partner.group and not any(
        loop.level in hosts for stage in partner.stages for loop in stage.nest
    )
    leads = may_lead and choices.chance(40)
    for number, (own, other) in enumerate(zip(func.stages, partner.stages, strict=False)):
        if number and not choices.chance(60):
            return
        shared = list(
            takewhile(lambda pair: _match(*pair), zip(own.nest, other.nest, strict=False))
        )
        barred = {*outer_blocks(own.nest), *outer_blocks(other.nest)}
        depths = [n for n in range(len(shared), 0, -1) if barred.isdisjoint(shared[n - 1])]
        depth = choices.weighted({n: 1 if n == 1 else 6 for n in depths})
        own.nest = other.nest[:depth] + own.nest[depth:]
        for loop in other.nest[:depth] if leads else ():
            loop.func = func.name
        child, parent = (other, own) if leads else (own, other)
        arguments = _stage(parent), own.nest[depth - 1].symbol, *_align(choices, own.nest[1:depth])
        draft.directives.append(child.directive("compute_with", *arguments))
        if not number:
            partner.group = func.group = partner.group or [partner]
            func.group.append(func)


def _match(a: Loop, b: Loop) -> bool:
    """Lanes, threads and unrolled copies are shared only if both count from 0 to one number."""
    if not a.name or (a.name, a.kind, a.is_rvar) != (b.name, b.kind, b.is_rvar):
        return False
    is_counted = a.kind in (LoopKind.VECTORIZED, LoopKind.UNROLLED, *THREAD_KINDS)
    return not is_counted or (a.from_inner and b.from_inner and a.longest == b.longest)


def _stage(stage: Stage) -> Argument:
    func = Symbol("Func", stage.func.name)
    return func if stage.update is None else Code(f"{{}}.update({stage.update})", (func,))


def _align(choices: Choices, loops: tuple[Loop, ...]) -> list[Argument]:
    form = choices.weighted({"default": 2, "one": 4, "each": len(loops)})
    if form == "each":
        return [tuple((loop.symbol, choices.pick(_ALIGNMENTS)) for loop in loops)]
    return [choices.pick(_ALIGNMENTS)] if form == "one" else []
