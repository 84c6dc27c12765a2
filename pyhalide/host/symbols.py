"""Extern stages that are native functions of `halide_buffer_t`s, found by name in the process."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import numpy as np

from pyhalide import ir
from pyhalide.graph import Region, View
from pyhalide.host.externs import Signature
from pyhalide.ir import TypeCode

TYPE_CODES = {TypeCode.INT: 0, TypeCode.UINT: 1, TypeCode.FLOAT: 2, TypeCode.BFLOAT: 4}

# Each C type, and its letter in the name of a C++ function.
_HAS_LONG_INT64 = ctypes.sizeof(ctypes.c_long) == 8
SCALARS: dict[ir.Type, tuple[Any, str]] = {
    ir.BOOL: (ctypes.c_bool, "b"),
    ir.INT8: (ctypes.c_int8, "a"),
    ir.UINT8: (ctypes.c_uint8, "h"),
    ir.INT16: (ctypes.c_int16, "s"),
    ir.UINT16: (ctypes.c_uint16, "t"),
    ir.INT32: (ctypes.c_int32, "i"),
    ir.UINT32: (ctypes.c_uint32, "j"),
    ir.INT64: (ctypes.c_int64, "l" if _HAS_LONG_INT64 else "x"),
    ir.UINT64: (ctypes.c_uint64, "m" if _HAS_LONG_INT64 else "y"),
    ir.FLOAT32: (ctypes.c_float, "f"),
    ir.FLOAT64: (ctypes.c_double, "d"),
    ir.HANDLE: (ctypes.c_void_p, "Pv"),
}


class _Dimension(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int32) for name in ("min", "extent", "stride", "flags"))


class _Buffer(ctypes.Structure):
    """A halide_buffer_t. With no `host`, it is part of a bounds query."""

    _fields_ = (
        ("device", ctypes.c_uint64),
        ("device_interface", ctypes.c_void_p),
        ("host", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("dimensions", ctypes.c_int32),
        ("dim", ctypes.POINTER(_Dimension)),
        ("padding", ctypes.c_void_p),
    )

    @property
    def region(self) -> Region:
        sides = self.dim[: self.dimensions]
        return Region(tuple(side.min for side in sides), tuple(side.extent for side in sides))


def _query(type_: ir.Type, region: Region) -> _Buffer:
    rank = len(region.mins)
    sides = (_Dimension * rank)(*(_Dimension(*side) for side in zip(*region, strict=True)))
    return _Buffer(
        code=TYPE_CODES[type_.code], bits=type_.bits, lanes=1, dimensions=rank, dim=sides
    )


def _buffer(type_: ir.Type, view: View) -> _Buffer:
    buffer = _query(type_, Region(view.mins, view.data.shape))
    buffer.host = view.data.ctypes.data
    for dimension, step in enumerate(view.data.strides):
        buffer.dim[dimension].stride = step // view.data.itemsize
    return buffer


@dataclass(frozen=True)
class NativeFunction:
    """`int name(arguments..., outputs...)`, with a buffer for each component of each array.

    It is given the whole of the inputs at the positions `images`, so the stage's own arguments are
    followed by the mins and then the extents of each of those.
    """

    signature: Signature
    name: str
    images: tuple[int, ...] = ()
    is_mangled: bool = False

    def __str__(self) -> str:
        return self.name

    def needs(self, scalars: Sequence[Any], region: Region) -> list[Region | None]:
        needs, _ = self._ask(scalars, region)
        return [*needs, *[None] * (len(scalars) - len(needs))]

    def compute(self, arguments: Sequence[Any], outputs: Sequence[View]) -> None:
        region, types = Region(outputs[0].mins, outputs[0].data.shape), self.signature.result.types
        _, widened = self._ask(arguments, region)
        filled = outputs
        if widened != region:
            filled = [View(np.zeros(widened.extents, t.dtype, "F"), widened.mins) for t in types]
        values = [
            list(map(_buffer, parameter.types, value)) if isinstance(parameter, ir.Array) else value
            for parameter, value in zip(self.signature.parameters, arguments, strict=False)
        ]
        self._call("Call", values, list(map(_buffer, types, filled)))
        if filled is not outputs:
            sides = zip(region.mins, widened.mins, region.extents, strict=True)
            wanted = tuple(slice(low - start, low - start + extent) for low, start, extent in sides)
            for output, view in zip(outputs, filled, strict=True):
                output.data[...] = view.data[wanted]

    def _ask(self, scalars: Sequence[Any], region: Region) -> tuple[list[Region | None], Region]:
        """A bounds query: what it reads of each array, and the region that it wants to fill."""
        parameters = self.signature.parameters
        values, shapes = list(scalars[: len(parameters)]), iter(scalars[len(parameters) :])
        given: dict[int, Region] = {}
        for position, array in enumerate(parameters):
            if isinstance(array, ir.Array):
                numbers = shapes if position in self.images else repeat(0)
                mins, extents = (tuple(islice(numbers, array.dimensions)) for _ in range(2))
                given[position] = Region(mins, extents)
                values[position] = [_query(type_, given[position]) for type_ in array.types]
        outputs = [_query(type_, region) for type_ in self.signature.result.types]
        self._call("Bounds inference call", values, outputs)
        needs = [
            _hull(given[position], value) if position in given else None
            for position, value in enumerate(values)
        ]
        return needs, _hull(region, outputs)

    def _call(self, kind: str, values: Sequence[Any], outputs: Sequence[_Buffer]) -> None:
        passed: list[Any] = []
        for parameter, value in zip(self.signature.parameters, values, strict=True):
            if isinstance(parameter, ir.Array):
                passed += map(ctypes.byref, value)
            else:
                passed.append(SCALARS[parameter][0](value))
        if status := self._entry(*passed, *map(ctypes.byref, outputs)):
            self.signature.fail(
                f"{kind} to external stage {self.name} returned non-zero value: {status}",
                f"That is how the function behind {self.signature.result} reports a failure.",
            )

    @property
    def symbol(self) -> str:
        return _mangled(self.name, self.signature) if self.is_mangled else self.name

    @cached_property
    def _entry(self) -> Any:
        try:
            return ctypes.CDLL(None)[self.symbol]
        except AttributeError:
            self.signature.fail(
                f"Failed to materialize symbols: extern stage {self.signature.result} calls "
                f"{self.symbol}, which this process does not have.",
                "Load its library first, with ctypes.CDLL(path, ctypes.RTLD_GLOBAL).",
            )


def _hull(region: Region, buffers: Iterable[_Buffer]) -> Region:
    regions = (region, *(buffer.region for buffer in buffers))
    filled = [one for one in regions if all(extent > 0 for extent in one.extents)] or [region]
    dimensions = range(len(region.mins))
    mins = tuple(min(one.mins[d] for one in filled) for d in dimensions)
    stops = (max(one.mins[d] + one.extents[d] for one in filled) for d in dimensions)
    return Region(mins, tuple(stop - low for low, stop in zip(mins, stops, strict=True)))


def _mangled(name: str, signature: Signature) -> str:
    """The symbol of a C++ function in the Itanium ABI, where a type that recurs is a reference."""
    *namespaces, _ = parts = name.split("::")
    spelled = "".join(f"{len(part)}{part}" for part in parts)
    text, seen = f"_ZN{spelled}E" if namespaces else f"_Z{spelled}", namespaces
    for parameter in (*signature.parameters, signature.result):
        is_array = isinstance(parameter, ir.Array)
        for type_ in parameter.types if isinstance(parameter, ir.Array) else (parameter,):
            code = "P15halide_buffer_t" if is_array else SCALARS[type_][1]
            if len(code) > 1 and code in seen:
                number = seen.index(code)
                text += f"S{np.base_repr(number - 1, 36) if number else ''}_"
            else:
                text += code
                seen += ["halide_buffer_t", code] if is_array else [code] * (len(code) > 1)
    return text
