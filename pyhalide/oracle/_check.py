"""`check`: runs a pipeline in every way that there is, and explains any disagreement."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from pyhalide import graph, ir
from pyhalide.api.running import Realizable
from pyhalide.api.target import Target
from pyhalide.oracle._blame import blame_for_algorithm, blame_for_lowering, blame_for_run
from pyhalide.oracle._branches import holds
from pyhalide.oracle._build import (
    FAST_ENGINES,
    Build,
    OwnPasses,
    PassCrashed,
    Passes,
    Probe,
    with_own_passes,
)
from pyhalide.oracle._cases import Case, Cases, RuledOut
from pyhalide.oracle._cost import LONG, Estimate, Progress
from pyhalide.oracle._report import Fault, Report, Run, Skipped
from pyhalide.oracle._reproduce import reproducer
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._tolerance import Tolerance
from pyhalide.oracle._trial import BACKWARDS, BOUNDS, REFERENCE, Trial, crash

if TYPE_CHECKING:
    from pyhalide.oracle._halide import Peer

_QUICK = 0.5  # seconds of the reference, spent on the smallest sizes, for each engine's final code


def check(
    subject: Realizable,
    sizes: Any = None,
    target: Target | None = None,
    *,
    reference: bool = True,
    engines: Sequence[str] | None = None,
    passes_after: OwnPasses | None = None,
    thorough: bool = False,
    blame: bool = True,
    progress: bool | None = None,
    against: str | None = None,
    timeout: float = 300.0,
) -> Report:
    """Says whether a Func or Pipeline, as scheduled, computes what its definitions say.

    `sizes` is what `realize` takes, or a list of sizes. The contents of output buffers are the
    starting values, and are not changed. If it is left out, small awkward sizes are tried. Inputs
    and Params that are not bound get made-up values. The check stops at the first size that fails.

    `reference=False` leaves out the slow interpreter, which alone sees races and broken folds.
    `engines` picks from "vm" and "native"; by default all that can run here. `passes_after` maps
    the name of a pass to a function of your own, from statement to statement, to run after it. The
    reference runs the final code only where that is quick, unless `thorough` or there is such a
    pass. `blame=False` skips the search for a fault's Func, pass and directives.

    `against="halide"` also runs each size in the installed Halide, in another process, and reports
    where that crashes, takes over `timeout` seconds, or differs from the definitions.
    """
    seen = Subject(subject, target)
    return check_cases(
        seen,
        Cases(seen, sizes),
        reference=reference,
        engines=engines,
        passes_after=passes_after,
        thorough=thorough,
        blame=blame,
        progress=progress,
        against=against,
        timeout=timeout,
    )


def check_cases(
    seen: Subject,
    cases: Cases,
    *,
    reference: bool = True,
    engines: Sequence[str] | None = None,
    passes_after: OwnPasses | None = None,
    thorough: bool = False,
    blame: bool = True,
    progress: bool | None = None,
    against: str | None = None,
    timeout: float = 300.0,
) -> Report:
    if against not in (None, "halide"):
        raise ValueError(f'against is "halide" or None, not {against!r}.')
    if not timeout > 0:
        raise ValueError(f"timeout is a positive number of seconds, not {timeout!r}.")
    report = Report(seen.name)
    report.notes += (state.caveat for state in seen.frozen.snapshot.funcs if state.caveat)
    passes = with_own_passes(passes_after or {})
    if not reference:
        report.left_out["reference"] = "reference=False, so races and folds went unwatched."
    fast = _engines(engines, report)
    if not (reference or fast or against):
        raise ValueError("With reference=False and no engines, nothing would run the schedule.")
    checker = _Checker(
        seen,
        Build(cases.pipeline),
        report,
        passes,
        fast,
        use_reference=reference,
        is_thorough=thorough or bool(passes_after),
        blames=blame,
    )
    try:
        with ExitStack() as stack:
            if against:
                from pyhalide.oracle._halide import Peer
                from pyhalide.oracle._halide_process import Halide

                checker.peer = Peer(stack.enter_context(Halide(timeout)), seen, report, blame)
            checker.check(cases, progress)
    except KeyboardInterrupt:
        report._is_interrupted = True
        print(report, file=sys.stderr)
        raise KeyboardInterrupt from None
    if report.faults:
        options = [] if seen.target is None else [f'target=hl.Target("{seen.target}")']
        options += ["reference=False"] * (not reference) + ["thorough=True"] * thorough
        options += [] if engines is None else [f"engines={fast}".replace("'", '"')]
        options += ['against="halide"'] * bool(against)
        found = report.faults[-1].blame
        schedule = found.schedule if found and found.after != "algorithm" else None
        report._reproducer = lambda: reproducer(seen, schedule, checker.failed, options)
    return report


def _engines(wanted: Sequence[str] | None, report: Report) -> list[str]:
    from pyhalide.engines import native
    from pyhalide.engines.native_compiler import find_compiler

    chosen = (
        [wanted] if isinstance(wanted, str) else list(FAST_ENGINES if wanted is None else wanted)
    )
    if unknown := [name for name in chosen if name not in FAST_ENGINES]:
        raise ValueError(
            f'engines takes "vm" and "native", not {unknown[0]!r}. The algorithm always runs, and '
            "so does the reference unless reference=False."
        )
    report.left_out |= {
        name: "it is not in engines." for name in FAST_ENGINES if name not in chosen
    }
    if "native" in chosen and not native.is_available():
        if wanted is not None:
            find_compiler()  # raises the error that says what to install
        report.left_out["native"] = "there is no C compiler."
    return [name for name in FAST_ENGINES if name not in report.left_out]


@dataclass
class _Checker:
    subject: Subject
    build: Build
    report: Report
    passes: dict[str, Passes]
    engines: list[str]
    use_reference: bool
    is_thorough: bool
    blames: bool
    quick: float = 0.0
    peer: Peer | None = None
    failed: Trial | None = None

    def check(self, cases: Cases, wants_progress: bool | None) -> None:
        report, pipeline = self.report, self.build.pipeline
        try:
            for passes in self.passes.values():
                self.build.program(passes)
        except PassCrashed as error:
            fault = crash(pipeline, "", error)
            report.faults.append(
                blame_for_lowering(self.subject, self.build, error) if self.blames else fault
            )
            return
        report.branches = {branch.name: 0 for branch in cases.branches}
        report.tolerance = Tolerance(pipeline).reason
        if made_up := [array.name for array in cases.unbound] + [var.name for var in cases.unset]:
            report.notes.append(f"Values were made up for {', '.join(made_up)}.")
        plans = [plan for case in cases.make(self.build.first) if (plan := self._plan(case))]
        costs = sorted(cost.reference for _, cost in plans)
        affordable = bisect_right([*accumulate(costs)], _QUICK)
        self.quick = costs[affordable - 1] if affordable else -1.0
        slow = sum(cost.reference * len(self._on_reference(cost)) for _, cost in plans)
        total = slow + sum(cost.algorithm for _, cost in plans)
        with closing(
            Progress(f"check of {self.subject.name}", total, slow, wants_progress)
        ) as progress:
            for done, (trial, cost) in enumerate(plans, 1):
                checks: list[str] = []
                try:
                    self._examine(trial, cost, progress, checks)
                    if self.peer and self._has_meaning(trial):
                        self.peer.examine(trial, checks)
                    report.runs.append(Run(*trial.case.region[::-1], tuple(checks)))
                    for branch in cases.branches:
                        report.branches[branch.name] += holds(branch.condition, trial.arguments)
                except RuledOut as refusal:
                    self._skip(trial.case.region, refusal)
                if report.faults:
                    self.failed, report._case = trial, trial.case
                    self._conclude(trial.case, checks, len(plans) - done)
                    break

    def _plan(self, case: Case | tuple[graph.Region, RuledOut]) -> tuple[Trial, Estimate] | None:
        if not isinstance(case, Case):
            self._skip(*case)
            return None
        try:
            trial = Trial(self.build, case)
            trial.attempt(BOUNDS)
        except RuledOut as refusal:
            self._skip(case.region, refusal)
            return None
        return trial, Estimate(trial.build.pipeline, trial.build.first, trial.arguments)

    def _skip(self, region: graph.Region, refusal: RuledOut) -> None:
        skipped = Skipped(region.extents, region.mins, str(refusal))
        if skipped not in self.report.skipped:
            self.report.skipped.append(skipped)

    def _on_reference(self, cost: Estimate) -> list[Probe]:
        """The first program has the coordinates, promises and folds; the last has the rest."""
        if not self.use_reference:
            return []
        probes = (
            [REFERENCE, BACKWARDS] if self.build.first.body.has & ir.Has.ATOMIC else [REFERENCE]
        )
        if self.is_thorough or cost.reference <= self.quick:
            engines = FAST_ENGINES if self.is_thorough or not self.engines else self.engines
            probes += (Probe("reference", self.passes[engine]) for engine in engines)
        return probes

    def _examine(self, trial: Trial, cost: Estimate, progress: Progress, checks: list[str]) -> None:
        if fault := trial.attempt(BOUNDS):
            trial.case.fill(0)
            checks.append(str(BOUNDS))
            if self.use_reference and cost.reference < LONG:
                checks.append(str(REFERENCE))
                exact = trial.attempt(REFERENCE)
                fault = exact if exact and exact.func == fault.func else fault
            with suppress(RuledOut):
                if self.blames and (own := trial.answer.fault) and own.kind == fault.kind:
                    checks.append("algorithm")
                    self.report.faults.append(replace(fault, blame=blame_for_algorithm(own).blame))
                    return
            self._record(trial, BOUNDS, fault)
            return
        if trial.tame() and not trial.answer.fault and _TAMED not in self.report.notes:
            self.report.notes.append(_TAMED)
        checks.append("algorithm")
        progress.advance(cost.algorithm)
        if meaningless := trial.answer.fault:
            # A scan that starts at 0 says nothing of other origins, which nobody asked about.
            is_moved = any(trial.case.region.mins) and not trial.case.is_given
            if meaningless.kind == "uninitialized" and is_moved and self.report.runs:
                raise RuledOut(f"The definitions leave {meaningless.func} undefined there.")
            self._explain(trial, meaningless, checks)
            return
        for probe in self._on_reference(cost):
            checks.append(str(probe))
            if fault := trial.attempt(probe, progress.machine(cost)):
                self._record(trial, probe, fault)
                return
            progress.advance(0 if probe is REFERENCE else cost.reference)
        for engine in self.engines:
            checks.append(engine)
            if fault := trial.attempt(probe := Probe(engine, self.passes[engine])):
                self._record(trial, probe, fault)
                if self.report.faults[-1].kind != "wrong_value" or not self._is_of(engine):
                    return

    def _has_meaning(self, trial: Trial) -> bool:
        """After a race, an overflow or the like, Halide may give anything."""
        kinds = {fault.kind for fault in self.report.faults}
        return kinds <= {"wrong_value", "crash"} and not trial.answer.fault

    def _is_of(self, engine: str) -> bool:
        """Whether the last fault is that engine's alone, so that the next has its own to show."""
        blame = self.report.faults[-1].blame
        return blame is not None and blame.after == engine and self.use_reference

    def _explain(self, trial: Trial, fault: Fault, checks: list[str]) -> None:
        """The reference knows a fault's operands and loops, unless its Func is inlined."""
        other = None
        if self.use_reference:
            with suppress(RuledOut):
                other = trial.attempt(REFERENCE)
                checks.append(str(REFERENCE))
        if other and other.kind == fault.kind:
            why = other.explanation.partition("\n")[0]
            detail = replace(fault, explanation=f"{fault.explanation.splitlines()[0]}\n{why}")
            fault, other = other if other.func == fault.func else detail, None
        self.report.faults.append(blame_for_algorithm(fault) if self.blames else fault)
        if other and other.kind in ("race", "fold"):
            self._record(trial, REFERENCE, other)

    def _record(self, trial: Trial, probe: Probe, fault: Fault) -> None:
        self.report.faults.append(fault)  # so that it is reported if blame is interrupted
        if self.blames:
            blamed = blame_for_run(self.subject, trial, probe, fault, self.use_reference)
            self.report.faults[-1] = blamed

    def _conclude(self, case: Case, checks: list[str], untried: int) -> None:
        report = self.report
        if missed := [engine for engine in self.engines if engine not in checks]:
            report.notes.append(
                f"After that fault, {' and '.join(missed)} did not run at that size."
            )
        if untried:
            report.notes.append(
                f"{untried} more {'sizes were' if untried > 1 else 'size was'} not tried."
            )
        outputs = {array.name for array in self.build.pipeline.outputs}
        unwritten = {fault.func for fault in report.faults if fault.kind == "uninitialized"}
        if case.destinations is None and unwritten & outputs:
            report.notes.append("The outputs started undefined. To update in place, pass buffers.")
        for array in case.made_up:
            ((data, mins),) = case.arguments.views[array]
            report.notes.append(f"{array} had the sizes {list(data.shape)}, from {list(mins)}.")
        params = case.arguments.params
        if values := [f"{var.name} = {value}" for var, value in params.items()]:
            report.notes.append(f"The Params were {', '.join(values)}.")


_TAMED = "Made-up values were narrowed, since wider ones fail. Bind the inputs to test their range."
