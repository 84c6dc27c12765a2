"""Runs a pipeline in the installed Halide, and judges Halide's values by the algorithm's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pyhalide import ir
from pyhalide.errors import HalideError
from pyhalide.formats.limits import Unfit
from pyhalide.oracle._answer import Answer
from pyhalide.oracle._blame import fewest_directives
from pyhalide.oracle._build import Build, PassCrashed
from pyhalide.oracle._graphs import measured
from pyhalide.oracle._halide_excused import Excused
from pyhalide.oracle._halide_process import Declined, Halide, NotLoaded
from pyhalide.oracle._halide_programs import Offer, from_file, from_source
from pyhalide.oracle._halide_tolerance import HalideTolerance
from pyhalide.oracle._report import Blame, Fault, Report, Skipped
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._tolerance import Tolerance
from pyhalide.oracle._trial import BOUNDS, REFERENCE, Trial
from pyhalide.strategies import Schedule

_RISKY = ("allow_race_conditions", "atomic", "fold_storage")  # only the reference vouches for them


class Peer:
    """Halide's part in one check. It adds its notes to `report`."""

    def __init__(self, halide: Halide, subject: Subject, report: Report, blames: bool) -> None:
        self._halide, self._subject, self._report, self._blames = halide, subject, report, blames
        self._offers: dict[tuple[ir.Array, ...], Offer] = {}  # by the arrays that are strided
        self._file = subject.origin  # unless Halide cannot have it
        self._excused = Excused()

    @cached_property
    def _schedule(self) -> Schedule:
        """With the directives that pyhalide refused."""
        return self._subject.schedule(with_refused=True)

    def _variants(self) -> Iterator[Schedule]:
        """Each of the refused directives, among all of the accepted ones."""
        directives = self._schedule.directives
        for refused in dict.fromkeys(each for each in directives if each._is_refused):
            yield Schedule(tuple(d for d in directives if not d._is_refused or d is refused))

    def examine(self, trial: Trial, checks: list[str]) -> None:
        """Adds any fault or refusal to the report."""
        trial = self._with_narrow_params(trial)
        answer, schedule = self._answer(trial, ()), None
        try:
            fault = self._attempt_as_given(trial, answer)
        except Declined as refusal:
            self._report.refused.append(Skipped(*trial.case.region[::-1], str(refusal)))
            return
        checks.append("halide")
        if self._subject.has_refusals and not fault:
            # Whatever was refused may reorder any reduction.
            answer = self._answer(trial, tuple(trial.build.pipeline.func_of))
            for schedule in self._variants():
                with suppress(Declined):
                    if fault := self._attempt(self._offer(schedule, trial), trial, answer):
                        break
        if fault:
            self._report.faults.append(fault)  # so that it is reported if blame is interrupted
            if self._blames:
                blame = self._blame(trial, answer, fault, schedule)
                self._report.faults[-1] = replace(fault, blame=blame)

    def _with_narrow_params(self, trial: Trial) -> Trial:
        params = trial.case.arguments.params
        narrow = {v: ir.FLOAT32.round(n) for v, n in params.items() if v.type is ir.FLOAT64}
        if all(number == params[var] for var, number in narrow.items()):
            return trial
        self._note("Halide's Python module rounds float64 Params to float32, so both sides did.")
        arguments = replace(trial.case.arguments, params={**params, **narrow})
        return Trial(trial.build, replace(trial.case, arguments=arguments))

    def _answer(self, trial: Trial, reordered: tuple[ir.Array, ...]) -> Answer:
        pipeline = trial.build.pipeline
        if pipeline.device:  # whose compilers round as they please
            pipeline = replace(pipeline, relaxed_floats=True)
        answer = trial.answer.within(HalideTolerance(pipeline, reordered))
        if not reordered:
            self._note(answer.tolerance.reason)
        return answer

    def _attempt_as_given(self, trial: Trial, answer: Answer) -> Fault | None:
        pipeline, offers = trial.build.pipeline, self._offers
        if self._file:
            try:
                if pipeline.strided not in offers:
                    offers[pipeline.strided] = from_file(self._subject, self._file, pipeline)
                fault = self._attempt(offers[pipeline.strided], trial, answer, is_given=True)
                self._note(f"{self._halide.name} loaded the file itself.")
                return fault
            except (Unfit, NotLoaded) as error:
                why = str(error).partition("\n")[0].rstrip(".")
                self._note(f"Halide was given the pipeline as source, and not the file: {why}.")
                self._file = None
                offers.clear()
        if pipeline.strided not in offers:
            offers[pipeline.strided] = self._offer(None, trial)
        return self._attempt(offers[pipeline.strided], trial, answer, is_given=True)

    def _offer(self, schedule: Schedule | None, trial: Trial) -> Offer:
        try:
            return from_source(self._subject, schedule or self._accepted, trial.build.pipeline)
        except (TypeError, ValueError) as error:
            raise Declined(f"It cannot be handed to Halide. {error}") from None

    @property
    def _accepted(self) -> Schedule:
        return Schedule(tuple(each for each in self._schedule.directives if not each._is_refused))

    def _attempt(
        self, offer: Offer, trial: Trial, answer: Answer, *, is_given: bool = False
    ) -> Fault | None:
        arguments, pipeline = trial.arguments, trial.build.pipeline
        if not measured(pipeline).isdisjoint(pipeline.outputs):
            arguments = trial.case.with_outputs(pipeline, {})  # Halide takes a buffer's whole shape
        outcome = self._halide.run(offer, trial, arguments)
        if isinstance(outcome, Fault):
            return outcome
        fault = answer.judge(outcome, self._halide.name)
        if is_given and not fault:
            with suppress(ValueError):
                self._report.notes.remove(str(self._excused))
            self._excused.add(answer, outcome)
            self._note(str(self._excused))
        return fault

    def _blame(self, trial: Trial, answer: Answer, fault: Fault, found: Schedule | None) -> Blame:
        may_reorder = bool(Tolerance(trial.build.pipeline).reason)

        def shows(schedule: Schedule) -> bool:
            """It must stay a schedule that is right here, and reorder no more than it did."""
            try:
                other = self._subject.rescheduled(schedule, trial.build.pipeline.strided)
                part = Trial(Build(other), trial.case)
                if part.attempt(BOUNDS) or (Tolerance(other).reason and not may_reorder):
                    return False
                again = self._attempt(self._offer(schedule, part), part, answer)
                return _is_same(again, fault) and not _is_at_fault(schedule, part)
            except (HalideError, PassCrashed, Declined, ValueError):
                return False

        try:
            schedule = found or self._accepted
        except (TypeError, ValueError) as error:
            return Blame(fault.func, "halide", None, f"The directives could not be read. {error}")
        if self._file and found is None:
            with suppress(Declined):
                if _is_same(self._attempt(self._offer(schedule, trial), trial, answer), fault):
                    found = schedule
            if found is None:
                caveat = "It shows with the file itself, but not with the same pipeline as source."
                return Blame(fault.func, "halide", None, caveat)
        schedule, caveat = fewest_directives(schedule, shows)
        if "reference" in self._report.left_out and _is_risky(schedule):
            caveat = (
                f"The reference was left out, so the schedule may be at fault. {caveat}".strip()
            )
        return Blame(fault.func, "halide", schedule, caveat)

    def _note(self, text: str | None) -> None:
        if text and text not in self._report.notes:
            self._report.notes.append(text)


def _is_risky(schedule: Schedule) -> bool:
    return any(each.method in _RISKY for each in schedule.directives)


def _is_at_fault(schedule: Schedule, trial: Trial) -> bool:
    """Whether dropping directives has made a race, or a fold that is too small."""
    fault = trial.attempt(REFERENCE) if _is_risky(schedule) else None
    return fault is not None and fault.kind != "wrong_value"


def _is_same(found: Fault | None, wanted: Fault) -> bool:
    """Wrong values may move. A crash must be by the same signal, or at the same line of Halide."""
    if found is None or found.kind != wanted.kind:
        return False
    gists = {re.split(r"\n| Condition| Error:", one.explanation)[0] for one in (found, wanted)}
    return found.kind == "wrong_value" or len(gists) == 1
