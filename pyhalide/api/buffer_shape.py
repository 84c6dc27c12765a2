"""The shape of a Buffer, and the ways to change it. None of them copies or moves an element."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from pyhalide._exchange import Exporter
from pyhalide.api.context import default_name, refuse
from pyhalide.api.lists import unpacked
from pyhalide.api.storage import Storage
from pyhalide.api.variables import Range

_Self = TypeVar("_Self", bound="Shaped")
_Rect = Sequence[Sequence[int]]


@dataclass(frozen=True, repr=False)
class BufferDimension:
    """The shape of one dimension of a Buffer."""

    _min: int
    _extent: int
    _stride: int

    def min(self) -> int:
        """The first coordinate."""
        return self._min

    def extent(self) -> int:
        """The number of coordinates."""
        return self._extent

    def stride(self) -> int:
        """The distance in memory between neighbours, in elements."""
        return self._stride

    def max(self) -> int:
        """The last coordinate."""
        return self._min + self._extent - 1

    def __repr__(self) -> str:
        return f"<halide.BufferDimension [{self._min},{self._extent},{self._stride}]>"


def ints(values: Sequence[int]) -> tuple[int, ...]:
    if isinstance(values, (int, np.integer)):
        raise TypeError(f"Expected a list of ints, x first, not {values}. Put them in brackets.")
    return tuple(map(operator.index, values))


def check_permutation(order: Sequence[int], rank: int) -> None:
    if sorted(order) != list(range(rank)):
        refuse(f"{list(order)} is not an order of {rank} dimensions.", "List each of them once.")


def _list_form(method: str, first: Any, rest: Sequence[int | None], keyword: Any) -> Any:
    """The one list that a method was given, or None if it was given all of its ints."""
    if keyword is None and first is not None and None not in rest:
        return None
    given = unpacked(first if keyword is None else keyword)
    is_alone = all(value is None for value in rest) and (first is None or keyword is None)
    if not is_alone or not isinstance(given, (list, np.ndarray)):
        raise TypeError(f"{method}() takes {len(rest) + 1} ints, or one list.")
    return given


class Shaped(Exporter):
    """What a Buffer knows of its coordinates."""

    __slots__ = ("__weakref__", "_held")
    _held: Storage | None

    @property
    def _storage(self) -> Storage:
        return self._held or refuse("Undefined buffer: it has no shape.", "Make it from an array.")

    def _ranges(self) -> list[Range]:
        return [Range(low, extent) for low, extent in zip(*self._storage.region, strict=True)]

    def dimensions(self) -> int:
        """How many dimensions it has."""
        return self._storage.rank

    def number_of_elements(self) -> int:
        """The product of its extents."""
        return int(self._storage.data.size)

    def size_in_bytes(self) -> int:
        """The span from its lowest address to its highest."""
        storage = self._storage
        sides = zip(storage.region.extents, storage.strides, strict=True)
        span = 1 + sum((extent - 1) * abs(stride) for extent, stride in sides)
        return span * storage.type.bytes if storage.data.size else 0

    def _dimension(self, dimension: int) -> int:
        if not 0 <= operator.index(dimension) < self.dimensions():
            refuse(
                f"Buffer {self._storage.name} has no dimension {dimension}.",
                f"It has {self.dimensions()}, counted from 0.",
            )
        return int(dimension)

    def dim(self, dimension: int) -> BufferDimension:
        """The shape of one dimension. Dimension 0 is x, which is NumPy's last axis."""
        d, storage = self._dimension(dimension), self._storage
        return BufferDimension(storage.mins[d], storage.data.shape[d], storage.strides[d])

    def _extent_or_one(self, dimension: int) -> int:
        return self.dim(dimension).extent() if dimension < self.dimensions() else 1

    def width(self) -> int:
        """The extent of dimension 0, or 1 if there is none."""
        return self._extent_or_one(0)

    def height(self) -> int:
        """The extent of dimension 1, or 1 if there is none."""
        return self._extent_or_one(1)

    def channels(self) -> int:
        """The extent of dimension 2, or 1 if there is none."""
        return self._extent_or_one(2)

    def left(self) -> int:
        """The first coordinate of dimension 0."""
        return self.dim(0).min()

    def right(self) -> int:
        """The last coordinate of dimension 0."""
        return self.dim(0).max()

    def top(self) -> int:
        """The first coordinate of dimension 1."""
        return self.dim(1).min()

    def bottom(self) -> int:
        """The last coordinate of dimension 1."""
        return self.dim(1).max()

    def contains(self, coords: Sequence[int]) -> bool:
        """Whether these coordinates lie within its first dimensions."""
        coords = ints(coords)
        if len(coords) > self.dimensions():
            raise ValueError("Too many arguments")
        return all(self.dim(d).min() <= at <= self.dim(d).max() for d, at in enumerate(coords))

    def set_min(self, mins: Sequence[int]) -> None:
        """Moves its first element to these coordinates."""
        storage, mins = self._storage, ints(mins)
        if len(mins) > storage.rank:
            raise ValueError("Too many arguments")
        storage.reshape(storage.data, mins + storage.mins[len(mins) :], storage.strides)

    @overload
    def translate(self, dimension: int, dx: int) -> None: ...
    @overload
    def translate(self, delta: Sequence[int], /) -> None: ...
    @overload
    def translate(self, *, delta: Sequence[int]) -> None: ...
    def translate(self, dimension: Any = None, dx: Any = None, *, delta: Any = None) -> None:
        """Shifts its coordinates: by `dx` in one dimension, or by a list of offsets."""
        delta = _list_form("translate", dimension, [dx], delta)
        if delta is None:
            delta = [0] * self._dimension(dimension) + [dx]
        self.set_min([self.dim(d).min() + offset for d, offset in enumerate(delta)])

    @overload
    def crop(self, dimension: int, min: int, extent: int) -> None: ...
    @overload
    def crop(self, rect: _Rect, /) -> None: ...
    @overload
    def crop(self, *, rect: _Rect) -> None: ...
    def crop(
        self, dimension: Any = None, min: Any = None, extent: Any = None, *, rect: Any = None
    ) -> None:
        """Keeps `extent` elements from `min` in one dimension, or a list of such pairs."""
        rect = _list_form("crop", dimension, [min, extent], rect)
        storage = self._storage
        data, mins = storage.data, list(storage.mins)
        for d, side in [(dimension, (min, extent))] if rect is None else enumerate(rect):
            old, (low, count) = self.dim(d), ints(side)
            if not old.min() <= low <= low + count <= old.max() + 1:
                refuse(
                    f"Can't crop dimension {d} of Buffer {storage.name} to min {low} and extent "
                    f"{count}.",
                    f"Stay within [{old.min()}, {old.max()}].",
                )
            start, mins[d] = low - old.min(), low
            data = data[(slice(None),) * d + (slice(start, start + count),)]
        storage.reshape(data, mins, storage.strides)

    @overload
    def transpose(self, d1: int, d2: int) -> None: ...
    @overload
    def transpose(self, order: Sequence[int], /) -> None: ...
    @overload
    def transpose(self, *, order: Sequence[int]) -> None: ...
    def transpose(self, d1: Any = None, d2: Any = None, *, order: Any = None) -> None:
        """Swaps two dimensions, or moves each dimension d to `order[d]`, unlike NumPy."""
        storage, order = self._storage, _list_form("transpose", d1, [d2], order)
        if order is None:
            order = list(range(storage.rank))
            order[self._dimension(d1)], order[self._dimension(d2)] = d2, d1
        check_permutation(order, storage.rank)
        axes = [ints(order).index(d) for d in range(storage.rank)]
        mins, strides = ([row[d] for d in axes] for row in (storage.mins, storage.strides))
        storage.reshape(storage.data.transpose(axes), mins, strides)

    def slice(self, dimension: int, pos: int | None = None) -> None:
        """Drops a dimension, keeping the elements at `pos` in it, or else at its min."""
        self.crop(dimension, self.dim(dimension).min() if pos is None else pos, 1)
        storage, d = self._storage, dimension
        mins, strides = (row[:d] + row[d + 1 :] for row in (storage.mins, storage.strides))
        storage.reshape(storage.data.squeeze(d), mins, strides)

    def embed(self, dimension: int, pos: int = 0) -> None:
        """Adds a dimension that has the one coordinate `pos`."""
        storage = self._storage
        d = storage.rank if dimension == storage.rank else self._dimension(dimension)
        mins, strides = list(storage.mins), list(storage.strides)
        mins.insert(d, operator.index(pos))
        strides.insert(d, strides[-1] * storage.data.shape[-1] if strides else 1)
        storage.reshape(np.expand_dims(storage.data, d), mins, strides)

    def add_dimension(self) -> None:
        """Adds a last dimension that has the one coordinate 0."""
        self.embed(self.dimensions())

    def _changed(self: _Self, method: str, *args: Any, **keywords: Any) -> _Self:
        """Another Buffer over the same memory, after an in-place change to its shape."""
        result = Exporter.__new__(type(self))
        result._held = self._storage.alias(default_name("b"))
        getattr(result, method)(*args, **keywords)
        return result

    @overload
    def translated(self: _Self, dimension: int, dx: int) -> _Self: ...
    @overload
    def translated(self: _Self, delta: Sequence[int], /) -> _Self: ...
    @overload
    def translated(self: _Self, *, delta: Sequence[int]) -> _Self: ...
    def translated(
        self: _Self, dimension: Any = None, dx: Any = None, *, delta: Any = None
    ) -> _Self:
        """A view of it, as `translate` would leave it."""
        return self._changed("translate", dimension, dx, delta=delta)

    @overload
    def cropped(self: _Self, dimension: int, min: int, extent: int) -> _Self: ...
    @overload
    def cropped(self: _Self, rect: _Rect, /) -> _Self: ...
    @overload
    def cropped(self: _Self, *, rect: _Rect) -> _Self: ...
    def cropped(
        self: _Self, dimension: Any = None, min: Any = None, extent: Any = None, *, rect: Any = None
    ) -> _Self:
        """A view of it, as `crop` would leave it."""
        return self._changed("crop", dimension, min, extent, rect=rect)

    @overload
    def transposed(self: _Self, d1: int, d2: int) -> _Self: ...
    @overload
    def transposed(self: _Self, order: Sequence[int], /) -> _Self: ...
    @overload
    def transposed(self: _Self, *, order: Sequence[int]) -> _Self: ...
    def transposed(self: _Self, d1: Any = None, d2: Any = None, *, order: Any = None) -> _Self:
        """A view of it, as `transpose` would leave it."""
        return self._changed("transpose", d1, d2, order=order)

    def sliced(self: _Self, dimension: int, pos: int | None = None) -> _Self:
        """A view of it, as `slice` would leave it."""
        return self._changed("slice", dimension, pos)

    def embedded(self: _Self, dimension: int, pos: int = 0) -> _Self:
        """A view of it, as `embed` would leave it."""
        return self._changed("embed", dimension, pos)

    def reverse_axes(self: _Self) -> _Self:
        """A view of it with the dimensions in the opposite order."""
        return self.transposed(list(reversed(range(self.dimensions()))))
