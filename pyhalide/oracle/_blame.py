"""Narrows a fault down to a pass, a Func and the fewest directives."""

from __future__ import annotations

import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from pyhalide import graph, ir
from pyhalide.errors import HalideError
from pyhalide.oracle._build import MACHINES, Build, PassCrashed, Probe, apply_pass
from pyhalide.oracle._cases import Case
from pyhalide.oracle._child import Hung
from pyhalide.oracle._graphs import ending_at, is_inlined, scheduled_funcs
from pyhalide.oracle._report import Blame, Fault
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._traces import stops_in_a_tail, traced_fault
from pyhalide.oracle._trial import BOUNDS, REFERENCE, Trial, crash, without
from pyhalide.reference.array_tables import region_of
from pyhalide.strategies import Schedule

PATIENCE = 60.0  # seconds to spend on dropping directives

_UNVERIFIED = "The reference was left out, so the cause may lie in any pass before that."
_NOT_NARROWED = "No Func or directive was looked for, since each step could take as long."


def blame_for_algorithm(fault: Fault) -> Fault:
    return replace(fault, blame=Blame(fault.func, "algorithm", Schedule()))


def blame_for_lowering(subject: Subject, build: Build, error: PassCrashed) -> Fault:
    """For a pass that fails, which takes no data to show."""
    pipeline = build.pipeline
    fault, probe = crash(pipeline, "", error), Probe("reference", error.passes)

    def shows(other: graph.Pipeline) -> bool:
        try:
            Build(other).program(probe.passes)
        except PassCrashed as again:
            return again.passes == probe.passes and _is_same(crash(other, "", again), fault)
        except HalideError:
            pass
        return False

    funcs = _with_loops(pipeline)
    suspects = chain(
        _failing_alone(build, error, funcs),
        (func for func in funcs if shows(ending_at(pipeline, func.array))),
    )
    if func := next(suspects, None):
        fault = replace(fault, func=func.name, location=func.array.location)
    schedule, caveat = _narrowed(subject, pipeline, shows)
    return replace(fault, blame=Blame(fault.func, probe.last_pass, schedule, caveat))


def _failing_alone(
    build: Build, error: PassCrashed, funcs: list[graph.Func]
) -> Iterator[graph.Func]:
    """Those whose stores are enough to make a pass fail, if it takes a store to do that."""

    def fails(name: str | None) -> bool:
        program = without(build.program(error.passes[:-1]), lambda s: _stored(s) not in ("", name))
        try:
            ir.validate(apply_pass(error.passes[-1], program))
        except Exception as again:
            return type(again) is type(error.__cause__)
        return False

    if error.passes and not fails(None):
        yield from (func for func in funcs if fails(func.name))


def _stored(stmt: ir.Stmt) -> str:
    """The name of the Func that a statement stores to, if it is a store."""
    if isinstance(stmt, ir.Store):
        return (stmt.memory.array or stmt.memory).name
    return stmt.array.name if isinstance(stmt, ir.Provide) else ""


def blame_for_run(
    subject: Subject, trial: Trial, probe: Probe, fault: Fault, use_reference: bool
) -> Fault:
    """`probe` found `fault`. The result may be a truer account of it, from the reference."""
    if isinstance(fault.cause, Hung):
        return replace(fault, blame=Blame(fault.func, probe.engine, None, _NOT_NARROWED))
    symptom = fault if probe.engine in MACHINES else None
    if use_reference and probe.passes:
        probe = _earliest(trial, probe)
    is_of_engine = probe.engine in MACHINES
    if probe.engine == "reference" and (probe.passes or fault.kind == "wrong_value"):
        fault = traced_fault(trial, probe) or fault
        if symptom and symptom.kind != fault.kind:
            fault = replace(fault, explanation=f"{fault.explanation}\n{symptom.explanation}")
    if is_of_engine or fault.kind == "crash":
        fault = _in_first_func(trial, probe, fault, use_reference)

    def shows(other: graph.Pipeline) -> bool:
        return _is_same(_attempt(other, trial.case, probe, use_reference), fault)

    schedule, caveat = _narrowed(subject, trial.build.pipeline, shows)
    if is_of_engine and not use_reference:
        caveat = f"{_UNVERIFIED} {caveat}".strip()
    after = probe.engine if is_of_engine else probe.last_pass
    return replace(fault, blame=Blame(_culprit(trial, probe, fault), after, schedule, caveat))


def _culprit(trial: Trial, probe: Probe, fault: Fault) -> str:
    """A needed cell that is missing is its Func's fault. A read of any other is the reader's.

    A tail is owed room for what it reads, but must not let that garbage be used.
    """
    reader = fault._during
    if fault._is_of_tail:
        return reader
    if fault.kind not in ("out_of_bounds", "uninitialized") or reader in ("", fault.func):
        return fault.func
    if any(array.name == fault.func for array in trial.build.pipeline.inputs):
        return reader
    if fault.kind == "out_of_bounds" and not probe.passes and stops_in_a_tail(trial):
        return fault.func
    if fault.kind == "out_of_bounds" and probe.passes:
        before, after = (
            {one.size for one in ir.find(body, ir.Allocate) if str(one.memory.array) == fault.func}
            for body in (trial.build.program(p).body for p in (probe.passes[:-1], probe.passes))
        )
        if before and before == after:  # the storage was enough until this pass moved the read
            return reader
    # In flat memory, a folded dimension has slots for coordinates.
    realizes = ir.find(trial.build.first.body, ir.Realize) if probe.passes else []
    folded = {
        d for r in realizes if r.array.name == fault.func for d, f in enumerate(r.folded) if f
    }
    for array, (table, *_) in trial.answer.needed.items():
        if array.name == fault.func and array.dimensions == len(fault.coordinates):
            sides = enumerate(zip(fault.coordinates, table.box, strict=True))
            if any(at not in span and d not in folded for d, (at, span) in sides):
                return reader
    return fault.func


def _earliest(trial: Trial, probe: Probe) -> Probe:
    """The reference after the pass that spoils a right program, or else the engine itself."""
    probes = [Probe("reference", probe.passes[: n + 1]) for n in range(len(probe.passes))]
    if probe != probes[-1] and trial.attempt(probes[-1]) is None:
        return probe
    return probes[bisect_left(probes[:-1], True, key=lambda one: bool(trial.attempt(one)))]


def _attempt(
    pipeline: graph.Pipeline, case: Case, probe: Probe, use_reference: bool
) -> Fault | None:
    """The fault in a variation of the user's pipeline. One that is refused has none."""
    try:
        trial = Trial(Build(pipeline), case)
        if probe is not BOUNDS and probe.engine in MACHINES:
            needs_reference = use_reference and (
                trial.build.first.body.has & ir.Has.PROMISE or trial.answer.tolerance.reason
            )
            if trial.attempt(BOUNDS) or trial.answer.fault:
                return None
            if needs_reference and trial.attempt(REFERENCE):
                return None
        return trial.attempt(probe)
    except (HalideError, PassCrashed, KeyError):  # KeyError: it uses the shape of a lost output
        return None


def _is_same(found: Fault | None, wanted: Fault) -> bool:
    """A wrong value may move, as when its Func is inlined. Derived Funcs are renumbered."""
    if found is None or (found.kind, type(found.cause)) != (wanted.kind, type(wanted.cause)):
        return False
    names = {re.sub(r"\$\d+", "", fault.func) for fault in (found, wanted)}
    return found.kind in ("wrong_value", "crash") or len(names) == 1


def _with_loops(pipeline: graph.Pipeline) -> list[graph.Func]:
    return [func for func in scheduled_funcs(pipeline) if not is_inlined(pipeline, func)]


def _in_first_func(trial: Trial, probe: Probe, fault: Fault, use_reference: bool) -> Fault:
    """A fast engine cannot be watched, so each Func is made the output in turn."""
    pipeline, case = trial.build.pipeline, trial.case
    for func in _with_loops(pipeline):
        if func.array in pipeline.outputs and not pipeline.outputs[1:]:
            break
        if tables := trial.answer.needed.get(func.array):
            arguments = replace(case.arguments, requests={func.array: region_of(tables[0].box)})
            part = Case(arguments, made_up=case.made_up)
            found = _attempt(ending_at(pipeline, func.array), part, probe, use_reference)
            if found and _is_same(found, fault) and fault.kind != "out_of_bounds":
                explanations = dict.fromkeys((found.explanation, fault.explanation))
                return replace(found, explanation="\n".join(explanations))
    return fault


def _narrowed(
    subject: Subject, pipeline: graph.Pipeline, shows: Callable[[graph.Pipeline], bool]
) -> tuple[Schedule | None, str]:
    try:
        schedule = subject.schedule()
    except (TypeError, ValueError) as error:  # an argument that a Schedule cannot hold
        return None, f"The directives could not be narrowed down. {error}"

    def still_shows(candidate: Schedule) -> bool:
        try:
            other = subject.rescheduled(candidate, pipeline.strided)
        except (HalideError, ValueError):
            return False
        return shows(other)

    return fewest_directives(schedule, still_shows)


def fewest_directives(
    schedule: Schedule, still_shows: Callable[[Schedule], bool]
) -> tuple[Schedule, str]:
    """Drops runs of directives, ever shorter, while the fault stays. It gives a caveat too."""
    deadline, length = time.monotonic() + PATIENCE, len(schedule.directives)
    while length:
        before, stop = schedule, len(schedule.directives)
        while stop > 0:
            if time.monotonic() > deadline:
                return schedule, f"Fewer might do: the search stopped after {PATIENCE:.0f} seconds."
            start, candidate = max(stop - length, 0), schedule
            for at in reversed(range(start, stop)):
                candidate = candidate.without(at)
            if still_shows(candidate):
                schedule = candidate
            stop = start
        length = 1 if length == 1 and schedule != before else length // 2
    return schedule, ""
