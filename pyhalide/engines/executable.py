"""A snapshot, and all that each engine has made of it so far.

Each engine is imported when it is first used, so `algorithm` needs neither lowering nor the
extensions, and `import pyhalide` pays for none of them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from pyhalide.engines.auto import Ledger
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.buffers import isolate
from pyhalide.engines.outputs import new_output
from pyhalide.engines.settings import AUTO, requested_engine
from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Pipeline, Region, View
from pyhalide.ir import Array, Var

if TYPE_CHECKING:
    from pyhalide.engines.binding import Binding
    from pyhalide.engines.repeats import Order, Repeat

Views = Mapping[Array, tuple[View, ...]]

MOST_EXECUTABLES = 128


class _Compiled(NamedTuple):
    run: Callable[[Arguments], int | None]  # gives the peak bytes, if it counts them
    touched: BoundsQuery | None = None  # of the outputs, if it can write beyond a request
    binding: Binding | None = None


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
        name = self._choose(engine, fresh)
        run = self._compile(name).run
        self.last_engine = name
        start = perf_counter()
        self.peak_bytes = run(fresh)
        if name == "vm":
            self.ledger.spent += perf_counter() - start

    def with_new_outputs(self, inputs: Arguments, engine: str | None = None) -> Arguments:
        """The same, with Views that cover the requests and all that the schedule writes."""
        query = self._compile(self._choose(engine, inputs)).touched
        touched = query(inputs) if query else {}
        outputs = {
            array: new_output(self.pipeline, array, touched.get(array), inputs)
            for array in inputs.requests
        }
        return Arguments({**inputs.views, **outputs}, inputs.requests, inputs.params)

    def can_repeat(self, engine: str | None) -> bool:
        """Whether `repeat` is worth trying. It never is before a fast engine has compiled."""
        name = requested_engine(engine)
        names = ("vm", "native") if name == AUTO else (name,)
        return any(self._repeatable(name) for name in names)

    def repeat(self, arguments: Arguments, order: Order, engine: str | None) -> Repeat | None:
        """A quicker way to do as `run` would, for calls that are laid out like this one."""
        from pyhalide.engines.repeats import Repeat

        name = self._choose(engine, arguments)
        binding = self._repeatable(name)
        query = binding and self._compiled[name].touched
        if not (binding and query):
            return None
        sizing = {*query.params, *(var for c in self.pipeline.constraints for var in c.value.vars)}
        is_on_trial = name == "vm" and requested_engine(engine) == AUTO and self._may_compile
        patience = self.ledger.patience(arguments) if is_on_trial else None
        return Repeat(self, binding, arguments, order, sizing, patience)

    def may_stay_on_vm(self, patience: float) -> bool:
        return self.ledger.spent < patience and "native" not in self._compiled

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

    def _repeatable(self, name: str) -> Binding | None:
        binding = self._compiled[name].binding if name in self._compiled else None
        return binding if binding and binding.can_repeat else None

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
            or self.ledger.is_worth_compiling(arguments)
        )
        return "native" if wants_native and self._try_native() else "vm"

    @property
    def _may_compile(self) -> bool:
        return not self._native_failed and self._has_compiler

    def _try_native(self) -> bool:
        if not self._may_compile:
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

            return _Compiled(partial(_run_in_python, run_algorithm, self.pipeline))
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
        binding = Binding(program, kernel)
        return _Compiled(binding.run, BoundsQuery(program, self.pipeline.outputs), binding)

    @cached_property
    def _full_query(self) -> BoundsQuery:
        from pyhalide.lower import lower

        arrays = (*self.pipeline.inputs, *self.pipeline.outputs)
        return BoundsQuery(lower(self.pipeline, passes=()), arrays)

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
