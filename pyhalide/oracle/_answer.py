"""The right answer for one Case: the algorithm's values, of the outputs and of every other Func."""

from __future__ import annotations

import copy
from collections.abc import Container
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.engines.outputs import crop
from pyhalide.oracle._arrays import Mask, describe, differing, first_cell
from pyhalide.oracle._branches import chosen
from pyhalide.oracle._graphs import as_scheduled, producers_first
from pyhalide.oracle._report import Fault, fault_of
from pyhalide.oracle._tolerance import NUDGES, Tolerance, is_within_doubt
from pyhalide.reference.algorithm import Evaluation
from pyhalide.reference.array_ops import numbers_in
from pyhalide.reference.array_tables import Table, region_of

Results = dict[ir.Array, tuple[NDArray[Any], ...]]  # the requested region of each output, x first
Tables = dict[ir.Array, tuple[Table, ...]]


class Answer:
    """`arguments` includes the outputs' buffers, whose contents count unless they are `fresh`.

    Inputs that are `made_up` were sized for the schedule, which drops reads that cannot matter,
    such as one times 0. So a read outside them is no fault here. The reference finds any other.
    """

    def __init__(
        self,
        pipeline: graph.Pipeline,
        arguments: graph.Arguments,
        fresh: bool,
        made_up: Container[ir.Array] = (),
    ) -> None:
        self.pipeline, self.tolerance = pipeline, Tolerance(pipeline)
        self._choose = partial(chosen, arguments)
        self._requests = {a: box for a, box in arguments.requests.items() if all(box.extents)}
        if fresh:
            # The algorithm takes starting values only for the Funcs that it is told are requested.
            outputs = {
                array: tuple(crop(view, region) for view in arguments.views[array])
                for array, region in arguments.requests.items()
            }
            arguments = replace(arguments, views={**arguments.views, **outputs}, requests={})
        self._evaluate = partial(Evaluation, arguments=arguments, boundless=made_up)
        self._nudged: list[Evaluation] = []
        self._evaluation = self._evaluate(pipeline)
        self.outputs: Tables = self._evaluation.compute(self._requests)

    def within(self, tolerance: Tolerance) -> Answer:
        """The same values, for judging others within another tolerance."""
        other = copy.copy(self)
        other.tolerance, other._nudged = tolerance, []
        return other

    def enforce_requires(self) -> None:
        """Raises the RunError of a `require` that fails at a point that is needed."""
        self._evaluation.perform_effects(self._requests, quietly=True)

    @cached_property
    def needed(self) -> Tables:
        """Every Func that the outputs need, over what they need of it as the schedule wires it.

        The values are those of the definitions as written, wherever those have the Func.
        """
        regions = self._evaluation.regions
        if len(regions) == len(self.pipeline.funcs):
            return self._evaluation.compute(regions)
        rewired = self._evaluate(as_scheduled(self.pipeline, self._choose))
        rewired.compute(self._requests)
        derived = rewired.regions
        regions = {array: derived.pop(array, box) for array, box in regions.items()}
        return rewired.compute(derived) | self._evaluation.compute(regions)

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
        return fault_of(self._evaluation.fault(origin, array, cell))

    def _traced(self, output: ir.Array, spoilt: Table) -> Fault:
        seen = self.undefined(output, spoilt, spoilt.poison != 0)
        origin = spoilt.poison.T[spoilt.poison.T != 0][0]
        tables = self._evaluation.compute(self._evaluation.regions)
        for func in producers_first(self.pipeline):
            for table in () if func.array is output else tables.get(func.array, ()):
                if (table.poison == origin).any():
                    source = self.undefined(func.array, table, table.poison == origin)
                    spread = f"\nThat leaves {output}{list(seen.coordinates)} undefined."
                    return replace(source, explanation=source.explanation + spread)
        return seen

    def wrong(self, array: ir.Array, component: int, table: Table, actual: NDArray[Any]) -> Mask:
        """Where `actual` is not an acceptable value of `table`, which is part of a Func."""
        type_ = array.types[component]
        actual, expected = numbers_in(type_, actual), numbers_in(type_, table.data)
        wrong = differing(actual, expected) & (table.poison == 0)
        if array in self.tolerance.doubtful:
            wrong = wrong & (actual != expected)  # zeros of either sign
        for turn in range(NUDGES if array in self.tolerance.rounded else 0):
            if not wrong.any():
                break
            if turn == len(self._nudged):
                self._nudged.append(self._evaluate(self.tolerance.nudged(turn)))
            other = self._nudged[turn].compute({array: region_of(table.box)})[array][component]
            is_near = is_within_doubt(actual, expected, numbers_in(type_, other.data))
            wrong = wrong & ~is_near & (other.poison == 0)
        return np.asarray(wrong)

    def judge(self, results: Results, who: str, exactly: Results | None = None) -> Fault | None:
        """The wrong values among `results`. `exactly` has the bits wanted, if another run has."""
        for array, tables in self.outputs.items():
            for component, (table, actual) in enumerate(zip(tables, results[array], strict=True)):
                type_, judge = array.types[component], "algorithm"
                wrong = self.wrong(array, component, table, actual)
                actual, expected = numbers_in(type_, actual), numbers_in(type_, table.data)
                if exactly and not wrong.any():
                    expected, judge = numbers_in(type_, exactly[array][component]), "reference"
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
