"""Puts wrappers and clones in place, by the directive that makes them wherever there is one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from pyhalide import graph, ir
from pyhalide.api.context import caller
from pyhalide.api.func import func_of
from pyhalide.api.state import FuncState, Wrapping
from pyhalide.formats.limits import Unfit, damaged
from pyhalide.formats.read_symbols import Symbols
from pyhalide.graph.editing import redirect_reads


def in_order(needs: Mapping[str, Iterable[str]]) -> list[str]:
    """Each Func after those that it needs."""
    try:
        return list(TopologicalSorter({k: sorted(v) for k, v in needs.items()}).static_order())
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise Unfit(f"it is cyclic: its Funcs need one another, as in {cycle}.") from None


def wrap_funcs(symbols: Symbols) -> list[str]:
    """Returns the Funcs to schedule. That comes later, so a clone has no schedule to copy."""
    funcs = {name: state for name, state in symbols.funcs.items() if name not in symbols.images}
    reads = {name: {p.name for p in _producers_of(state)} for name, state in funcs.items()}
    wrapped, consumers = _entries(symbols)
    served = {name: set(names) for name, names in reads.items()}
    for wrapper, names in consumers.items():
        for name in filter(None, names):
            served.setdefault(name, set()).add(wrapper)
    in_order(served)

    copies = {w for w, name in wrapped.items() if _is_copy(symbols.func(w), funcs[name])}
    clones = {w for w, name in wrapped.items() if _is_clone(symbols.func(w), funcs[name])}
    if strays := [
        w for w in wrapped if "" in consumers[w] and (w not in copies or consumers[w][1:])
    ]:
        damaged(f"the global wrapper {strays[0]} is not a copy of {wrapped[strays[0]]} for all")
    # A directive makes a new Func, so it won't do for one that anything permanent refers to.
    needs = {w: {wrapped[w], *filter(None, consumers[w])} for w in wrapped}
    remade = (copies | clones) - set(symbols.outputs)
    pending = [name for name in funcs if name not in remade]
    while pending:
        name = pending.pop()
        pinned = (reads[name] | needs.get(name, set())) & remade
        remade -= pinned
        pending += pinned

    for wrapper in filter(wrapped.__contains__, in_order(needs)):
        source = symbols.funcs[wrapped[wrapper]]
        readers = [symbols.funcs[name] for name in consumers[wrapper] if name]
        if wrapper not in remade:
            _wrap_for_good(source, [*readers] or [None], symbols.funcs[wrapper])
            continue
        given = [*map(func_of, readers)]
        make = func_of(source).in_ if wrapper in copies else func_of(source).clone_in
        symbols.funcs[wrapper] = (make(given if given[1:] else given[0]) if given else make())._func
    return list(funcs)


def _producers_of(state: FuncState) -> set[FuncState]:
    """The other Funcs that it reads."""
    stages = (variant for stage in state.plan.stages for variant in stage.variants)
    read: set[object] = {call.array for stage in stages for call in stage.definition.calls}
    read.update(state.extern.arguments if state.extern else ())
    funcs = (source for source in state.sources if isinstance(source, FuncState))
    return {func for func in funcs if func.array in read and func is not state}


def _entries(symbols: Symbols) -> tuple[dict[str, str], dict[str, list[str]]]:
    """For each wrapper, the Func that it wraps and its consumers, where "" stands for all."""
    wrapped: dict[str, str] = {}
    consumers: dict[str, list[str]] = {}
    for name, record in symbols.records.items():
        entries = {entry.func_name: entry.func_index for entry in record.func_schedule.wrappers}
        for consumer, index in entries.items():
            wrapper = symbols.name_at(index)
            if consumer and consumer not in symbols.funcs:
                continue  # it is in another pipeline
            own, other = symbols.funcs[name].array, symbols.funcs[wrapper].array
            is_alike = (own.types, own.dimensions) == (other.types, other.dimensions)
            is_image = not symbols.images.keys().isdisjoint((wrapper, consumer))
            if wrapped.setdefault(wrapper, name) != name or not is_alike or is_image:
                damaged(f"{wrapper} can't be a wrapper of {name}")
            consumers.setdefault(wrapper, []).append(consumer)
    return wrapped, consumers


def _is_copy(wrapper: FuncState, source: FuncState) -> bool:
    components = range(len(source.array.types))
    values = tuple(ir.Call(source.array, source.args, k) for k in components)
    definitions = [stage.written for stage in wrapper.plan.stages]
    return definitions == [graph.Definition(source.args, values)]


def _is_clone(clone: FuncState, source: FuncState) -> bool:
    if clone.extern or source.extern or len(clone.plan.stages) != len(source.plan.stages):
        return False
    for own, theirs in zip(clone.plan.stages, source.plan.stages, strict=True):
        ours, wanted = redirect_reads(own, {clone.array: source.array}).written, theirs.written
        if own.specializations or theirs.specializations or _domain(ours) != _domain(wanted):
            return False
        rvars = {a.var: b.var for a, b in zip(ours.domain, wanted.domain, strict=True)}
        if tuple(ir.substitute(root, rvars) for root in ours.expressions) != wanted.expressions:
            return False
    return clone.args == source.args


def _domain(definition: graph.Definition) -> list[tuple[str, ir.Expr, ir.Expr]]:
    return [(rvar.var.name, rvar.min, rvar.extent) for rvar in definition.domain]


def _wrap_for_good(source: FuncState, readers: list[FuncState | None], wrapper: FuncState) -> None:
    added = tuple(Wrapping(reader, wrapper, location=caller()) for reader in readers)
    kept = source.default_plan.wrappings + added
    source.default_plan = replace(source.default_plan, wrappings=kept)
    source.revise(wrappings=source.plan.wrappings + added)
