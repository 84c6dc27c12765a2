"""The two tasks that workers are given: to compute the right answer, and to race some schedules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from pyhalide.tuning import bench, machine
from pyhalide.tuning.answer import Answer
from pyhalide.tuning.bench import Bench
from pyhalide.tuning.plan import Plan
from pyhalide.workers import Child, Crashed, Hung, Raised

T = TypeVar("T")

_AMPLE = 3600.0  # seconds for a step that runs no candidate
_HOPELESS, _LEEWAY = 20, 2.0  # a run may take this many times the usual, and then these seconds


class Pace(NamedTuple):
    """As `timing.race` takes them."""

    turns: int
    enough: float


BRIEF, THOROUGH = Pace(9, 0.2), Pace(50, 1.0)


class Failure(NamedTuple):
    """Of the schedule at `position` among those that were to race."""

    position: int
    reason: str


def find_answer(child: Child, plan: Plan) -> Answer | str:
    with _machine(child, alone=False):
        return child.call(bench.answer_to, plan, seconds=_AMPLE)


def race(
    child: Child,
    plan: Plan,
    answer: Answer,
    sources: Sequence[str],
    pace: Pace,
    usual: float | None,
) -> list[float] | Failure:
    """The seconds of each, if all give the right answer. `usual` is those of a sound schedule."""
    patience = plan.timeout if usual is None else min(plan.timeout, _HOPELESS * usual + _LEEWAY)
    attempt = _Attempt(child, plan, patience)
    for is_last in (False, True):  # a death counts the second time, since it may have been killed
        with _machine(child, alone=False):
            if not child.call(bench.is_set_up, plan.identity, seconds=_AMPLE):
                child.call(bench.set_up, plan, answer, seconds=_AMPLE)
        try:
            return attempt.race(sources, pace)
        except Crashed as crash:
            child.close()  # it holds code that has not been judged
            if is_last or isinstance(crash, Hung | Raised):
                return Failure(attempt.suspect, f"{attempt.doing} {_account_of(crash)}.")
    raise AssertionError


class _Attempt:
    """`suspect` and `doing` say where it had got to."""

    def __init__(self, child: Child, plan: Plan, patience: float) -> None:
        self._child, self._plan, self._patience = child, plan, patience
        self.suspect, self.doing = 0, ""

    def race(self, sources: Sequence[str], pace: Pace) -> list[float] | Failure:
        with _machine(self._child, alone=False):
            for source in self._call("Starting", Bench.keep, sources, seconds=_AMPLE):
                self.suspect = sources.index(source)
                self._call("Compiling", Bench.compile, source, seconds=self._plan.timeout)
                self._call("Running", Bench.run, source, seconds=self._patience)
                if objection := self._call("Checking", Bench.objection, source, seconds=_AMPLE):
                    self._call("Checking", Bench.keep, sources[: self.suspect], seconds=_AMPLE)
                    return Failure(self.suspect, f"It gives a wrong answer. {objection}")
        self.suspect = len(sources) - 1
        with _machine(self._child, alone=True):
            seconds = len(sources) * (pace.enough + 6 * self._patience)
            return self._call("Timing", Bench.race, sources, *pace, seconds=seconds)

    def _call(self, doing: str, method: Callable[..., T], *args: Any, seconds: float) -> T:
        self.doing = doing
        result: T = self._child.call(bench.on_bench, method, *args, seconds=seconds)
        return result


def _account_of(crash: Crashed) -> str:
    if isinstance(crash, Raised):
        return f"it raises {crash}"
    return f"it gives {crash}" if isinstance(crash, Hung) else f"it kills its process, with {crash}"


def _machine(child: Child, alone: bool) -> AbstractContextManager[None]:
    return machine.held(alone, lambda: child.is_cancelled)
