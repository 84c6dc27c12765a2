"""Arrays on disk: .npy, .npz and images. Their axes are NumPy's, with x last."""

from __future__ import annotations

import io
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import ir
from pyhalide.cli.command import UsageError

_KEY = re.compile(r"in_(?P<name>.+)|(?P<role>out|init)_(?P<slot>[0-9]{1,9})|(?:int_)?tolerance")


@dataclass(frozen=True)
class Archive:
    """A .npz file. `outputs` and `starts` are by position, counting each element of a Tuple."""

    path: str = ""
    inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    outputs: dict[int, NDArray[Any]] = field(default_factory=dict)
    starts: dict[int, NDArray[Any]] = field(default_factory=dict)

    def label(self, key: str) -> str:
        return f"{key} in {self.path}"


def show_size(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents)) or "scalar"


def check_fits(
    data: NDArray[Any], origin: str, subject: str, type_: ir.Type, rank: int, remedy: str = ""
) -> None:
    if data.dtype.newbyteorder("=") != type_.dtype or data.ndim != rank:
        shape = f"of size {show_size(data.T.shape)}" if data.ndim else "with no dimensions"
        raise UsageError(
            f"{origin} is {data.dtype.name} {shape}, but {subject} wants {type_} with {rank} "
            f"dimension{'s' * (rank != 1)}.{remedy}"
        )


@contextmanager
def accessing(path: str, verb: str) -> Iterator[None]:
    """Decoders raise all sorts of exceptions for a damaged file."""
    try:
        yield
    except (UsageError, ModuleNotFoundError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or repr(error)
        raise UsageError(f"Can't {verb} {path}: {cause.rstrip('.')}.") from None


def read_archive(path: str) -> Archive:
    archive = Archive(path)
    with accessing(path, "read"), open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not a whole .npz file. A single array or image goes by --input")
        arrays = np.lib.npyio.NpzFile(file)
        for key in arrays:
            parts = _KEY.fullmatch(key)
            if not parts or not isinstance(data := arrays[key], np.ndarray):
                raise ValueError(f"it has the key {key}, but keys are in_NAME, out_N and init_N")
            if parts["name"]:
                archive.inputs[parts["name"]] = data
            elif parts["role"]:
                role = archive.outputs if parts["role"] == "out" else archive.starts
                role[int(parts["slot"])] = data
    return archive


def read_input(path: str, array: ir.Array, channels: int | None, converts: bool) -> NDArray[Any]:
    """A .npy file or an image, as `array` wants it. `channels` is what it demands, if anything."""
    (type_,) = array.types
    with accessing(path, "read"):
        content = Path(path).read_bytes()
        if content.startswith(b"PK"):
            raise ValueError("it is an archive. A .npz file goes by --inputs")
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            data: NDArray[Any] = np.load(io.BytesIO(content))
            check_fits(data, path, f"input {array}", type_, array.dimensions)
            return data
        from pyhalide.cli import images

        data = images.decode(content)
    data = images.narrowed(data, 1 if array.dimensions == 2 else channels or 0)
    origin = f"{path}, {images.describe(data)},"
    if images.channels_of(data) == 1 and (array.dimensions == 2 or channels == 1):
        data = data.reshape((1,) * (array.dimensions - 2) + data.shape[-2:])
    can_convert = data.ndim == array.dimensions and type_ is not ir.BFLOAT16
    if converts and can_convert:
        data = images.rescaled(data, type_.dtype)
    remedy = " Pass --convert to rescale it." if can_convert else ""
    check_fits(data, origin, f"input {array}", type_, array.dimensions, remedy)
    return data


def check_writable(path: str, pipeline_path: str) -> None:
    """Finds out before the work is done, and keeps a slip from destroying the pipeline."""
    with accessing(path, "write"):
        target = Path(path)
        if target.is_dir():
            raise ValueError("it is a folder")
        if not target.parent.is_dir():
            raise ValueError(f"there is no folder {target.parent}")
        if target.exists() and os.path.exists(pipeline_path) and target.samefile(pipeline_path):
            raise ValueError("it is the pipeline itself")


def check_holds(path: str, type_: ir.Type, extents: tuple[int, ...], converts: bool) -> None:
    """Whether the format that the suffix names can hold such an output."""
    if suffix_of(path) != ".npy":
        from pyhalide.cli import images

        with accessing(path, "write"):
            if type_ is ir.BFLOAT16:
                raise ValueError("no image holds bfloat16. Write it to a .npy file")
            images.check_holds(path, type_.dtype, extents[::-1], converts)


def suffix_of(path: str) -> str:
    return Path(path).suffix.lower()


def write_array(path: str, data: NDArray[Any]) -> None:
    with accessing(path, "write"):
        if suffix_of(path) == ".npy":
            with open(path, "wb") as file:
                np.save(file, data)
        else:
            from pyhalide.cli import images

            Path(path).write_bytes(images.encode(data, suffix_of(path)))


def write_archive(path: str, arrays: dict[str, Any]) -> None:
    with accessing(path, "write"), open(path, "wb") as file:
        np.savez(file, **arrays)


def write_text(path: str, text: str) -> None:
    with accessing(path, "write"):
        Path(path).write_bytes(text.encode())
