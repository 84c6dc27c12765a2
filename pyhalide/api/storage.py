"""The memory behind a Buffer, with all that a call needs to know about it worked out ahead."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.context import caller, explain
from pyhalide.api.sources import ArraySource
from pyhalide.api.types import VALUE_TYPES
from pyhalide.errors import RunError

_TYPE_OF_DTYPE = {type_.dtype: type_ for type_ in VALUE_TYPES if type_ is not ir.BFLOAT16}


def type_of(data: NDArray[Any]) -> ir.Type:
    if data.dtype not in _TYPE_OF_DTYPE:
        raise ValueError(
            f"Unsupported Buffer type {data.dtype}. Convert the array with astype() to bool, or to "
            "an integer or float of at most 64 bits in this machine's byte order."
        )
    return _TYPE_OF_DTYPE[data.dtype]


def check_region(subject: str, mins: Sequence[int], extents: Sequence[int]) -> None:
    """Coordinates are int32, and so is the one after the last."""
    for dimension, (low, extent) in enumerate(zip(mins, extents, strict=True)):
        if extent < 0:
            problem = f"The extents for {subject} dimension {dimension} is negative ({extent})."
            raise RunError(explain(problem, "Use sizes of zero or more."))
        if low < ir.INT32.min or max(extent, low + extent) > ir.INT32.max:
            problem = (
                f"Dimension {dimension} of {subject} has min {low} and extent {extent}, which "
                "goes beyond the range of int32."
            )
            raise RunError(explain(problem, "Work on it in smaller pieces, nearer to zero."))


class Storage(ArraySource):
    """An array whose axes are in Halide's order. The array object is ours; its memory is shared."""

    def __init__(self, name: str, type_: ir.Type, view: graph.View) -> None:
        super().__init__(name)
        self.type = type_
        self._array: ir.Array | None = None
        self.look_at(*view)

    def look_at(self, data: NDArray[Any], mins: tuple[int, ...]) -> None:
        check_region(f"Buffer {self.name}", mins, data.shape)
        if not data.flags.aligned or any(step % data.itemsize for step in data.strides):
            raise ValueError(
                f"The elements of Buffer {self.name} are not aligned to their size. Pass a copy."
            )
        if any(abs(step) // data.itemsize > ir.INT32.max for step in data.strides):
            raise ValueError(f"A stride of Buffer {self.name} is beyond the range of int32.")
        self.data, self.mins = data, mins
        self.rank = data.ndim
        self.views = (graph.View(data, mins),)
        self.region = graph.Region(mins, data.shape)
        self.is_strided = bool(data.ndim) and data.strides[0] != data.itemsize
        self.why_not_an_output = _why_not_an_output(data)

    @property
    def array(self) -> ir.Array:
        """The symbol that reads of it use. That keeps the rank it had at the first of them."""
        if self._array is None:
            self._array = ir.Array(self.name, (self.type,), self.rank, caller())
        return self._array


def _why_not_an_output(data: NDArray[Any]) -> str:
    if not data.flags.writeable:
        return "is read-only"
    span = data.itemsize
    for step, extent in sorted(zip(map(abs, data.strides), data.shape, strict=True)):
        if data.size and extent > 1 and step < span:
            return "has strides that make its elements overlap"
        span += step * (extent - 1)
    return ""


def allocate(type_: ir.Type, extents: Sequence[int], order: Sequence[int]) -> NDArray[Any]:
    """Zeros, with the dimensions laid out in `order`, innermost first."""
    check_region("a new Buffer", [0] * len(extents), extents)
    try:
        data = np.zeros([extents[dimension] for dimension in order], type_.dtype, order="F")
    except (MemoryError, ValueError) as error:
        problem = f"Out of memory: can't allocate a Buffer of {type_} with sizes {list(extents)}."
        raise RunError(explain(problem, "Work on it in smaller pieces.")) from error
    return data.transpose([list(order).index(dimension) for dimension in range(len(extents))])
