"""Reads and writes .npy files and images. Their axes are NumPy's, with x last."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide import ir
from pyhalide.cli.command import UsageError
from pyhalide.cli.source import Source

# Halide's C++ lists the extents x first. Its header alone has no spaces there, and ends early.
_HEAD_BY_HALIDE = re.compile(
    rb"(?s:\x93NUMPY.{4})\{'descr': '...', 'fortran_order': False, 'shape': \(([\d,]*)\)\}\n +"
)


class Wanted(NamedTuple):
    """What an array must be, for `subject`. `channels` is None if any number will do."""

    subject: str
    type: ir.Type
    rank: int
    channels: int | None = None


def show_size(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents)) or "scalar"


def check_fits(data: NDArray[Any], origin: str, wanted: Wanted, remedy: str = "") -> None:
    subject, type_, rank, _ = wanted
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


def read_array(path: str, wanted: Wanted, converts: bool) -> NDArray[Any]:
    """A .npy file or an image."""
    with accessing(path, "read"):
        content = Path(path).read_bytes()
        if content.startswith(b"PK"):
            raise ValueError("it is an archive. A .npz file goes by --inputs")
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            data: NDArray[Any] = np.load(io.BytesIO(_with_x_last(content)))
            check_fits(data, path, wanted)
            return data
        from pyhalide.cli import images
        from pyhalide.imageio._files import decode

        picture = decode(content)
    return images.fitted(picture, path, wanted, converts)


def _with_x_last(content: bytes) -> bytes:
    found = _HEAD_BY_HALIDE.match(content)
    if not found:
        return content
    shape = b",".join(found[1].split(b",")[::-1]) if found[1][-1:] != b"," else found[1]
    return content[: found.start(1)] + shape + b")} " + content[found.end(1) + 3 :]


def check_writable(path: str, source: Source) -> None:
    """Finds out before the work is done, and keeps a slip from destroying what it reads."""
    read = {given: "an input" for _, given in source.inputs} | {source.archive or "": "an input"}
    with accessing(path, "write"):
        target = Path(path)
        if target.is_dir():
            raise ValueError("it is a folder")
        if not target.parent.is_dir():
            raise ValueError(f"there is no folder {target.parent}")
        for other, role in (read | {source.path: "the pipeline itself"}).items():
            if target.is_file() and os.path.exists(other) and target.samefile(other):
                raise ValueError(f"it is {role}")


def check_holds(path: str, type_: ir.Type, extents: tuple[int, ...], converts: bool) -> None:
    """Whether the format that the suffix names can hold such an output."""
    if suffix_of(path) != ".npy":
        from pyhalide.cli import images

        with accessing(path, "write"):
            images.check_holds(suffix_of(path), type_, extents, converts)


def suffix_of(path: str) -> str:
    return Path(path).suffix.lower()


def write_array(path: str, data: NDArray[Any]) -> None:
    with accessing(path, "write"):
        if suffix_of(path) == ".npy":
            with open(path, "wb") as file:
                np.save(file, data)
        else:
            from pyhalide.cli import images

            Path(path).write_bytes(images.encoded(data, suffix_of(path)))


def write_text(path: str, text: str) -> None:
    with accessing(path, "write"):
        Path(path).write_bytes(text.encode())
