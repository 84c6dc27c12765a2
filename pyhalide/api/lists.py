"""What may stand for a list. Halide takes any sequence, generator or view of a dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np

from pyhalide.api.expr import Operand

_NOT_LISTS = (Operand, str, bytes, Mapping, np.ndarray)


def is_collection(value: object) -> bool:
    """Whether it has items that can be read twice. It needs only `__len__` and `__getitem__`."""
    if isinstance(value, (tuple, list)):
        return True
    return not isinstance(value, _NOT_LISTS) and isinstance(value, Sized)


def unpacked(value: Any) -> Any:
    """A new list of its items if it has any, or else the value as it is. An array stays whole."""
    return list(value) if is_collection(value) or isinstance(value, Iterator) else value


def items_of(value: Any) -> list[Any]:
    """The items of a list or of a 1-D array. Anything else is one item."""
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return list(value)
    items = unpacked(value)
    return items if isinstance(items, list) else [value]
