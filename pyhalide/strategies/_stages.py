"""Draws what a stage has besides one nest of loops: specializations, prefetches, extern calls."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._describe import Describer
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._loops import LoopEditor
from pyhalide.strategies._model import Func, Model
from pyhalide.strategies._nests import GPU_KINDS, OUTERMOST, kinds_in
from pyhalide.strategies._schedule import Argument, Code, Symbol


def conditions_for(pipeline: graph.Pipeline, model: Model, describe: Describer) -> list[Argument]:
    """Conditions to specialize on, both ways round: tests of Params, and of the outputs' widths.

    A width counts only if the buffer is given. Otherwise it would depend on the tails it chooses.
    """
    tests: list[ir.Expr] = []
    for var in (param.var for param in pipeline.params if param.var in describe.names):
        if var.type.is_bool:
            tests.append(var)
        elif var.type is ir.INT32:
            tests += ir.LT(ir.const(ir.INT32, 2), var), ir.EQ(var, ir.const(ir.INT32, 0))
    for array in pipeline.outputs:
        if model.func_of[array].region and array.dimensions and len(array.types) == 1:
            tests.append(ir.LT(ir.Shape(array, "extent", 0), ir.const(ir.INT32, 5)))
    return [describe.node(side) for test in tests for side in (test, ir.Not(test))]


def draw_specializations(
    choices: Choices, editor: LoopEditor, percent: int, is_nested: bool = False
) -> None:
    """Adds copies of the editor's stage to its Func, each with loops of its own."""
    draft, stage = editor.draft, editor.stage
    if not is_nested and choices.chance(35):
        editor.reshape(choices.part("shared"), percent)
    first = choices.between(0, len(draft.conditions) - 1)
    second = choices.weighted({first: 5, first ^ 1: 2, first - 2: 2}) % len(draft.conditions)
    for number, at in enumerate(dict.fromkeys((first, second))):
        part = choices.part(f"branch{number}")
        name = draft.derive(stage.directive("specialize", draft.conditions[at]))
        branch = replace(stage, variable=name, loops=[replace(loop) for loop in stage.loops])
        stage.func.stages.append(branch)
        copy = editor.copy_for(branch)
        if not is_nested and part.chance(15):
            draw_specializations(part.part("nested"), copy, percent, True)
        copy.draw(part, max(percent, 45))
    if second == first ^ 1 and choices.chance(50):
        draft.directives.append(stage.directive("specialize_fail", Code("'neither'")))


def draw_prefetch(choices: Choices, draft: Draft, model: Model, func: Func) -> None:
    """Has a reader of `func` prefetch it, in a loop that is inside its compute level."""
    outside = {loop.level for site in func.sites for loop in site}
    options = [
        (stage, loop)
        for stage in model.readers(func)
        if stage.func.is_named and not stage.func.is_extern
        if not kinds_in([*stage.func.sites, stage.nest]) & GPU_KINDS
        for loop in stage.nest
        if loop.func == stage.func.name and loop.name not in ("", OUTERMOST)
        if loop.level not in outside and loop.kind is not LoopKind.VECTORIZED
    ]
    if not options:
        return
    stage, at = choices.pick(options)
    around = [loop for each, loop in options if each is stage]
    along = choices.pick(around[around.index(at) :: -1])
    strategy = choices.pick(("GuardWithIf", "Clamp", "NonFaulting"))
    arguments = at.symbol, along.symbol, choices.pick((1, 2, 8))
    code = Code(f"hl.PrefetchBoundStrategy.{strategy}")
    draft.directives.append(
        stage.directive("prefetch", Symbol("Func", func.name), *arguments, code)
    )


def draw_extern_calls(choices: Choices, draft: Draft, func: Func) -> None:
    """An extern stage is called once, unless its last Var is parallel, or split into strips."""
    (stage,) = func.stages
    loops, stage.loops = stage.loops, []
    if not (loops and func.is_named and choices.chance(40)):
        return
    stage.loops.append(loop := loops[-1])
    if choices.chance(30):
        loop.kind = LoopKind.PARALLEL
        draft.directives.append(stage.directive("parallel", loop.symbol))
    else:
        inner, tail = Symbol("Var", f"{loop.name}_strip"), Code("hl.TailStrategy.GuardWithIf")
        factor = choices.pick(draft.factors)
        loop.extent, loop.stride = None, factor
        split = stage.directive("split", loop.symbol, loop.symbol, inner, factor, tail)
        draft.directives.append(split)
