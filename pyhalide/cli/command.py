"""What a subcommand is, and how it ends."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol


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
