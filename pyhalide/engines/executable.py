"""A snapshot, and all that each engine has made of it so far.

Each engine is imported when it is first used, so `algorithm` needs neither lowering nor the
extensions, and `import pyhalide` pays for none of them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple

from pyhalide.engines.auto import Ledger
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.buffers import isolate
from pyhalide.engines.outputs import crop, new_output
from pyhalide.engines.settings import AUTO, requested_engine
from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Pipeline, Region, View
from pyhalide.ir import Array, Var

Views = Mapping[Array, tuple[View, ...]]

MOST_EXECUTABLES = 128


class _Compiled(NamedTuple):
    run: Callable[[Arguments], int | None]  # gives the peak bytes, if it counts them
    touched: Callable[[Arguments], Mapping[Array, Region]]  # of the outputs


@lru_cache(maxsize=MOST_EXECUTABLES)
def executable_for(pipeline: Pipeline) -> Executable:
    """The Executable of this snapshot or an equal one. This hashes it, so keep the result."""
    return Executable(pipeline)


class Executable:
    """Runs a pipeline. Wherever `engine` is None, PYHALIDE_ENGINE decides, or else `auto`.

    `last_engine` names the engine of the latest run. If that was a fast one, `peak_bytes` is the
    sum over its threads of the most heap memory that each held at once.

    Threads may share one. If two race to compile, the only harm is that both do.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.last_engine: str | None = None
        self.peak_bytes: int | None = None
        self._compiled: dict[str, _Compiled] = {}
        self._native_failed = False

    def run(self, arguments: Arguments, engine: str | None = None) -> None:
        """Fills the requested region of each output's Views."""
        fresh = Arguments(arguments.views, arguments.requests, arguments.params)
        self._run(self._choose(engine, fresh), fresh)

    def realize(
        self,
        requests: Mapping[Array, Region],
        views: Views,
        params: Mapping[Var, Any],
        engine: str | None = None,
    ) -> dict[Array, tuple[View, ...]]:
        """Runs on the inputs in `views`, and gives new Views of exactly the requested regions."""
        inputs = Arguments(views, requests, params)
        name = self._choose(engine, inputs)
        touched = self._compile(name).touched(inputs)
        outputs = {
            array: new_output(self.pipeline, array, touched.get(array), inputs)
            for array in requests
        }
        self._run(name, Arguments({**views, **outputs}, requests, params))
        return {
            array: tuple(crop(view, requests[array]) for view in components)
            for array, components in outputs.items()
        }

    def touched(
        self, requests: Mapping[Array, Region], views: Views, params: Mapping[Var, Any]
    ) -> dict[Array, Region]:
        """What a run would touch of each input and output. Only Views that matter are needed."""
        return dict(self._full_query(Arguments(views, requests, params)))

    def compile(self, engine: str | None = None) -> None:
        """Does now what the first run would. With `auto`, it gets native code if it can."""
        name = requested_engine(engine)
        if name == AUTO:
            name = "native" if self._try_native() else "vm"
        self._compile(name)

    def _run(self, name: str, arguments: Arguments) -> None:
        run = self._compile(name).run
        self.last_engine = name
        start = perf_counter()
        self.peak_bytes = run(arguments)
        if name == "vm":
            self._ledger.spent += perf_counter() - start

    def _choose(self, engine: str | None, arguments: Arguments) -> str:
        name = requested_engine(engine)
        if name != AUTO:
            return name
        if "native" in self._compiled:
            return "native"
        # With relaxed floats the engines round differently, so the choice must not change midway.
        wants_native = self._has_compiler and (
            self.pipeline.relaxed_floats
            or self._is_on_disk
            or self._ledger.is_worth_compiling(arguments)
        )
        return "native" if wants_native and self._try_native() else "vm"

    def _try_native(self) -> bool:
        if self._native_failed or not self._has_compiler:
            return False
        try:
            self._compile("native")
        except RunError as error:
            self._native_failed = True
            message = f"The auto engine is staying on the vm, since native code failed: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return not self._native_failed

    def _compile(self, name: str) -> _Compiled:
        if name not in self._compiled:
            self._compiled[name] = self._compile_afresh(name)
        return self._compiled[name]

    def _compile_afresh(self, name: str) -> _Compiled:
        if name == "algorithm":
            from pyhalide.reference import run_algorithm

            return _Compiled(partial(_run_in_python, run_algorithm, self.pipeline), lambda _: {})
        if name == "reference":
            from pyhalide.lower import VECTOR_PASSES, lower
            from pyhalide.reference import run_program

            program = lower(self.pipeline, VECTOR_PASSES)
            run = partial(_run_in_python, run_program, program)
            return _Compiled(run, BoundsQuery(program, self.pipeline.outputs))
        from pyhalide.engines.binding import Binding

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
        return _Compiled(Binding(program, kernel).run, BoundsQuery(program, self.pipeline.outputs))

    @cached_property
    def _full_query(self) -> BoundsQuery:
        from pyhalide.lower import lower

        arrays = (*self.pipeline.inputs, *self.pipeline.outputs)
        return BoundsQuery(lower(self.pipeline, passes=()), arrays)

    @cached_property
    def _ledger(self) -> Ledger:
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
