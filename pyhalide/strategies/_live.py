"""Between Schedule values and the user's own mutable Funcs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api import internals
from pyhalide.api.expr import node_of, wrap
from pyhalide.api.func import func_of
from pyhalide.strategies._describe import Describer
from pyhalide.strategies._schedule import Directive, derived_name, identifier


class Unscheduled:
    """A pipeline with no directives, and a variable for each Func, input and Param.

    The variables follow from the definitions alone, so they are the same under any schedule, and
    for a pipeline that is built a second time.
    """

    def __init__(self, pipeline: hl.Func | hl.Pipeline) -> None:
        with _left_open(pipeline), _schedule_set_aside(pipeline):
            self.graph: graph.Pipeline = internals.frozen(pipeline)
            handles: dict[Any, Any] = dict(internals.handles(pipeline))
            for param in pipeline._runner.frozen().snapshot.params:
                handles[param.var] = wrap(param.var, sources=frozenset([param]))
        self.variables: dict[str, Any] = {}
        self.names: dict[Any, str] = {}  # by ir.Array, or for a Param by ir.Var
        keys: list[Any] = [*self.graph.inputs, *(func.array for func in self.graph.funcs)]
        keys += (param.var for param in self.graph.params if param.var in handles)
        for key in keys:
            name = self.names[key] = identifier(re.sub(r"\$\d+$", "", key.name), self.variables)
            self.variables[name] = handles[key]

    def schedulable(self) -> dict[ir.Array, str]:
        return {
            a: name for a, name in self.names.items() if _takes_directives(self.variables[name])
        }


def reset(pipeline: hl.Func | hl.Pipeline) -> None:
    for handle in _schedulable(pipeline):
        internals.reset_schedule(handle)


def read_directives(pipeline: hl.Func | hl.Pipeline) -> tuple[Directive, ...]:
    """The calls that made the schedule of `pipeline`, in the order in which they were made."""
    plain = Unscheduled(pipeline)
    handles = [plain.variables[name] for name in plain.schedulable().values()]
    names = {_array(hl.Func(plain.variables[name])): name for name in plain.schedulable().values()}
    entries = []
    while handles:
        handle = handles.pop()
        for entry in internals.directives_of(handle):
            entries.append((entry, _array(hl.Func(handle))))
            if entry.result and entry.result.array not in names:
                names[entry.result.array] = ""
                handles.append(func_of(entry.result))
    describe, directives = Describer({**plain.names, **names}, plain.graph), []
    cases: dict[tuple[Any, ...], str] = {}  # the variable for each specialization
    for entry, array in sorted(entries, key=lambda pair: pair[0].serial):
        keywords = (describe.keyword(key, value) for key, value in entry.keywords.items())
        is_global = entry.name == "in_" and any(one is None for one in entry.arguments)
        args = () if is_global else (*map(describe, entry.arguments), *keywords)
        stage = (array, entry.stage, *map(node_of, entry.conditions))
        if entry.conditions:
            directive = Directive(cases[stage], None, entry.name, args)
        else:
            func, update = describe.names[array], entry.stage and entry.stage - 1
            directive = Directive(func, update, entry.name, args)
        taken = {*describe.names.values(), *cases.values()}
        if entry.name == "specialize":
            (condition,) = *entry.arguments, *entry.keywords.values()
            if (case := (*stage, node_of(condition))) in cases:
                continue
            cases[case] = derived_name(directive, taken)
            directive = replace(directive, result=cases[case])
        elif entry.result:
            made = describe.names[entry.result.array] or derived_name(directive, taken)
            describe.names[entry.result.array] = made
            directive = replace(directive, result=made)
        directives.append(directive)
    return tuple(directives)


@contextmanager
def restored_on_error(pipeline: hl.Func | hl.Pipeline) -> Iterator[None]:
    plans = [(handle, internals.plan_of(handle)) for handle in _schedulable(pipeline)]
    try:
        yield
    except BaseException:
        for handle, plan in plans:
            internals.restore_plan(handle, plan)
        raise


@contextmanager
def _schedule_set_aside(pipeline: hl.Func | hl.Pipeline) -> Iterator[None]:
    plans = [(handle, internals.plan_of(handle)) for handle in _schedulable(pipeline)]
    try:
        reset(pipeline)
        yield
    finally:
        for handle, plan in plans:
            internals.restore_plan(handle, plan)


@contextmanager
def _left_open(pipeline: hl.Func | hl.Pipeline) -> Iterator[None]:
    """Freezing would take away the right to add updates to an output."""
    outputs = [pipeline] if isinstance(pipeline, hl.Func) else pipeline.outputs()
    saved = [(output._func, output._func.is_used) for output in outputs]
    try:
        yield
    finally:
        for state, is_used in saved:
            state.is_used = is_used


def _schedulable(pipeline: hl.Func | hl.Pipeline) -> list[Any]:
    with _left_open(pipeline):
        return list(filter(_takes_directives, internals.handles(pipeline).values()))


def _takes_directives(handle: object) -> bool:
    return isinstance(handle, (hl.Func, hl.ImageParam))


def _array(func: hl.Func) -> ir.Array:
    return func._func.array
