"""Private copies of buffers with a margin around them, so that a stray store harms nothing."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.oracle._report import Fault
from pyhalide.reference.storage import Layout, box_of

_MARGIN = 4096  # bytes on each side
_FILLER = 0xA5
_ALIGNMENT = 128


class Fenced:
    """A copy of a View with the same strides and alignment, which a forked process shares.

    If it is not to be `filled`, it holds garbage.
    """

    def __init__(self, array: ir.Array, like: graph.View, *, filled: bool, is_output: bool) -> None:
        self._array, self._is_output, data = array, is_output, like.data
        reaches = [step * max(n - 1, 0) for step, n in zip(data.strides, data.shape, strict=True)]
        size = sum(map(abs, reaches)) + 2 * _MARGIN
        self._bytes = np.frombuffer(mmap.mmap(-1, size), np.uint8)
        self._bytes[...] = _FILLER
        start = _MARGIN - sum(reach for reach in reaches if reach < 0)
        self._start = start - (start - data.ctypes.data) % _ALIGNMENT
        self._like = data
        self.view = graph.View(self._cells(self._bytes), like.mins)
        if filled:
            self.view.data[...] = data
        self._before = self._bytes.copy()

    def _cells(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        return np.ndarray(self._like.shape, self._like.dtype, raw, self._start, self._like.strides)

    def breach(self, who: str) -> Fault | None:
        """A store that has landed outside an output's cells, or anywhere in an input."""
        if self._is_output:
            bits = f"u{self._like.itemsize}"
            self._cells(self._before).view(bits)[...] = self.view.data.view(bits)
        changed = np.flatnonzero(self._bytes != self._before)
        if not changed.size:
            return None
        data, array = self._like, self._array
        strides = [step // data.itemsize for step in data.strides]
        layout = Layout(box_of(self.view.mins, data.shape), strides)
        cell = layout.coordinates((int(changed[0]) - self._start) // data.itemsize)
        where = "outside its buffer" if self._is_output else "though it is an input"
        explanation = f"{who} stores to {array}{list(cell)}, {where}."
        return Fault("out_of_bounds", array.name, cell, array.location, explanation)
