"""The contents and layout of a Buffer, as source."""

from __future__ import annotations

import base64
import textwrap
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.strategies._spelling import digits, quoted

# These use no builtins, since a Func called sum or max hides one.
_NEW_BUFFER = '''\
def {}(name, dtype, dims, values=0):
    """A Buffer with a (min, extent, stride) for each dimension. In `values`, x varies fastest."""
    mins, extents, strides = np.array(dims, "q").reshape(-1, 3).T
    steps = strides * np.dtype(dtype).itemsize
    reaches = steps * np.maximum(extents - 1, 0)
    memory, below = np.zeros(np.abs(reaches).sum() + 136, "B"), -reaches[reaches < 0].sum()
    first = below + -(memory.ctypes.data + below) % 128
    array = np.ndarray(extents[::-1], dtype, memory, first, steps[::-1])
    array[...] = np.resize(np.array(values, dtype), array.shape)
    buffer = hl.Buffer(array, name)
    buffer.set_min(mins.tolist())
    return buffer
'''
_UNPACKED = """\
def {}(dtype, text):
    import base64
    import zlib

    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<" + dtype)
"""
_AS_BFLOAT = '''\
def {}(bits):
    """NumPy has no bfloat16, so a pipeline makes this Buffer from one of uint16."""
    dims = [bits.dim(d) for d in range(bits.dimensions())]
    buffer, copy = hl.Buffer(hl.BFloat(16), [dim.extent() for dim in dims], bits.name()), hl.Func()
    buffer.set_min([dim.min() for dim in dims])
    copy[hl._] = hl.reinterpret(hl.BFloat(16), bits[hl._])
    copy.realize(buffer)
    return buffer
'''
HELPERS = {"new_buffer": _NEW_BUFFER, "unpacked": _UNPACKED, "as_bfloat": _AS_BFLOAT}

_MOST_LISTED = 256  # elements; more are packed
_WIDTH = 96


def dtype_code(type_: ir.Type) -> str:
    """Halide does not take NumPy's usual code for uint64."""
    return {"L": "Q", "l": "q"}.get(type_.dtype.char, type_.dtype.char)


def dims_of(view: graph.View) -> list[tuple[int, int, int]]:
    data, mins = view
    strides = (step // data.itemsize for step in data.strides)
    return list(zip(mins, data.shape, strides, strict=True))


class Buffers:
    """`names` has a variable for each of the HELPERS, and `helpers` defines those that are used."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        self.helpers: dict[str, str] = {}

    def _use(self, helper: str) -> str:
        self.helpers[helper] = HELPERS[helper].format(self._names[helper])
        return self._names[helper]

    def making(self, name: str, type_: ir.Type, view: graph.View) -> str:
        """An expression for a Buffer with the same elements, mins and strides."""
        code = quoted(dtype_code(type_))
        text = f"{self._use('new_buffer')}({quoted(name)}, {code}, {dims_of(view)}"
        flat = view.data.ravel("F")
        if flat.view(np.uint8).any():
            text += f", {_listed(type_, flat) or self._packed(code, flat)}"
        return f"{self._use('as_bfloat')}({text}))" if type_ is ir.BFLOAT16 else f"{text})"

    def _packed(self, code: str, flat: NDArray[Any]) -> str:
        raw = flat.astype(flat.dtype.newbyteorder("<"), copy=False).tobytes()
        text = base64.b64encode(zlib.compress(raw)).decode()
        rows = "".join(f"{text[at : at + _WIDTH]}\n" for at in range(0, len(text), _WIDTH))
        return f'{self._use("unpacked")}({code}, """\n{rows}""")'


def _listed(type_: ir.Type, flat: NDArray[Any]) -> str:
    """A list of the elements, if they are few and each has a number that gives its bits."""
    if flat.size > _MOST_LISTED or np.isnan(flat).any():
        return ""
    type_ = ir.UINT16 if type_ is ir.BFLOAT16 else type_
    text = ", ".join(digits(type_, number) for number in flat.tolist())
    if len(text) <= _WIDTH // 3:
        return f"[{text}]"
    rows = textwrap.wrap(text, _WIDTH, break_on_hyphens=False)
    return "".join(["[\n", *(f"    {row}\n" for row in rows), "]"])
