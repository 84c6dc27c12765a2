"""The right answer, which one worker computes for all, and the verdict on a candidate's output."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.engines.executable import Executable
from pyhalide.engines.outputs import crop
from pyhalide.errors import HalideError
from pyhalide.lower import lower
from pyhalide.oracle._answer import label
from pyhalide.oracle._arrays import describe, differing
from pyhalide.oracle._cost import Estimate
from pyhalide.oracle._device_tolerance import DeviceTolerance
from pyhalide.oracle._tolerance import NUDGES, Tolerance, is_within_doubt
from pyhalide.reference.array_ops import numbers_in
from pyhalide.tuning.subject import Subject

_AFFORDABLE = 20.0  # seconds for the algorithm engine, which takes an RDom a point at a time
_MOST_DRIFT = 1e-3  # of an output's mean magnitude

Results = list[NDArray[Any]]  # the requested region of each component of each output


class Answer(NamedTuple):
    results: Results
    engine: str


def right_answer(subject: Subject) -> Answer:
    """The algorithm engine's, or where that would take long, the vm's under the plain schedule."""
    plain = replace(subject.plain, relaxed_floats=False)
    seconds = Estimate(plain, lower(plain, ()), subject.arguments).algorithm
    engine = "algorithm" if seconds <= _AFFORDABLE else "vm"
    return Answer(_computed(subject, plain, engine), engine)


class Judge:
    """It asks for the same bits, except where `check` would allow for rounding.

    How much to allow comes from nudged runs of the definitions, each made once, if it is needed.
    For a sum of a million terms that is enough to hide the loss of half, so it has a limit.
    """

    def __init__(self, subject: Subject, answer: Answer) -> None:
        self._subject, self._expected = subject, answer.results
        self._tolerance = DeviceTolerance if subject.device else Tolerance
        self._nudged: dict[tuple[frozenset[ir.Array], int], Results] = {}

    def objection(self, scheduled: graph.Pipeline) -> str | None:
        """What is wrong with the outputs, which that pipeline has just filled."""
        tolerance, arguments = self._tolerance(scheduled), self._subject.arguments
        slots = [(array, k) for array in scheduled.outputs for k in range(len(array.types))]
        for slot, (array, component) in enumerate(slots):
            type_, region = array.types[component], arguments.requests[array]
            actual = numbers_in(type_, crop(arguments.views[array][component], region).data)
            expected = numbers_in(type_, self._expected[slot])
            wrong = differing(actual, expected)
            if array in tolerance.doubtful:
                wrong = wrong & (actual != expected)  # zeros of either sign
            for turn in range(NUDGES if array in tolerance.rounded else 0):
                if wrong.any():
                    other = numbers_in(type_, self._nudge(tolerance.moved, turn)[slot])
                    wrong = wrong & ~is_within_doubt(actual, expected, other)
            if wrong.any():
                return describe(label(array, component), actual, expected, wrong, region.mins)
            is_fine = type_.is_float and type_.bits >= 32
            if is_fine and array in tolerance.rounded and _has_drifted(actual, expected):
                return (
                    f"{label(array, component)} is off by over {_MOST_DRIFT:.1%} on average. "
                    "Rounding could explain that, but so could a fault."
                )
        return None

    def _nudge(self, moved: set[ir.Array], turn: int) -> Results:
        tolerance = self._tolerance(self._subject.plain)
        tolerance.moved = moved & self._subject.plain.func_of.keys()
        key = frozenset(tolerance.moved), turn
        if key not in self._nudged:
            self._nudged[key] = self._expected
            with suppress(HalideError):  # a nudge took a coordinate outside an input
                self._nudged[key] = _computed(
                    self._subject, _to_run(tolerance.nudged(turn)), "auto"
                )
        return self._nudged[key]


def _has_drifted(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    with np.errstate(all="ignore"):
        off = np.abs(actual - expected)
        known = np.isfinite(off)
        size = np.abs(expected).sum(where=known, dtype=float)
        return bool(off.sum(where=known, dtype=float) > _MOST_DRIFT * size)


def _to_run(nudged: graph.Pipeline) -> graph.Pipeline:
    """Only the algorithm engine runs definitions as they are written."""
    funcs = (
        replace(func, stages=tuple(replace(s, definition=s.written) for s in func.stages))
        for func in nudged.funcs
    )
    return replace(nudged, funcs=tuple(funcs), relaxed_floats=False)


def _computed(subject: Subject, pipeline: graph.Pipeline, engine: str) -> Results:
    arguments = subject.with_other_outputs()
    Executable(pipeline).run(arguments, engine)
    return [
        np.asarray(crop(view, arguments.requests[array]).data, order="F")
        for array in pipeline.outputs
        for view in arguments.views[array]
    ]
