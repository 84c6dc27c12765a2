"""The two tasks that workers are given: to try a seed, and to shrink a failure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pyhalide.fuzzing import trials
from pyhalide.fuzzing.candidates import OVERCOMPUTE
from pyhalide.fuzzing.plan import Checks, Plan, Result, Verdict
from pyhalide.fuzzing.trials import Candidate
from pyhalide.oracle._blame import fewest_directives
from pyhalide.strategies import Program
from pyhalide.strategies._choices import Recording
from pyhalide.strategies._shrink import shrink
from pyhalide.workers import Child, Crashed, Hung, Raised

T = TypeVar("T")

_AMPLE = 600.0  # seconds for a step that runs no pipeline
_PATIENCE = 60.0  # seconds to spend on dropping directives
_SHRINKING_SECONDS, _SHRINKING_TRIALS = 120.0, 300
_HANG, _DEATH = "no answer", "death"


def try_seed(child: Child, plan: Plan, seed: int) -> Verdict:
    trier = _Trier(child, plan)
    candidate, recording = trier.draw(seed)
    verdict = trier.judge(candidate)
    if verdict.result is Result.RULED_OUT and any(recording.get(f"/{OVERCOMPUTE}", ())):
        candidate, recording = trier.draw({**recording, f"/{OVERCOMPUTE}": []})
        verdict = trier.judge(candidate)
    return replace(verdict, recording=recording) if verdict.result is Result.FAILED else verdict


def reduce(child: Child, plan: Plan, found: Verdict) -> Verdict:
    """The failure as it shows in the simplest candidate found, with a script."""
    trier, checks, is_hang = _Trier(child, plan), found.checks, found.symptom == _HANG

    def fails(candidate: Candidate) -> bool:
        # A trial that still hangs takes all the time that it is given.
        seconds = plan.timeout / 10 if is_hang else trier.limit(checks)
        return trier.run(trials.examine, candidate, checks, 0, seconds).symptom == found.symptom

    def with_script(verdict: Verdict, candidate: Candidate) -> Verdict:
        if verdict.script:
            return verdict
        try:
            script = trier.call(trials.script_of, candidate, checks, seconds=_AMPLE)
        except Crashed as crash:  # perhaps the failure itself, which must not stop every resumption
            script = f"raise SystemExit({f'No script could be made: {crash}'!r})\n"
        return replace(verdict, script=script)

    original, _ = trier.draw(found.recording)
    candidates = [original]
    if fails(original):
        best = shrink(found.recording, trier.draw, fails, _SHRINKING_TRIALS, _SHRINKING_SECONDS)
        if is_hang or found.symptom.startswith(_DEATH):  # otherwise `check` lives to do this
            best = _with_fewest_directives(best, fails)
        candidates = [best, original]
    seconds = plan.timeout if is_hang else 3 * (trier.limit(checks) + _PATIENCE)
    for candidate in candidates:
        verdict = trier.run(trials.explain, candidate, checks, _PATIENCE, seconds)
        if verdict.symptom == found.symptom:
            return with_script(verdict, candidate)
    report = f"{found.report}\nIt did not show again, so it may depend on timing."
    return with_script(replace(found, report=report), original)


def _with_fewest_directives(best: Candidate, fails: Callable[[Candidate], bool]) -> Candidate:
    if isinstance(best, Program):
        scheduled = best.with_schedule
        return scheduled(fewest_directives(best.schedule, lambda one: fails(scheduled(one)))[0])
    return best if isinstance(best, str) else fewest_directives(best, fails)[0]


class _Trier:
    def __init__(self, child: Child, plan: Plan) -> None:
        self.child, self.plan = child, plan

    def call(self, function: Callable[..., T], *args: Any, seconds: float) -> T:
        """A death counts only the second time, since the process may have been killed."""
        attempt = partial(self.child.call, function, self.plan, *args, seconds=seconds)
        try:
            return attempt()
        except (Hung, Raised):
            raise
        except Crashed:
            return attempt()

    def draw(self, source: int | Recording) -> tuple[Candidate, Recording]:
        return self.call(trials.draw, source, seconds=_AMPLE)

    def limit(self, checks: Checks) -> float:
        """Halide's process has the timeout to itself, and `check` reports if that runs out."""
        return self.plan.timeout * 2 + _PATIENCE if checks.against else self.plan.timeout

    def run(
        self,
        trial: Callable[..., Verdict],
        candidate: Candidate,
        checks: Checks,
        patience: float | None,
        seconds: float,
    ) -> Verdict:
        try:
            return self.call(trial, candidate, checks, patience, seconds=seconds)
        except Raised:
            raise
        except Hung as hang:
            return Verdict(Result.FAILED, f"The check gives {hang}.", _HANG, _HANG, checks)
        except Crashed as crash:
            symptom = f"{_DEATH} with {crash}"
            return Verdict(Result.FAILED, f"The check dies with {crash}.", symptom, symptom, checks)

    def judge(self, candidate: Candidate) -> Verdict:
        ours = self._on_our_engines(candidate)
        is_right = ours.result in (Result.PASSED, Result.PASSED_WITHOUT_REFERENCE)
        if not is_right or not self.plan.checks.against:
            return ours
        alone = Checks(False, (), self.plan.checks.against)
        theirs = self._blamed(candidate, alone, self.limit(alone))
        return ours if theirs.result is Result.PASSED else theirs

    def _on_our_engines(self, candidate: Candidate) -> Verdict:
        """Tells a hang from a schedule that is only slow."""
        checks, timeout = replace(self.plan.checks, against=None), self.plan.timeout
        verdict = self._blamed(candidate, checks, timeout / 4 if checks.reference else timeout)
        if verdict.symptom == _HANG and checks.reference:
            verdict = self._blamed(candidate, replace(checks, reference=False), timeout)
            if verdict.result is Result.PASSED:
                return Verdict(Result.PASSED_WITHOUT_REFERENCE)
        # Generated programs are small. The user's is too, if even the reference can finish it.
        if verdict.symptom == _HANG and self.plan.source is not None:
            slowest = self.run(trials.examine, candidate, Checks(engines=()), None, timeout / 4)
            if slowest.result is not Result.PASSED:
                return Verdict(Result.TOO_SLOW, verdict.report)
        return verdict

    def _blamed(self, candidate: Candidate, checks: Checks, seconds: float) -> Verdict:
        """The search for blame comes apart, so that it does not count against `seconds`."""
        first = self.run(trials.examine, candidate, checks, None, seconds)
        if first.result is not Result.FAILED or first.symptom == _HANG:
            return first
        patience = _PATIENCE if checks.against else 0
        again = self.run(trials.examine, candidate, checks, patience, 4 * seconds + 2 * _PATIENCE)
        is_of_outside = "SIGKILL" in first.report or "SIGTERM" in first.report
        is_explained = again.result is Result.FAILED and again.symptom != _HANG
        return again if is_explained or is_of_outside else first
