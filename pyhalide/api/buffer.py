"""Buffer: a NumPy array with coordinates."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pyhalide import graph, ir
from pyhalide.api.arithmetic import exactly
from pyhalide.api.arrays import CPU, AnyArray, elements_of, is_array, to_dlpack
from pyhalide.api.buffer_device import Mirrored
from pyhalide.api.buffer_shape import check_permutation, ints
from pyhalide.api.context import checked_name, default_name, expect, refuse
from pyhalide.api.expr import Expr, ExprLike, Number, Operand, number_of
from pyhalide.api.lists import items_of
from pyhalide.api.references import read_input
from pyhalide.api.storage import Storage, dense_strides, new_query
from pyhalide.api.types import Type, public_type, value_type


def _name(name: str) -> str:
    return checked_name(name) or default_name("b")


def _over_array(buffer: Any, name: str = "", reverse_axes: bool = True) -> Storage:
    if isinstance(buffer, Buffer):
        buffer._storage.bring_to_host(writes=True)
        data, type_ = buffer._storage.elements.T, buffer._storage.type
    else:
        if not (isinstance(buffer, (np.ndarray, np.generic)) or is_array(buffer)):
            raise TypeError(
                f"A Buffer is made from an array, or a Type and sizes, not {type(buffer).__name__}."
            )
        data, type_ = elements_of(buffer)
        if 1 in data.shape:  # such an axis has any stride, until the array is exported
            data = np.asarray(data.data).view(data.dtype)
    if data.ndim and max(data.shape) > ir.INT32.max:
        raise ValueError(f"Out of range arguments to make_dim_vec. {data.shape} is beyond int32.")
    view = data.T if reverse_axes else data.view(), (0,) * data.ndim
    storage = Storage(_name(name), type_, view)
    storage.is_host_dirty = True
    return storage


def _query(type: Type, sizes: Sequence[int], storage_order: Any = None, name: str = "") -> Storage:
    if isinstance(storage_order, str):
        storage_order, name = None, storage_order
    element, extents = value_type(type), ints(sizes)
    order = range(len(extents)) if storage_order is None else ints(storage_order)
    check_permutation(order, len(extents))
    region = graph.Region((0,) * len(extents), extents)
    return new_query(_name(name), element, region, dense_strides(extents, order))


class Buffer(Mirrored):
    """`Buffer(array)` shares the array's memory and reverses its axes, so that x comes first.

    `Buffer(type, sizes)` allocates zeros; `storage_order` lists its dimensions, innermost first.
    Arrays go in and out without a copy by the buffer protocol or DLPack, as in `np.asarray(buffer)`
    and `torch.from_dlpack(buffer)`.
    """

    __slots__ = ()
    if not TYPE_CHECKING:
        __iter__ = None  # indexing is by coordinate, and would never end

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, buffer: AnyArray, name: str = "", reverse_axes: bool = True) -> None: ...
    @overload
    def __init__(self, type: Type, sizes: Sequence[int], name: str = "") -> None: ...
    @overload
    def __init__(
        self, type: Type, sizes: Sequence[int], storage_order: Sequence[int], name: str = ""
    ) -> None: ...
    def __init__(self, *args: Any, **keywords: Any) -> None:
        if len(args) == 1 and type(args[0]) is np.ndarray and not keywords:
            self._held = _over_array(args[0])
        elif "type" in keywords or (args and isinstance(args[0], Type)):
            self._held = _query(*args, **keywords)
            self._held.allocate()
        elif len(args) == 1 and isinstance(args[0], Buffer) and not _has_memory(args[0]):
            self._held = args[0]._held
        else:
            self._held = _over_array(*args, **keywords) if args or keywords else None

    @staticmethod
    def make_scalar(type: Type, name: str = "") -> Buffer:
        """A new Buffer of one element and no dimensions, which is `buffer[()]`."""
        return Buffer(type, [], name)

    @staticmethod
    def make_interleaved(
        type: Type, width: int, height: int, channels: int, name: str = ""
    ) -> Buffer:
        """A new image in which the channels of a pixel are next to each other."""
        return Buffer(type, [width, height, channels], [2, 0, 1], name)

    @staticmethod
    def make_with_shape_of(src: Buffer, name: str = "") -> Buffer:
        """A new dense Buffer with the type, coordinates and order of dimensions of `src`."""
        old = expect(Buffer, src)._storage
        order = sorted(range(old.rank), key=lambda d: abs(old.strides[d]))
        result = Buffer(src.type(), old.region.extents, order, name)
        result.set_min(old.mins)
        return result

    @staticmethod
    def make_bounds_query(type: Type, sizes: Sequence[int], name: str = "") -> Buffer:
        """A Buffer with a shape and no memory.

        A pipeline that is given one computes nothing, and gives it the shape that a run needs.
        """
        return buffer_of(_query(type, sizes, name=name))

    def allocate(self) -> None:
        """Gives it new zeroed memory for its present shape."""
        self._storage.allocate()

    def deallocate(self) -> None:
        """Lets go of its memory and so becomes a bounds query, unless that memory is an array's."""
        storage = self._storage
        if storage.owns_memory:
            storage.become_query(storage.region, storage.strides)

    def defined(self) -> bool:
        """False only for `Buffer()`."""
        return self._held is not None

    def same_as(self, other: Buffer) -> bool:
        """Whether the two are one Buffer, rather than views of the same memory."""
        return self._held is expect(Buffer, other)._held

    def name(self) -> str:
        """What errors and traces call it."""
        return self._storage.name

    def set_name(self, name: str) -> None:
        """Changes what errors and traces call it."""
        self._storage.name = checked_name(name)

    def type(self) -> Type:
        """The type of its elements."""
        return public_type(self._storage.type)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        storage = self._storage
        if storage.type is ir.BFLOAT16:
            raise ValueError("NumPy has no bfloat16. Cast to float32 in the pipeline.")
        storage.bring_to_host(writes=not copy)
        data = storage.elements.T
        if dtype is None and not copy:
            return data
        converted = data.astype(data.dtype if dtype is None else dtype, copy=bool(copy))
        if copy is False and converted is not data:
            raise ValueError(f"Can't view a Buffer of {self.type()} as {dtype} without a copy.")
        return converted

    def __dlpack__(self, **options: Any) -> Any:
        storage = self._storage
        storage.bring_to_host(writes=True)
        return to_dlpack(storage.elements.T, storage.type, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0

    def _index(self, coordinates: Sequence[int]) -> tuple[int, ...]:
        storage = self._storage
        if len(coordinates) != storage.rank:
            raise ValueError("Incorrect number of dimensions.")
        sides = list(zip(ints(coordinates), *storage.region, strict=True))
        for d, (at, low, extent) in enumerate(sides):
            if not low <= at < low + extent:
                raise IndexError(
                    f"index {at} is out of bounds for axis {d} with min={low}, extent={extent}"
                )
        return tuple(at - low for at, low, _ in sides)

    @overload
    def __getitem__(self, key: int | Sequence[int]) -> Any: ...
    @overload
    def __getitem__(self, key: ExprLike | Sequence[ExprLike]) -> Expr: ...
    def __getitem__(self, key: Any) -> Any:
        """Ints give the element's value, and Exprs an Expr that reads it when the pipeline runs."""
        subscripts = items_of(key)
        if any(isinstance(subscript, Operand) for subscript in subscripts):
            return read_input(self._storage, subscripts, "Buffer")
        element = self._storage.elements[self._index(subscripts)]
        if self._storage.type is ir.BFLOAT16:
            element = np.uint32(int(element) << 16).view(np.float32)
        return element.item()

    def __setitem__(self, key: int | Sequence[int], value: Number) -> None:
        self._write(self._index(items_of(key)), self._element(value))

    def _write(self, where: Any, values: Any) -> None:
        self._storage.bring_to_host(writes=True)
        self._storage.elements[where] = values
        self._storage.is_host_dirty = True

    def _element(self, value: object) -> float:
        number, type_ = number_of(value), self._storage.type
        if number is None or not (type_.is_float or type_.is_bool or exactly(type_, number)):
            raise RuntimeError(
                f"Unable to cast {value!r} to {type_}, the type of Buffer {self.name()}."
            )
        if type_ is ir.BFLOAT16:
            return int(np.float32(type_.round(number)).view(np.uint32)) >> 16
        if type_.is_float:
            return type_.round(number)
        return bool(number) if type_.is_bool else int(number)

    def fill(self, value: Number) -> None:
        """Sets every element."""
        self._write(..., self._element(value))

    def all_equal(self, value: Number) -> bool:
        """Whether every element equals `value`, once that has the Buffer's type."""
        elements, wanted = self._storage.elements, np.asarray(self._element(value))
        if self._storage.type is ir.BFLOAT16:
            elements, wanted = ((a.astype(np.uint32) << 16).view("f") for a in (elements, wanted))
        return bool((elements == wanted).all())

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Calls `f` with the coordinates of each element, x varying fastest."""
        sides = [range(low, low + n) for low, n in zip(*self._storage.region, strict=True)]
        for point in itertools.product(*reversed(sides)):
            f(list(reversed(point)))

    def copy(self) -> Buffer:
        """A dense Buffer with memory of its own, and the same elements at the same coordinates."""
        result = Buffer.make_with_shape_of(self)
        result.copy_from(self)
        return result

    def copy_from(self, other: Buffer) -> None:
        """Copies the elements at the coordinates that both have."""
        if (self.type(), self.dimensions()) != (expect(Buffer, other).type(), other.dimensions()):
            refuse(f"Can't copy {other!r} into {self!r}.", "Their types and ranks must be equal.")
        here, there = [], []
        for a, b in ((self.dim(d), other.dim(d)) for d in range(self.dimensions())):
            low = max(a.min(), b.min())
            stop = max(min(a.max(), b.max()) + 1, low)
            here.append(slice(low - a.min(), stop - a.min()))
            there.append(slice(low - b.min(), stop - b.min()))
        self._write(tuple(here), other._storage.elements[tuple(there)])

    def __repr__(self) -> str:
        if self._held is None:
            return "<undefined halide.Buffer>"
        sides = (self.dim(d) for d in range(self.dimensions()))
        shape = ",".join(f"[{side.min()},{side.extent()},{side.stride()}]" for side in sides)
        return f"<halide.Buffer of type {self.type()} shape:[{shape}]>"


def _has_memory(buffer: Buffer) -> bool:
    return buffer._held is not None and not buffer._held.is_query


def buffer_of(storage: Storage | None) -> Buffer:
    result = Buffer.__new__(Buffer)
    result._held = storage
    return result


def buffer_over(name: str, type_: ir.Type, view: tuple[NDArray[Any], tuple[int, ...]]) -> Buffer:
    """A Buffer that owns the memory of a View which an engine has allocated."""
    result = Buffer.__new__(Buffer)
    result._held = Storage(name, type_, view, is_ours=True)
    return result


def storage_of(value: object) -> Storage:
    """That of a Buffer, or of a Buffer over an array."""
    if isinstance(value, Buffer):
        return value._storage
    if not (isinstance(value, np.ndarray) or is_array(value)):
        raise TypeError(f"Expected a Buffer or an array, not {type(value).__name__}.")
    return _over_array(value)


def as_buffer(value: Any) -> Any:
    """A Buffer over an array. Anything else stays as it is."""
    return Buffer(value) if is_array(value) and not isinstance(value, Buffer) else value
