"""Arrays that the engines make for a caller: new outputs, and copies of inputs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide.errors import RunError
from pyhalide.graph import Arguments, View
from pyhalide.ir import Array

_ALIGNMENT = 128


def allocate(
    array: Array, dtype: np.dtype[Any], extents: Sequence[int], strides: Sequence[int]
) -> NDArray[Any]:
    """Room for one component of `array`, aligned and not initialised. Strides count elements."""
    steps = [stride * dtype.itemsize for stride in strides]
    below = above = 0
    for extent, step in zip(extents, steps, strict=True):
        if extent > 0 and step < 0:
            below -= (extent - 1) * step
        elif extent > 0:
            above += (extent - 1) * step
    size = below + above + dtype.itemsize if all(extents) else 0
    try:
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        offset = -raw.ctypes.data % _ALIGNMENT + (below if size else 0)
        return np.ndarray(extents, dtype, raw, offset, steps)
    except (MemoryError, ValueError, OverflowError):  # NumPy's ways of saying "too large"
        raise RunError(
            f"Out of memory: could not allocate {size} bytes for {array}, whose extents are "
            f"{list(extents)}."
        ) from None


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
    """Keeps the strides, since a pipeline can read or demand them."""
    data = view.data
    copy = allocate(array, data.dtype, data.shape, [step // data.itemsize for step in data.strides])
    copy[...] = data
    return View(copy, view.mins)
