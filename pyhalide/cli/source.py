"""The options that name a pipeline and its arguments."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyhalide.cli.command import UsageError

Named = tuple[str, str]

_LONGEST_STEM = 60  # letters, of up to four bytes each, where a file's name may have 255


class Size(NamedTuple):
    """Both tuples start with x, and may stop short."""

    name: str
    extents: tuple[int, ...]
    mins: tuple[int, ...]


@dataclass(frozen=True)
class Source:
    """It holds paths as they were typed. An empty name was left out."""

    path: str
    name: str = ""
    inputs: tuple[Named, ...] = ()
    archive: str | None = None
    params: tuple[Named, ...] = ()
    sizes: tuple[Size, ...] = ()
    converts: bool = False
    allowed_externs: tuple[str, ...] = ()
    allowed_files: tuple[str, ...] = ()

    @property
    def is_script(self) -> bool:
        return Path(self.path).suffix.lower() == ".py"

    @property
    def stem(self) -> str:
        """For naming a folder after it."""
        name = "-".join(dict.fromkeys(filter(None, (Path(self.path).stem, self.name))))
        return re.sub(r"[^\w.-]", "_", name)[:_LONGEST_STEM]

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else self.path


def add_source_arguments(parser: ArgumentParser, *, optional: bool = False) -> None:
    """With `optional`, the pipeline may be left out, and `options.pipeline` is then None."""
    parser.add_argument(
        "pipeline",
        metavar="PIPELINE",
        nargs="?" if optional else None,
        help="FILE.hlpipe, or SCRIPT.py:NAME of a Func, a Pipeline, a Generator, or a function "
        "that returns one",
    )
    group = parser.add_argument_group("its arguments, which are made up where they are left out")
    group.add_argument(
        "--input",
        metavar="[NAME=]PATH",
        action="append",
        default=[],
        type=_input_path,
        help="an image or .npy file for an input, or for an output that is updated in place; the "
        "name is needed if there are several",
    )
    group.add_argument(
        "--inputs",
        metavar="FILE.npz",
        help="arrays and scalars as in_NAME, the shape of output N as out_N, and its starting "
        "contents as init_N; the other flags override it",
    )
    group.add_argument(
        "--param",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        type=_assignment,
        help="the value of a Param or a GeneratorParam",
    )
    group.add_argument(
        "--size",
        metavar="[NAME=]WxH",
        action="append",
        default=[],
        type=_named_size,
        help="the size of the outputs, or of one, x first: 640x480x3, or with mins, 64x48+1+1",
    )
    group.add_argument(
        "--convert",
        action="store_true",
        help="rescale images to and from the pipeline's types, with floats from 0 to 1",
    )
    group = parser.add_argument_group("what a .hlpipe file may do")
    group.add_argument(
        "--allow-extern",
        metavar="SYMBOL",
        action="append",
        default=[],
        help="call this native function as an extern stage",
    )
    group.add_argument(
        "--allow-file",
        metavar="PATH",
        action="append",
        default=[],
        help="write to this path for debug_to_file",
    )


def source_from(options: Namespace) -> Source:
    parts = re.fullmatch(r"(.*\.py):([^/]*)", options.pipeline, re.IGNORECASE | re.DOTALL)
    path, name = parts.groups() if parts else (options.pipeline, "")
    for flag in ("input", "param", "size"):
        names = [name for name, *_ in getattr(options, flag)]
        for repeated in (name for name in names if names.count(name) > 1):
            if repeated or flag != "size":
                raise UsageError(f"--{flag} is given twice for {repeated or 'no name'}.")
    return Source(
        path,
        name,
        tuple(options.input),
        options.inputs,
        tuple(options.param),
        tuple(options.size),
        options.convert,
        tuple(options.allow_extern),
        tuple(options.allow_file),
    )


def named_path(text: str) -> Named:
    """A shell leaves a ~ alone after the =. A path that has an = of its own can start with ./"""
    parts = re.fullmatch(r"([^=/]+)=(.*)", text, re.DOTALL)
    name, path = parts.groups() if parts else ("", text)
    if not path:
        raise ArgumentTypeError(f"{text!r} has no path")
    return name, os.path.expanduser(path)


def _input_path(text: str) -> Named:
    return ("", text) if os.path.isfile(text) else named_path(text)


def _assignment(text: str) -> Named:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _named_size(text: str) -> Size:
    name, _, size = text.rpartition("=")
    number = "[0-9]{1,10}"
    parts = re.fullmatch(f"({number}(?: *[xX,] *{number})*)((?:[+-]{number})*)", size.strip())
    if parts:
        extents, mins = (tuple(map(int, re.findall("-?[0-9]+", one))) for one in parts.groups())
        if len(mins) <= len(extents):
            return Size(name, extents, mins)
    raise ArgumentTypeError(f"{size!r} is not a size such as 640x480 or 640x480+1+1")
