"""The `algorithm` engine: the answer that every legal schedule must give.

It runs the definitions as written, a stage at a time, over NumPy arrays. It knows nothing of
schedules, and shares no code with lowering, bounds inference or the simplifier.

Regions are sized by evaluating indices, consumers first, and then filled, producers first. An index
that reads a Func cannot be evaluated that early. If it misses what has been filled, the region
grows and both sweeps resume. Computing too much is harmless: what is undefined there is poison,
which is a fault only in the requested output.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Func, Pipeline, Region
from pyhalide.ir import INT32, Array, Call, Expr, Has, Shape, Var, find
from pyhalide.ir.expansions import expand_all
from pyhalide.reference.array_ops import Formula, Values, constant, dtype_of
from pyhalide.reference.array_tables import Box, Table, box_around, box_of, hull
from pyhalide.reference.faults import Fault, FaultKind

MOST_CELLS = 2**26  # in the region of any Func that is larger than all of the arguments


class RegionTooLarge(RunError):
    """The box around the cells that are read of some Func is too large to compute in full."""


def run_algorithm(pipeline: Pipeline, arguments: Arguments) -> None:
    """Fills the requested region of each output, or raises a Fault if a cell of it is poison."""
    evaluation = Evaluation(pipeline, arguments)
    evaluation.check_arguments()
    requests = {
        array: region for array, region in arguments.requests.items() if all(region.extents)
    }
    results = evaluation.compute(requests)
    for array, tables in results.items():
        for table in tables:
            if table.poison.any():
                # Transposed, so that the first cell is the first in the order x, then y.
                offsets = np.argwhere(table.poison.T)[0][::-1]
                cell = tuple(span[at] for span, at in zip(table.box, offsets, strict=True))
                raise evaluation.fault(int(table.poison[tuple(offsets)]), array, cell)
    for array, tables in results.items():
        for view, table in zip(arguments.views[array], tables, strict=True):
            Table.of_view(view).crop(table.box).data[...] = table.data


class _Stage:
    """A definition as written, and the state of its Func once it has run."""

    def __init__(self, func: Func, index: int, previous: _Stage | None) -> None:
        self.func, self.previous = func, previous
        self.definition = func.stages[index].written
        self.name = f"{func.name}.update({index - 1})" if index else func.name
        self.wanted: Box | None = None  # only ever grows
        self.sized: Box | None = None  # what was wanted when its producers were last told
        self.filled: Box | None = None
        self.tables: tuple[Table, ...] = ()
        self.input_reads: dict[Array, Box] = {}

    @cached_property
    def predicate(self) -> Formula:
        return Formula(expand_all(self.definition.predicate))

    @cached_property
    def args_and_values(self) -> Formula:
        return Formula(*map(expand_all, (*self.definition.args, *self.definition.values)))

    def want(self, box: Box) -> None:
        self.wanted = box if self.wanted is None else hull(self.wanted, box)

    def pure_spans(self, box: Box) -> dict[Var, range]:
        triples = zip(self.func.args, self.definition.args, box, strict=True)
        return {var: span for var, arg, span in triples if arg is var}


class _Origin(NamedTuple):
    """Where some poison came from. `cause` is what the stage does, or an input and a dimension."""

    kind: FaultKind
    stage: _Stage
    cause: str | tuple[Array, int]


class Evaluation:
    """The values of any of a pipeline's Funcs on some arguments, each with its poison mask."""

    def __init__(self, pipeline: Pipeline, arguments: Arguments) -> None:
        self._pipeline, self._arguments = pipeline, arguments
        self._inputs = {
            array: Table.of_view(arguments.views[array][0]) for array in pipeline.inputs
        }
        sizes = (view.data.size for views in arguments.views.values() for view in views)
        self._most_cells = max(MOST_CELLS, 2 * max(sizes, default=0))
        self._origins: dict[_Origin, int] = {}
        self._misses: dict[_Stage, Box] = {}
        self._stages: list[_Stage] = []  # producers first
        self._last_stage: dict[Array, _Stage] = {}
        for func in _producers_first(pipeline):
            for index in range(len(func.stages)):
                stage = _Stage(func, index, self._last_stage.get(func.array))
                self._last_stage[func.array] = stage
                self._stages.append(stage)

    def compute(self, regions: Mapping[Array, Region]) -> dict[Array, tuple[Table, ...]]:
        """A Table for each component of each Func, over a region that is not empty."""
        for array, region in regions.items():
            self._last_stage[array].want(box_of(region))
        earlier_misses: set[tuple[_Stage, _Stage]] = set()
        while reader := self._sweep():
            for stage, box in self._misses.items():
                # A scan can find its indices one at a time. Doubling keeps its attempts few.
                again = (reader, stage) in earlier_misses
                stage.want(_doubled_towards(stage.wanted, box) if again else box)
            earlier_misses = {miss for miss in earlier_misses if miss[0].filled != miss[0].wanted}
            earlier_misses |= {(reader, stage) for stage in self._misses}
        return {
            array: tuple(table.crop(box_of(region)) for table in self._last_stage[array].tables)
            for array, region in regions.items()
        }

    def fault(self, poison: int, array: Array, cell: tuple[int, ...]) -> Fault:
        """The Fault that explains a number in a poison mask."""
        kind, stage, cause = list(self._origins)[poison - 1]
        if not isinstance(cause, str):
            source, dimension = cause
            read, held = stage.input_reads[source][dimension], self._inputs[source].box[dimension]
            cause = (
                f"reads {_show(read)} of {source} in dimension {dimension}, where it holds "
                f"{_show(held)}. Input buffer {source} is accessed at "
                + (
                    f"{read[0]}, which is before the min ({held.start})"
                    if read.start < held.start
                    else f"{read[-1]}, which is beyond the max ({held.stop - 1})"
                )
                + f" in dimension {dimension}. Give it a boundary condition, or a larger buffer"
            )
        explanation = f"{array}{list(cell)} has no defined value, because {stage.name} {cause}."
        return Fault(kind, array.name, cell, stage.definition.location, explanation)

    def check_arguments(self) -> None:
        """Holds Params to their ranges, and buffers to their Constraints apart from layout."""
        for param in self._pipeline.params:
            value = self._scalar(param.var)
            problem = f"Parameter {param.var.name} is {value} but must be"
            if param.min is not None and value < (low := self._scalar(param.min)):
                raise RunError(f"{param.location}: {problem} at least {low}.")
            if param.max is not None and value > (high := self._scalar(param.max)):
                raise RunError(f"{param.location}: {problem} at most {high}.")
        for constraint in self._pipeline.constraints:
            shape = constraint.shape
            actual, demanded = self._scalar(shape), self._scalar(constraint.value)
            if shape.field != "stride" and actual != demanded:
                raise RunError(
                    f"{constraint.location}: Constraint violated: the {shape.field} of "
                    f"{shape.array} in dimension {shape.dimension} is {actual}, not {demanded}."
                )

    def _sweep(self) -> _Stage | None:
        """Sizes and fills what is wanted, as far as the first stage whose reads miss, if any."""
        self._misses.clear()
        for stage in reversed(self._stages):
            if stage.wanted is not None and stage.sized != stage.wanted:
                self._size_producers(stage, stage.wanted)
        for stage in self._stages:
            if stage.wanted is not None and stage.filled != stage.wanted:
                stage.filled = None
                self._fill(stage, stage.wanted)
                if self._misses:
                    return stage
                stage.filled = stage.wanted
        return None

    def _size_producers(self, stage: _Stage, box: Box) -> None:
        """Wants what `stage` reads in `box`, wherever that can be known without reading a Func."""
        spans = {**stage.pure_spans(box), **self._domain(stage)}
        for call in stage.definition.calls if all(spans.values()) else ():
            if call.array in self._inputs or any(map(self._reads_a_func, call.coordinates)):
                continue
            grid = {var: span for var, span in spans.items() if var in call.vars}
            axes = ([grid[var] for var in grid if var in at.vars] for at in call.coordinates)
            if any(_cells(box_of_vars) > MOST_CELLS for box_of_vars in axes):
                continue  # too many to list at once, so they are left to be found as misses
            formula = Formula(*map(expand_all, call.coordinates))
            read = box_around(self._evaluate(formula, stage, _open_grid(grid)))
            if read is not None:
                self._source(stage, call).want(read)
        stage.sized = box = stage.wanted or box  # an update may have asked for more of itself
        if _cells(box) > self._most_cells:
            raise RegionTooLarge(
                f"{stage.definition.location}: The algorithm engine computes the whole box around "
                f"what is read of {stage.func.name}, and {' by '.join(map(_show, box))} is more "
                f"than its limit of {self._most_cells} cells. Clamp the indices, or realize less."
            )
        if stage.previous:
            stage.previous.want(box)

    def _fill(self, stage: _Stage, box: Box) -> None:
        """Runs a definition: its RVars in order, and its pure Vars all at once."""
        stage.tables = self._starting_tables(stage, box)
        pure, domain = _open_grid(stage.pure_spans(box)), self._domain(stage)
        for point in _points([*domain.values()]):
            rvars = zip(domain, point, strict=True)
            scope = pure | {var: constant(INT32, value) for var, value in rvars}
            (condition,) = self._evaluate(stage.predicate, stage, scope)
            if condition.data.any() or condition.poison.any():
                results = self._evaluate(stage.args_and_values, stage, scope)
                for table, values in zip(stage.tables, results[len(box) :], strict=True):
                    table.write(results[: len(box)], values, condition)

    def _starting_tables(self, stage: _Stage, box: Box) -> tuple[Table, ...]:
        array, shape = stage.func.array, tuple(map(len, box))
        unwritten = self._blame(
            stage, "uninitialized", "is undef there, and no update stores to it"
        )
        tables = tuple(
            Table(box, np.zeros(shape, dtype_of(type_)), np.full(shape, unwritten, np.int32))
            for type_ in array.types
        )
        for component, table in enumerate(tables):
            if stage.previous:
                table.copy_from(stage.previous.tables[component])
            elif request := self._arguments.requests.get(array):
                destination = Table.of_view(self._arguments.views[array][component])
                table.copy_from(destination.crop(box_of(request)))
        return tables

    def _evaluate(self, formula: Formula, stage: _Stage, scope: dict[Var, Values]) -> list[Values]:
        def look_up(node: Var | Shape | Call, operands: Sequence[Values]) -> Values:
            if isinstance(node, Call):
                return self._read(stage, node, operands[: node.array.dimensions])
            return scope[node] if isinstance(node, Var) and node in scope else self._argument(node)

        return formula.evaluate(look_up, partial(self._blame, stage))

    def _read(self, reader: _Stage, call: Call, coordinates: Sequence[Values]) -> Values:
        array, read = call.array, box_around(coordinates)

        def outside(dimension: int) -> int:
            return self._blame(reader, "out_of_bounds", (array, dimension))

        if array in self._inputs:
            if read is not None:
                reader.input_reads[array] = hull(reader.input_reads.get(array, read), read)
            return self._inputs[array].read(coordinates, outside)
        source = self._source(reader, call)
        table = source.tables[call.component] if source.tables else _no_cells(call)
        if read is not None and not (source.tables and hull(table.box, read) == table.box):
            self._misses[source] = hull(self._misses.get(source, read), read)
        return table.read(coordinates, outside)  # after a miss the whole stage is discarded

    def _source(self, reader: _Stage, call: Call) -> _Stage:
        return reader if call.array is reader.func.array else self._last_stage[call.array]

    def _reads_a_func(self, expr: Expr) -> bool:
        return any(call.array not in self._inputs for call in find(expr, Call, Has.CALL))

    def _domain(self, stage: _Stage) -> dict[Var, range]:
        domain = {}
        for rvar in stage.definition.domain:
            first, extent = self._scalar(rvar.min), self._scalar(rvar.extent)
            domain[rvar.var] = range(first, first + extent)
            if first + extent - 1 > INT32.max:
                raise RunError(
                    f"The last value of {rvar.var.name} in {stage.name} overflows int32."
                )
        return domain

    def _scalar(self, expr: Expr) -> Any:
        """The value of an expression of Params and Shapes."""
        formula = Formula(expand_all(expr))
        (values,) = formula.evaluate(lambda node, _: self._argument(node), lambda kind, why: 1)
        if values.poison.any():
            raise RunError(f"The bound {expr!r} overflows, or has no defined value.")
        return values.data.item()

    def _argument(self, node: Expr) -> Values:
        if isinstance(node, Var):
            return constant(node.type, self._arguments.params[node])
        assert isinstance(node, Shape)
        data, mins = self._arguments.views[node.array][0]
        mins, extents = self._arguments.requests.get(node.array, (mins, data.shape))
        strides = tuple(stride // data.itemsize for stride in data.strides)
        fields = {"min": mins, "extent": extents, "stride": strides}
        return constant(INT32, fields[node.field][node.dimension])

    def _blame(self, stage: _Stage, kind: FaultKind, cause: str | tuple[Array, int]) -> int:
        return self._origins.setdefault(_Origin(kind, stage, cause), len(self._origins) + 1)


def _producers_first(pipeline: Pipeline) -> Iterator[Func]:
    order: TopologicalSorter[Array] = TopologicalSorter()
    for func in pipeline.funcs:
        reads = (call.array for stage in func.stages for call in stage.written.calls)
        order.add(func.array, *(array for array in reads if array is not func.array))
    return (pipeline.func_of[array] for array in order.static_order() if array in pipeline.func_of)


def _open_grid(spans: dict[Var, range]) -> dict[Var, Values]:
    """Each Var's values along an axis of its own, so that they broadcast to every combination."""
    axes = np.ix_(*(np.arange(span.start, span.stop).astype(np.int32) for span in spans.values()))
    return dict(zip(spans, map(Values, axes), strict=True))


def _points(spans: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """Every combination, the first fastest. itertools.product would hold each span in memory."""
    if not spans:
        yield ()
    elif all(spans):
        for last in spans[-1]:
            yield from ((*point, last) for point in _points(spans[:-1]))


def _doubled_towards(box: Box | None, beyond: Box) -> Box:
    """A box around both, which adds at least the size of `box` on each side that must grow."""
    doubled = (
        range(
            max(span.start - len(span), INT32.min) if goal.start < span.start else span.start,
            min(span.stop + len(span), INT32.max) if goal.stop > span.stop else span.stop,
        )
        for span, goal in zip(box or beyond, beyond, strict=True)
    )
    return hull(tuple(doubled), beyond)


def _no_cells(call: Call) -> Table:
    shape = (0,) * call.array.dimensions
    data = np.zeros(shape, dtype_of(call.type))
    return Table(tuple(map(range, shape)), data, np.zeros(shape, np.int32))


def _cells(box: Sequence[range]) -> int:
    return math.prod(map(len, box))


def _show(span: range) -> str:
    return f"[{span.start}, {span.stop - 1}]"
