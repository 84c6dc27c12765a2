"""The memory behind a Buffer."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.context import caller, explain
from pyhalide.api.sources import ArraySource
from pyhalide.api.types import VALUE_TYPES
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.engines.devices import Device, Mirror

ALIGNMENT = 128  # of new memory, in bytes. Programs demand up to this of Halide's buffers.

_View = tuple[NDArray[Any], tuple[int, ...]]
_TYPE_OF_DTYPE = {type_.dtype: type_ for type_ in VALUE_TYPES if type_ is not ir.BFLOAT16}


def type_of(data: NDArray[Any]) -> ir.Type:
    type_ = _TYPE_OF_DTYPE.get(data.dtype)
    if type_ is None:
        raise ValueError(
            f"Unsupported Buffer type {data.dtype}. Convert the array with astype() to bool, or to "
            "an integer or float of at most 64 bits in this machine's byte order."
        )
    return type_


def check_region(subject: str, mins: Sequence[int], extents: Sequence[int]) -> None:
    """Coordinates are int32, and so is the one after the last."""
    for dimension, (low, extent) in enumerate(zip(mins, extents, strict=True)):
        if extent < 0:
            problem = f"The extents for {subject} dimension {dimension} is negative ({extent})."
            raise RunError(explain(problem, "Use sizes of zero or more."))
        if low < ir.INT32.min or max(extent, low + extent) > ir.INT32.max:
            problem = (
                f"Dimension {dimension} of {subject} has min {low} and extent {extent}, which "
                "goes beyond the range of int32."
            )
            raise RunError(explain(problem, "Work on it in smaller pieces, nearer to zero."))


def _references_to_base(view: NDArray[Any]) -> int:
    return sys.getrefcount(view.base)


_ALONE = _references_to_base(np.empty(1)[:])


class Storage(ArraySource):
    """An array whose axes are in Halide's order. The array object is ours; its memory is shared.

    A query has a shape but no memory. Its `data` repeats one zero, so its layout is in `strides`.
    While a `mirror` has newer contents, `data` is stale: `elements` and `views` never are.
    """

    mirror: Mirror | None = None

    def __init__(self, name: str, type_: ir.Type, view: _View, *, is_ours: bool = False) -> None:
        """Memory that `is_ours` was allocated for it by a run, and needs no checks."""
        ArraySource.__init__(self, name)
        self.type, (self.data, self.mins) = type_, view
        self.owns_memory = is_ours
        self.is_query = self.is_host_dirty = self.is_device_dirty = False
        self._array: ir.Array | None = None
        self._query_strides: tuple[int, ...] = ()
        if not is_ours:
            self.look_at(*view)

    def look_at(self, data: NDArray[Any], mins: tuple[int, ...]) -> None:
        if any(mins) or (data.ndim and max(data.shape) > ir.INT32.max):
            check_region(f"Buffer {self.name}", mins, data.shape)
        size, is_aligned = data.itemsize, data.flags.aligned
        for step in data.strides:
            is_aligned &= step % size == 0
            if abs(step) > size * ir.INT32.max:
                raise ValueError(f"A stride of Buffer {self.name} is beyond the range of int32.")
        if not is_aligned:
            raise ValueError(
                f"The elements of Buffer {self.name} are not aligned to their size. Pass a copy."
            )
        if self.mirror and data is not self.data:
            self.leave_device()
        self.data, self.mins, self.is_query = data, mins, False

    @property
    def rank(self) -> int:
        return self.data.ndim

    @property
    def views(self) -> tuple[graph.View]:
        self.bring_to_host()
        return (graph.View(self.data, self.mins),)

    @property
    def region(self) -> graph.Region:
        return graph.Region(self.mins, self.data.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        if self.is_query:
            return self._query_strides
        return tuple(step // self.data.itemsize for step in self.data.strides)

    @property
    def is_strided(self) -> bool:
        data = self.data
        return not self.is_query and data.ndim > 0 and data.strides[0] != data.itemsize

    @property
    def why_not_an_output(self) -> str:
        return "" if self.is_query else _why_not_an_output(self.data)

    def become_query(self, region: graph.Region, strides: Sequence[int]) -> None:
        """Lets go of its memory, and takes this shape."""
        check_region(f"Buffer {self.name}", *region)
        try:
            nothing = np.broadcast_to(np.zeros((), self.type.dtype), region.extents)
        except ValueError:
            problem = f"No address space can hold Buffer {self.name}: {list(region.extents)}."
            raise RunError(explain(problem, "Work on it in smaller pieces.")) from None
        self.look_at(nothing, region.mins)
        self._query_strides, self.is_query, self.owns_memory = tuple(strides), True, False

    def reshape(self, data: NDArray[Any], mins: Sequence[int], strides: Sequence[int]) -> None:
        """Takes another view of its elements. NumPy would pick any stride for an extent of 1."""
        if self.is_query:
            self.become_query(graph.Region(tuple(mins), data.shape), strides)
            return
        steps = tuple(stride * data.itemsize for stride in strides)
        if steps != data.strides:
            data = np.lib.stride_tricks.as_strided(data, strides=steps)
        self.look_at(data, tuple(mins))

    def allocate(self, alignment: int = ALIGNMENT) -> None:
        """Takes new zeroed memory, and keeps its shape."""
        self.look_at(zeros(self.type, self.region.extents, self.strides, alignment), self.mins)
        self.owns_memory = True

    def alias(self, name: str) -> Storage:
        """Another Storage over the same memory."""
        self.bring_to_host(writes=True)
        result = Storage(name, self.type, (self.data.view(), self.mins))
        if self.is_query:
            result.become_query(self.region, self.strides)
        result.owns_memory = self.owns_memory
        result.is_host_dirty, result.is_device_dirty = self.is_host_dirty, self.is_device_dirty
        return result

    def check_is_on_host(self, subject: str) -> None:
        """A pipeline can run only on memory that holds the newest contents."""
        if self.is_query:
            problem = f"The host pointer of {subject} is null: it has a shape but no memory."
            raise RunError(explain(problem, "Call allocate() on the Buffer first."))
        if self.is_device_dirty and not self.mirror:
            problem = f"{subject} is dirty on device, but no device has a copy."
            raise RunError(explain(problem, "Call set_device_dirty(False) on the Buffer."))

    @property
    def elements(self) -> NDArray[Any]:
        """`data`, for reading or writing."""
        if self.is_query:
            problem = f"Buffer {self.name} has a shape but no memory: its host pointer is null."
            raise RunError(explain(problem, "Call allocate() on it first."))
        self.bring_to_host()
        return self.data

    @property
    def is_exposed(self) -> bool:
        """Whether an array or another Buffer may share its memory. Views refer to its owner."""
        is_alone = _references_to_base(self.data) == _ALONE
        return not (
            is_alone and type(self.data.base) is np.ndarray and self.data.base.flags.owndata
        )

    def mirror_on(self, device: Device) -> Mirror:
        """`settle` must follow its use."""
        from pyhalide.engines.devices import Mirror

        if self.mirror and self.mirror.device is not device:
            self.leave_device()
        mirror = self.mirror = self.mirror or Mirror(device, f"Buffer {self.name}", self.data)
        return mirror

    def settle(self) -> None:
        """Sets the flags by what has been done to the Mirror."""
        mirror = self.mirror
        if mirror is None or mirror.block is None:
            self.mirror = None
            return
        self.is_host_dirty &= not mirror.is_on_device
        self.is_device_dirty = not mirror.is_on_host
        if self.is_exposed:
            self.bring_to_host(writes=True)

    def bring_to_host(self, writes: bool = False) -> None:
        """If the host `writes`, or may do so unseen, the device's copy is no longer trusted."""
        if mirror := self.mirror:
            mirror.to_host(writes)
            self.is_device_dirty = False

    def leave_device(self) -> None:
        self.bring_to_host()
        self.mirror = None

    @property
    def array(self) -> ir.Array:
        """The symbol that reads of it use. That keeps the rank it had at the first of them."""
        if self._array is None:
            self._array = ir.Array(self.name, (self.type,), self.rank, caller())
        return self._array

    def __getstate__(self) -> dict[str, Any]:
        from pyhalide.api.buffer_pickling import Elements

        self.bring_to_host()
        return super().__getstate__() | {"data": Elements(self), "mirror": None}


def _why_not_an_output(data: NDArray[Any]) -> str:
    if not data.flags.writeable:
        return "is read-only"
    if data.flags.forc:
        return ""
    span = data.itemsize
    for step, extent in sorted(zip(map(abs, data.strides), data.shape, strict=True)):
        if data.size and extent > 1 and step < span:
            return "has strides that make its elements overlap"
        span += step * (extent - 1)
    return ""


def dense_strides(extents: Sequence[int], order: Sequence[int]) -> list[int]:
    """The strides that leave no gaps, with the dimensions in `order`, innermost first."""
    strides, span = [0] * len(extents), 1
    for dimension in order:
        strides[dimension], span = span, span * extents[dimension]
    return strides


def new_query(name: str, type_: ir.Type, region: graph.Region, strides: Sequence[int]) -> Storage:
    result = Storage(name, type_, graph.View(np.zeros((), type_.dtype), ()))
    result.become_query(region, strides)
    return result


def allocate(type_: ir.Type, extents: Sequence[int], order: Sequence[int]) -> NDArray[Any]:
    """Zeros, with the dimensions laid out in `order`, innermost first."""
    check_region("a new Buffer", [0] * len(extents), extents)
    return zeros(type_, extents, dense_strides(extents, order), ALIGNMENT)


def zeros(
    type_: ir.Type, extents: Sequence[int], strides: Sequence[int], alignment: int
) -> NDArray[Any]:
    steps = [stride * type_.bytes for stride in strides]
    reaches = [step * max(extent - 1, 0) for step, extent in zip(steps, extents, strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    alignment = math.lcm(alignment, ALIGNMENT)
    try:
        raw = np.zeros(sum(map(abs, reaches)) + type_.bytes + alignment, np.uint8)
    except (MemoryError, ValueError, OverflowError) as error:  # NumPy's ways to say "too large"
        problem = f"Out of memory: can't allocate a Buffer of {type_} with sizes {list(extents)}."
        raise RunError(explain(problem, "Work on it in smaller pieces.")) from error
    first = below + -(raw.ctypes.data + below) % alignment
    return np.ndarray(extents, type_.dtype, raw, first, steps)
