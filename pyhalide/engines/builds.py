"""All that each engine has made of a pipeline so far, and which of them `auto` takes.

Each engine is imported when it is first used, so `algorithm` needs neither lowering nor the
extensions, and `import pyhalide` pays for none of them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pyhalide._locks import Lock
from pyhalide.engines.auto import Ledger
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.buffers import isolate
from pyhalide.engines.settings import AUTO, FAST_ENGINES, requested_engine
from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Pipeline

if TYPE_CHECKING:
    from pyhalide.engines.binding import Binding
    from pyhalide.engines.devices.programs import DeviceProgram


class Compiled(NamedTuple):
    run: Callable[[Arguments], int | None]  # gives the peak bytes, if it counts them
    touched: BoundsQuery | None = None  # of the outputs, if it can write beyond a request
    binding: Binding | None = None


class Builds:
    """Wherever `engine` is None, PYHALIDE_ENGINE decides. A `name` is never `auto`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._compiled: dict[str, Compiled] = {}
        self._native_failed = False
        self._compiling = Lock()  # threads that need the same code wait for one compile

    @property
    def has_fast_code(self) -> bool:
        return not self._compiled.keys().isdisjoint(FAST_ENGINES)

    def repeatable(self, name: str) -> Binding | None:
        """That engine's code, if there is some already and it needs no Python as it runs."""
        binding = self._compiled[name].binding if name in self._compiled else None
        return binding if binding and binding.can_repeat else None

    def may_stay_on_vm(self, patience: float) -> bool:
        return self.ledger.spent < patience and "native" not in self._compiled

    def choose(self, engine: str | None, arguments: Arguments) -> str:
        name = requested_engine(engine)
        if name != AUTO:
            return name
        if "native" in self._compiled:
            return "native"
        # With relaxed floats the engines round differently, so the choice must not change midway.
        wants_native = self._has_compiler and (
            self.pipeline.relaxed_floats
            or self._is_on_disk
            or self.ledger.is_worth_compiling(arguments)
        )
        return "native" if wants_native and self.try_native() else "vm"

    @property
    def may_compile(self) -> bool:
        return not self._native_failed and self._has_compiler

    def try_native(self) -> bool:
        # A device's failure is not the C compiler's, so it is raised here.
        if self.on_device and not self.on_device.computes_on_host:
            return False
        with self._compiling.here():
            try:
                if self.may_compile:
                    self.compile("native")
            except RunError as error:
                self._native_failed = True
                message = f"The auto engine is staying on the vm, since native code failed: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        return self.may_compile

    def compile(self, name: str) -> Compiled:
        if name not in self._compiled:
            with self._compiling.here():
                if name not in self._compiled:
                    self._compiled[name] = self._compile_afresh(name)
        return self._compiled[name]

    def _compile_afresh(self, name: str) -> Compiled:
        if name == "algorithm":
            from pyhalide.reference import run_algorithm

            return Compiled(partial(_run_in_python, run_algorithm, self.pipeline))
        if name == "reference":
            from pyhalide.lower import lower
            from pyhalide.lower.passes import passes_for_reference
            from pyhalide.reference import run_program

            program = lower(self.pipeline, passes_for_reference(self.pipeline))
            run = partial(_run_in_python, run_program, program)
            return Compiled(run, BoundsQuery(program, self.pipeline.outputs))
        if self.on_device:
            query = BoundsQuery(self.on_device.host, self.pipeline.outputs)
            return Compiled(self.on_device.compile(name), query)
        from pyhalide.engines.binding import Binding
        from pyhalide.engines.threads import warn_if_serial

        warn_if_serial(self.pipeline)
        if name == "vm":
            from pyhalide.engines import vm
            from pyhalide.lower import STRIP_PASSES, lower
            from pyhalide.lower.passes import with_probes
            from pyhalide.lower.workspace import workspace

            with workspace():
                program = lower(self.pipeline, with_probes(self.pipeline, STRIP_PASSES))
                kernel = vm.compile_program(program)
        else:
            from pyhalide.engines import native

            program, kernel = native.compile_pipeline(self.pipeline, self._digest)
        binding = Binding(program, kernel)
        return Compiled(binding.run, BoundsQuery(program, self.pipeline.outputs), binding)

    @cached_property
    def on_device(self) -> DeviceProgram | None:
        """None if it has nothing for a device. One that the target names must be there even so."""
        if not self.pipeline.device:
            return None
        from pyhalide.engines.devices import device_for
        from pyhalide.engines.devices.programs import DeviceProgram
        from pyhalide.lower.gpu.nesting import has_gpu_loops

        device_for(self.pipeline.device)
        return DeviceProgram(self.pipeline) if has_gpu_loops(self.pipeline) else None

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.pipeline)

    @cached_property
    def _digest(self) -> str:
        from pyhalide.engines.digest import digest

        return digest(self.pipeline)

    @cached_property
    def _has_compiler(self) -> bool:
        from pyhalide.engines import native

        return native.is_available()

    @cached_property
    def _is_on_disk(self) -> bool:
        from pyhalide.engines import native

        return native.is_cached(self._digest)


def _run_in_python(
    run: Callable[[Any, Arguments], object], code: Any, arguments: Arguments
) -> None:
    run(code, isolate(arguments))
