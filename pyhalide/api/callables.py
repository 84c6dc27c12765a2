"""Callable: a compiled pipeline that takes all of its inputs and outputs as arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from ctypes import c_float
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pyhalide import graph, ir
from pyhalide.api import residence
from pyhalide.api.arguments import (
    Argument,
    ArgumentKind,
    ArgumentLike,
    checked_arguments,
    needed_by,
    positions_in,
)
from pyhalide.api.arrays import is_array
from pyhalide.api.buffer import Buffer, buffer_of
from pyhalide.api.cells import bind_cells
from pyhalide.api.expr import number_of
from pyhalide.api.pickling import Flat
from pyhalide.api.ports import bind, fail
from pyhalide.api.queries import answer
from pyhalide.api.shortcuts import Shortcuts
from pyhalide.api.storage import Storage
from pyhalide.api.target import Target, options_of
from pyhalide.api.types import VALUE_TYPES

if TYPE_CHECKING:
    from pyhalide.api.running import Frozen, Runner


def _scalar(var: ir.Var, value: Any) -> float:
    """Any number suits a float or a bool. An integer takes only an integer that it can hold."""
    type_ = var.type
    if type(value) is float and type_ is ir.FLOAT32:
        return c_float(value).value  # as below, but ten times as fast
    number = value if type(value) in (int, float) else number_of(value)
    if number is not None:
        if type_.is_float:
            return type_.round(number)
        if type_ is ir.BOOL:
            return int(bool(number))
        if not isinstance(number, float) and type_.min <= number <= type_.max:
            return int(number)
    wanted = "a number" if type_.is_float else f"an int from {type_.min} to {type_.max}"
    fail(
        f"Unable to cast Python instance of type {type(value)} to {type_}: the argument "
        f"{var.name} is {value!r}.",
        f"Pass {wanted}.",
    )


def _storage(name: str, value: Any) -> Storage:
    if isinstance(value, Buffer):
        return value._storage
    if not (is_array(value) or isinstance(value, np.generic)):
        fail(
            f"Object of type '{type(value).__name__}' is not an instance of 'buffer', as the "
            f"argument {name} must be.",
            "Pass a Buffer or an array.",
        )
    return Buffer(value, name)._storage


class Callable(Flat):
    """A compiled pipeline, from `compile_to_callable`. Call it with its inputs, then its outputs.

    It keeps the definitions and schedules as they were when it was compiled. It neither reads nor
    sets any Param or ImageParam, so several threads may call it at once.
    """

    def __init__(
        self, frozen: Frozen, arguments: list[Argument], target: Target | None, engine: str | None
    ) -> None:
        snapshot = frozen.snapshot
        positions = positions_in(arguments, snapshot)
        self._frozen, self._options, self._engine = frozen, options_of(target), engine
        self._names = [argument.name for argument in arguments]
        self._scalars = [(positions[source], source.var) for source in snapshot.params]
        self._unused = [
            (position, argument.kind, argument.type._type)
            for position, argument in enumerate(arguments)
            if position not in positions.values()
        ]
        first_output = len(self._names)
        for array in frozen.outputs:
            count = len(array.types)
            self._names += (f"{array.name}.{k}" if count > 1 else array.name for k in range(count))
        self._keywords = _keywords_for(self._names)
        # The Buffers that the pipeline reads directly come after the caller's values.
        own = [s for s in snapshot.inputs if isinstance(s, Storage) and s not in positions]
        self._own = tuple(map(buffer_of, own))
        positions |= {storage: at for at, storage in enumerate(own, len(self._names))}
        inputs = [positions[source] for source in snapshot.inputs]
        self._buffers = [*inputs, *range(first_output, len(self._names))]  # for each port
        self._shortcuts = Shortcuts(frozen.ports, snapshot)
        strided = tuple(storage.array for storage in own if storage.is_strided)
        frozen.executable((strided, *self._options)).compile(engine)

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """Fills the outputs. Buffers and arrays serve alike, and are not copied.

        If any Buffer is from `make_bounds_query`, nothing runs, and each such Buffer gets the shape
        that a run needs. `engine=` picks the engine, unless an argument has that name.
        """
        engine = self._engine
        if kwargs or len(args) != len(self._names):
            if "engine" not in self._keywords:
                engine = kwargs.pop("engine", None) or engine
            args = self._in_order(args, kwargs)
        values = args + self._own
        for position, kind, type_ in self._unused:
            self._check_unused(self._names[position], kind, type_, values[position])
        scalars, buffers = [], []
        for position, var in self._scalars:
            scalars.append(_scalar(var, values[position]))
        for position in self._buffers:
            value = values[position]
            kind_of = type(value)
            if kind_of is not np.ndarray:
                value = value._held if kind_of is Buffer else _storage(self._names[position], value)
            buffers.append(value)
        if self._shortcuts.take(buffers, scalars, (), None, engine) is None:
            self._run(values, buffers, scalars, engine)

    def _run(
        self, values: Sequence[Any], buffers: list[Any], scalars: list[float], engine: str | None
    ) -> None:
        frozen = self._frozen
        given = [
            (port, _storage(port.array.name, values[position]))
            for port, position in zip(frozen.ports, self._buffers, strict=True)
        ]
        queries = frozen.queries([storage for _, storage in given])
        views, requests, strided = bind(
            given, to_run=not queries, fetches=bool(frozen.snapshot.cells)
        )
        executable = frozen.executable((strided, *self._options))
        params = {var: value for (_, var), value in zip(self._scalars, scalars, strict=True)}
        arguments = graph.Arguments(
            views, requests, bind_cells(frozen.snapshot.cells, params, views)
        )
        if queries:
            answer(queries, executable, arguments)
        else:
            self._shortcuts.note(buffers, (), None, engine, executable, arguments)
            residence.run(executable, arguments, engine, given)

    def __getstate__(self) -> dict[str, Any]:
        frozen = self._frozen.detached()
        return vars(self) | {"_frozen": frozen, "_shortcuts": frozen.shortcuts}

    def __repr__(self) -> str:
        return f"<halide.Callable ({', '.join(self._names)})>"

    @staticmethod
    def _check_unused(name: str, kind: ArgumentKind, type_: ir.Type, value: object) -> None:
        """An argument that the pipeline ignores must still be of its kind."""
        if kind is ArgumentKind.InputBuffer:
            _storage(name, value)
        elif type_ in VALUE_TYPES:
            _scalar(ir.Var(name, type_), value)

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        count = len(self._names)

        def refuse(problem: str) -> NoReturn:
            fail(problem, f"Its arguments are ({', '.join(self._names)}).")

        if len(args) > count or (len(args) < count and not kwargs):
            limit = "at most" if len(args) > count else "exactly"
            refuse(f"Expected {limit} {count} positional arguments, but saw {len(args)}.")
        given = dict(enumerate(args))
        for keyword, value in kwargs.items():
            if keyword not in self._keywords:
                refuse(f"Unknown argument '{keyword}' specified via keyword.")
            position = self._keywords[keyword]
            if position is None:
                refuse(f"Several arguments are called {keyword}, so they must go by position.")
            if position in given:
                refuse(f"Argument {keyword} specified multiple times.")
            given[position] = value
        for position, name in enumerate(self._names):
            if position not in given:
                refuse(
                    f"Argument {name} was not specified by either positional or keyword argument."
                )
        return tuple(given[position] for position in range(count))


def _keywords_for(names: Sequence[str]) -> dict[str, int | None]:
    """The position for each name, or None if it has several. `f$1` also answers to `f`."""

    def table(keywords: Sequence[str]) -> dict[str, int | None]:
        return {word: k if keywords.count(word) == 1 else None for k, word in enumerate(keywords)}

    return table([re.sub(r"\$\d+", "", name) for name in names]) | table(names)


class Compilable:
    """How Funcs and Pipelines become Callables."""

    @property
    def _runner(self) -> Runner:
        raise NotImplementedError

    def compile_to_callable(
        self,
        arguments: Sequence[ArgumentLike],
        target: Target | None = None,
        *,
        engine: str | None = None,
    ) -> Callable:
        """Compiles it as it is now. The Callable takes `arguments`, then a buffer for each output.

        `arguments` must have every Param and ImageParam that it uses. `engine` is compiled for at
        once, and is the Callable's default.
        """
        return Callable(self._runner.frozen(), checked_arguments(arguments), target, engine)

    def infer_arguments(self) -> list[Argument]:
        """The ImageParams that it uses and then the Params, each in order of name."""
        runner = self._runner
        if all(output.cells is None for output in runner.outputs):
            return []
        return needed_by(runner.frozen().snapshot)
