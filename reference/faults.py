"""What the checking engines report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from pyhalide.errors import RunError
from pyhalide.ir import NOWHERE, AssertStmt, Location

FaultKind = Literal[
    "wrong_value",
    "out_of_bounds",
    "uninitialized",
    "overflow",
    "race",
    "fold",
    "lifetime",
    "false_promise",
    "barrier",
    "stale_copy",
    "crash",
]


class Fault(RunError):
    """A program did something that has no meaning, at `coordinates` of the Func named `func`.

    A cast out of range and an over-wide shift count as overflow. Only `check` reports a wrong
    value, or a crash: a pass or an engine that raised where it should have given an answer.

    `during` names the Func that was being computed, which for a bad read is the reader.
    `is_of_tail` says that it kept an undefined value from outside the region it had to produce.
    """

    def __init__(
        self,
        kind: FaultKind,
        func: str,
        coordinates: tuple[int, ...],
        location: Location,
        explanation: str,
        during: str = "",
        is_of_tail: bool = False,
    ) -> None:
        super().__init__(explanation if location == NOWHERE else f"{location}: {explanation}")
        self.kind = kind
        self.func = func
        self.coordinates = coordinates
        self.location = location
        self.explanation = explanation
        self.during = during
        self.is_of_tail = is_of_tail

    def __reduce__(self) -> tuple[Any, ...]:
        place = self.func, self.coordinates, self.location
        return Fault, (self.kind, *place, self.explanation, self.during, self.is_of_tail)


class Refusal(RunError):
    """An assertion failed, so the program has declined to run on these arguments."""

    def __init__(self, assertion: AssertStmt, values: Sequence[Any]) -> None:
        super().__init__(assertion.message.render(*values))
        self.assertion, self.values = assertion, values

    def __reduce__(self) -> tuple[Any, ...]:
        return RunError, self.args
