"""Runs a Kernel that was made from a bare statement, or written by hand."""

import struct

from pyhalide._fast import runtime
from pyhalide.engines.binding import explain
from pyhalide.engines.kernel import slot_format
from pyhalide.ir import Memory


def call(kernel, symbols, values):
    """Each Var has a number, and each Memory an array, which must be large enough."""
    slots = b"".join(
        struct.pack(slot_format(x), values[x].ctypes.data if isinstance(x, Memory) else values[x])
        for x in symbols
    )
    try:
        return runtime.run(kernel.entry, kernel.code, slots)
    except runtime.Failure as failure:
        raise explain(kernel, failure) from None
