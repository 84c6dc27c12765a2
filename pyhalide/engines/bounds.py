"""Bounds queries: the regions of its inputs and outputs that a Program touches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pyhalide.engines.shapes import evaluate_size, shape_of, with_answers
from pyhalide.graph import Arguments, Region
from pyhalide.ir import INDEX, Array, BufferArgument, Const, Program, Request, Var

_MOST_ANSWERS = 64


class BoundsQuery:
    """Evaluates `Program.touched` for some arrays, and remembers recent answers."""

    def __init__(self, program: Program, arrays: Sequence[Array]) -> None:
        nothing = (Const(INDEX, 0), Const(INDEX, -1))
        self._boxes = {
            array: program.touched.get(array, (nothing,) * array.dimensions) for array in arrays
        }
        self._ends = [end for box in self._boxes.values() for ends in box for end in ends]
        used = {var for end in self._ends for var in end.vars}
        self.params = [var for var in program.params if var in used]
        self._shapes = {var: part for var, part in _layout(program).items() if var in used}
        self._answers: dict[tuple[object, ...], dict[Array, Region]] = {}

    def __call__(self, arguments: Arguments) -> dict[Array, Region]:
        """`arguments` needs Views only for the inputs whose shapes the answer depends on."""
        shapes = [shape_of(arguments, *part) for part in self._shapes.values()]
        # By repr, since 0.0 == -0.0 and NaN != NaN.
        key = (*shapes, *(repr(arguments.params[var]) for var in self.params))
        answer = self._answers.get(key)
        if answer is None:
            values = {**arguments.params, **dict(zip(self._shapes, shapes, strict=True))}
            answer = self._evaluate(values, arguments)
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            self._answers[key] = answer
        return answer

    def _evaluate(self, values: Mapping[Var, Any], arguments: Arguments) -> dict[Array, Region]:
        bound = Arguments({}, {}, values)
        sizes = (evaluate_size(end, bound) for end in with_answers(self._ends, values, arguments))
        regions = {}
        for array, box in self._boxes.items():
            ends = [(next(sizes), next(sizes)) for _ in box]
            regions[array] = Region(
                tuple(first for first, _ in ends),
                tuple(max(last - first + 1, 0) for first, last in ends),
            )
        return regions


def _layout(program: Program) -> dict[Var, tuple[Array, str, int]]:
    """The array, field and dimension that each Var of a buffer or a request stands for."""
    holders: list[BufferArgument | Request] = [*program.buffers, *program.requests]
    groups = [
        *(
            (holder.array, field, variables)
            for holder in holders
            for field, variables in (("min", holder.mins), ("extent", holder.extents))
        ),
        *((buffer.array, "stride", buffer.strides) for buffer in program.buffers),
    ]
    return {
        var: (array, field, dimension)
        for array, field, variables in groups
        for dimension, var in enumerate(variables)
    }
