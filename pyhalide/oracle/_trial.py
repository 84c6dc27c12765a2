"""One pipeline on one Case: runs it in some way, and says what is wrong."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from string import Formatter
from typing import Any

from pyhalide import graph, ir
from pyhalide.engines.outputs import crop
from pyhalide.errors import DefinitionError, RunError, ScheduleError
from pyhalide.lower.messages import FoldTooSmall, OutsideBuffer
from pyhalide.oracle._answer import Answer, Results
from pyhalide.oracle._build import DEVICES, FAST_ENGINES, MACHINES, Build, PassCrashed, Probe
from pyhalide.oracle._cases import Case, Cases, RuledOut
from pyhalide.oracle._child import Hung, Killed, run_in_child
from pyhalide.oracle._device_tolerance import DeviceTolerance
from pyhalide.oracle._fences import Fenced
from pyhalide.oracle._noise import SPANS
from pyhalide.oracle._report import Fault, fault_of
from pyhalide.reference import faults
from pyhalide.reference.interpreter import Machine

MakeMachine = Callable[[ir.Program, graph.Arguments, bool], Machine]

BOUNDS = Probe("bounds")  # only the assertions that come before any loop
REFERENCE = Probe("reference")
BACKWARDS = Probe("reference with concurrent loops reversed")


class _Backwards(Machine):
    def iterations(self, loop: ir.For, counters: range) -> Iterable[int]:
        return reversed(counters) if loop.kind.is_concurrent else counters


class Trial:
    """Any method raises RuledOut if the pipeline declines these arguments."""

    def __init__(self, build: Build, case: Case) -> None:
        self.build, self.case = build.suited_to(case), case
        self.arguments = self.build.arguments(case)
        self.is_fresh = case.destinations is None
        self.reference_results: Results | None = None

    @cached_property
    def answer(self) -> Answer:
        try:
            answer = Answer(self.build.pipeline, self.arguments, self.is_fresh, self.case.made_up)
            answer.enforce_requires()
        except RunError as error:
            raise RuledOut(str(error)) from None
        return answer

    def tame(self) -> int:
        """Narrows made-up data that overflows or fails a `require`. Gives the steps taken."""
        can_narrow = any(a.types[0].is_float or a.types[0].bits > 16 for a in self.case.made_up)
        for tameness in range(len(SPANS) if can_narrow else 1):
            self.case.fill(tameness)
            self.__dict__.pop("answer", None)
            with suppress(RuledOut):
                if not (self.answer.fault and self.answer.fault.kind == "overflow"):
                    break
        return tameness

    def attempt(self, probe: Probe, machine: MakeMachine = Machine) -> Fault | None:
        """What is wrong with this way of running, if anything."""
        if probe is BOUNDS:
            return self._screen()
        who = f"The {probe.engine} engine" if probe.engine in MACHINES else "The reference"
        try:
            outcome = self._run(probe, self.build.program(probe.passes), who, machine)
        except faults.Fault as fault:
            return self._located(fault_of(fault))
        except (ScheduleError, DefinitionError):
            raise
        except Exception as error:
            if isinstance(error, faults.Refusal) and not probe.passes:
                return self._behind(error, machine)
            is_unverified = probe.engine in MACHINES and self.reference_results is None
            if isinstance(error, RunError) and is_unverified and self._may_refuse(error):
                raise RuledOut(str(error)) from None
            return crash(self.build.pipeline, who, error)
        if isinstance(outcome, Fault):
            return outcome
        if probe == REFERENCE:
            self.reference_results = outcome
        return self._judge(probe, outcome, who)

    def _judge(self, probe: Probe, results: Results, who: str) -> Fault | None:
        answer = self.answer
        if answer.fault:
            return None
        if probe.engine in DEVICES:
            answer = answer.within(DeviceTolerance(self.build.pipeline))
        is_exact = answer.tolerance.reason and answer.tolerance.engines_agree
        fault = answer.judge(results, who, self.reference_results if is_exact else None)
        if fault and probe is BACKWARDS:
            why = (
                "The atomic updates do not commute, so the result depends on their order. Reversed:"
            )
            return replace(fault, kind="race", explanation=f"{why}\n{fault.explanation}")
        return fault

    def _run(
        self, probe: Probe, program: ir.Program, who: str, machine: MakeMachine
    ) -> Results | Fault:
        requests = self.arguments.requests
        fenced = {
            array: [
                Fenced(array, view, filled=not (is_output and self.is_fresh), is_output=is_output)
                for view in views
            ]
            for array, views in self.arguments.views.items()
            for is_output in [array in requests]
        }
        views = {array: tuple(one.view for one in copies) for array, copies in fenced.items()}
        arguments = replace(self.arguments, views=views, notes={})
        if probe.engine in DEVICES:
            self.build.on_device(probe)(arguments)  # no driver survives a fork
        elif probe.engine in FAST_ENGINES:
            run = partial(self.build.binding(probe).run, arguments)
            if any(func.extern for func in self.build.pipeline.funcs):
                run()  # the user's own code may hold threads or devices, which a fork would lose
            else:
                run_in_child(run, probe.timeout)
        else:
            make = _Backwards if probe is BACKWARDS else machine
            running = make(program, arguments, self.is_fresh)
            running.has_one_memory = "insert_copies" not in (step.name for step in probe.passes)
            running.run_to_end()
        for copy in (copy for copies in fenced.values() for copy in copies):
            if breach := copy.breach(who):
                return breach
        return {a: tuple(crop(view, requests[a]).data for view in views[a]) for a in requests}

    def _may_refuse(self, error: RunError) -> bool:
        """Whether an error is that of an assertion which `BOUNDS` has not already seen to hold."""
        productions = ir.find(self.build.first.body, ir.ProducerConsumer)
        inner = (stmt for one in productions for stmt in ir.find(one, ir.AssertStmt))
        return any(_longest_phrase(stmt.message) in str(error) for stmt in inner)

    def _located(self, fault: Fault) -> Fault:
        output = self.build.pipeline.outputs[0]
        location = output.location if fault.location is ir.NOWHERE else fault.location
        return replace(fault, func=fault.func or output.name, location=location)

    def _screen(self) -> Fault | None:
        checks = without(self.build.first, lambda stmt: isinstance(stmt, ir.ProducerConsumer))
        try:
            Machine(checks, self.arguments).run_to_end()
        except faults.Fault as fault:
            return self._located(fault_of(fault))
        except faults.Refusal as refusal:
            if is_of_an_input(refusal.assertion) and self.case.is_given:
                return self._too_small(refusal)
            raise RuledOut(str(refusal)) from None
        return None

    def _behind(self, refusal: faults.Refusal, machine: MakeMachine) -> Fault:
        """The fault that an assertion is there to prevent, found by running on without it."""
        is_of_input = is_of_an_input(refusal.assertion) and self.case.is_given
        guards = is_of_an_input if is_of_input else is_of_a_fold
        if guards(refusal.assertion):
            try:
                self._run(REFERENCE, without(self.build.first, guards), "", machine)
            except faults.Fault as raised:
                fault = fault_of(raised)
                if is_of_input and fault.func == (foreseen := self._too_small(refusal)).func:
                    fault = replace(fault, location=foreseen.location)  # exact for inlined Funcs
                return replace(fault, explanation=f"{fault.explanation}\n{_REFUSED}{refusal}")
            except faults.Refusal:
                pass
        if is_of_input:
            return self._too_small(refusal)
        raise RuledOut(str(refusal))

    def _too_small(self, refusal: faults.Refusal) -> Fault:
        """A corner of what the program may read of an input, just as the assertion has it."""
        message = refusal.assertion.message
        assert isinstance(message, OutsideBuffer)
        array, dimension, location, reader = (
            message.array,
            message.dimension,
            message.location,
            message.reader,
        )
        low, high, first, _ = refusal.values
        cell = list(self.arguments.views[array][0].mins)
        cell[dimension] = low if low < first else high
        fault = Fault("out_of_bounds", array.name, tuple(cell), location, str(refusal))
        return replace(fault, _during=reader.name)


_REFUSED = "So realize refuses to run: "


def only_trial(cases: Cases, build: Build, caller: str) -> Trial:
    """For a tool that runs at one size. It raises what `realize` would."""
    if cases.is_many:
        raise ValueError(f"{caller} takes one list of sizes.")
    try:
        case = cases.make(build.first)[0]
    except PassCrashed as error:
        raise error.__cause__ or error from None
    if not isinstance(case, Case):
        raise case[1]
    trial = Trial(build, case)
    if case.made_up:
        trial.tame()
    return trial


def crash(pipeline: graph.Pipeline, who: str, error: BaseException) -> Fault:
    if isinstance(error, PassCrashed) and error.__cause__:
        who, error = f"The pass {Probe('', error.passes).last_pass}", error.__cause__
    frame = traceback.extract_tb(error.__traceback__)[-1]
    explanation = f"{who} fails with {type(error).__name__}: {error}"
    if isinstance(error, Killed):
        explanation = f"{who} kills its process, with {error}."
    elif isinstance(error, Hung):
        explanation = f"{who} gives no answer in {error}. If it is only slow, raise the timeout."
    elif not isinstance(error, (RunError, ir.InvalidIR)):
        explanation += f"\nThat is raised in {frame.name}, at {frame.filename}:{frame.lineno}."
    output = pipeline.outputs[0]
    return Fault("crash", output.name, (), output.location, explanation, cause=error)


def is_of_an_input(stmt: ir.Stmt) -> bool:
    message = stmt.message if isinstance(stmt, ir.AssertStmt) else None
    return isinstance(message, OutsideBuffer) and not message.is_output


def is_of_a_fold(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.AssertStmt) and isinstance(stmt.message, FoldTooSmall)


def _longest_phrase(message: ir.Message) -> str:
    return max((text for text, *_ in Formatter().parse(message.template)), key=len)


def without(program: ir.Program, is_dropped: Callable[[ir.Stmt], bool]) -> ir.Program:
    def drop(stmt: ir.Stmt, children: list[Any]) -> Any:
        return ir.NOTHING if is_dropped(stmt) else ir.rebuild(stmt, children)

    body = ir.transform(program.body, drop, lambda node: isinstance(node, ir.Stmt))
    return replace(program, body=body)
