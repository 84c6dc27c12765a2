"""Extern stages: the Actions that lowering calls them by, and those that are written in Python."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.errors import RunError
from pyhalide.graph import Region, View

_MOST_ANSWERS = 4096  # a stage in an inner loop is asked about a new region in each iteration


def exactly(scalar: float) -> Hashable:
    """A scalar as part of a key. A float goes by its bits, since 0.0 == -0.0 and NaN != NaN."""
    return struct.pack("d", scalar) if isinstance(scalar, float) else int(scalar)


@dataclass(frozen=True)
class Needs(ir.Action):
    """The first or last coordinate that a stage reads, in one dimension of one of its arguments.

    It takes the mins of the region to compute, then the extents, and then the scalar arguments.
    Where nothing is read, the first is 0 and the last is -1.
    """

    extern: graph.Extern
    argument: int
    dimension: int
    is_last: bool

    def __call__(self, arguments: graph.Arguments, *values: Any) -> int:
        answers = arguments.notes.setdefault((Needs, self.extern), {})
        key = tuple(map(exactly, values))
        needs = answers.get(key)
        if needs is None:
            if len(answers) >= _MOST_ANSWERS:
                answers.clear()
            needs = answers[key] = self._ask(values)
        region: Region | None = needs[self.argument]
        if region is None or any(extent <= 0 for extent in region.extents):
            return -self.is_last
        return region.mins[self.dimension] + self.is_last * (region.extents[self.dimension] - 1)

    def _ask(self, values: Sequence[Any]) -> Sequence[Region | None]:
        are_arrays = [isinstance(argument, ir.Array) for argument in self.extern.arguments]
        rank = (len(values) - are_arrays.count(False)) // 2
        region = Region(tuple(values[:rank]), tuple(values[rank : 2 * rank]))
        if any(extent <= 0 for extent in region.extents):
            return [None] * len(are_arrays)
        rest = iter(values[2 * rank :])
        scalars = [None if is_array else next(rest) for is_array in are_arrays]
        return self.extern.function.needs(scalars, region)

    def __str__(self) -> str:
        end, array = "last" if self.is_last else "first", self.extern.arguments[self.argument]
        return f"{end}_read[{self.extern.function}, {array}.{self.dimension}]"


@dataclass(frozen=True)
class Compute(ir.Action):
    """Runs the stage that computes `array`.

    It takes a scalar, or else a View of each component, for each argument. Then it takes a View to
    fill for each component of `array`.
    """

    array: ir.Array
    extern: graph.Extern

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        rest = iter(values)
        given = [
            tuple(next(rest) for _ in one.types) if isinstance(one, ir.Array) else next(rest)
            for one in self.extern.arguments
        ]
        outputs = list(rest)
        if outputs[0].data.size:
            self.extern.function.compute(given, outputs)

    def __str__(self) -> str:
        return f"extern[{self.extern.function}]"


@dataclass(frozen=True)
class Signature:
    """What an extern function computes, and from what. A scalar is given by its type."""

    result: ir.Array
    parameters: tuple[ir.Array | ir.Type, ...]

    def fail(self, problem: str, remedy: str) -> NoReturn:
        entry = graph.Entry(location=self.result.location)
        raise RunError(entry.explain(problem, remedy))


@dataclass(frozen=True, eq=False)
class PythonFunction:
    """`function(region, *arguments)` returns the arrays that are computed.

    `reads(region, *scalars)` returns a region for each array argument. A region is a range for each
    dimension. Without `reads`, each is read over the region that is computed.
    """

    signature: Signature
    function: Callable[..., Any] = field(compare=False)
    reads: Callable[..., Any] | None = field(compare=False)

    def __str__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def needs(self, scalars: Sequence[Any], region: Region) -> list[Region | None]:
        parameters = self.signature.parameters
        if self.reads is None:
            return [region if isinstance(one, ir.Array) else None for one in parameters]
        arrays = [one for one in parameters if isinstance(one, ir.Array)]
        numbers = (
            _number(type_, scalar)
            for type_, scalar in zip(parameters, scalars, strict=True)
            if isinstance(type_, ir.Type)
        )
        answer = self.reads(_ranges(region), *numbers)
        if not isinstance(answer, Sequence) or len(answer) != len(arrays):
            self._refuse_reads(answer, arrays)
        for array, ranges in zip(arrays, answer, strict=True):
            if not _is_region(ranges, array.dimensions):
                self._refuse_reads(answer, arrays)
        regions = (Region(tuple(r.start for r in one), tuple(map(len, one))) for one in answer)
        return [next(regions) if isinstance(one, ir.Array) else None for one in parameters]

    def _refuse_reads(self, answer: object, arrays: Sequence[ir.Array]) -> NoReturn:
        wanted = ", ".join(f"{array.dimensions} for {array}" for array in arrays)
        self.signature.fail(
            f"The `reads` of extern stage {self.signature.result} returned {answer!r}.",
            "Return a list with a tuple of ranges for each array argument, with a step of 1 and "
            f"within int32: {wanted}.",
        )

    def compute(self, arguments: Sequence[Any], outputs: Sequence[View]) -> None:
        values = (
            _copies(value) if isinstance(parameter, ir.Array) else _number(parameter, value)
            for parameter, value in zip(self.signature.parameters, arguments, strict=True)
        )
        result = self.function(_ranges(Region(outputs[0].mins, outputs[0].data.shape)), *values)
        results = result if len(outputs) > 1 else (result,)
        if not isinstance(results, (tuple, list)) or len(results) != len(outputs):
            self.signature.fail(
                f"Extern stage {self.signature.result} holds a Tuple of {len(outputs)} values, but "
                f"{self} did not return that many.",
                "Return a tuple with an array for each.",
            )
        for value, output in zip(results, outputs, strict=True):
            self._store(np.asarray(value), output.data.T)

    def _store(self, cells: NDArray[Any], output: NDArray[Any]) -> None:
        subject = f"Extern stage {self.signature.result} needs an array"
        if not np.can_cast(cells.dtype, output.dtype):
            self.signature.fail(
                f"{subject} of {output.dtype}, but {self} returned {cells.dtype}.",
                "Return an array, and convert it with astype().",
            )
        if cells.shape != output.shape:
            self.signature.fail(
                f"{subject} of shape {output.shape}, but {self} returned {cells.shape}.",
                "Return exactly the region that is asked for, with x as the last axis.",
            )
        output[...] = cells


def _ranges(region: Region) -> tuple[range, ...]:
    return tuple(range(low, low + extent) for low, extent in zip(*region, strict=True))


def _is_region(ranges: Any, dimensions: int) -> bool:
    return (
        isinstance(ranges, (tuple, list))
        and len(ranges) == dimensions
        and all(isinstance(one, range) and one.step == 1 for one in ranges)
        and all(ir.INT32.min <= end <= ir.INT32.max for r in ranges for end in (r.start, r.stop))
    )


def _number(type_: ir.Type, scalar: Any) -> float:
    return float(scalar) if type_.is_float else bool(scalar) if type_.is_bool else int(scalar)


def _copies(views: Sequence[View]) -> Any:
    """The function may change or keep these, and an exception's traceback does keep them."""
    arrays = tuple(view.data.T.copy() for view in views)
    return arrays if len(arrays) > 1 else arrays[0]
