"""What runs in the Child: all that touches a pipeline, and so might crash or hang."""

from __future__ import annotations

import math
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pyhalide import ir
from pyhalide.api.pipeline import Pipeline
from pyhalide.api.target import Target, device_of, get_jit_target_from_environment
from pyhalide.engines.native import require_working_compiler
from pyhalide.errors import HalideError
from pyhalide.fuzzing.candidates import Programs, Schedules
from pyhalide.fuzzing.likeness import features, gist
from pyhalide.fuzzing.plan import Checks, Plan, Result, Verdict, version
from pyhalide.oracle import CheckFailed, Fault, Report, _blame, check
from pyhalide.strategies import Program, Schedule
from pyhalide.strategies._choices import Recorded, Recording
from pyhalide.strategies._schedule import execute

Candidate = Program | Schedule | str  # a str says why none could be drawn

_FEW_CELLS = 16  # with more, small sizes are tried too
_LINE_OF_HALIDE = re.compile(r"\w+\.(cpp|h):\d+")
_SPELLINGS = ("LoopLevel", "Var.outermost")  # of a level, which matter less than what it is for


@lru_cache(maxsize=1)
def _candidates(plan: Plan) -> Any:
    """Raises if this machine cannot carry out the plan, lest that pass for a failure."""
    if version() != plan.version:
        raise RuntimeError(f"It has pyhalide {version()}, not {plan.version}.")
    if "native" in (plan.checks.engines or ()):
        require_working_compiler()
    _target(plan, plan.checks)
    os.environ["PYHALIDE_FLOATS"] = plan.floats
    return Programs(plan) if plan.source is None else Schedules(plan)


def target_with_a_device() -> Target:
    """That of HL_JIT_TARGET, or else OpenCL. Raises a RunError if the device is not there."""
    from pyhalide.engines.devices import devices_of

    api = device_of(get_jit_target_from_environment()._key()) or "OpenCL"
    devices_of(api)
    return Target(f"host-{api.lower()}")


def _target(plan: Plan, checks: Checks) -> Target | None:
    """Halide cannot run a GPU schedule without a device."""
    return target_with_a_device() if plan.gpu and checks.against else None


def draw(plan: Plan, source: int | Recording) -> tuple[Candidate, Recording]:
    candidates, choices = _candidates(plan), Recorded(source)
    try:
        return candidates.draw(choices), choices.recording
    except Exception as error:
        return f"Nothing could be drawn, because of {error!r}.", choices.recording


def examine(plan: Plan, candidate: Candidate, checks: Checks, patience: float | None) -> Verdict:
    """`patience` is the seconds to spend on dropping directives. With None, nothing is blamed."""
    return _examine(plan, candidate, checks, patience)[0]


def explain(plan: Plan, candidate: Candidate, checks: Checks, patience: float) -> Verdict:
    """The same, with the script that has the fewest directives, if that does show the fault."""
    verdict, report = _examine(plan, candidate, checks, patience)
    if report is None or verdict.result is not Result.FAILED:
        return verdict
    if plan.sizes is not None and math.prod(plan.sizes) > _FEW_CELLS:
        small, its_report = _examine(plan, candidate, checks, 0, keeps_size=False)
        if small.symptom == verdict.symptom:
            small, its_report = _examine(plan, candidate, checks, patience, keeps_size=False)
        if its_report is not None and small.signature == verdict.signature:
            verdict, report = small, its_report
    try:
        with _patience(0):
            execute(script := report.reproducer(), {})
    except Exception as error:  # for an extern stage in Python, there is no such script
        if isinstance(error, CheckFailed) and error.report.faults:
            return replace(verdict, script=script)
    return verdict


def script_of(plan: Plan, candidate: Candidate, checks: Checks) -> str:
    """The script of the candidate as it stands. Making it runs nothing."""
    source, outputs = _candidates(plan).source(candidate)
    keywords = "".join(f", {key}={value!r}" for key, value in checks.keywords().items())
    if target := _target(plan, checks):
        keywords = f', hl.Target("{target}"){keywords}'
    return f"{source}\nhl.check(pipeline, {outputs}{keywords}).raise_if_failed()\n"


def _examine(
    plan: Plan,
    candidate: Candidate,
    checks: Checks,
    patience: float | None,
    keeps_size: bool = True,
) -> tuple[Verdict, Report | None]:
    if isinstance(candidate, str):
        return Verdict(Result.RULED_OUT, candidate), None
    candidates, keywords = _candidates(plan), checks.keywords()
    keywords |= {"timeout": plan.timeout, "target": _target(plan, checks)}
    try:
        pipeline, outputs = candidates.build(candidate)
        sizes = outputs if keeps_size else None
        with _patience(patience or 0):
            report = check(pipeline, sizes, blame=patience is not None, progress=False, **keywords)
    except (ImportError, OSError):  # which are this machine's failings
        raise
    except Exception as error:
        # Generated programs are legal. The user's may hold what the schedules do not allow for.
        if isinstance(error, (HalideError, MemoryError)) and plan.source is not None:
            return Verdict(Result.RULED_OUT, str(error)), None
        symptom = f"{type(error).__name__}: {gist(error, 8)}"
        details = "".join(traceback.format_exception(error, limit=-4))
        return Verdict(Result.FAILED, details, symptom, symptom, checks), None
    if not report.faults:
        return _faultless(report, checks), report
    if plan.source is not None and _needs_more_input(pipeline, sizes, report):
        return Verdict(Result.RULED_OUT, report.faults[0].explanation), report
    return _failed(plan, report, checks), report


@contextmanager
def _patience(seconds: float) -> Iterator[None]:
    usual, _blame.PATIENCE = _blame.PATIENCE, seconds
    try:
        yield
    finally:
        _blame.PATIENCE = usual


def _faultless(report: Report, checks: Checks) -> Verdict:
    if report.ok:
        return Verdict(Result.PASSED)
    if checks.against and report.refused:
        return Verdict(Result.REFUSED_BY_HALIDE, report.refused[0].reason)
    return Verdict(Result.RULED_OUT, report.skipped[0].reason if report.skipped else str(report))


def _needs_more_input(pipeline: Pipeline, sizes: Any, report: Report) -> bool:
    """Whether `realize` would refuse to run, because tails read past the end of a bound input.

    That is no wrong answer. It is a fault only if the definitions themselves read there.
    """
    fault, inputs = report.faults[0], pipeline._runner.frozen().bind_inputs(all_needed=False)[0]
    if fault.kind != "out_of_bounds" or _failing_check(report) not in ("bounds", "reference"):
        return False
    if fault.func not in (array.name for array in inputs):
        return False
    if fault.blame is None:
        with _patience(0):
            (fault, *_) = check(pipeline, sizes, engines=(), progress=False).faults
    return fault.blame is not None and fault.blame.after != "algorithm"


def _failing_check(report: Report) -> str:
    return report.runs[-1].checks[-1] if report.runs and report.runs[-1].checks else ""


def _failed(plan: Plan, report: Report, checks: Checks) -> Verdict:
    fault, engine = report.faults[0], _failing_check(report)
    symptom = signature = _symptom(fault, is_users=plan.source is not None)
    schedule = fault.blame and fault.blame.schedule
    if checks.against and schedule and not _LINE_OF_HALIDE.search(symptom):
        # Halide cannot be looked into, so its faults are told apart by what it takes to show them.
        needs = sorted(need for need in features(schedule) if not need.startswith(_SPELLINGS))
        signature += f" with {', '.join(needs) or 'no directives'}"
    if engine in ("vm", "native"):
        checks = replace(checks, engines=(engine,))
    elif checks.reference:
        checks = replace(checks, engines=())
    text = str(replace(fault, location=ir.NOWHERE))
    return Verdict(Result.FAILED, text, symptom, signature, checks)


def _symptom(fault: Fault, is_users: bool) -> str:
    """A Func's name counts only where the user's own definitions are at fault."""
    text, after = str(fault.kind), fault.blame.after if fault.blame else ""
    if is_users and (after == "algorithm" or fault.kind == "false_promise"):
        text += " of " + re.sub(r"\$\d+", "", fault.func)
    if after:
        places = {"algorithm": "in the definitions", "halide": "in Halide"}
        text += " " + places.get(after, f"{'on' if after in ('vm', 'native') else 'after'} {after}")
    if fault.kind == "crash":
        message = fault.explanation.partition("\n")[0]
        place = _LINE_OF_HALIDE.search(message)
        text += ": " + (place[0] if place else gist(message, 12).rstrip(","))
    return text
