"""The two statements that a compiled function may run: the pipeline, and a bounds query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pyhalide import ir
from pyhalide.analysis import index, simplify
from pyhalide.aot.library import Buffer, Library
from pyhalide.aot.messages import Coded
from pyhalide.ir import INDEX, INT32, Expr, Stmt
from pyhalide.lower import VECTOR_PASSES, lower
from pyhalide.lower.expand import drop_hints, expand_composites
from pyhalide.lower.halves import emulate_halves
from pyhalide.lower.passes import Pass

Field = Literal["min", "extent", "stride"]
_FIELDS: tuple[Field, ...] = ("min", "extent", "stride")
_WORDS_A_DIMENSION = 4  # in a halide_dimension_t


@dataclass(frozen=True)
class Asker:
    """How a query sees a buffer: whether it has no memory, and its dimensions as int32s."""

    is_query: ir.Var
    dimensions: ir.Memory


def lowered(library: Library) -> ir.Program:
    """The pipeline, for outputs whose buffers are just what is wanted of them."""
    program = lower(library.pipeline, (Pass(_fill_buffers, takes_program=True), *VECTOR_PASSES))
    reads = _spelled_out(ir.block(*_cells(library, program, {})))
    return replace(program, body=ir.block(reads, program.body))


def _fill_buffers(program: ir.Program) -> Stmt:
    buffers = {buffer.array: buffer for buffer in program.buffers if not buffer.component}
    same: dict[ir.Var, Expr] = {}
    for request in program.requests:
        buffer = buffers[request.array]
        same |= zip(request.mins + request.extents, buffer.mins + buffer.extents, strict=True)
    return simplify.replace(program.body, same)


def _spelled_out(stmt: Stmt) -> Stmt:
    return emulate_halves(drop_hints(expand_composites(stmt)))


def _cells(library: Library, program: ir.Program, askers: Mapping[Buffer, Asker]) -> Iterator[Stmt]:
    """Gives each Param that is an element of a Buffer its value."""
    buffers = {buffer.array: buffer for buffer in program.buffers}
    for var, read in library.cells.items():
        buffer, offset = buffers[read.array], index.ZERO
        for asker in (askers[one] for one in askers if one.array is read.array):
            template = "The host pointer of {0} is null, but the bounds of an RDom read it."
            message = Coded(template, (read.array,), code="host_is_null")
            yield ir.AssertStmt(ir.Not(asker.is_query), message)
        sides = zip(read.coordinates, buffer.mins, buffer.extents, buffer.strides, strict=True)
        for coordinate, low, extent, stride in sides:
            at = simplify.simplify(ir.Cast(INDEX, coordinate))
            step = index.subtract(at, low)
            template = "Input buffer {0} is accessed at {1}, which is outside it."
            message = Coded(template, (read.array,), code="access_out_of_bounds")
            is_inside = index.all_of((index.less_equal(0, step), index.less(step, extent)))
            yield ir.AssertStmt(is_inside, message, (at,))
            offset = index.add(offset, index.multiply(step, stride))
        yield ir.LetStmt(var, ir.Load(buffer.memory, offset))


def bounds_query(library: Library, program: ir.Program, askers: Mapping[Buffer, Asker]) -> Stmt:
    """Gives each buffer that asks the region that a run touches, laid out as constraints demand.

    It takes the same steps as `api/queries.py` does for a pipeline that runs in Python.
    """
    shapes = _Shapes(library, program, askers)
    requested: dict[ir.Var, Expr] = {}
    for request in program.requests:
        given = [shapes.row(request.array, field) for field in _FIELDS[:2]]
        mins, extents, _ = shapes.settle(request.array, "wanted", *given)
        requested |= zip(request.mins + request.extents, (*mins, *extents), strict=True)
    needs = {}
    for array in shapes.asks:
        box = program.touched.get(array, ((index.ZERO, index.constant(-1)),) * array.dimensions)
        ends = [[simplify.replace(end, requested) for end in side] for side in box]
        sizes = (index.maximum(index.add(index.subtract(b, a), 1), 0) for a, b in ends)
        needs[array] = (
            shapes.note(array, "needed", "min", [first for first, _ in ends]),
            shapes.note(array, "needed", "extent", list(sizes)),
        )
    answers = {array: shapes.settle(array, "answer", *need) for array, need in needs.items()}
    stores = []
    for buffer, asker in askers.items():
        assert buffer.array
        row = (
            ir.Store(
                asker.dimensions, index.constant(_WORDS_A_DIMENSION * d + k), ir.Cast(INT32, value)
            )
            for d, side in enumerate(zip(*answers[buffer.array], strict=True))
            for k, value in enumerate(side)
        )
        stores.append(ir.IfThenElse(asker.is_query, ir.block(*row)))
    return _spelled_out(ir.block(*_cells(library, program, askers), *shapes.statements, *stores))


class _Shapes:
    """The mins, extents and strides as far as they are known, and the statements that find them."""

    def __init__(
        self, library: Library, program: ir.Program, askers: Mapping[Buffer, Asker]
    ) -> None:
        self.statements: list[Stmt] = []
        self.asks = {
            buffer.array: index.any_of(
                askers[x].is_query for x in askers if x.array is buffer.array
            )
            for buffer in askers
            if buffer.array
        }
        self._demands = {one.shape: one.value for one in library.pipeline.constraints}
        self._values: dict[ir.Shape, Expr] = {
            ir.Shape(buffer.array, field, d): var
            for buffer in reversed(program.buffers)
            for field, row in zip(
                _FIELDS, (buffer.mins, buffer.extents, buffer.strides), strict=True
            )
            for d, var in enumerate(row)
        }

    def row(self, array: ir.Array, field: Field) -> list[Expr]:
        return [self._values[ir.Shape(array, field, d)] for d in range(array.dimensions)]

    def note(self, array: ir.Array, step: str, field: Field, row: Sequence[Expr]) -> list[Expr]:
        return [self._set(ir.Shape(array, field, d), step, value) for d, value in enumerate(row)]

    def settle(
        self, array: ir.Array, step: str, lows: Sequence[Expr], sizes: Sequence[Expr]
    ) -> tuple[list[Expr], list[Expr], list[Expr]]:
        """The mins, extents and strides nearest to a dense region that meet the constraints."""
        stops = list(map(index.add, lows, sizes))
        mins = [self._settle(ir.Shape(array, "min", d), step, low) for d, low in enumerate(lows)]
        extents = [
            self._settle(ir.Shape(array, "extent", d), step, index.maximum(span, 0))
            for d, span in enumerate(map(index.subtract, stops, mins))
        ]
        is_idle = index.any_of(index.less_equal(size, 0) for size in sizes)
        for d, (first, count) in enumerate(zip(mins, extents, strict=True)):
            ends = first, index.add(first, count, -1), lows[d], index.add(stops[d], -1)
            covers = index.all_of(map(index.less_equal, (ends[0], ends[3]), (ends[2], ends[1])))
            template = (
                "Applying the constraints on {0} to the required region made it smaller in "
                "dimension {1}: from {2} to {3}, in place of {4} to {5}."
            )
            code = "constraints_make_required_region_smaller"
            self._check(array, (covers, is_idle), Coded(template, (array, d), code=code), ends)
        strides, span = [], index.ONE
        for d, extent in enumerate(extents):
            strides.append(self._settle(ir.Shape(array, "stride", d), step, span))
            length = index.maximum(strides[d], index.subtract(0, strides[d]))
            span = index.maximum(span, index.multiply(length, extent))
        return mins, extents, strides

    def _settle(self, shape: ir.Shape, step: str, natural: Expr) -> Expr:
        """A demand may mention the field itself, as when it rounds a stride up."""
        value = self._set(shape, step, natural)
        if shape not in self._demands:
            return value

        def fill_in(node: Any) -> Any:
            return ir.Cast(INT32, self._values[node]) if isinstance(node, ir.Shape) else node

        demand = ir.Cast(INDEX, ir.rewrite(self._demands[shape], fill_in))
        return self._set(shape, step, simplify.simplify(demand))

    def _set(self, shape: ir.Shape, step: str, value: Expr) -> Expr:
        """A buffer that has memory keeps the shape that it has."""
        array, old = shape.array, self._values[shape]
        if value is old:
            return old
        var = ir.Var(f"{array.name}.{step}.{shape.field}.{shape.dimension}", INDEX)
        self.statements.append(ir.LetStmt(var, ir.Select(self.asks[array], value, old)))
        fits = index.all_of(
            (index.less_equal(INT32.min, value), index.less_equal(value, INT32.max))
        )
        template = "The {1} that {0} needs in dimension {2} is {3}, which does not fit int32."
        subjects = array, shape.field, shape.dimension
        message = Coded(template, subjects, code="buffer_extents_too_large")
        self._check(array, (fits,), message, (var,))
        self._values[shape] = narrow = ir.Var("t", INDEX, INT32.min, INT32.max)
        self.statements.append(ir.LetStmt(narrow, var))
        return narrow

    def _check(
        self, array: ir.Array, cases: Sequence[Expr], message: Coded, values: tuple[Expr, ...]
    ) -> None:
        """Unless one of the cases holds, a query of this array fails."""
        holds = index.any_of((*cases, index.negate(self.asks[array])))
        if holds is not ir.TRUE:
            self.statements.append(ir.AssertStmt(holds, message, values))
