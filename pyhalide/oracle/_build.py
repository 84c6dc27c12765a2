"""A pipeline after any of the passes, lowered and compiled once for all sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from pyhalide import graph, ir
from pyhalide import lower as lowering
from pyhalide.engines.binding import Binding
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.errors import DefinitionError, RunError, ScheduleError
from pyhalide.lower import Pass
from pyhalide.oracle._cases import Case, RuledOut
from pyhalide.oracle._quiet import quiet_program

Passes = tuple[Pass, ...]
Rewrite = Callable[[ir.Stmt], ir.Stmt]
OwnPasses = Mapping[str, Rewrite | Sequence[Rewrite]]

FIRST_PASS = "build_loop_nest"
FAST_ENGINES = ("vm", "native")
DEVICES = ("OpenCL", "CUDA")  # each is checked as an engine is, if the target names it
MACHINES = (*FAST_ENGINES, *DEVICES)
GPU = "gpu"  # names the passes that make kernels, as an engine's name does its own


class Probe(NamedTuple):
    """One way to run a pipeline: the program that `passes` make of the first, on `engine`.

    A fast engine is stopped after `timeout` seconds.
    """

    engine: str
    passes: Passes = ()
    timeout: float = math.inf

    @property
    def last_pass(self) -> str:
        return self.passes[-1].name if self.passes else FIRST_PASS

    def __str__(self) -> str:
        is_late = self.engine == "reference" and self.passes
        return f"reference after {self.last_pass}" if is_late else self.engine


class PassCrashed(Exception):
    """The last of `passes` raised what is this error's cause, or made a program that is invalid."""

    def __init__(self, passes: Passes) -> None:
        self.passes = passes


def passes_for(engine: str) -> Passes:
    others = {"vm": lowering.STRIP_PASSES, GPU: lowering.KERNEL_PASSES}
    return tuple(others.get(engine, lowering.VECTOR_PASSES))


def check_pass_name(name: str) -> None:
    steps = (step for engine in ("native", "vm", GPU) for step in passes_for(engine))
    known = dict.fromkeys([FIRST_PASS, *(step.name for step in steps)])
    if name not in known:
        raise ValueError(f"There is no pass called {name!r}. The passes are {', '.join(known)}.")


def with_own_passes(own: OwnPasses) -> dict[str, Passes]:
    """Each fast engine's passes and a GPU's, with the user's after those that they name."""
    added: dict[str, list[Pass]] = {}
    for name, given in own.items():
        check_pass_name(name)
        added[name] = [*map(_as_pass, given if isinstance(given, Sequence) else [given])]
    return {
        engine: (
            *added.get(FIRST_PASS, ()),
            *(one for step in passes_for(engine) for one in (step, *added.get(step.name, ()))),
        )
        for engine in (*FAST_ENGINES, GPU)
    }


def _as_pass(given: Rewrite) -> Pass:
    if not callable(given):
        raise TypeError(f"A pass is a function from a statement to a statement, not {given!r}.")

    def run(body: ir.Stmt) -> ir.Stmt:
        return given(body)

    run.__name__ = getattr(given, "__name__", type(given).__name__)
    return Pass(run)


def apply_pass(step: Pass, program: ir.Program) -> ir.Program:
    body = step.run(program if step.takes_program else program.body)
    if not isinstance(body, ir.Stmt):
        raise TypeError(f"The pass {step.name} must return a statement, not {type(body).__name__}.")
    return program if body is program.body else replace(program, body=body)


def compile_for(engine: str, program: ir.Program) -> Binding:
    """Never from the disk cache, which would hide a change to a pass."""
    from pyhalide.engines import native, vm

    return Binding(program, (vm if engine == "vm" else native).compile_program(program))


class Build:
    def __init__(self, pipeline: graph.Pipeline) -> None:
        self.pipeline = pipeline
        self._programs: dict[Passes, ir.Program] = {}
        self._bindings: dict[Probe, Binding] = {}
        self._on_device: dict[Probe, Callable[[graph.Arguments], int]] = {}
        self._variants: dict[tuple[ir.Array, ...], Build] = {}

    def suited_to(self, case: Case) -> Build:
        """As in `realize`, a buffer whose first stride is not 1 gets other code."""
        wished = (w.shape.array for w in case.wishes if w.shape.fields[1:] == ("stride", 0))
        strided = tuple(dict.fromkeys((*self.pipeline.strided, *wished)))
        if len(strided) == len(self.pipeline.strided):
            return self
        if strided not in self._variants:
            self._variants[strided] = Build(replace(self.pipeline, strided=strided))
        return self._variants[strided]

    @property
    def first(self) -> ir.Program:
        return self.program(())

    def program(self, passes: Passes) -> ir.Program:
        """Raises the usual error for a schedule that is refused, and PassCrashed for any other."""
        if passes not in self._programs:
            before = self.program(passes[:-1]) if passes else None
            try:
                if before:
                    after = apply_pass(passes[-1], before)
                else:
                    after = quiet_program(lowering.lower(self.pipeline, ()))
                if after is not before:
                    ir.validate(after)
            except (ScheduleError, DefinitionError):
                raise
            except Exception as error:
                raise PassCrashed(passes) from error
            self._programs[passes] = after
        return self._programs[passes]

    def binding(self, probe: Probe) -> Binding:
        if probe not in self._bindings:
            self._bindings[probe] = compile_for(probe.engine, self.program(probe.passes))
        return self._bindings[probe]

    def on_device(self, probe: Probe) -> Callable[[graph.Arguments], int]:
        from pyhalide.engines.devices.programs import DeviceProgram

        if probe not in self._on_device:
            program = DeviceProgram(self.pipeline, self.program(probe.passes))
            self._on_device[probe] = program.compile("vm")
        return self._on_device[probe]

    def arguments(self, case: Case) -> graph.Arguments:
        """With the user's output buffers, or else new ones that are large enough for the tails."""
        try:
            exact = case.with_outputs(self.pipeline, {})
            return case.with_outputs(self.pipeline, self._touched(exact))
        except RunError as error:
            raise RuledOut(str(error)) from None

    @cached_property
    def _touched(self) -> BoundsQuery:
        return BoundsQuery(self.first, self.pipeline.outputs)
