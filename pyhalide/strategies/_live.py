"""Between Schedule values and the user's own mutable Funcs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api import internals
from pyhalide.api.expr import node_of, wrap
from pyhalide.api.func import func_of
from pyhalide.api.types import Enum
from pyhalide.strategies.schedule import (
    Argument,
    Code,
    Directive,
    Symbol,
    derived_name,
    identifier,
)

_OPERATORS = {
    ir.Add: "({} + {})",
    ir.Sub: "({} - {})",
    ir.Mul: "({} * {})",
    ir.Div: "({} / {})",
    ir.Mod: "({} % {})",
    ir.Min: "hl.min({}, {})",
    ir.Max: "hl.max({}, {})",
}


class Unscheduled:
    """A pipeline as it would be with no directives, and a variable for each Func and input.

    The variables follow from the definitions alone, so they are the same under any schedule, and
    for a pipeline that is built a second time.
    """

    def __init__(self, pipeline: hl.Func | hl.Pipeline) -> None:
        with _schedule_set_aside(pipeline):
            self.graph: graph.Pipeline = internals.frozen(pipeline)
            handles = internals.handles(pipeline)
        self.variables: dict[str, Any] = {}
        self.names: dict[ir.Array, str] = {}
        for array in (*self.graph.inputs, *(func.array for func in self.graph.funcs)):
            name = self.names[array] = identifier(re.sub(r"\$\d+$", "", array.name), self.variables)
            self.variables[name] = handles[array]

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
    directives = []
    for entry, array in sorted(entries, key=lambda pair: pair[0].serial):
        describe = _Describer({**plain.names, **names}, plain.graph)
        keywords = (Code(key + "={}", (describe(value),)) for key, value in entry.keywords.items())
        args = (*map(describe, entry.arguments), *keywords)
        directive = Directive(names[array], entry.stage and entry.stage - 1, entry.name, args)
        if entry.result:
            made = names[entry.result.array] or derived_name(directive, set(names.values()))
            names[entry.result.array] = made
            directive = Directive(directive.func, directive.update, entry.name, args, made)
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


def _schedulable(pipeline: hl.Func | hl.Pipeline) -> list[Any]:
    return [handle for handle in internals.handles(pipeline).values() if _takes_directives(handle)]


def _takes_directives(handle: object) -> bool:
    return isinstance(handle, (hl.Func, hl.ImageParam))


def _array(func: hl.Func) -> ir.Array:
    return func._func.array


class _Describer:
    """Turns the arguments of a scheduling call into values."""

    def __init__(self, names: dict[ir.Array, str], pipeline: graph.Pipeline) -> None:
        self._names, self._outputs = names, pipeline.outputs

    def __call__(self, value: Any) -> Argument:
        match value:
            case bool() | None:
                return Code(str(value))
            case list() | tuple():
                return tuple(map(self, value))
            case Enum():
                return Code(f"hl.{type(value).__name__}.{value.name}")
            case hl.Var():
                return Symbol("Var", value.name())
            case hl.RVar():
                return Symbol("RVar", value.name())
            case hl.RDom():
                return self(value.x)
            case hl.Func():
                return Symbol("Func", self._name(_array(value)))
            case hl.LoopLevel():
                return self._level(value)
        return self._expression(value)

    def _name(self, array: ir.Array) -> str:
        if array not in self._names:
            raise ValueError(f"A directive names {array}, which is not part of this pipeline.")
        return self._names[array]

    def _level(self, level: hl.LoopLevel) -> Code:
        place = level._source.place
        if place is None or place.func is None:
            return Code(f"hl.LoopLevel.{'root' if place else 'inlined'}()")
        args = Symbol("Func", self._name(place.func.array)), Symbol("Var", place.loop)
        return Code("hl.LoopLevel({}, {}, {})", (*args, level.stage_index()))

    def _expression(self, value: Any) -> Argument:
        root, params = node_of(value), {}
        if isinstance(root, ir.Const):
            return int(root.value)

        def show(node: Any, operands: list[str]) -> str:
            match node:
                case ir.Const(_, number):
                    return str(number)
                case ir.Var(name):
                    variable = identifier(name, set(self._names.values()))
                    params[variable] = wrap(node, value)
                    return variable
                case ir.Shape(array, part, dimension):
                    buffer = ".output_buffer()" * (array in self._outputs)
                    return f"{self._name(array)}{buffer}.dim({dimension}).{part}()"
                case ir.Cast(ir.INT32):
                    return f"hl.i32({operands[0]})"
            if type(node) not in _OPERATORS:
                raise ValueError(f"A Schedule holds only arithmetic on Params and sizes: {root}")
            return _OPERATORS[type(node)].format(*operands)

        return Code(ir.fold(root, show), params=params)
