"""The right answer for one Case: the algorithm's values, of the outputs and of every other Func."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.engines.outputs import crop
from pyhalide.oracle._arrays import Mask, describe, differing, first_cell
from pyhalide.oracle._graphs import as_scheduled, producers_first
from pyhalide.oracle._report import Fault
from pyhalide.oracle._tolerance import Tolerance, slack
from pyhalide.reference.algorithm import Evaluation
from pyhalide.reference.array_tables import Box, Table
from pyhalide.reference.faults import FaultKind

Results = dict[ir.Array, tuple[NDArray[Any], ...]]  # the requested region of each output, x first
Tables = dict[ir.Array, tuple[Table, ...]]


def region_of(box: Box) -> graph.Region:
    return graph.Region(tuple(span.start for span in box), tuple(map(len, box)))


class _Evaluation(Evaluation):
    """Inputs that are `made_up` were sized for the schedule, which drops reads that cannot matter,
    such as one times 0. So a read outside them is no fault here. The reference finds any other.
    """

    def __init__(
        self, pipeline: graph.Pipeline, arguments: graph.Arguments, made_up: Container[ir.Array]
    ) -> None:
        super().__init__(pipeline, arguments)
        self.made_up = made_up

    def _blame(self, stage: Any, kind: FaultKind, cause: str | tuple[ir.Array, int]) -> int:
        is_harmless = not isinstance(cause, str) and cause[0] in self.made_up
        return 0 if is_harmless else super()._blame(stage, kind, cause)

    def needed(self) -> Tables:
        """Each Func over the box that has been wanted of it."""
        boxes = {array: stage.wanted for array, stage in self._last_stage.items()}
        return self.compute({a: region_of(box) for a, box in boxes.items() if box is not None})


class Answer:
    """`arguments` includes the outputs' buffers, whose contents count unless they are `fresh`."""

    def __init__(
        self,
        pipeline: graph.Pipeline,
        arguments: graph.Arguments,
        fresh: bool,
        made_up: Container[ir.Array] = (),
    ) -> None:
        self.pipeline, self.tolerance = pipeline, Tolerance(pipeline)
        self._requests = {a: box for a, box in arguments.requests.items() if all(box.extents)}
        if fresh:
            # The algorithm takes starting values only for the Funcs that it is told are requested.
            outputs = {
                array: tuple(crop(view, region) for view in arguments.views[array])
                for array, region in arguments.requests.items()
            }
            arguments = replace(arguments, views={**arguments.views, **outputs}, requests={})
        self._arguments = arguments
        self._evaluation = _Evaluation(pipeline, arguments, made_up)
        self.outputs: Tables = self._evaluation.compute(self._requests)

    @cached_property
    def needed(self) -> Tables:
        """Every Func that the outputs need, those that only the schedule reads included."""
        written = self._evaluation.needed()
        if len(written) == len(self.pipeline.funcs):
            return written
        evaluation = _Evaluation(
            as_scheduled(self.pipeline), self._arguments, self._evaluation.made_up
        )
        evaluation.compute(self._requests)
        return evaluation.needed() | written

    @cached_property
    def fault(self) -> Fault | None:
        """Why some of the output has no meaning, told of the first Func that this is true of."""
        for array, tables in self.outputs.items():
            for table in tables:
                if table.poison.any():
                    return self._traced(array, table)
        return None

    def undefined(self, array: ir.Array, table: Table, where: Mask) -> Fault:
        """Explains the first of some cells that are poison."""
        mins = region_of(table.box).mins
        cell = first_cell(where, mins)
        origin = int(table.poison[tuple(at - low for at, low in zip(cell, mins, strict=True))])
        return Fault.of(self._evaluation.fault(origin, array, cell))

    def _traced(self, output: ir.Array, spoilt: Table) -> Fault:
        seen = self.undefined(output, spoilt, spoilt.poison != 0)
        origin = spoilt.poison.T[spoilt.poison.T != 0][0]
        tables = self._evaluation.needed()
        for func in producers_first(self.pipeline, output)[:-1]:
            for table in tables.get(func.array, ()):
                if (table.poison == origin).any():
                    source = self.undefined(func.array, table, table.poison == origin)
                    spread = f"\nThat leaves {output}{list(seen.coordinates)} undefined."
                    return replace(source, explanation=source.explanation + spread)
        return seen

    def wrong(self, array: ir.Array, component: int, table: Table, actual: NDArray[Any]) -> Mask:
        """Where `actual` is not an acceptable value of `table`, which is part of a Func."""
        wrong = differing(actual, table.data)
        if array in self.tolerance.doubtful and wrong.any():
            allowed: Any = 0
            if array in self.tolerance.rounded:
                region = {array: region_of(table.box)}
                others = (one.compute(region)[array][component].data for one in self._nudged)
                allowed = slack(table.data, *others)
            with np.errstate(all="ignore"):
                distance = np.abs(actual.astype(np.float64) - table.data.astype(np.float64))
            is_near = (distance <= allowed) | np.isinf(allowed)
            if array not in self.tolerance.rounded:
                is_near = actual == table.data  # exact for 64-bit integers too
            wrong = wrong & ~is_near
        return np.asarray(wrong & (table.poison == 0))

    @cached_property
    def _nudged(self) -> list[Evaluation]:
        return [Evaluation(self.tolerance.nudged(way), self._arguments) for way in (1, -1)]

    def judge(self, results: Results, who: str, exactly: Results | None = None) -> Fault | None:
        """The wrong values among `results`. `exactly` has the bits wanted, if another run has."""
        for array, tables in self.outputs.items():
            for component, (table, actual) in enumerate(zip(tables, results[array], strict=True)):
                expected, judge = table.data, "algorithm"
                wrong = self.wrong(array, component, table, actual)
                if exactly and not wrong.any():
                    expected, judge = exactly[array][component], "reference"
                    wrong = differing(actual, expected)
                if wrong.any():
                    mins, name = region_of(table.box).mins, label(array, component)
                    details = describe(name, actual, expected, wrong, mins)
                    location = self.pipeline.func_of[array].stages[-1].written.location
                    explanation = f"{who} disagrees with the {judge}. {details}"
                    cell = first_cell(wrong, mins)
                    return Fault("wrong_value", array.name, cell, location, explanation)
        return None


def label(array: ir.Array, component: int) -> str:
    return f"{array}.{component}" if array.types[1:] else array.name
