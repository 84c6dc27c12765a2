"""What a directive knows about the stage that it applies to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from pyhalide.errors import ScheduleError
from pyhalide.graph.schedule import Entry, StageSchedule


class Name(NamedTuple):
    """The Var or RVar that a new loop is to be known by."""

    text: str
    is_reduction: bool

    def __str__(self) -> str:
        return f"{'RVar' if self.is_reduction else 'Var'} {self.text}"


@dataclass(frozen=True)
class Context(Entry):
    """One call of a directive on the stage called `stage`.

    `commutes` proves, when asked, that the points of the update may run in any order.
    `trusts_atomic` says that the user vouches for that wherever the update is atomic.
    """

    stage: str
    is_update: bool
    commutes: Callable[[], bool]
    trusts_atomic: bool = False

    def refuse(self, problem: str, remedy: str) -> NoReturn:
        raise ScheduleError(self.explain(f"In schedule for {self.stage}, {problem}", remedy))

    def position(self, schedule: StageSchedule, name: str, missing: str) -> int:
        """Where the loop called `name` is. `missing` is the complaint if there is none."""
        for position, loop in enumerate(schedule.loops):
            if loop.axis.name == name:
                return position
        names = " ".join(loop.axis.name for loop in schedule.loops)
        self.refuse(missing, f"Name one of its loops. Vars: {names}")
