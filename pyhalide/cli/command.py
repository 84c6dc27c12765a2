"""What a subcommand is, and how it ends."""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, TextIO

from pyhalide import ir
from pyhalide.engines.native_compiler import find_compiler
from pyhalide.engines.settings import relaxed_floats, requested_engine
from pyhalide.errors import RunError

_REWORDINGS = {
    r"allow_(extern|file)s=\[(.*?)\](?=\.$)": r"--allow-\1 \2",
    r"first, with ctypes\.CDLL\(path, ctypes\.RTLD_GLOBAL\)": "with LD_PRELOAD",
    r"(?:(?<=than )|(?<=raise ))max_events(?=[,.])": "--max-events",
    r"reference=False(?=, so races| leaves out the slow)": "--no-reference",
    r"it is not in engines(?=\.$)": "no --engine names it",
    "To update in place, pass buffers": "To update in place, give --input OUTPUT=PATH",
    re.escape(f"{ir.NOWHERE}: "): "",  # a file has no lines to point at
}
_LONGEST_WAIT = 1_000_000  # seconds; the system's timers take little more


class Status(IntEnum):
    OK = 0
    FAULT = 1
    USAGE = 2
    INTERNAL = 3
    INTERRUPTED = 130


class UsageError(Exception):
    """The options are wrong, or a file cannot be read or written."""


@dataclass(frozen=True)
class Outcome:
    """One result, as `text` for people and as `data` for `--json`."""

    text: str
    data: dict[str, Any]
    status: Status = Status.OK


class Command(Protocol):
    """A module. Its docstring is its help, and the first line of that is its summary.

    Only the Outcome reaches standard output. Whatever `run` prints goes to standard error.
    """

    EXAMPLES: str

    def add_arguments(self, parser: ArgumentParser) -> None: ...
    def run(self, options: Namespace) -> Outcome: ...


def listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def in_our_words(message: str) -> str:
    """The library's remedies are for callers in Python."""
    for theirs, ours in _REWORDINGS.items():
        message = re.sub(theirs, ours, message, flags=re.MULTILINE)
    return message


def harmless(text: str) -> str:
    """A name in a file could hold characters that a terminal obeys."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


class Filtered:
    """A stream that passes each text through `change`. A progress bar keeps its returns."""

    def __init__(self, stream: TextIO, change: Callable[[str], str]) -> None:
        self._stream, self._change = stream, change

    def write(self, text: str) -> int:
        self._stream.write("\r".join(map(self._change, text.split("\r"))))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def tell(message: str) -> None:
    print(f"pyhalide: {harmless(in_our_words(message))}", file=sys.stderr)


def whole_number(least: int, most: int = 10**15) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
        return int(text)

    return parse


def duration(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) <= _LONGEST_WAIT:
            return seconds
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0, up to {_LONGEST_WAIT}")


def usable_engine(choice: str | None, *, tries_compiler: bool = True) -> str:
    """A missing or broken compiler, or a wrong setting, is no fault of the pipeline's."""
    from pyhalide._fast import runtime
    from pyhalide.engines import native

    try:
        engine = requested_engine(choice)
        relaxed_floats()
        runtime.thread_count()
        if engine == "native" and tries_compiler:
            native.require_working_compiler()
        elif engine == "native":
            find_compiler()
    except RunError as error:
        raise UsageError(str(error)) from None
    return engine
