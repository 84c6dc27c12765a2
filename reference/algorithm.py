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
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Pipeline, Region
from pyhalide.ir import INT32, Action, Array, Call, Effect, Expr, Has, Var
from pyhalide.ir.expansions import expand_all
from pyhalide.reference.algorithm_arguments import Invariants
from pyhalide.reference.algorithm_effects import Event, Needed, Witness
from pyhalide.reference.algorithm_externs import ExternCall
from pyhalide.reference.algorithm_stages import Stage, producers_first
from pyhalide.reference.array_ops import Formula, Values, constant, value_of_effect
from pyhalide.reference.array_tables import (
    Box,
    Table,
    box_around,
    box_of,
    doubled_towards,
    hull,
    region_of,
)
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
    evaluation.perform_effects(requests)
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


class _Origin(NamedTuple):
    """Where some poison came from. `cause` is what the stage does, or an input and a dimension."""

    kind: FaultKind
    stage: Stage
    cause: str | tuple[Array, int]


class Evaluation:
    """The values of any of a pipeline's Funcs on some arguments, each with its poison mask.

    A read outside one of the `boundless` inputs gives an arbitrary value, and not poison.
    """

    def __init__(
        self, pipeline: Pipeline, arguments: Arguments, boundless: Container[Array] = ()
    ) -> None:
        self._pipeline, self._arguments, self._boundless = pipeline, arguments, boundless
        self._invariants = Invariants(arguments)
        self._inputs = {
            array: Table.of_view(arguments.views[array][0]) for array in pipeline.inputs
        }
        sizes = (view.data.size for views in arguments.views.values() for view in views)
        self._most_cells = max(MOST_CELLS, 2 * max(sizes, default=0))
        self._origins: dict[_Origin, int] = {}
        self._misses: dict[Stage, Box] = {}
        self._stages = list(producers_first(pipeline))
        self._last_stage = {stage.func.array: stage for stage in self._stages}

    def check_arguments(self) -> None:
        """Raises a RunError if they break a Param's range, a Requirement or a Constraint."""
        self._invariants.check(self._pipeline)

    def compute(self, regions: Mapping[Array, Region]) -> dict[Array, tuple[Table, ...]]:
        """A Table for each component of each Func, over a region that is not empty.

        Nothing is printed or required yet.
        """
        for array, region in regions.items():
            self._last_stage[array].want(box_of(region))
        earlier_misses: set[tuple[Stage, Stage]] = set()
        while reader := self._sweep():
            for stage, box in self._misses.items():
                # A scan can find its indices one at a time. Doubling keeps its attempts few.
                again = (reader, stage) in earlier_misses
                stage.want(doubled_towards(stage.wanted, box) if again else box)
            earlier_misses = {miss for miss in earlier_misses if miss[0].filled != miss[0].wanted}
            earlier_misses |= {(reader, stage) for stage in self._misses}
        return {
            array: tuple(table.crop(box_of(region)) for table in self._last_stage[array].tables)
            for array, region in regions.items()
        }

    @property
    def regions(self) -> dict[Array, Region]:
        """The box around all that has been wanted of each Func so far."""
        stages = self._last_stage.items()
        return {array: region_of(one.wanted) for array, one in stages if one.wanted is not None}

    def perform_effects(self, regions: Mapping[Array, Region], *, quietly: bool = False) -> None:
        """Once `regions` are computed, does what their points do besides giving values.

        That is to print, unless `quietly`, and to raise a RunError for a `require` or a
        `specialize_fail`.
        """
        events = self._events(regions)
        for stage in (stage for stage in self._stages if stage.wanted is not None):
            self._invariants.check_specializations(stage.func.stages[stage.index])
            for effect, values in events.get(stage, ()):
                if not isinstance(effect.action, Action):
                    raise RunError(effect.action.render(*values))
                if not quietly:
                    effect.action(self._arguments, *values)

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

    def _events(self, regions: Mapping[Array, Region]) -> dict[Stage, list[Event]]:
        """Runs each stage again, consumers first, to see which points of its producers it needs."""
        roots = (root for stage in self._stages for root in stage.definition.expressions)
        if not any(root.has & Has.EFFECT for root in roots):
            return {}
        needed, events = Needed(), {}
        for array, region in regions.items():
            needed.add_box(self._last_stage[array], box_of(region))
        for stage in (stage for stage in reversed(self._stages) if stage in needed.masks):
            if stage.previous:
                needed.add(stage.previous, needed.cells(stage))
            if stage.func.extern:
                box = tuple(range(at.min(), at.max() + 1) for at in needed.cells(stage))
                for source, read in self._extern_sources(stage, box):
                    needed.add_box(source, read)
            else:
                sources = {**self._last_stage, stage.func.array: stage.previous}
                witness = Witness(stage, needed, sources.get)
                self._fill(stage, stage.tables[0].box, witness)
                events[stage] = witness.events()
        return events

    def _sweep(self) -> Stage | None:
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

    def _size_producers(self, stage: Stage, box: Box) -> None:
        """Wants what `stage` reads in `box`, wherever that can be known without reading a Func."""
        spans = {**stage.pure_spans(box), **self._domain(stage)}
        for call in stage.foreseeable_calls if all(spans.values()) else ():
            grid = {var: span for var, span in spans.items() if var in call.vars}
            axes = ([grid[var] for var in grid if var in at.vars] for at in call.coordinates)
            if any(_cells(box_of_vars) > MOST_CELLS for box_of_vars in axes):
                continue  # too many to list at once, so they are left to be found as misses
            formula = Formula(*map(expand_all, call.coordinates))
            read = box_around(self._evaluate(formula, stage, _open_grid(grid)))
            if read is not None:
                self._source(stage, call.array).want(read)
        for source, read in self._extern_sources(stage, box):
            source.want(read)
        stage.sized = box = stage.wanted or box  # an update may have asked for more of itself
        if _cells(box) > self._most_cells:
            raise RegionTooLarge(
                f"{stage.definition.location}: The algorithm engine computes the whole box around "
                f"what is read of {stage.func.name}, and {' by '.join(map(_show, box))} is more "
                f"than its limit of {self._most_cells} cells. Clamp the indices, or realize less."
            )
        if stage.previous:
            stage.previous.want(box)

    def _extern_sources(self, stage: Stage, box: Box) -> Iterator[tuple[Stage, Box]]:
        if stage.func.extern:
            for _, array, read in ExternCall(stage.func.extern, self._invariants).reads(box):
                if array not in self._inputs and all(read):
                    yield self._last_stage[array], read

    def _fill(self, stage: Stage, box: Box, witness: Witness | None = None) -> None:
        """Runs a definition: its RVars in order, and its pure Vars all at once."""
        stage.tables = self._starting_tables(stage, box)
        if stage.func.extern:
            call = ExternCall(stage.func.extern, self._invariants)
            call.fill(stage.tables, box, partial(self._fetch, stage))
            return
        pure, domain = _open_grid(stage.pure_spans(box)), self._domain(stage)
        for point in _points([*domain.values()]):
            rvars = zip(domain, point, strict=True)
            scope = pure | {var: constant(INT32, value) for var, value in rvars}
            (condition,) = self._evaluate(stage.predicate, stage, scope)
            if not (condition.data.any() or condition.poison.any()):
                continue
            stores = stage.split(self._evaluate(stage.stores, stage, scope))
            if witness:
                for formula in (stage.predicate, stage.stores):
                    self._evaluate(formula, stage, scope, witness.watch(condition, stores))
            for site, components in stores:
                for table, values in zip(stage.tables, components, strict=True):
                    table.write(site, values, condition)

    def _starting_tables(self, stage: Stage, box: Box) -> tuple[Table, ...]:
        array, shape = stage.func.array, tuple(map(len, box))
        unwritten = self._blame(
            stage, "uninitialized", "is undef there, and no update stores to it"
        )
        tables = tuple(
            Table(box, np.zeros(shape, type_.dtype), np.full(shape, unwritten, np.int32))
            for type_ in array.types
        )
        for component, table in enumerate(tables):
            if stage.previous:
                table.copy_from(stage.previous.tables[component])
            elif request := self._arguments.requests.get(array):
                destination = Table.of_view(self._arguments.views[array][component])
                table.copy_from(destination.crop(box_of(request)))
        return tables

    def _evaluate(
        self,
        formula: Formula,
        stage: Stage,
        scope: dict[Var, Values],
        see: Callable[[Expr, Sequence[Values]], None] = lambda *_: None,
    ) -> list[Values]:
        def look_up(node: Expr, operands: Sequence[Values]) -> Values:
            if isinstance(node, Var) and node in scope:
                return scope[node]
            if not isinstance(node, (Call, Effect)):
                return self._invariants.look_up(node)
            see(node, operands)
            if isinstance(node, Effect):
                return value_of_effect(node, operands)
            return self._read(stage, node.array, node.component, operands[: node.array.dimensions])

        return formula.evaluate(look_up, partial(self._blame, stage))

    def _read(self, reader: Stage, array: Array, component: int, site: Sequence[Values]) -> Values:
        read = box_around(site)

        def outside(dimension: int) -> int:
            is_harmless = array in self._boundless
            return 0 if is_harmless else self._blame(reader, "out_of_bounds", (array, dimension))

        if array in self._inputs:
            if read is not None:
                reader.input_reads[array] = hull(reader.input_reads.get(array, read), read)
            return self._inputs[array].read(site, outside)
        source = self._source(reader, array)
        table = source.tables[component] if source.tables else _no_cells(array, component)
        if read is not None and not (source.tables and hull(table.box, read) == table.box):
            self._misses[source] = hull(self._misses.get(source, read), read)
        return table.read(site, outside)  # after a miss the whole stage is discarded

    def _fetch(self, reader: Stage, array: Array, box: Box) -> list[Table] | None:
        site = [Values(axis.astype(np.int32)) for axis in np.ix_(*box)]
        parts = [self._read(reader, array, k, site) for k in range(len(array.types))]
        return None if self._misses else [Table.of_values(box, values) for values in parts]

    def _source(self, reader: Stage, array: Array) -> Stage:
        return reader if array is reader.func.array else self._last_stage[array]

    def _domain(self, stage: Stage) -> dict[Var, range]:
        domain = {}
        for rvar in stage.definition.domain:
            first, extent = self._invariants.number(rvar.min), self._invariants.number(rvar.extent)
            domain[rvar.var] = range(first, first + extent)
            if first + extent - 1 > INT32.max:
                raise RunError(
                    f"The last value of {rvar.var.name} in {stage.name} overflows int32."
                )
        return domain

    def _blame(self, stage: Stage, kind: FaultKind, cause: str | tuple[Array, int]) -> int:
        return self._origins.setdefault(_Origin(kind, stage, cause), len(self._origins) + 1)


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


def _no_cells(array: Array, component: int) -> Table:
    shape = (0,) * array.dimensions
    data = np.zeros(shape, array.types[component].dtype)
    return Table(tuple(map(range, shape)), data, np.zeros(shape, np.int32))


def _cells(box: Sequence[range]) -> int:
    return math.prod(map(len, box))


def _show(span: range) -> str:
    return f"[{span.start}, {span.stop - 1}]"
