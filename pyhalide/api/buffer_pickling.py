"""Pickles a Buffer's elements with their strides and alignment, which a pipeline may demand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from pyhalide import ir
from pyhalide.api.storage import Storage, dense_strides, zeros

_MOST_ALIGNMENT = 4096
_MOST_SPREAD = 8  # a tile of a large image must not bring room for the whole image


class Elements:
    """Loads as the `data` of a Storage."""

    def __init__(self, storage: Storage) -> None:
        self._type, self._data = storage.type, storage.data

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._data
        strides = [step // data.itemsize for step in data.strides]
        distinct = _distinct(data, strides)
        span = sum(abs(stride) * (n - 1) for stride, n in zip(strides, data.shape, strict=True))
        if data.size and span > _MOST_SPREAD * distinct.size:
            order = sorted(range(data.ndim), key=lambda d: abs(strides[d]))
            packed = dense_strides(distinct.shape, order)
            strides = [old and new for old, new in zip(strides, packed, strict=True)]
        alignment = math.gcd(data.ctypes.data, _MOST_ALIGNMENT)
        return _laid_out, (distinct, self._type, data.shape, strides, alignment)


def _distinct(data: NDArray[Any], strides: Sequence[int]) -> NDArray[Any]:
    """A dimension of stride 0 has only one element to save."""
    return data[(*(slice(None if stride else 1) for stride in strides), ...)]


def _laid_out(
    elements: NDArray[Any],
    type_: ir.Type,
    extents: Sequence[int],
    strides: Sequence[int],
    alignment: int,
) -> NDArray[Any]:
    data = zeros(type_, extents, strides, alignment)
    _distinct(data, strides)[...] = elements
    return data
