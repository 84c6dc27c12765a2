"""The files that `debug_to_file` writes."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide._locks import Lock
from pyhalide.errors import RunError

_MOST_DIMENSIONS = 4
_TMP_CODES = {
    name: code
    for code, name in enumerate(
        (
            "float32",
            "float64",
            "uint8",
            "int8",
            "uint16",
            "int16",
            "uint32",
            "int32",
            "uint64",
            "int64",
        )
    )
}
_MAT_CLASS_AND_TYPE = {
    "float64": (6, 9), "float32": (7, 7), "int8": (8, 1), "uint8": (9, 2), "int16": (10, 3),
    "uint16": (11, 4), "int32": (12, 5), "uint32": (13, 6), "int64": (14, 12), "uint64": (15, 13),
}  # fmt: skip

_one_writer = Lock()  # a Func inside a parallel loop is dumped by every thread


@dataclass(frozen=True)
class Dump(ir.Action):
    """Writes a View of `array` to a file, in the format that its suffix names."""

    array: ir.Array
    path: str

    accepts_poison = True  # tails leave cells unwritten

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        (view,) = values
        cells = view.data.astype(np.uint8) if view.data.dtype == np.bool_ else view.data
        contents = _format_of(self.path)(cells, Path(self.path).stem)
        try:
            with _one_writer.here():
                Path(self.path).write_bytes(contents)
        except OSError as error:
            raise RunError(
                f"{self.array.location}: Failed to dump function {self.array} to file "
                f"{self.path}: {error.strerror}.\nGive debug_to_file a path that can be written."
            ) from error

    def __str__(self) -> str:
        return f"debug_to_file[{self.path!r}]"


def why_not_dumpable(array: ir.Array, path: str) -> str | None:
    """What keeps the cells of `array` from going in such a file, if anything does."""
    if len(array.types) > 1:
        return f"debug_to_file doesn't handle functions with multiple values, such as {array}."
    (type_,), is_npy = array.types, _format_of(path) is _npy
    if array.dimensions > _MOST_DIMENSIONS and not is_npy:
        return f"Can't debug_to_file a Func with more than four dimensions to {path}."
    if type_ is ir.BFLOAT16 or (type_ is ir.FLOAT16 and not is_npy):
        return f"Failed to dump function {array} to file {path}, whose format has no {type_}."
    return None


def _format_of(path: str) -> Callable[[NDArray[Any], str], bytes]:
    suffix = os.path.splitext(path)[1].lower()
    return {".npy": _npy, ".mat": _mat, ".tif": _tiff, ".tiff": _tiff}.get(suffix, _tmp)


def _extents(cells: NDArray[Any], count: int) -> tuple[int, ...]:
    return (*cells.shape, *[1] * (count - cells.ndim))


def _npy(cells: NDArray[Any], name: str) -> bytes:
    file = io.BytesIO()
    np.save(file, cells.T.copy(order="C"))
    return file.getvalue()


def _tmp(cells: NDArray[Any], name: str) -> bytes:
    """The format of ImageStack: four extents and a code for the type."""
    header = struct.pack("=5i", *_extents(cells, 4), _TMP_CODES[cells.dtype.name])
    return header + cells.tobytes("F")


def _mat(cells: NDArray[Any], name: str) -> bytes:
    """A level 5 MAT-file with one matrix, which is named after the file."""

    def element(type_: int, payload: bytes) -> bytes:
        return struct.pack("=2I", type_, len(payload)) + payload + bytes(-len(payload) % 8)

    class_, type_ = _MAT_CLASS_AND_TYPE[cells.dtype.name]
    extents = _extents(cells, 2)
    matrix = (
        element(6, struct.pack("=2I", class_, 1))
        + element(5, struct.pack(f"={len(extents)}i", *extents))
        + element(1, os.fsencode(name))
        + element(type_, cells.tobytes("F"))
    )
    header = b"MATLAB 5.0 MAT-file, produced by pyhalide".ljust(124)
    return header + struct.pack("=2H", 0x0100, 0x4D49) + element(14, matrix)


def _tiff(cells: NDArray[Any], name: str) -> bytes:
    """An uncompressed TIFF with one strip for each channel, and dimension 2 as its depth."""
    width, height, depth, channels = _extents(cells, 4)
    if channels == 1 and depth <= 4:
        depth, channels = 1, depth
    strip = width * height * depth * cells.itemsize
    short, long, ratio = 3, 4, 5
    ratios_at, tables_at = 194, 210  # after the header and a directory of 15 entries
    tables: list[int] = []
    if channels > 1:
        first = tables_at + 8 * channels
        tables = [first + n * strip for n in range(channels)] + [strip] * channels
    entries = (
        (256, long, 1, width),
        (257, long, 1, height),
        (258, short, 1, 8 * cells.itemsize),  # bits a sample
        (259, short, 1, 1),  # no compression
        (262, short, 1, 2 if channels >= 3 else 1),  # RGB or grey
        (273, long, channels, tables_at),  # where the strips start
        (277, short, 1, channels),
        (278, long, 1, height),  # rows a strip
        (279, long, channels, tables_at + 4 * channels if tables else strip),  # bytes a strip
        (282, ratio, 1, ratios_at),  # resolution in x
        (283, ratio, 1, ratios_at + 8),  # and in y
        (284, short, 1, 2),  # planar
        (296, short, 1, 1),  # no unit of resolution
        (339, short, 1, {"u": 1, "i": 2, "f": 3}[cells.dtype.kind]),
        (32997, long, 1, depth),
    )
    return b"".join(
        (
            struct.pack("<2sHIH", b"II", 42, 8, len(entries)),
            *(struct.pack("<2H2I", *entry) for entry in entries),
            struct.pack(f"<{5 + len(tables)}I", 0, 1, 1, 1, 1, *tables),
            cells.astype(cells.dtype.newbyteorder("<")).tobytes("F"),
        )
    )
