"""Keeps the workers busy with trials and finals, and saves each result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path

from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.model.weights import Weights
from pyhalide.autoschedule.planner import Candidate, Planner
from pyhalide.tuning import machine, tasks
from pyhalide.tuning.plan import Plan, Untunable
from pyhalide.tuning.proposals import Proposer
from pyhalide.tuning.records import FORMAT, VERSION, WEIGHTS, Records, Standings
from pyhalide.tuning.referee import Referee
from pyhalide.tuning.tasks import BRIEF, THOROUGH, Failure, Pace
from pyhalide.workers import Folder, Workers

_MOST_FALSE_STARTS = 4  # candidates that may fail in a row before there is a baseline
_GLANCE = 1.0  # seconds between looks at the clock and at the number of workers

Race = Future[list[float] | Failure]


@contextmanager
def opened(path: Path, plan: Plan, planner: Planner, weights: Weights) -> Iterator[Tuner]:
    """The tuning in a folder, new or to be resumed."""
    folder = Folder(path, FORMAT, VERSION, plan.identity)
    with folder.held():
        yield Tuner(plan, planner, weights, Records(folder, weights.formula))


class Tuner:
    """`judged_by` names the engine that gave the right answer."""

    def __init__(self, plan: Plan, planner: Planner, weights: Weights, records: Records) -> None:
        self.records, self.judged_by = records, ""
        self._plan, self._proposer = plan, Proposer(planner, weights, seed=len(records.samples))
        self._clock = time.monotonic()

    def run(
        self, workers: Workers, count: int | None, seconds: float | None, show: Callable[[], None]
    ) -> None:
        """Until there are `count` candidates or `seconds` pass, but never without a baseline."""
        deadline = self._clock + (math.inf if seconds is None else seconds)
        records, self._workers, self._shared_plan = self.records, workers, workers.share(self._plan)
        answering = workers.submit(tasks.find_answer, self._shared_plan)
        with machine.held(alone=False):
            first = None if records.standings else self._proposer.untuned()
        if isinstance(answer := workers.result(answering), str):
            raise Untunable(f"There is no right answer to hold schedules to. {answer}")
        self._answer, self.judged_by = workers.share(answer), answer.engine
        if first:
            self._find_baseline(first)
        if records.standings:
            self._improve(Referee(records, records.standings), count or math.inf, deadline, show)
            with machine.held(alone=False):
                self._proposer.retrain([*records.samples.values()])
            records.folder.write(WEIGHTS, self._proposer.weights.to_json())
        self._save()

    def _find_baseline(self, first: Candidate) -> None:
        candidate: Candidate | None = first
        for _ in range(_MOST_FALSE_STARTS):
            if candidate is None:
                return
            result = self._workers.result(self._race([candidate.source], THOROUGH))
            if not isinstance(result, Failure):
                number = self.records.put(_sample(candidate, seconds=result[0]))
                self.records.standings = Standings(number, number, result[0], result[0], [number])
                return self._save()
            self.records.put(_sample(candidate, failure=result.reason))
            candidate = self._propose(math.inf)

    def _improve(
        self, referee: Referee, count: float, deadline: float, show: Callable[[], None]
    ) -> None:
        """When the time is up, trials are abandoned, but one last final is waited for."""
        samples, is_exhausted = self.records.samples, False
        trials: dict[Race, Candidate] = {}
        finals: dict[Race, list[int]] = {}
        while time.monotonic() < deadline:
            self._start_final(referee, finals)
            is_wanted = not is_exhausted and len(samples) + len(trials) < count
            # One more than can run, so that no worker waits for this loop.
            if is_busy := is_wanted and len(trials) + len(finals) <= self._workers.width():
                if candidate := self._propose(deadline):
                    trials[self._race([referee.baseline, candidate.source], BRIEF)] = candidate
                is_exhausted = candidate is None
            elif not trials and not finals:
                return
            self._collect(referee, trials, finals, 0 if is_busy else _GLANCE)
            show()
        self._collect(referee, trials, finals, 0)
        for race in trials:
            race.cancel()
        self._start_final(referee, finals)
        self._collect(referee, {}, finals, None)

    def _start_final(self, referee: Referee, finals: dict[Race, list[int]]) -> None:
        if not finals and (numbers := referee.finalists()):
            finals[self._race([*map(self.records.source, numbers)], THOROUGH)] = numbers

    def _collect(
        self,
        referee: Referee,
        trials: dict[Race, Candidate],
        finals: dict[Race, list[int]],
        patience: float | None,
    ) -> None:
        races = [*trials, *finals]
        for race in sorted(wait(races, patience, FIRST_COMPLETED).done, key=races.index):
            if race in trials:
                referee.after_trial(_sample(trials.pop(race)), self._workers.result(race))
            else:
                referee.after_final(finals.pop(race), self._workers.result(race))
            self._save()

    def _propose(self, deadline: float) -> Candidate | None:
        with machine.held(alone=False):
            return self._proposer.next([*self.records.samples.values()], deadline)

    def _race(self, sources: list[str], pace: Pace) -> Race:
        standings, shared = self.records.standings, (self._shared_plan, self._answer)
        usual = standings.baseline_seconds if standings else None
        return self._workers.submit(tasks.race, *shared, sources, pace, usual)

    def _save(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.records.seconds += self._clock - before
        self.records.save()


def _sample(
    candidate: Candidate, seconds: float | None = None, failure: str | None = None
) -> Sample:
    return Sample(candidate.source, candidate.featurization, seconds, failure)
