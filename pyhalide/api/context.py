"""The user's side of a call: the line it came from, the names it gets, and where warnings go."""

from __future__ import annotations

import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import NoReturn, TypeVar

from pyhalide.api.series import series
from pyhalide.errors import DefinitionError
from pyhalide.graph import Entry
from pyhalide.ir import NOWHERE, Location

T = TypeVar("T")

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OUR_FOLDERS = tuple(
    os.path.join(_PACKAGE, folder, "")
    for folder in (
        "analysis",
        "api",
        "autodiff",
        "autoschedule",
        "formats",
        "ir",
        "lower",
        "oracle",
    )
)
_COMMAND_FOLDER = os.path.join(_PACKAGE, "cli", "")
_uses_of_name: dict[str, Iterator[int]] = {}
_uses_of_prefix = {"v": series("Var"), "r": series("RVar")}  # loops are known by their names


def _user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside this package, and its distance from this function."""
    frame, depth = sys._getframe(), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FOLDERS):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def caller() -> Location:
    """The line that called into the API. What the command line does has none."""
    frame, _ = _user_frame()
    if frame.f_code.co_filename.startswith(_COMMAND_FOLDER):
        return NOWHERE
    return Location(frame.f_code.co_filename, frame.f_lineno)


def explain(problem: str, remedy: str) -> str:
    """An error message that quotes the caller's line."""
    return Entry(location=caller()).explain(problem, remedy)


def refuse(problem: str, remedy: str) -> NoReturn:
    """Rejects the expression or definition that the caller is building."""
    raise DefinitionError(explain(problem, remedy))


def warn_python(text: str, category: type[Warning] = RuntimeWarning) -> None:
    warnings.warn(text, category, stacklevel=_user_frame()[1])


def warn(text: str) -> None:
    """Halide's own warnings go to standard output."""
    print(f"Warning: {text}")


def default_name(prefix: str) -> str:
    """v0, v1, ..."""
    return f"{prefix}{next(_uses_of_prefix.setdefault(prefix, itertools.count()))}"


def unique_name(name: str) -> str:
    """f, f$1, f$2, ..."""
    uses = next(_uses_of_name.setdefault(checked_name(name), itertools.count()))
    return f"{name}${uses}" if uses else name


def expect(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"Expected {kind.__name__}, not {type(value).__name__}.")
    return value


def checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A name must be a str, not {type(name).__name__}.")
    if not name.isascii() and any("\ud800" <= letter <= "\udfff" for letter in name):
        refuse(f"The name {name!a} is not text: it has a surrogate.", "Decode it, or use another.")
    return name
