"""A pipeline whose GPU loops run on a device: its kernels, built, and what is left for the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.engines.binding import Binding
from pyhalide.engines.devices.device import device_for
from pyhalide.engines.devices.modules import Module
from pyhalide.engines.devices.offload import offload
from pyhalide.engines.devices.runs import run_with_device
from pyhalide.lower import KERNEL_PASSES, STRIP_PASSES, VECTOR_PASSES, Pass, lower
from pyhalide.lower.passes import with_probes
from pyhalide.lower.reciprocals import relax_remainders
from pyhalide.lower.workspace import workspace


class DeviceProgram:
    """Both fast engines share its kernels. `lowered` has been through KERNEL_PASSES."""

    def __init__(self, pipeline: graph.Pipeline, lowered: ir.Program | None = None) -> None:
        self._pipeline, self.device = pipeline, device_for(pipeline.device)
        passes = with_probes(pipeline, (Pass(relax_remainders, True, True), *KERNEL_PASSES))
        with workspace():
            lowered = lowered or lower(pipeline, passes)
            module = Module(self.device, lowered.relaxed_floats)
            self.host = replace(lowered, body=offload(lowered, module))
            if module.functions:
                module.build()
        self._is_idle = not module.functions
        stmts = ir.substatements(self.host.body)
        self.computes_on_host = any(isinstance(stmt, ir.Store) for stmt in stmts)

    def compile(self, engine: str) -> Callable[[graph.Arguments], int]:
        program = self.host
        with workspace():
            for step in STRIP_PASSES if engine == "vm" else VECTOR_PASSES:
                if step not in KERNEL_PASSES:
                    body = step.run(program if step.takes_program else program.body)
                    program = replace(program, body=body)
            if engine == "vm":
                from pyhalide.engines.vm import compile_program
            else:
                from pyhalide.engines.native import compile_by_text as compile_program
            binding = Binding(program, compile_program(program))
        return run_with_device(
            self.device, self._pipeline, program.buffers, binding.run, self._is_idle
        )
