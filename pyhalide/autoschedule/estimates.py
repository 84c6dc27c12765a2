"""A number for each Param and for each part of a buffer's shape: the sizes to schedule for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box
from pyhalide.analysis.monotonic import Motion
from pyhalide.analysis.simplify import replace, resimplify
from pyhalide.api.cells import bind_cells
from pyhalide.api.context import explain
from pyhalide.api.freezing import Snapshot
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ArraySource, ParamSource, by_symbol
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage
from pyhalide.engines.shapes import evaluate_size, with_answers
from pyhalide.errors import ScheduleError
from pyhalide.ir.expansions import expand_all
from pyhalide.lower.interface import Interface

_NO_ARGUMENTS = graph.Arguments({}, {}, {})


class UnknownSizeError(ScheduleError):
    """Nothing says how large something is."""


class Estimates:
    """`requests` has the regions that the caller names for some outputs, which come first.

    Next come a constraint, an estimate, an output's `bound`, and what is bound or set now.
    """

    def __init__(self, snapshot: Snapshot, requests: Mapping[ir.Array, graph.Region]) -> None:
        self._snapshot, self._requests = snapshot, requests
        holders = (s for s in snapshot.watched if isinstance(s, ArraySource))
        mentioned = frozenset(snapshot.watched).union(*(holder.sources for holder in holders))
        self._sources = by_symbol(mentioned)
        self._shape_of: dict[ir.Expr, ir.Shape] = {}
        self._values: dict[ir.Expr, ir.Expr] = {}
        self._being_found: set[ir.Shape] = set()

    def for_outputs(self, requests: Mapping[ir.Array, graph.Region]) -> Estimates:
        """The same, for other regions of the outputs. It adopts whatever this does."""
        other = Estimates(self._snapshot, requests)
        other._shape_of = self._shape_of
        return other

    def adopt(self, interface: Interface) -> None:
        """Lets `number` read the Vars that one lowering has for shapes."""
        for array, buffers in interface.buffers.items():
            self._shape_of.update({interface.var_of(shape): shape for shape in _shapes(array)})
            for buffer in buffers:
                held = (*buffer.mins, *buffer.extents, *buffer.strides)
                self._shape_of.update(zip(held, _shapes(array), strict=True))

    def number(self, expr: ir.Expr) -> int:
        """The value of an integer expression of Params and shapes."""
        value = ir.transform(expr, self._folded, memo=self._values)
        return evaluate_size(expand_all(value), _NO_ARGUMENTS)

    def box(self, box: Box) -> tuple[tuple[int, int], ...]:
        return tuple((self.number(low), self.number(high)) for low, high in box)

    def view(self, array: ir.Array) -> graph.View | None:
        """The buffer that an input has now."""
        source = self._sources.get(array)
        storage = source.storage if isinstance(source, ImageSource) else source
        if isinstance(storage, Storage) and not storage.is_query:
            view = storage.views[0]
            return view if len(view.mins) == array.dimensions else None
        return None

    def known(self, shape: ir.Shape) -> int | None:
        try:
            return self.number(shape)
        except UnknownSizeError:
            return None

    def fit_outputs(self, interface: Interface, touched: Mapping[ir.Array, Box]) -> None:
        """An output with no other size is taken to be as large as its inputs allow."""
        unsized = {
            interface.var_of(shape): shape
            for array in interface.requests
            for shape in _shapes(array)
            if shape.field == "extent" and self.known(shape) is None
        }
        for var, shape in unsized.items():
            others = dict.fromkeys(unsized.keys() - {var}, index.ONE)
            extents = [
                self._filling(replace(side.extent, others), var, held)
                for array in self._snapshot.pipeline.inputs
                for dimension, side in enumerate(touched.get(array, ()))
                if var in side.vars and (held := self.known(ir.Shape(array, "extent", dimension)))
            ]
            if not any(extents):
                raise self._unknown(shape)
            self._values[shape] = ir.const(ir.INT32, min(filter(None, extents)))

    def _filling(self, needed: ir.Expr, var: ir.Var, held: int) -> int | None:
        """The value of `var` at which the extent `needed` of an input is about what it holds."""
        fixed = {other: self._folded(other, []) for other in needed.vars - {var}}
        needed = replace(needed, fixed)
        if not (slope := abs(Motion(var).typical_slope(needed))):
            return None
        extent = math.ceil(held / slope)
        excess = self.number(replace(needed, {var: index.constant(extent)})) - held
        return max(extent - math.ceil(max(excess, 0) / slope), 1)

    def _folded(self, node: Any, children: list[ir.Expr]) -> ir.Expr:
        if node in self._shape_of:
            return index.constant(self.number(self._shape_of[node]))
        if isinstance(node, ir.Shape):
            return ir.const(ir.INT32, self._shape(node))
        if isinstance(node, ir.Var):
            return ir.const(node.type, self._param(node))
        if isinstance(node, ir.Query):
            return with_answers([node.with_children(children)], {}, _NO_ARGUMENTS)[0]
        folded: ir.Expr = resimplify(node, children)
        return folded

    def _param(self, var: ir.Var) -> float:
        source = self._sources[var]
        assert isinstance(source, ParamSource)
        for cell in self._snapshot.cells:
            if cell is source:
                known = {other: self._param(other) for other in cell.read.vars}
                return float(bind_cells([cell], known)[var])
        for value in (source.estimate, source.value, source.default):
            if value is not None:
                return value
        problem = f"The sizes to schedule for depend on Param {var.name}, which has no estimate."
        raise UnknownSizeError(
            explain(problem, f"Call {var.name}.set_estimate(), or {var.name}.set().")
        )

    def _shape(self, shape: ir.Shape) -> int:
        if shape in self._being_found:
            raise self._unknown(shape)
        self._being_found.add(shape)
        try:
            for clue in filter(None, self._clues(shape)):
                with suppress(UnknownSizeError):
                    return _checked(shape, self.number(clue))
        finally:
            self._being_found.remove(shape)
        if shape.field == "extent":
            raise self._unknown(shape)
        return 0 if shape.field == "min" else self._dense_stride(shape)

    def _clues(self, shape: ir.Shape) -> Iterator[ir.Expr | None]:
        array, field, dimension = shape.array, shape.field, shape.dimension
        source = self._sources[array]
        assert isinstance(source, ArraySource)
        if field != "stride" and (request := self._requests.get(array)):
            yield ir.const(ir.INT32, request[field == "extent"][dimension])
        if shape in source.constraints:
            yield source.constraints[shape].value
        if field != "stride":
            yield source.estimates.get(dimension, (None, None))[field == "extent"]
            for bound in source.plan.bounds if isinstance(source, FuncState) else ():
                if bound.dimension == dimension:
                    yield bound.extent if field == "extent" else bound.min
        if view := self.view(array):
            steps = [stride // view.data.itemsize for stride in view.data.strides]
            parts: dict[str, Sequence[int]] = {"min": view.mins, "extent": view.data.shape}
            yield ir.const(ir.INT32, parts.get(field, steps)[dimension])

    def _dense_stride(self, shape: ir.Shape) -> int:
        inner = (ir.Shape(shape.array, "extent", d) for d in range(shape.dimension))
        return min(math.prod(self.known(extent) or 1024 for extent in inner), ir.INT32.max)

    def _unknown(self, shape: ir.Shape) -> UnknownSizeError:
        array = shape.array
        if array in self._snapshot.pipeline.outputs:
            subject, other = f'Output "{array}"', "give the sizes to autoschedule()"
        else:
            subject, other = f'Input "{array}"', f"bind a buffer with {array}.set()"
        problem = f"{subject} has no estimate for dimension {shape.dimension}."
        return UnknownSizeError(explain(problem, f"Call {array}.set_estimates(), or {other}."))


def _checked(shape: ir.Shape, value: int) -> int:
    if shape.field == "extent" and value < 0:
        problem = f'The extent to schedule "{shape.array}" for is {value} in dimension '
        remedy = "Correct the estimates. Each is a (min, extent)."
        raise ScheduleError(explain(f"{problem}{shape.dimension}.", remedy))
    return value


def _shapes(array: ir.Array) -> list[ir.Shape]:
    dimensions = range(array.dimensions)
    return [
        *(ir.Shape(array, "min", d) for d in dimensions),
        *(ir.Shape(array, "extent", d) for d in dimensions),
        *(ir.Shape(array, "stride", d) for d in dimensions),
    ]
