"""Sharing memory with other libraries' arrays, by the buffer protocol or DLPack.

NumPy's own `from_dlpack` would not do. It has no bfloat16, and unless both it and the other library
are recent, what it gives is read-only.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pyhalide import _exchange, ir
from pyhalide.api.storage import type_of
from pyhalide.api.types import VALUE_TYPES


class _HasBufferProtocol(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class _HasDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


AnyArray = _HasBufferProtocol | _HasDLPack

_NUMPYS = (np.ndarray, np.generic)

# DLPack's numbers for kinds of device and of element.
CPU = 1
_IN_HOST_MEMORY = {CPU, 3, 11}  # the others are memory that CUDA or ROCm has pinned
_CODES = {ir.TypeCode.INT: 0, ir.TypeCode.UINT: 1, ir.TypeCode.FLOAT: 2, ir.TypeCode.BFLOAT: 4}
_BOOL_CODE = 6


def _code_of(type_: ir.Type) -> int:
    return _BOOL_CODE if type_.is_bool else _CODES[type_.code]


_TYPES = {(_code_of(type_), 8 * type_.bytes, 1): type_ for type_ in VALUE_TYPES}


def is_array(value: object) -> bool:
    """A Buffer is one, and a NumPy scalar is not."""
    is_shared = _exchange.has_buffer_protocol(value) or hasattr(value, "__dlpack__")
    return is_shared and not isinstance(value, np.generic)


def elements_of(array: Any) -> tuple[NDArray[Any], ir.Type]:
    """A NumPy array over the same memory, which it keeps alive. bfloat16 comes as its bits."""
    try:
        data = np.asarray(array if isinstance(array, _NUMPYS) else memoryview(array))
    except (TypeError, BufferError):
        if not hasattr(array, "__dlpack__"):
            raise
        return _from_dlpack(array)
    return data, type_of(data)


def _from_dlpack(array: Any) -> tuple[NDArray[Any], ir.Type]:
    try:
        capsule = array.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # the standard's way to find that a library predates those arguments
        capsule = array.__dlpack__()
    device, element, (address, is_read_only), shape, strides = _exchange.describe(capsule)
    subject, type_ = f"This {type(array).__name__}", _TYPES.get(element)
    if device not in _IN_HOST_MEMORY:
        raise ValueError(f"{subject} is on a device. Copy it to the host, as .cpu() does.")
    if type_ is None:
        raise ValueError(
            f"Unsupported Buffer type {getattr(array, 'dtype', element)}. Convert the array to "
            "bool, to an integer of 8 to 64 bits, or to a float of 16 to 64."
        )
    if hasattr(array, "is_neg") and array.is_neg():  # PyTorch exports it without a word
        raise ValueError(f"{subject} holds its values negated. Call resolve_neg() on it.")
    if 0 in shape:
        return np.empty(shape, type_.dtype), type_
    if not address:
        raise ValueError(f"{subject} has a shape but no memory.")
    interface = {
        "version": 3,
        "data": (address, is_read_only),
        "typestr": type_.dtype.str,
        "shape": shape,
        "strides": strides and tuple(stride * type_.bytes for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=capsule)), type_


def to_dlpack(data: NDArray[Any], type_: ir.Type, options: dict[str, Any]) -> Any:
    """NumPy exports the bits, which are then given their true type."""
    capsule = data.view(f"u{type_.bytes}").__dlpack__(**options)
    _exchange.set_type_code(capsule, _code_of(type_))
    return capsule
