"""Bounds queries: giving Buffers that have no memory the shapes that a run needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from pyhalide import graph, ir
from pyhalide.api.context import explain
from pyhalide.api.dimensions import Field
from pyhalide.api.storage import Storage, dense_strides, new_query
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.engines import Executable

_MOST_ROUNDS = 16


class Query(NamedTuple):
    """A Storage with no memory, which is given for an input or for one component of an output."""

    array: ir.Array
    type: ir.Type
    storage: Storage


class _Layout(NamedTuple):
    """All that a bounds query reads of an array. A query's own `data` lacks its strides."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int = 1


def _layout_of(storage: Storage) -> tuple[graph.View]:
    layout: Any = _Layout(storage.region.extents, storage.strides)
    return (graph.View(layout, storage.mins),)


def empty_query(array: ir.Array) -> Storage:
    zeros = (0,) * array.dimensions
    strides = dense_strides(zeros, range(array.dimensions))
    return new_query(array.name, array.types[0], graph.Region(zeros, zeros), strides)


def answer(queries: Sequence[Query], executable: Executable, known: graph.Arguments) -> None:
    """Gives each its type, and the region that a run touches, laid out as constraints demand."""
    layouts = {array: _layout_of(storage) for array, _, storage in queries}
    known = replace(known, views={**known.views, **layouts})
    shapes = _Shapes(executable.pipeline.constraints, known)
    outputs = {array for array, _, _ in queries if array in known.requests}
    requests = {
        array: shapes.settled(array, region)[0] if array in outputs else region
        for array, region in known.requests.items()
    }
    touched = executable.touched(requests, known.views, known.params)
    for array, _, _ in queries:
        shapes.note(array, min=touched[array].mins, extent=touched[array].extents)
    for array, type_, storage in queries:
        storage.type = type_
        storage.become_query(*shapes.settled(array, touched[array]))


def answer_until_stable(
    queries: Sequence[Query], executable: Executable, known: graph.Arguments
) -> None:
    """What is read of an input may depend on its own shape, or on that of another buffer."""
    for _ in range(_MOST_ROUNDS):
        before = [(storage.region, storage.strides) for _, _, storage in queries]
        answer(queries, executable, known)
        if before == [(storage.region, storage.strides) for _, _, storage in queries]:
            return
        grown = {array: storage.region for array, _, storage in queries if array in known.requests}
        known = replace(known, requests={**known.requests, **grown})
    names = ", ".join(array.name for array, _, _ in queries)
    problem = (
        f"Inferring input bounds on Pipeline didn't converge after {_MOST_ROUNDS} iterations: what "
        f"is read of {names} keeps changing with the shape."
    )
    raise RunError(explain(problem, "Bind a Buffer to the input whose shape the pipeline uses."))


class _Shapes:
    """The values of the Params, and of the mins, extents and strides as far as they are known."""

    def __init__(self, constraints: Sequence[graph.Constraint], known: graph.Arguments) -> None:
        self._demands = {constraint.shape: constraint.value for constraint in constraints}
        self._values: dict[Any, Any] = dict(known.params)
        for array, ((data, mins), *_) in known.views.items():
            strides = [step // data.itemsize for step in data.strides]
            self.note(array, min=mins, extent=data.shape, stride=strides)
        for array, region in known.requests.items():
            self.note(array, min=region.mins, extent=region.extents)

    def note(self, array: ir.Array, **rows: Sequence[int]) -> None:
        field: Any
        for field, row in rows.items():
            self._values |= {ir.Shape(array, field, d): value for d, value in enumerate(row)}

    def settled(self, array: ir.Array, needed: graph.Region) -> tuple[graph.Region, list[int]]:
        """The region and the strides nearest to a dense `needed` that meet the constraints."""
        stops = [low + extent for low, extent in zip(*needed, strict=True)]
        mins = [self._settle(array, "min", d, low) for d, low in enumerate(needed.mins)]
        extents = [
            self._settle(array, "extent", d, max(stop - mins[d], 0)) for d, stop in enumerate(stops)
        ]
        strides, span = [], 1
        for d, extent in enumerate(extents):
            strides.append(self._settle(array, "stride", d, span))
            span = max(span, abs(strides[d]) * extent)
        return graph.Region(tuple(mins), tuple(extents)), strides

    def _settle(self, array: ir.Array, field: Field, dimension: int, natural: int) -> int:
        """A demand may mention the field itself, as when it rounds a stride up."""
        shape = ir.Shape(array, field, dimension)
        self._values[shape] = natural
        if shape in self._demands and isinstance(value := self._value(shape), ir.Const):
            self._values[shape] = int(value.value)
        return int(self._values[shape])

    def _value(self, shape: ir.Shape) -> ir.Expr:
        """Not a constant if the demand depends on an unknown stride. A run checks it anyway."""
        from pyhalide.analysis.simplify import simplify
        from pyhalide.ir.expansions import expand_all

        def fill_in(node: ir.Expr) -> ir.Expr:
            return ir.const(node.type, self._values[node]) if node in self._values else node

        return simplify(expand_all(ir.rewrite(self._demands[shape], fill_in)))
