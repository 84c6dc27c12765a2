"""Arrays on disk: .npy, .npz and images. Their axes are NumPy's, with x last."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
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


def check_fits(data: NDArray[Any], origin: str, subject: str, type_: ir.Type, rank: int) -> None:
    if data.dtype.newbyteorder("=") != type_.dtype or data.ndim != rank:
        shape = f"of size {show_size(data.T.shape)}" if data.ndim else "with no dimensions"
        raise UsageError(
            f"{origin} is {data.dtype.name} {shape}, but {subject} wants {type_} with {rank} "
            "dimension(s)."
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
    with accessing(path, "read"), np.lib.npyio.NpzFile(path) as arrays:
        for key in arrays:
            parts = _KEY.fullmatch(key)
            if not parts:
                raise UsageError(
                    f"{path} has the key {key}, but keys are in_NAME, out_N or init_N."
                )
            if parts["name"]:
                archive.inputs[parts["name"]] = arrays[key]
            elif parts["role"]:
                role = archive.outputs if parts["role"] == "out" else archive.starts
                role[int(parts["slot"])] = arrays[key]
    return archive


def read_array(path: str, array: ir.Array, converts: bool) -> NDArray[Any]:
    with accessing(path, "read"), open(path, "rb") as file:
        data: NDArray[Any] = np.lib.format.read_array(file)
    check_fits(data, path, f"input {array}", array.types[0], array.dimensions)
    return data
