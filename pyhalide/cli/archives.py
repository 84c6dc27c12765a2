"""A .npz file that holds all the arguments of a run."""

from __future__ import annotations

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide.cli.command import UsageError
from pyhalide.cli.files import accessing

VERSION = 1  # of the keys' meanings. A file that does not say is of the first

_KEY = re.compile(
    r"in_(?P<name>.+)|(?P<role>out|init)_(?P<slot>[0-9]{1,9})|mins_(?P<of>(?:in|out)_.+)"
    r"|version|(?:int_)?tolerance",
    re.DOTALL,
)


@dataclass(frozen=True)
class Archive:
    """`outputs` and `starts` are by position, counting each element of a Tuple.

    `mins` and `origins` are by key. An origin is the path of an array that a flag has put here.
    """

    path: str = ""
    inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    outputs: dict[int, NDArray[Any]] = field(default_factory=dict)
    starts: dict[int, NDArray[Any]] = field(default_factory=dict)
    mins: dict[str, NDArray[Any]] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)

    def label(self, key: str) -> str:
        return self.origins.get(key, f"{key} in {self.path}")

    def mins_of(self, key: str, rank: int) -> tuple[int, ...]:
        """Empty if it gives none."""
        mins = self.mins.get(key)
        if mins is not None and (mins.shape != (rank,) or mins.dtype.kind not in "iu"):
            raise UsageError(f"{self.label(f'mins_{key}')} is not a list of {rank} integer(s).")
        return () if mins is None else tuple(mins.tolist())


def read_archive(path: str) -> Archive:
    archive = Archive(path)
    with accessing(path, "read"), open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not a whole .npz file. A single array or image goes by --input")
        arrays = np.lib.npyio.NpzFile(file)
        if (version := np.asarray(arrays.get("version", 1)).tolist()) != VERSION:
            raise ValueError(f"its version is {version!r}, and this pyhalide reads {VERSION}")
        for key in arrays:
            parts = _KEY.fullmatch(key)
            if not parts or not isinstance(data := arrays[key], np.ndarray):
                raise ValueError(f"it has the key {key}, but keys are in_NAME, out_N and init_N")
            if parts["name"]:
                archive.inputs[parts["name"]] = data
            elif parts["role"]:
                role = archive.outputs if parts["role"] == "out" else archive.starts
                role[int(parts["slot"])] = data
            elif parts["of"]:
                if not {parts["of"], re.sub("^out_", "init_", parts["of"])} & {*arrays}:
                    raise ValueError(f"it has the key {key}, but no {parts['of']}")
                archive.mins[parts["of"]] = data
    return archive


def check_keys(names: Sequence[str]) -> None:
    """The names of the inputs and Params must tell them apart, as members of a zip file."""
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"A .npz file cannot hold {count} arguments called {name!r}.")
        if not name or "\0" in name:
            raise UsageError(f"A .npz file cannot hold an argument called {name!r}.")


def write_archive(path: str, arrays: dict[str, Any]) -> None:
    with accessing(path, "write"), open(path, "wb") as file:
        np.savez(file, version=VERSION, **arrays)
