"""Between Schedule values and the user's own mutable Funcs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api import internals
from pyhalide.api.expr import node_of, wrap
from pyhalide.api.scheduling import listed
from pyhalide.api.state import Directive as Entry
from pyhalide.strategies._describe import Describer
from pyhalide.strategies._schedule import Directive, derived_name, identifier


class Unscheduled:
    """A pipeline with no directives, and a variable for each Func, input and Param.

    The variables follow from the definitions alone, so they are the same under any schedule, and
    for a pipeline that is built a second time. `copies` has those for `Func(image)`.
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
        self.copies: dict[str, hl.Func] = {}
        for name, image in self.variables.items():
            if isinstance(image, hl.ImageParam) and _array(hl.Func(image)) not in self.names:
                taken = self.variables.keys() | self.copies.keys()
                self.copies[identifier(f"{name}_im", taken)] = hl.Func(image)

    def schedulable(self) -> dict[ir.Array, str]:
        return {
            a: name for a, name in self.names.items() if _takes_directives(self.variables[name])
        }


def reset(pipeline: hl.Func | hl.Pipeline) -> None:
    """An input keeps the wrappers that it has for other pipelines."""
    handles = _schedulable(pipeline)
    images = [(one, internals.plan_of(one)) for one in handles if isinstance(one, hl.ImageParam)]
    for handle in handles:
        internals.reset_schedule(handle)
    if any(plan.wrappings for _, plan in images):
        own = {None, *(hl.Func(one)._func for one in (*handles, *_schedulable(pipeline)))}
        for image, plan in images:
            state = hl.Func(image)._func
            lasting = state.default_plan.wrappings
            kept = tuple(one for one in plan.wrappings if one in lasting or one.consumer not in own)
            made = {one.wrapper for one in kept}
            state.revise(wrappings=kept, log=tuple(one for one in plan.log if one.result in made))


def read_directives(pipeline: hl.Func | hl.Pipeline) -> tuple[Directive, ...]:
    """The calls that made the schedule of `pipeline`, in the order in which they were made."""
    return History(Unscheduled(pipeline)).directives


class History:
    """`names` adds to those of `plain` the variables for what the `directives` make or mention."""

    def __init__(self, plain: Unscheduled, *, with_refused: bool = False) -> None:
        names = {**plain.names, **{_array(func): name for name, func in plain.copies.items()}}
        self._describe = Describer(names, plain.graph)
        self._cases: dict[tuple[Any, ...], str] = {}  # the variable for each specialization
        self._images = {
            _array(hl.Func(image)): name
            for name, image in plain.variables.items()
            if isinstance(image, hl.ImageParam)
        }
        self.names, handles = self._describe.names, {**plain.variables, **plain.copies}
        self.states = {_array(f): f._func for f in handles.values() if isinstance(f, hl.Func)}
        pending, entries = list(self.states.values()), list[tuple[Entry, ir.Array, bool]]()
        while pending:
            state = pending.pop()
            entries += ((entry, state.array, False) for entry in state.plan.log)
            entries += ((entry, state.array, True) for entry in state.plan.refused if with_refused)
            for made in (entry.result for entry in state.plan.log if entry.result):
                if made.array not in self.states:
                    self.states[made.array] = made
                    pending.append(made)
        entries.sort(key=lambda found: found[0].serial)
        self.directives = tuple(filter(None, itertools.starmap(self._read, entries)))

    def _read(self, entry: Entry, array: ir.Array, is_refused: bool) -> Directive | None:
        if is_refused:
            with suppress(TypeError, ValueError, KeyError):  # no Schedule can say it
                directive = self._directive(entry, array)
                return directive and replace(directive, _is_refused=True)
            return None
        if (directive := self._directive(entry, array)) is None:
            return None
        taken = {*self.names.values(), *self._cases.values()}
        if entry.name == "specialize":
            (condition,) = *entry.arguments, *entry.keywords.values()
            case = (array, entry.stage, *map(node_of, (*entry.conditions, condition)))
            if case in self._cases:
                return None
            result = self._cases[case] = derived_name(directive, taken)
        elif entry.result:
            result = self.names.setdefault(entry.result.array, derived_name(directive, taken))
        else:
            return directive
        return replace(directive, result=result)

    def _directive(self, entry: Entry, array: ir.Array) -> Directive | None:
        """A wrapper for the Funcs of some other pipeline is no part of this one's schedule."""
        describe, arguments, keywords = self._describe, entry.arguments, entry.keywords
        if array not in self.names:
            return None
        if entry.name in ("in_", "clone_in"):
            given = [one for one in (*arguments, *keywords.values()) if one is not None]
            consumers = [func for func in listed(given) if func._func.cells in self.names]
            if given and not consumers:
                return None
            arguments, keywords = (consumers,) if consumers[1:] else tuple(consumers), {}
        args = *map(describe, arguments), *itertools.starmap(describe.keyword, keywords.items())
        if entry.conditions:
            case = self._cases[(array, entry.stage, *map(node_of, entry.conditions))]
            return Directive(case, None, entry.name, args)
        func = (entry.name == "in_" and self._images.get(array)) or self.names[array]
        return Directive(func, entry.stage and entry.stage - 1, entry.name, args)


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
