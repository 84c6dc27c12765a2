"""The things that nodes refer to. Each is known by its identity; its name is only for printing."""

from __future__ import annotations

import linecache
from dataclasses import dataclass
from typing import Any

from pyhalide.ir.types import Type


@dataclass(frozen=True)
class Location:
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "NOWHERE" if self is NOWHERE else (Location, (self.file, self.line))

    @property
    def source(self) -> str:
        """The text of the line, or "" if the file cannot be read."""
        return linecache.getline(self.file, self.line).strip()


NOWHERE = Location("<unknown>", 0)


@dataclass(frozen=True, eq=False)
class Array:
    """The cells of a Func or an input, addressed by coordinates. A cell holds one of each type."""

    name: str
    types: tuple[Type, ...]
    dimensions: int
    location: Location = NOWHERE

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Memory:
    """A flat run of elements, addressed by index. It holds one component of `array`, if any."""

    name: str
    type: Type
    array: Array | None = None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Message:
    """The text of an error that is found at run time.

    `template` is ours, and is formatted with the subjects and then the values. What users wrote,
    names included, is only ever a subject.
    """

    template: str
    subjects: tuple[object, ...] = ()

    def render(self, *values: Any) -> str:
        return self.template.format(*self.subjects, *values)


class Action:
    """Work that a running program hands to Python. It is hashable, and prints as a short name."""

    accepts_poison = False  # whether it may be given undefined values, which arrive as anything

    def __call__(self, arguments: Any, *values: Any) -> int | None:
        """`arguments` are those of the run. A scalar comes as a number, and a Crop as a View."""
        raise NotImplementedError
