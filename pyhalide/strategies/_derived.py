"""Draws the directives that add Funcs to a pipeline: `rfactor`, `in_` and `clone_in`."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import ir
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._loops import LoopEditor
from pyhalide.strategies._model import USUAL_EXTENT, Func, Model, Read, Stage
from pyhalide.strategies._nests import Loop
from pyhalide.strategies._schedule import Argument, Symbol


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
    name = draft.derive(stage.directive("rfactor", *args))

    partial = Func(name, (*func.args, *new_vars.values()), cell_bytes=func.cell_bytes)
    partial.extents = {d: o.extent for d, o in enumerate(kept, len(func.args)) if o.extent}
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
    readers = list(dict.fromkeys(stage.func for stage in model.readers(func)))
    if not readers:
        return
    args: tuple[Argument, ...] = ()
    if (named := [reader for reader in readers if reader.is_named]) and choices.chance(60):
        readers = choices.shuffled(named)[: choices.between(1, 2)]
        args = (_listed(readers),)
    wrapper = Func(
        draft.derive(func.directive("in_", *args)), func.args, cell_bytes=func.cell_bytes
    )
    wrapper.add_pure_stage([Read(func, func.args)])
    _redirect(model, func, readers, wrapper)


def draw_clone(choices: Choices, draft: Draft, model: Model, func: Func) -> None:
    """Gives some of the readers of `func` a Func of their own with the same definitions."""
    readers = list(dict.fromkeys(stage.func for stage in model.readers(func)))
    named = [reader for reader in readers if reader.is_named]
    if not named:
        return
    chosen = choices.shuffled(named)[: choices.between(1, max(len(readers) - 1, 1))]
    name = draft.derive(func.directive("clone_in", _listed(chosen)))
    clone = Func(name, func.args, cell_bytes=func.cell_bytes)
    for stage in func.stages:
        loops = [replace(loop, func=clone.name) for loop in stage.loops]
        clone.stages.append(replace(stage, func=clone, loops=loops))
    _redirect(model, func, chosen, clone)
    if len(chosen) == len(readers) and not func.is_output:  # nothing is left to read the original
        model.funcs.remove(func)


def _listed(funcs: list[Func]) -> Argument:
    symbols = tuple(Symbol("Func", func.name) for func in funcs)
    return symbols[0] if len(symbols) == 1 else symbols


def _redirect(model: Model, func: Func, readers: list[Func], new: Func) -> None:
    for stage in (stage for reader in readers for stage in reader.stages):
        stage.reads = [r._replace(func=new) if r.func is func else r for r in stage.reads]
    model.funcs.insert(model.funcs.index(func) + 1, new)


def _merging(loop: Loop) -> Loop:
    size = loop.extent or USUAL_EXTENT
    return Loop(loop.func, loop.name, frozenset([loop.name]), size, 0, True, True, loop.extent)
