"""Calls a Kernel on a caller's arguments, and turns its failures into errors."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pyhalide._fast import runtime
from pyhalide.codegen.halves import bits_of
from pyhalide.codegen.sites import passed
from pyhalide.engines.buffers import isolate
from pyhalide.engines.calls import Caller
from pyhalide.engines.kernel import Kernel, slot_format
from pyhalide.errors import RunError
from pyhalide.graph import Arguments
from pyhalide.ir import Allocate, Array, AssertStmt, Has, Invoke, Program, Query, Var


class Binding:
    """A Kernel, with all that can be worked out about calling it before the arguments are known."""

    def __init__(self, program: Program, kernel: Kernel) -> None:
        self._kernel, self._buffers = kernel, program.buffers
        self._params = program.params
        self._callers: dict[int, Caller] = {}
        self._halves = [var for var in program.params if var.type.is_half]
        # Anything else needs the Arguments, or work in Python, at each run.
        self.can_repeat = not (
            self._halves or kernel.funcs or program.body.has & (Has.INVOKE | Has.QUERY)
        )
        params = tuple((var, var.type.is_float and not var.type.is_half) for var in program.params)
        buffers = tuple(
            (
                buffer.array,
                buffer.component,
                len(buffer.mins),
                ord(buffer.memory.type.dtype.kind),
                buffer.memory.type.bytes,
                buffer.is_output,
            )
            for buffer in program.buffers
        )
        requests = tuple((request.array, len(request.mins)) for request in program.requests)
        self._launcher = runtime.Launcher(kernel.entry, kernel.code, params, buffers, requests)

    def run(self, arguments: Arguments) -> int:
        """Fills the outputs, and gives the sum of each thread's peak of allocated bytes."""
        kernel = self._kernel
        profiler = runtime.Profiler(len(kernel.funcs)) if kernel.funcs else None
        try:
            peak_bytes = self._launch(arguments, False, profiler)
            if peak_bytes is None:
                peak_bytes = self._launch(isolate(arguments), True, profiler)
        except runtime.Failure as failure:
            raise self.explain(failure) from None
        assert peak_bytes is not None
        if profiler:
            from pyhalide.engines import profiles

            name = next(iter(arguments.requests)).name
            profiles.report(profiles.measured(name, kernel.engine, kernel.funcs, profiler))
        return peak_bytes

    def repeater(
        self,
        arguments: Arguments,
        params: Mapping[Var, tuple[int, bool]],
        buffers: Mapping[tuple[Array, int], tuple[int, int]],
    ) -> runtime.Repeater:
        """The mappings say where a repeat has each value, as `Repeater` describes."""
        places = []
        for buffer in self._buffers:
            position, alignment = buffers[buffer.array, buffer.component]
            places.append((position, math.lcm(alignment, buffer.memory.type.bytes)))
        scalars = [params[var] for var in self._params]
        return runtime.Repeater(self._launcher, arguments, scalars, places)

    def explain(self, failure: runtime.Failure) -> RunError:
        return explain(self._kernel, failure)

    def _launch(
        self, arguments: Arguments, is_isolated: bool, profiler: runtime.Profiler | None
    ) -> int | None:
        host = partial(self._act, arguments)
        if self._halves:
            bits = {var: bits_of(var.type, arguments.params[var]) for var in self._halves}
            arguments = replace(arguments, params={**arguments.params, **bits})
        return self._launcher.launch(arguments, is_isolated, host, profiler)

    def _act(self, arguments: Arguments, number: int, slots: bytes) -> int:
        if number not in self._callers:
            site = self._kernel.sites[number]
            assert isinstance(site, Invoke | Query)
            self._callers[number] = Caller(site, self._buffers)
        return self._callers[number](arguments, slots)


def explain(kernel: Kernel, failure: runtime.Failure) -> RunError:
    number, slots = failure.args
    if number < 0:
        return RunError("Out of memory: the engine has no room for its own working storage.")
    site = kernel.sites[number]
    assert isinstance(site, AssertStmt | Allocate)
    values = list(struct.unpack("".join(map(slot_format, passed(site))), slots))
    if isinstance(site, Allocate):
        values[0] *= site.memory.type.bytes
    return RunError(site.message.render(*values))
