"""The Python side of an Invoke or a Query in fast code: from Slots to an Action's arguments."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from pyhalide._fast import runtime
from pyhalide.codegen.halves import original
from pyhalide.codegen.sites import passed
from pyhalide.engines.kernel import slot_format
from pyhalide.graph import Arguments, View
from pyhalide.ir import BufferArgument, Invoke, Query, Span


class Caller:
    """Calls the Action of one site."""

    def __init__(self, site: Invoke | Query, buffers: Sequence[BufferArgument]) -> None:
        self._site = site
        self._unpack = struct.Struct("".join(map(slot_format, passed(site)))).unpack
        self._buffers = {buffer.memory: buffer for buffer in buffers}
        self._has_spans = any(isinstance(arg, Span) for arg in site.args)

    def __call__(self, arguments: Arguments, slots: bytes) -> int:
        site = self._site
        values: Sequence[Any] = self._unpack(slots)
        if self._has_spans:
            parts = iter(values)
            values = [
                self._view(arg, parts, arguments) if isinstance(arg, Span) else next(parts)
                for arg in site.args
            ]
        answer = site.action(arguments, *values)
        return answer or 0 if isinstance(site, Query) else 0

    def _view(self, span: Span, parts: Iterator[int], arguments: Arguments) -> View:
        """The array keeps its memory alive, and NumPy checks that it lies within it."""
        address, offset = islice(parts, 2)
        mins, extents, strides = (tuple(islice(parts, len(span.mins))) for _ in range(3))
        memory = original(span.memory)
        dtype, shape = memory.type.dtype, [max(extent, 0) for extent in extents]
        if all(shape):
            if buffer := self._buffers.get(memory):
                whole = arguments.views[buffer.array][buffer.component].data
                loan = runtime.lend_array(whole, not buffer.is_output)
            else:
                loan = runtime.lend_scratch(address)
            steps = [stride * dtype.itemsize for stride in strides]
            start = loan.origin + offset * dtype.itemsize
            data = np.ndarray(shape, dtype, memoryview(loan), start, steps)
        else:
            data = np.empty(shape, dtype)
        data.flags.writeable = span.writes
        return View(data, mins)
