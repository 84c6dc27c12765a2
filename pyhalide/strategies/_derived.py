"""Draws the directives that add Funcs to a pipeline: `rfactor` and `in_`."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import ir
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._loops import Draft, LoopEditor
from pyhalide.strategies._model import USUAL_EXTENT, Func, Loop, Model, Read, Stage
from pyhalide.strategies.schedule import Argument, Directive, Symbol, derived_name


def draw_rfactor(choices: Choices, draft: Draft, model: Model, stage: Stage) -> None:
    """Moves a commutative reduction into a new Func, which keeps some of its RVars apart."""
    func = stage.func
    if choices.chance(60):
        LoopEditor(draft, stage).split(choices, [loop for loop in stage.loops if loop.is_rvar])
    rvars = [loop for loop in stage.loops if loop.is_rvar]
    kept = choices.shuffled(rvars)[: choices.weighted({1: 4, 2: 1})]
    taken = {var.name for var in func.args}
    names = [name for name in (f"u{n}" for n in range(len(taken) + 2)) if name not in taken]
    new_vars = {loop: ir.Var(name) for loop, name in zip(kept, names, strict=False)}
    pairs = tuple((loop.symbol, Symbol("Var", var.name)) for loop, var in new_vars.items())
    args: tuple[Argument, ...] = pairs[0] if len(pairs) == 1 else (pairs,)
    name = _add(draft, model, stage.directive("rfactor", *args))

    partial = Func(name, (*func.args, *new_vars.values()), is_tuple=func.is_tuple)
    partial.add_pure_stage([])
    pure = stage.pure | {var: partial.args.index(var) for var in new_vars.values()}
    update = replace(stage, func=partial, update=0, pure=pure, loops=[])
    for loop in stage.loops:
        if loop not in kept:
            update.loops.append(replace(loop, func=name, is_ordered=loop.is_rvar))
    update.add_pure_loops()
    partial.stages.append(update)
    model.funcs.insert(model.funcs.index(func), partial)

    stage.reads = [Read(partial, (*func.args, *(None for _ in kept)))]
    stage.pure = {var: d for d, var in enumerate(func.args)}
    stage.loops = [_merging(loop) for loop in kept]
    stage.add_pure_loops()
    # Where rfactor leaves the loops is not specified, so give both stages an order.
    for label, each in (("partial", update), ("merge", stage)):
        LoopEditor(draft, each).reorder(choices.part(label))


def draw_wrapper(choices: Choices, draft: Draft, model: Model, func: Func) -> None:
    """Puts a copy of `func` between it and some or all of its readers."""
    stages = model.readers(func)
    readers = list(dict.fromkeys(stage.func for stage in stages))
    if not readers:
        return
    args: tuple[Argument, ...] = ()
    if (named := [reader for reader in readers if reader.is_named]) and choices.chance(60):
        readers = choices.shuffled(named)[: choices.between(1, 2)]
        symbols = tuple(Symbol("Func", reader.name) for reader in readers)
        args = symbols if len(symbols) == 1 else (symbols,)
    name = _add(draft, model, func.directive("in_", *args))
    wrapper = Func(name, func.args, is_tuple=func.is_tuple)
    wrapper.add_pure_stage([Read(func, func.args)])
    for stage in stages:
        if stage.func in readers:
            stage.reads = [r._replace(func=wrapper) if r.func is func else r for r in stage.reads]
    model.funcs.insert(model.funcs.index(func) + 1, wrapper)


def _merging(loop: Loop) -> Loop:
    size = loop.extent or USUAL_EXTENT
    return Loop(loop.func, loop.name, frozenset([loop.name]), size, True, True, loop.extent)


def _add(draft: Draft, model: Model, directive: Directive) -> str:
    name = derived_name(directive, {func.name for func in model.funcs})
    draft.directives.append(replace(directive, result=name))
    return name
