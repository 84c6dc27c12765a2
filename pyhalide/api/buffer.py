"""Buffer: a NumPy array with coordinates."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pyhalide import graph, ir
from pyhalide.api.context import checked_name, default_name, expect, refuse
from pyhalide.api.expr import Operand, number_of
from pyhalide.api.references import read_input, subscripts_of
from pyhalide.api.storage import Storage, allocate, type_of
from pyhalide.api.types import Type, public_type, value_type
from pyhalide.api.variables import Range


@dataclass(frozen=True)
class BufferDimension:
    """The shape of one dimension of a Buffer. The stride counts elements."""

    _min: int
    _extent: int
    _stride: int

    def min(self) -> int:
        return self._min

    def extent(self) -> int:
        return self._extent

    def stride(self) -> int:
        return self._stride

    def max(self) -> int:
        return self._min + self._extent - 1


def _ints(values: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


def _name(name: str) -> str:
    return checked_name(name) or default_name("b")


def _over_array(buffer: Any, name: str = "", reverse_axes: bool = True) -> Storage:
    if not isinstance(buffer, (np.ndarray, np.generic)):
        try:
            buffer = memoryview(buffer)
        except TypeError:
            raise TypeError(
                f"A Buffer is made from an array, or a Type and sizes, not {type(buffer).__name__}."
            ) from None
    data = np.asarray(buffer)
    view = graph.View(data.T if reverse_axes else data.view(), (0,) * data.ndim)
    return Storage(_name(name), type_of(data), view)


def _allocated(
    type: Type, sizes: Sequence[int], storage_order: Any = None, name: str = ""
) -> Storage:
    if isinstance(storage_order, str):
        storage_order, name = None, storage_order
    element, extents = value_type(type), _ints(sizes)
    order = range(len(extents)) if storage_order is None else _ints(storage_order)
    _check_permutation(order, len(extents))
    view = graph.View(allocate(element, extents, order), (0,) * len(extents))
    return Storage(_name(name), element, view)


def _check_permutation(order: Sequence[int], rank: int) -> None:
    if sorted(order) != list(range(rank)):
        refuse(f"{list(order)} is not an order of {rank} dimensions.", "List each of them once.")


class Buffer:
    """`Buffer(array)` shares the array's memory and reverses its axes, so that x comes first.

    `Buffer(type, sizes)` allocates. `np.asarray(buffer)` gives the array back, without copying.
    """

    __slots__ = ("__weakref__", "_held")
    __iter__ = None  # indexing is by coordinate, and would never end
    _held: Storage | None

    def __init__(self, *args: Any, **keywords: Any) -> None:
        if "type" in keywords or (args and isinstance(args[0], Type)):
            self._held = _allocated(*args, **keywords)
        elif args and isinstance(args[0], Buffer):
            whole = len(args) == 1 and not keywords
            self._held = (
                args[0]._held if whole else _over_array(np.asarray(args[0]), *args[1:], **keywords)
            )
        else:
            self._held = _over_array(*args, **keywords) if args or keywords else None

    @staticmethod
    def make_scalar(type: Type, name: str = "") -> Buffer:
        return Buffer(type, [], name)

    @staticmethod
    def make_interleaved(
        type: Type, width: int, height: int, channels: int, name: str = ""
    ) -> Buffer:
        return Buffer(type, [width, height, channels], [2, 0, 1], name)

    @staticmethod
    def make_with_shape_of(src: Buffer, name: str = "") -> Buffer:
        old = expect(Buffer, src)._storage
        return buffer_over(_name(name), old.type, graph.View(np.zeros_like(old.data), old.mins))

    @property
    def _storage(self) -> Storage:
        return self._held or refuse("This Buffer is undefined.", "Make it from an array.")

    def _ranges(self) -> list[Range]:
        return [Range(low, extent) for low, extent in zip(*self._storage.region, strict=True)]

    def defined(self) -> bool:
        return self._held is not None

    def same_as(self, other: Buffer) -> bool:
        return self._held is expect(Buffer, other)._held

    def name(self) -> str:
        return self._storage.name

    def set_name(self, name: str) -> None:
        self._storage.name = checked_name(name)

    def type(self) -> Type:
        return public_type(self._storage.type)

    def dimensions(self) -> int:
        return self._storage.rank

    def number_of_elements(self) -> int:
        return int(self._storage.data.size)

    def size_in_bytes(self) -> int:
        """The span from its lowest address to its highest."""
        data = self._storage.data
        steps = zip(data.shape, data.strides, strict=True)
        return int(data.size and data.itemsize + sum((n - 1) * abs(step) for n, step in steps))

    def _dimension(self, dimension: int) -> int:
        if not 0 <= operator.index(dimension) < self.dimensions():
            refuse(
                f"Buffer {self.name()} has no dimension {dimension}.",
                f"It has {self.dimensions()}, counted from 0.",
            )
        return int(dimension)

    def dim(self, dimension: int) -> BufferDimension:
        d, data = self._dimension(dimension), self._storage.data
        return BufferDimension(
            self._storage.mins[d], data.shape[d], data.strides[d] // data.itemsize
        )

    def _extent_or_one(self, dimension: int) -> int:
        return self.dim(dimension).extent() if dimension < self.dimensions() else 1

    def width(self) -> int:
        return self._extent_or_one(0)

    def height(self) -> int:
        return self._extent_or_one(1)

    def channels(self) -> int:
        return self._extent_or_one(2)

    def left(self) -> int:
        return self.dim(0).min()

    def right(self) -> int:
        return self.dim(0).max()

    def top(self) -> int:
        return self.dim(1).min()

    def bottom(self) -> int:
        return self.dim(1).max()

    def contains(self, coords: Sequence[int]) -> bool:
        if len(coords) > self.dimensions():
            raise ValueError("Too many arguments")
        return all(self.dim(d).min() <= at <= self.dim(d).max() for d, at in enumerate(coords))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._storage.type is ir.BFLOAT16:
            raise ValueError("NumPy has no bfloat16. Cast to float32 in the pipeline.")
        data = self._storage.data.T
        converted = data.astype(data.dtype if dtype is None else dtype, copy=bool(copy))
        if copy is False and converted is not data:
            raise ValueError(f"Can't view a Buffer of {self.type()} as {dtype} without a copy.")
        return converted

    def __buffer__(self, flags: int) -> memoryview:
        return self.__array__().data

    def _index(self, coordinates: Sequence[int]) -> tuple[int, ...]:
        storage = self._storage
        if len(coordinates) != storage.rank:
            raise ValueError("Incorrect number of dimensions.")
        sides = list(zip(_ints(coordinates), *storage.region, strict=True))
        for d, (at, low, extent) in enumerate(sides):
            if not low <= at < low + extent:
                raise IndexError(
                    f"index {at} is out of bounds for axis {d} with min={low}, extent={extent}"
                )
        return tuple(at - low for at, low, _ in sides)

    def __getitem__(self, key: Any) -> Any:
        """Ints give the element's value, and Exprs an Expr that reads it when the pipeline runs."""
        subscripts = subscripts_of(key)
        if any(isinstance(subscript, Operand) for subscript in subscripts):
            return read_input(self._storage, subscripts, "Buffer")
        element = self._storage.data[self._index(subscripts)]
        if self._storage.type is ir.BFLOAT16:
            element = np.uint32(int(element) << 16).view(np.float32)
        return element.item()

    def __setitem__(self, key: Any, value: float) -> None:
        self._storage.data[self._index(subscripts_of(key))] = self._element(value)

    def _element(self, value: object) -> float:
        number, type_ = number_of(value), self._storage.type
        if number is None:
            raise TypeError(f"An element of a Buffer is a number, not {type(value).__name__}.")
        if type_ is ir.BFLOAT16:
            return int(np.float32(type_.round(number)).view(np.uint32)) >> 16
        if type_.is_float:
            return type_.round(number)
        return bool(number) if type_.is_bool else type_.wrap(int(number))

    def fill(self, value: float) -> None:
        self._storage.data[...] = self._element(value)

    def all_equal(self, value: float) -> bool:
        return bool((self._storage.data == self._element(value)).all())

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Calls `f` with the coordinates of each element, x varying fastest."""
        sides = [range(low, low + n) for low, n in zip(*self._storage.region, strict=True)]
        for point in itertools.product(*reversed(sides)):
            f(list(reversed(point)))

    def copy(self) -> Buffer:
        result = Buffer.make_with_shape_of(self)
        result.copy_from(self)
        return result

    def copy_from(self, other: Buffer) -> None:
        """Copies the elements at the coordinates that both have."""
        if (self.type(), self.dimensions()) != (expect(Buffer, other).type(), other.dimensions()):
            refuse(f"Can't copy {other!r} into {self!r}.", "Their types and ranks must be equal.")
        shared = []
        for a, b in ((self.dim(d), other.dim(d)) for d in range(self.dimensions())):
            low = max(a.min(), b.min())
            shared.append((low, min(a.max(), b.max()) - low + 1))
        if all(extent > 0 for _, extent in shared):
            self.cropped(shared)._storage.data[...] = other.cropped(shared)._storage.data

    def set_min(self, mins: Sequence[int]) -> None:
        """Moves its first element to these coordinates."""
        storage = self._storage
        if len(mins) > storage.rank:
            raise ValueError("Too many arguments")
        storage.look_at(storage.data, _ints(mins) + storage.mins[len(mins) :])

    def translate(self, dimension: Any = None, dx: int = 0, *, delta: Any = None) -> None:
        """Shifts its coordinates: by `dx` in one dimension, or by a list of offsets."""
        delta = dimension if delta is None else delta
        if not isinstance(delta, Sequence):
            delta = [0] * self._dimension(delta) + [dx]
        self.set_min([self.dim(d).min() + offset for d, offset in enumerate(delta)])

    def crop(
        self, dimension: Any = None, min: int = 0, extent: int = 0, *, rect: Any = None
    ) -> None:
        """Keeps `extent` elements from `min` in one dimension, or a list of such pairs."""
        rect = dimension if rect is None else rect
        sides = enumerate(rect) if isinstance(rect, Sequence) else [(rect, (min, extent))]
        data, mins = self._storage.data, list(self._storage.mins)
        for d, side in sides:
            old, (low, count) = self.dim(d), _ints(side)
            if not old.min() <= low <= low + count <= old.max() + 1:
                refuse(
                    f"Can't crop dimension {d} of Buffer {self.name()} to min {low} and extent "
                    f"{count}.",
                    f"Stay within [{old.min()}, {old.max()}].",
                )
            start, mins[d] = low - old.min(), low
            data = data[(slice(None),) * d + (slice(start, start + count),)]
        self._storage.look_at(data, tuple(mins))

    def transpose(self, d1: Any = None, d2: int = 0, *, order: Any = None) -> None:
        """Swaps two dimensions, or puts them all in the order listed."""
        storage, order = self._storage, d1 if order is None else order
        if not isinstance(order, Sequence):
            order = list(range(storage.rank))
            order[self._dimension(d1)], order[self._dimension(d2)] = d2, d1
        _check_permutation(order, storage.rank)
        storage.look_at(storage.data.transpose(order), tuple(storage.mins[d] for d in order))

    def slice(self, dimension: int, pos: int | None = None) -> None:
        """Drops a dimension, keeping the elements at `pos` in it, or else at its min."""
        line = self.cropped(
            dimension, self.dim(dimension).min() if pos is None else pos, 1
        )._storage
        mins = line.mins[:dimension] + line.mins[dimension + 1 :]
        self._storage.look_at(line.data.squeeze(dimension), mins)

    def embed(self, dimension: int, pos: int = 0) -> None:
        """Adds a dimension that has the one coordinate `pos`."""
        storage = self._storage
        if dimension != storage.rank:
            self._dimension(dimension)
        mins = (*storage.mins[:dimension], operator.index(pos), *storage.mins[dimension:])
        storage.look_at(np.expand_dims(storage.data, dimension), mins)

    def add_dimension(self) -> None:
        self.embed(self.dimensions())

    def _changed(self, change: Callable[..., None], *args: Any, **keywords: Any) -> Buffer:
        """Another Buffer over the same memory, after an in-place change to its shape."""
        result = buffer_over(default_name("b"), self._storage.type, self._storage.views[0])
        change(result, *args, **keywords)
        return result

    def translated(self, *args: Any, **keywords: Any) -> Buffer:
        return self._changed(Buffer.translate, *args, **keywords)

    def cropped(self, *args: Any, **keywords: Any) -> Buffer:
        return self._changed(Buffer.crop, *args, **keywords)

    def transposed(self, *args: Any, **keywords: Any) -> Buffer:
        return self._changed(Buffer.transpose, *args, **keywords)

    def sliced(self, dimension: int, pos: int | None = None) -> Buffer:
        return self._changed(Buffer.slice, dimension, pos)

    def embedded(self, dimension: int, pos: int = 0) -> Buffer:
        return self._changed(Buffer.embed, dimension, pos)

    def reverse_axes(self) -> Buffer:
        return self.transposed(list(reversed(range(self.dimensions()))))

    def __repr__(self) -> str:
        if self._held is None:
            return "<undefined halide.Buffer>"
        sides = (self.dim(d) for d in range(self.dimensions()))
        shape = ",".join(f"[{side.min()},{side.extent()},{side.stride()}]" for side in sides)
        return f"<halide.Buffer of type {self.type()} shape:[{shape}]>"


def buffer_of(storage: Storage | None) -> Buffer:
    result = Buffer()
    result._held = storage
    return result


def buffer_over(name: str, type_: ir.Type, view: graph.View) -> Buffer:
    return buffer_of(Storage(name, type_, view))


def storage_of(value: object) -> Storage:
    """That of a Buffer, or of a Buffer over an array."""
    if isinstance(value, Buffer):
        return value._storage
    if not isinstance(value, np.ndarray):
        raise TypeError(f"Expected a Buffer or a NumPy array, not {type(value).__name__}.")
    return _over_array(value)
