"""Arrays that the engines make for a caller: new outputs, and copies of inputs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from ctypes import addressof, c_char
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide.errors import RunError
from pyhalide.graph import Arguments, View
from pyhalide.ir import Array

_ALIGNMENT = 128
_BYTE = np.dtype(np.uint8)


class Blueprint(NamedTuple):
    """How to allocate one component of `array`. It reaches `below` bytes before element 0."""

    array: Array
    dtype: np.dtype[Any]
    extents: Sequence[int]
    steps: Sequence[int]  # in bytes
    size: int
    below: int

    @staticmethod
    def of(
        array: Array, dtype: np.dtype[Any], extents: Sequence[int], steps: Sequence[int]
    ) -> Blueprint:
        if not all(extents):
            return Blueprint(array, dtype, extents, steps, 0, 0)
        reaches = [(extent - 1) * step for extent, step in zip(extents, steps, strict=True)]
        size, below = sum(map(abs, reaches)) + dtype.itemsize, -sum(min(r, 0) for r in reaches)
        return Blueprint(array, dtype, extents, steps, size, below)

    @staticmethod
    def like(array: Array, data: NDArray[Any]) -> Blueprint:
        """It keeps the strides, since a pipeline can read or demand them."""
        return Blueprint.of(array, data.dtype, data.shape, data.strides)

    def build(self) -> NDArray[Any]:
        """New memory, aligned and not initialised."""
        array, dtype, extents, steps, size, below = self
        try:
            raw = np.empty(size + _ALIGNMENT, _BYTE)
            address = addressof(c_char.from_buffer(raw))  # type: ignore[arg-type]
            return np.ndarray(extents, dtype, raw, -address % _ALIGNMENT + below, steps)
        except (MemoryError, ValueError, OverflowError):  # NumPy's ways of saying "too large"
            raise RunError(
                f"Out of memory: could not allocate {size} bytes for {array}, whose extents are "
                f"{list(extents)}."
            ) from None


def allocate(
    array: Array, dtype: np.dtype[Any], extents: Sequence[int], strides: Sequence[int]
) -> NDArray[Any]:
    """Room for one component of `array`. Strides count elements."""
    return Blueprint.of(array, dtype, extents, [s * dtype.itemsize for s in strides]).build()


def isolate(arguments: Arguments) -> Arguments:
    """The same arguments, but with a copy of each input that may overlap an output.

    So a pipeline that runs in place reads its inputs as they were before it started.
    """
    outputs = [
        (array, view.data) for array in arguments.requests for view in arguments.views[array]
    ]
    for (array, data), (other, other_data) in itertools.combinations(outputs, 2):
        if np.shares_memory(data, other_data):
            which = f"{array} and {other}" if array is not other else f"two components of {array}"
            raise RunError(f"The output buffers for {which} overlap. Give each its own memory.")
    copies = {
        array: (_copy(array, view),)
        for array, (view, *_) in arguments.views.items()
        if array not in arguments.requests
        and any(np.may_share_memory(view.data, data) for _, data in outputs)
    }
    return replace(arguments, views={**arguments.views, **copies})


def _copy(array: Array, view: View) -> View:
    copy = Blueprint.like(array, view.data).build()
    copy[...] = view.data
    return View(copy, view.mins)
