"""Calls a Kernel on a caller's arguments, and turns its failures into errors."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from pyhalide._fast import runtime
from pyhalide.engines.buffers import isolate
from pyhalide.engines.kernel import Kernel
from pyhalide.errors import RunError
from pyhalide.graph import Arguments
from pyhalide.ir import Allocate, Memory, Program, Type, Var


class Binding:
    """A Kernel, with all that can be worked out about calling it before the arguments are known."""

    def __init__(self, program: Program, kernel: Kernel) -> None:
        self._kernel = kernel
        params = tuple((var, var.type.is_float) for var in program.params)
        buffers = tuple(
            (
                buffer.array,
                buffer.component,
                len(buffer.mins),
                ord(buffer.memory.type.dtype.kind),
                buffer.memory.type.bytes,
                buffer.is_output,
            )
            for buffer in program.buffers
        )
        requests = tuple((request.array, len(request.mins)) for request in program.requests)
        self._launcher = runtime.Launcher(kernel.entry, kernel.code, params, buffers, requests)

    def run(self, arguments: Arguments) -> int:
        """Fills the outputs, and gives the sum of each thread's peak of allocated bytes."""
        try:
            peak_bytes = self._launcher.launch(arguments, False)
            if peak_bytes is None:
                peak_bytes = self._launcher.launch(isolate(arguments), True)
        except runtime.Failure as failure:
            raise _explain(self._kernel, *failure.args) from None
        assert peak_bytes is not None
        return peak_bytes


def call(kernel: Kernel, symbols: Sequence[Var | Memory], values: Mapping[Any, Any]) -> int:
    """Like `Binding.run`, for a bare statement: each Var has a number, and each Memory an array.

    Nothing is checked, so the arrays must be as large as the statement needs.
    """
    slots = b"".join(
        struct.pack("Q", values[symbol].ctypes.data)
        if isinstance(symbol, Memory)
        else struct.pack(_slot_format(symbol.type), values[symbol])
        for symbol in symbols
    )
    try:
        return runtime.run(kernel.entry, kernel.code, slots)
    except runtime.Failure as failure:
        raise _explain(kernel, *failure.args) from None


def _slot_format(type_: Type) -> str:
    return "d" if type_.is_float else "q" if type_.is_signed else "Q"


def _explain(kernel: Kernel, site: int, slots: bytes) -> RunError:
    if site < 0:
        return RunError("Out of memory: the engine has no room for its own working storage.")
    stmt = kernel.sites[site]
    formats = "".join(_slot_format(value.type) for value in stmt.values)
    if isinstance(stmt, Allocate):
        elements, *values = struct.unpack("q" + formats, slots)
        return RunError(stmt.message.render(elements * stmt.memory.type.bytes, *values))
    return RunError(stmt.message.render(*struct.unpack(formats, slots)))
