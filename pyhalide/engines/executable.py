"""A snapshot, ready to run on any engine."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, lru_cache
from time import perf_counter
from typing import TYPE_CHECKING, Any

from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.outputs import new_output
from pyhalide.engines.settings import AUTO, FAST_ENGINES, requested_engine
from pyhalide.engines.variants import Variants
from pyhalide.graph import Arguments, Pipeline, Region, View
from pyhalide.ir import Array, Var

if TYPE_CHECKING:
    from pyhalide.engines.devices import Device
    from pyhalide.engines.devices.runs import Kept
    from pyhalide.engines.repeats import Order, Repeat

Views = Mapping[Array, tuple[View, ...]]

MOST_EXECUTABLES = 128


@lru_cache(maxsize=MOST_EXECUTABLES)
def executable_for(pipeline: Pipeline) -> Executable:
    """The Executable of this snapshot or an equal one. This hashes it, so keep the result."""
    return Executable(pipeline)


class Executable:
    """Runs a pipeline. Wherever `engine` is None, PYHALIDE_ENGINE decides, or else `auto`.

    `last_engine` names the engine of the latest run. If that was a fast one, `peak_bytes` is the
    sum over its threads of the most heap memory that each held at once.

    Threads may share one.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.last_engine: str | None = None
        self.peak_bytes: int | None = None
        self.variants = Variants(pipeline)

    def device(self, engine: str | None) -> Device | None:
        """The device that a run would launch kernels on, if any."""
        if not self.pipeline.device or requested_engine(engine) in ("algorithm", "reference"):
            return None
        return self._device

    @cached_property
    def _device(self) -> Device | None:
        from pyhalide.engines.devices import device_for
        from pyhalide.lower.gpu.nesting import has_gpu_loops

        return device_for(self.pipeline.device) if has_gpu_loops(self.pipeline) else None

    def run(
        self, arguments: Arguments, engine: str | None = None, kept: Kept | None = None
    ) -> None:
        """Fills the requested region of each output's Views, or of its Mirror if one is `kept`."""
        fresh = Arguments(arguments.views, arguments.requests, arguments.params)
        if kept:
            from pyhalide.engines.devices.runs import KEPT

            fresh.notes[KEPT] = kept
        builds = self.variants.choose(fresh, engine)
        name = builds.choose(engine, fresh)
        run = builds.compile(name).run
        self.last_engine = name
        start = perf_counter()
        self.peak_bytes = run(fresh)
        seconds = perf_counter() - start
        if name == "vm":
            builds.ledger.spent += seconds
        elif name == "native":
            self.variants.count(builds, fresh, seconds)

    def with_new_outputs(self, inputs: Arguments, engine: str | None = None) -> Arguments:
        """The same, with Views that cover the requests and all that the schedule writes."""
        builds = self.variants.choose(inputs, engine)
        query = builds.compile(builds.choose(engine, inputs)).touched
        touched = query(inputs) if query else {}
        outputs = {
            array: new_output(self.pipeline, array, touched.get(array), inputs)
            for array in inputs.requests
        }
        return Arguments({**inputs.views, **outputs}, inputs.requests, inputs.params)

    def can_repeat(self, engine: str | None) -> bool:
        """Whether `repeat` is worth trying. It never is before a fast engine has run."""
        return (
            requested_engine(engine) in (AUTO, *FAST_ENGINES) and self.last_engine in FAST_ENGINES
        )

    def repeat(self, arguments: Arguments, order: Order, engine: str | None) -> Repeat | None:
        """A quicker way to do as `run` would, for calls that are laid out like this one."""
        from pyhalide.engines.repeats import Repeat

        builds = self.variants.choose(arguments, engine)
        name = builds.choose(engine, arguments)
        if not builds.repeatable(name) or self.variants.is_counting(builds, arguments):
            return None
        is_on_trial = name == "vm" and requested_engine(engine) == AUTO and builds.may_compile
        patience = builds.ledger.patience(arguments) if is_on_trial else None
        return Repeat(self, builds, name, arguments, order, patience)

    def touched(
        self, requests: Mapping[Array, Region], views: Views, params: Mapping[Var, Any]
    ) -> dict[Array, Region]:
        """What a run would touch of each input and output. Only Views that matter are needed."""
        return dict(self._full_query(Arguments(views, requests, params)))

    def compile(self, engine: str | None = None) -> None:
        """Does now what the first run would. With `auto`, it gets native code if it can."""
        name, general = requested_engine(engine), self.variants.general
        if name == AUTO:
            name = "native" if general.try_native() else "vm"
        general.compile(name)

    @cached_property
    def _full_query(self) -> BoundsQuery:
        from pyhalide.lower import lower

        arrays = (*self.pipeline.inputs, *self.pipeline.outputs)
        return BoundsQuery(lower(self.pipeline, passes=()), arrays)
