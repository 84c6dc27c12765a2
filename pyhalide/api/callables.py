"""Callable: a compiled pipeline that takes all of its inputs and outputs as arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pyhalide import graph, ir
from pyhalide.api.arguments import (
    Argument,
    ArgumentKind,
    ArgumentLike,
    checked_arguments,
    needed_by,
    positions_in,
)
from pyhalide.api.buffer import Buffer, buffer_of
from pyhalide.api.cells import bind_cells
from pyhalide.api.context import explain
from pyhalide.api.expr import number_of
from pyhalide.api.queries import Query, answer
from pyhalide.api.storage import Storage
from pyhalide.api.target import Target, options_of
from pyhalide.api.types import VALUE_TYPES
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.api.running import Frozen, Runner


def _fail(problem: str, remedy: str) -> NoReturn:
    raise RunError(explain(problem, remedy))


def _scalar(var: ir.Var, value: object) -> float:
    """Any number suits a float or a bool. An integer takes only an integer that it can hold."""
    type_, number = var.type, number_of(value)
    if number is not None:
        if type_.is_float:
            return type_.round(number)
        if type_ is ir.BOOL:
            return int(bool(number))
        if not isinstance(number, float) and type_.min <= number <= type_.max:
            return int(number)
    wanted = "a number" if type_.is_float else f"an int from {type_.min} to {type_.max}"
    _fail(
        f"Unable to cast Python instance of type {type(value)} to {type_}: the argument "
        f"{var.name} is {value!r}.",
        f"Pass {wanted}.",
    )


def _storage(name: str, value: Any) -> Storage:
    if isinstance(value, Buffer):
        return value._storage
    try:
        return Buffer(value, name)._storage
    except TypeError:
        _fail(
            f"Object of type '{type(value).__name__}' is not an instance of 'buffer', as the "
            f"argument {name} must be.",
            "Pass a Buffer or a NumPy array.",
        )


class _BufferSlot:
    """Where the buffer for an input, or for one component of an output, is among the values."""

    def __init__(self, position: int, array: ir.Array, type_: ir.Type, *, is_output: bool) -> None:
        self.position, self.array, self.type, self.is_output = position, array, type_, is_output
        self._origin = (0,) * array.dimensions
        self._has_dtype = type_ is not ir.BFLOAT16

    def plain_view(self, value: object) -> graph.View | None:
        """The View of a dense array of the right type and rank, which needs no more checks."""
        if type(value) is not np.ndarray or value.ndim != self.array.dimensions:
            return None
        is_plain = (
            self._has_dtype
            and value.dtype == self.type.dtype
            and value.flags.carray
            and 0 < value.size <= ir.INT32.max
            and 1 not in value.shape  # such an axis may have any stride
        )
        return graph.View(value.T, self._origin) if is_plain else None

    def check(self, storage: Storage) -> None:
        subject = f"{'Output' if self.is_output else 'Input'} buffer {self.array}"
        if storage.rank != self.array.dimensions:
            _fail(
                f"{subject} requires a buffer of exactly {self.array.dimensions} dimensions, but "
                f"the buffer passed in has {storage.rank} dimensions.",
                "Reshape the array.",
            )
        if storage.is_query:
            return
        storage.check_is_on_host(subject)
        if storage.type is not self.type:
            _fail(
                f"{subject} has type {self.type} but type of the buffer passed in is "
                f"{storage.type}.",
                f"Pass a buffer of {self.type}.",
            )
        if self.is_output and storage.why_not_an_output:
            problem = f"{subject} {storage.why_not_an_output}."
            if not storage.data.flags.writeable:
                raise ValueError(explain(problem, "Pass a copy of the array."))
            _fail(problem, "Pass a copy of the array.")


class Callable:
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
        self._buffers = [
            _BufferSlot(positions[source], array, array.types[0], is_output=False)
            for array, source in frozen.inputs
            if source in positions
        ]
        for array in frozen.outputs:
            for k, type_ in enumerate(array.types):
                self._buffers.append(_BufferSlot(len(self._names), array, type_, is_output=True))
                self._names.append(f"{array.name}.{k}" if len(array.types) > 1 else array.name)
        self._keywords = _keywords_for(self._names)
        # The Buffers that the pipeline reads directly come after the caller's values.
        own = [s for s in snapshot.inputs if isinstance(s, Storage) and s not in positions]
        self._own = tuple(map(buffer_of, own))
        self._buffers += (
            _BufferSlot(position, storage.array, storage.type, is_output=False)
            for position, storage in enumerate(own, len(self._names))
        )
        strided = tuple(storage.array for storage in own if storage.is_strided)
        frozen.executable((strided, *self._options)).compile(engine)

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """Fills the outputs. Buffers and NumPy arrays serve alike, and are not copied.

        If any Buffer is from `make_bounds_query`, nothing runs, and each such Buffer gets the shape
        that a run needs. `engine=` picks the engine, unless an argument has that name.
        """
        engine = self._engine
        if kwargs or len(args) != len(self._names):
            if "engine" not in self._keywords:
                engine = kwargs.pop("engine", None) or engine
            args = self._in_order(args, kwargs)
        values = args + self._own
        params = {var: _scalar(var, values[position]) for position, var in self._scalars}
        for position, kind, type_ in self._unused:
            self._check_unused(self._names[position], kind, type_, values[position])

        views: dict[ir.Array, tuple[graph.View, ...]] = {}
        requests: dict[ir.Array, graph.Region] = {}
        strided: tuple[ir.Array, ...] = ()
        queries: list[Query] = []
        for slot in self._buffers:
            array, value = slot.array, values[slot.position]
            view = slot.plain_view(value)
            if view is None:
                storage = _storage(array.name, value)
                slot.check(storage)
                (view,) = storage.views
                if storage.is_query:
                    queries.append(Query(array, slot.type, storage))
                elif storage.is_strided and array not in strided:
                    strided += (array,)
            views[array] = (*views.get(array, ()), view)
            if slot.is_output:
                region = graph.Region(view.mins, view.data.shape)
                if requests.setdefault(array, region) != region:
                    _fail(
                        f"Constraint violated: the buffers for the Tuple of {array} cover "
                        "different regions.",
                        "Give them the same mins and extents.",
                    )

        executable = self._frozen.executable((strided, *self._options))
        bind_cells(self._frozen.snapshot.cells, params, views)
        arguments = graph.Arguments(views, requests, params)
        if queries:
            answer(queries, executable, arguments)
        else:
            self._frozen.check_alignments(views)
            executable.run(arguments, engine)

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

        def fail(problem: str) -> NoReturn:
            _fail(problem, f"Its arguments are ({', '.join(self._names)}).")

        if len(args) > count or (len(args) < count and not kwargs):
            limit = "at most" if len(args) > count else "exactly"
            fail(f"Expected {limit} {count} positional arguments, but saw {len(args)}.")
        given = dict(enumerate(args))
        for keyword, value in kwargs.items():
            if keyword not in self._keywords:
                fail(f"Unknown argument '{keyword}' specified via keyword.")
            position = self._keywords[keyword]
            if position is None:
                fail(f"Several arguments are called {keyword}, so they must go by position.")
            if position in given:
                fail(f"Argument {keyword} specified multiple times.")
            given[position] = value
        for position, name in enumerate(self._names):
            if position not in given:
                fail(f"Argument {name} was not specified by either positional or keyword argument.")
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
