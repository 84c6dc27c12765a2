"""Func."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

from pyhalide import ir
from pyhalide.api.buffer import Buffer
from pyhalide.api.context import (
    caller,
    checked_name,
    default_name,
    expect,
    explain,
    refuse,
    unique_name,
)
from pyhalide.api.definitions import define
from pyhalide.api.expr import Expr, ExprLike, wrap
from pyhalide.api.externs import ExternDefinable
from pyhalide.api.levels import state_of
from pyhalide.api.parameters import ImageParam, OutputImageParam
from pyhalide.api.placing import PlacementDirectives
from pyhalide.api.realizing import Realizable
from pyhalide.api.references import FuncRef
from pyhalide.api.running import Runner
from pyhalide.api.scheduling import directive, listed
from pyhalide.api.stages import Stage, stage_of
from pyhalide.api.state import DebugFile, FuncState
from pyhalide.api.types import Type, public_type, value_type
from pyhalide.api.variables import PLACEHOLDER, RVar, Var
from pyhalide.api.wrappers import clone_of, copy_of, wrapper_for
from pyhalide.errors import ScheduleError


class Func(PlacementDirectives, ExternDefinable, Realizable):
    """A stage of a pipeline: a function over integer coordinates, defined by `f[x, y] = value`.

    Later assignments are updates. Directives on the Func apply to the loops of its first
    definition, and `update()` reaches the others.

    `Func(name)` is undefined, and `Func(types, dimensions, name)` also fixes what it may hold.
    An Expr, a Buffer or an ImageParam gives a Func with those values.
    """

    __iter__ = None  # indexing is by coordinate, and would never end
    _index = 0

    @overload
    def __init__(self, name: str = ...) -> None: ...
    @overload
    def __init__(self, values: ExprLike | Buffer | ImageParam | Func, /) -> None: ...
    @overload
    def __init__(self, required_type: Type, required_dimensions: int, name: str) -> None: ...
    @overload
    def __init__(
        self, required_types: Sequence[Type], required_dimensions: int, name: str
    ) -> None: ...
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if len(arguments) + len(keywords) > 1:
            self._func = _declared(*arguments, **keywords)
            return
        (given,) = (*arguments, *keywords.values()) or (None,)
        if isinstance(given, ImageParam):
            self._func = given._image.as_func()
        elif isinstance(given, Func):
            self._func = given._func
        elif isinstance(given, str):
            self._func = FuncState(unique_name(given))
        else:
            self._func = FuncState(default_name("f"))
            if given is not None:
                self[PLACEHOLDER] = given[PLACEHOLDER] if isinstance(given, Buffer) else given

    def __getitem__(self, key: Any) -> FuncRef:
        return FuncRef(self._func, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        define(self._func, key, value)

    def __repr__(self) -> str:
        return f"<halide.Func '{self.name()}'>"

    @property
    def _runner(self) -> Runner:
        func = self._func
        if func.runner is None:
            func.runner = Runner((func,))
        return func.runner

    # What it holds.

    def name(self) -> str:
        """What errors, traces and loop nests call it."""
        return self._func.name

    def defined(self) -> bool:
        """Whether it has a definition yet."""
        return self._func.cells is not None

    def dimensions(self) -> int:
        """How many coordinates it takes."""
        required = self._func.required_dimensions
        return self._func.array.dimensions if required is None else required

    def types(self) -> list[Type]:
        """The type of each element of its Tuple."""
        return [public_type(t) for t in self._func.required_types or self._func.array.types]

    def type(self) -> Type:
        """The type of its value, which must not be a Tuple."""
        result: Type = self._only(self.types(), "type")
        return result

    def outputs(self) -> int:
        """The number of elements in its Tuple."""
        return len(self.types())

    def _only(self, items: Sequence[Any], method: str) -> Any:
        if len(items) > 1:
            refuse(
                f'Can\'t call Func::{method}() on Func "{self.name()}" because it returns a Tuple.',
                f"Call {method}s().",
            )
        return items[0]

    def _exprs(self, nodes: Sequence[ir.Expr]) -> list[Expr]:
        return [wrap(node, sources=self._func.all_sources) for node in nodes]

    def args(self) -> list[Var]:
        """The Vars of its pure definition."""
        return [Var(arg.name) for arg in self._func.args]

    def values(self) -> tuple[Expr, ...]:
        """The right-hand side of its pure definition, an Expr for each element."""
        if not self.defined():
            refuse(
                f'Func "{self.name()}" has no values, since it is undefined.', "Define it first."
            )
        return tuple(self._exprs(self._stage.written.values))

    def value(self) -> Expr:
        """The right-hand side of its pure definition, which must not be a Tuple."""
        result: Expr = self._only(self.values(), "value")
        return result

    def has_update_definition(self) -> bool:
        """Whether it has any update."""
        return self.num_update_definitions() > 0

    def num_update_definitions(self) -> int:
        """How many updates it has."""
        return len(self._func.plan.stages[1:])

    def update(self, idx: int = 0) -> Stage:
        """The handle for scheduling one of its updates."""
        if not 0 <= operator.index(idx) < self.num_update_definitions():
            problem = (
                "Call to update with index larger than last defined update stage for Func "
                f'"{self.name()}".'
            )
            remedy = f"It has {self.num_update_definitions()} updates, counted from 0."
            raise ScheduleError(explain(problem, remedy))
        return stage_of(self._func, int(idx) + 1)

    def update_args(self, idx: int = 0) -> list[Expr]:
        """The coordinates that an update stores to."""
        return self._exprs(self.update(idx)._stage.definition.args)

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        """The right-hand side of an update, an Expr for each element."""
        return tuple(self._exprs(self.update(idx)._stage.definition.values))

    def update_value(self, idx: int = 0) -> Expr:
        """The right-hand side of an update, which must not be a Tuple."""
        result: Expr = self._only(self.update_values(idx), "update_value")
        return result

    def rvars(self, idx: int = 0) -> list[RVar]:
        """The RVars of an update, for naming its loops."""
        return [RVar(rvar.var.name) for rvar in self.update(idx)._stage.definition.domain]

    def output_buffers(self) -> list[OutputImageParam]:
        """The shapes of the buffers that it is realized into. A Tuple's share their constraints."""
        return [OutputImageParam(self._func, k) for k in range(len(self._func.array.types))]

    def output_buffer(self) -> OutputImageParam:
        """The shape of the buffer that it is realized into, to read or constrain."""
        result: OutputImageParam = self._only(self.output_buffers(), "output_buffer")
        return result

    # Funcs that stand in for it.

    @directive
    def in_(
        self, f: Func | Sequence[Func] | None = None, *, fs: Sequence[Func] | None = None
    ) -> Func:
        """A new Func that copies this one, and that `f` reads in its place.

        `f` is a consumer or a list of them. With none, the wrapper serves all that have no other.
        Asking again for the same consumers gives the same wrapper.
        """
        given = f if fs is None else fs
        consumers = [None] if given is None else _consumers(given)
        return func_of(wrapper_for(self._context(), self._func, consumers, copy_of))

    @directive
    def clone_in(
        self, f: Func | Sequence[Func] | None = None, *, fs: Sequence[Func] | None = None
    ) -> Func:
        """A new Func with this one's definitions and schedule, which `f` reads in its place.

        `f` is a consumer or a list of them. Asking again for the same ones gives the same clone.
        """
        consumers = _consumers(f if fs is None else fs)
        return func_of(wrapper_for(self._context(), self._func, consumers, clone_of))

    # What it reports. These are no part of its schedule.

    def _trace(self, **changes: Any) -> Func:
        self._func.tracing = replace(self._func.tracing, **changes)
        self._func.touch()
        return self

    def trace_loads(self) -> Func:
        """Reports each read of its storage when the pipeline runs."""
        return self._trace(loads=True)

    def trace_stores(self) -> Func:
        """Reports each write to its storage when the pipeline runs."""
        return self._trace(stores=True)

    def trace_realizations(self) -> Func:
        """Reports each time that it is allocated, produced and consumed, with the region."""
        return self._trace(realizations=True)

    def add_trace_tag(self, trace_tag: str) -> Func:
        """Adds a text that the trace reports for it, once, as the pipeline starts."""
        return self._trace(tags=(*self._func.tracing.tags, expect(str, trace_tag)))

    def debug_to_file(self, filename: str | os.PathLike[str]) -> None:
        """Writes each realization to a file: .npy, .mat, .tiff, or else Halide's .tmp format."""
        path = expect(str, os.fspath(filename))
        self._func.debug_file = DebugFile(path, location=caller()) if path else None
        self._func.touch()


def _consumers(given: Any) -> list[FuncState]:
    return [*dict.fromkeys(map(state_of, listed([given])))]


def _declared(
    required_type: Any = None, required_dimensions: int = 0, name: str = "", **more: Any
) -> FuncState:
    types = more.pop("required_types", required_type)
    if more:
        raise TypeError(f"Func() got an unexpected keyword argument {next(iter(more))!r}.")
    required = tuple(map(value_type, listed([types])))
    rank = operator.index(required_dimensions)
    return FuncState(unique_name(name) if name else default_name("f"), required, rank)


def func_of(state: FuncState) -> Func:
    """A handle to an existing Func."""
    result = Func.__new__(Func)
    result._func = state
    return result


def funcs(names: str) -> tuple[Func, ...]:
    """A Func for each of the names, which spaces separate."""
    return tuple(map(Func, checked_name(names).split()))


_lambda_numbers = itertools.count()


def lambda_func(*args: Any) -> Func:
    """lambda_func(x, y, value): a Func with that definition. With no Vars, implicit ones serve."""
    if not args:
        raise ValueError("lambda_func() must have at least one argument: its value.")
    result = Func(f"lambda_{next(_lambda_numbers)}")
    result[args[:-1] or PLACEHOLDER] = args[-1]
    return result
