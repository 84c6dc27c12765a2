"""The order in which a check runs things at each size, and what it makes of a fault."""

from __future__ import annotations

import math
from bisect import bisect_right
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

from pyhalide import graph, ir
from pyhalide.oracle._blame import blame_for_algorithm, blame_for_lowering, blame_for_run
from pyhalide.oracle._branches import holds
from pyhalide.oracle._build import (
    FAST_ENGINES,
    GPU,
    Build,
    PassCrashed,
    Passes,
    Probe,
)
from pyhalide.oracle._cases import Case, Cases, RuledOut
from pyhalide.oracle._cost import LONG, Estimate, Progress
from pyhalide.oracle._report import Fault, Report, Run, Skipped
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._tolerance import Tolerance
from pyhalide.oracle._trial import BACKWARDS, BOUNDS, REFERENCE, MakeMachine, Trial, crash
from pyhalide.reference.gpu_counts import CountingMachine
from pyhalide.reference.interpreter import Machine

if TYPE_CHECKING:
    from pyhalide.oracle._halide import Peer

_QUICK = 0.5  # seconds of the reference, spent on the smallest sizes, for each engine's final code


@dataclass
class Checker:
    subject: Subject
    build: Build
    report: Report
    passes: dict[str, Passes]
    engines: list[str]
    use_reference: bool
    is_thorough: bool
    blames: bool
    timeout: float
    quick: float = 0.0
    counted: float = -1.0  # the cost of the run whose kernels the report has
    peer: Peer | None = None
    failed: Trial | None = None

    def check(self, cases: Cases, wants_progress: bool | None) -> None:
        report, pipeline = self.report, self.build.pipeline
        try:
            for name in (*FAST_ENGINES, *[GPU] * self._has_kernels):
                self.build.program(self.passes[name])
        except PassCrashed as error:
            fault = crash(pipeline, "", error)
            report.faults.append(
                blame_for_lowering(self.subject, self.build, error) if self.blames else fault
            )
            return
        self._add_device()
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

    @property
    def _has_kernels(self) -> bool:
        return bool(self.build.first.body.has & ir.Has.GPU_LOOP)

    def _add_device(self) -> None:
        """The target's device runs last. If it is not there, that is an error."""
        from pyhalide.codegen.gpu.dialects import Unsupported

        if (device := self.build.pipeline.device) and self._has_kernels:
            self.passes[device] = self.passes[GPU]
            try:
                self.build.on_device(Probe(device, self.passes[GPU]))
                self.engines = [*self.engines, device]
            except Unsupported as error:
                self.report.left_out[device] = str(error)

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
        if self._has_kernels:
            probes.append(Probe("reference", self.passes[GPU]))
        if self.is_thorough or cost.reference <= self.quick:
            engines = FAST_ENGINES if self.is_thorough or not self.engines else self.engines
            probes += (Probe("reference", self.passes[x]) for x in engines if x in FAST_ENGINES)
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
            if fault := self._attempt(trial, probe, cost, progress.machine(cost)):
                self._record(trial, probe, fault)
                return
            progress.advance(0 if probe is REFERENCE else cost.reference)
        for engine in self.engines:
            checks.append(engine)
            timeout = self.timeout if engine in FAST_ENGINES else math.inf
            if fault := trial.attempt(probe := Probe(engine, self.passes[engine], timeout)):
                self._record(trial, probe, fault)
                if self.report.faults[-1].kind != "wrong_value" or not self._is_of(engine):
                    return

    def _attempt(
        self, trial: Trial, probe: Probe, cost: Estimate, machine: MakeMachine
    ) -> Fault | None:
        """Kernels are counted as they run, if this is the costliest run so far."""
        if probe.passes != self.passes[GPU] or cost.reference <= self.counted:
            return trial.attempt(probe, machine)
        made: list[CountingMachine] = []

        def counting(program: ir.Program, arguments: graph.Arguments, fresh: bool) -> Machine:
            made.append(CountingMachine(program, arguments, fresh))
            return made[-1]

        if not (fault := trial.attempt(probe, counting)):
            self.counted, self.report._counted_at = cost.reference, trial.case.region.extents
            self.report.kernels = made[-1].kernels()
        return fault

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
