"""Running: binds arguments to a snapshot and hands both to an engine."""

from __future__ import annotations

import copy
import operator
from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, SupportsIndex
from weakref import WeakValueDictionary

from pyhalide import engines, graph, ir
from pyhalide.api import residence
from pyhalide.api.advice import advice_on
from pyhalide.api.arrays import is_array
from pyhalide.api.buffer import Buffer, buffer_over, storage_of
from pyhalide.api.cells import bind_cells
from pyhalide.api.context import default_name, warn
from pyhalide.api.freezing import Snapshot, freeze
from pyhalide.api.lists import unpacked
from pyhalide.api.observing import traced_for
from pyhalide.api.parameters import ImageSource
from pyhalide.api.ports import Bound, Port, Requests, Views, bind, fail
from pyhalide.api.profiling import is_profiled
from pyhalide.api.queries import Query
from pyhalide.api.shortcuts import Shortcuts
from pyhalide.api.sources import RequirementSource, Source
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage, check_region
from pyhalide.api.target import Target, TargetKey, device_of, options_of
from pyhalide.api.target_queries import resolve_queries
from pyhalide.engines.outputs import crop

if TYPE_CHECKING:
    from pyhalide.engines import Executable
    from pyhalide.host.tracing import Handler

# What selects among the pipelines of one snapshot: `strided`, `relaxed_floats`, `large_buffers`.
Variant = tuple[tuple[ir.Array, ...], bool, bool, TargetKey]


class Frozen:
    """A snapshot, with an Executable for each variant of it that has been run.

    `ports` has one for each input, and then one for each of the `slots`.
    """

    def __init__(self, snapshot: Snapshot, outputs: Sequence[FuncState], time: int) -> None:
        self.snapshot, self.checked_at = snapshot, time
        self.versions = [source.changed_at for source in snapshot.watched]
        self.outputs = [output.array for output in outputs]
        self.slots = [(array, type_) for array in self.outputs for type_ in array.types]
        self.inputs = [(source.array, source) for source in snapshot.inputs]
        self.ports = [
            Port(source.array, component, is_output, source.alignments.get(component, 1))
            for sources, is_output in ((snapshot.inputs, False), (outputs, True))
            for source in sources
            for component in range(len(source.array.types))
        ]
        # The table of nodes holds the user's functions for as long as their code lives. If one of
        # them refers to a Func, and so to this, neither could ever be collected.
        pipeline = snapshot.pipeline
        calls_user = pipeline.trace_handler or any(func.extern for func in pipeline.funcs)
        self.executables: MutableMapping[Variant, Executable] = (
            WeakValueDictionary() if calls_user else {}
        )
        self._has_advised = False
        self.shortcuts = Shortcuts(self.ports, snapshot)

    def detached(self) -> Frozen:
        """Enough for a Callable in another process: no Func, bound input or compiled code."""
        other = copy.copy(self)
        other.snapshot = replace(self.snapshot, funcs=(), inputs=(), watched=())
        other.inputs, other.executables, other._has_advised = [], {}, True
        other.shortcuts = Shortcuts(self.ports, other.snapshot)
        return other

    def is_current(self) -> bool:
        time = Source.last_change
        if time != self.checked_at:
            if self.versions != [source.changed_at for source in self.snapshot.watched]:
                return False
            self.checked_at = time
        return True

    def pipeline(self, variant: Variant) -> graph.Pipeline:
        strided, relaxed, large, target = variant
        pipeline = traced_for(target.target(), self.snapshot.pipeline)
        pipeline = replace(pipeline, strided=strided, relaxed_floats=relaxed, large_buffers=large)
        pipeline = replace(
            pipeline, is_profiled=is_profiled(target.target()), device=device_of(target)
        )
        return resolve_queries(pipeline, target.target())

    def executable(self, variant: Variant) -> Executable:
        executable = self.executables.get(variant)
        if executable is None:
            for advice in () if self._has_advised else advice_on(self.snapshot):
                warn(advice)
            self._has_advised = True
            made = engines.executable_for(self.pipeline(variant))
            executable = self.executables.setdefault(variant, made)
        return executable

    def bind_params(self) -> dict[ir.Var, Any]:
        params = {}
        for source in self.snapshot.params:
            if source.value is None:
                fail(
                    f"Parameter {source.var.name} does not have a valid scalar value.",
                    f"Call {source.var.name}.set(...) before running the pipeline.",
                )
            params[source.var] = source.value
        return bind_cells(self.snapshot.cells, params)

    def storages(self) -> list[Storage | None]:
        """What each input is bound to now."""
        return [s.storage if isinstance(s, ImageSource) else s for s in self.snapshot.inputs]

    def bind_inputs(self, *, all_needed: bool = True) -> tuple[Views, tuple[ir.Array, ...]]:
        """The inputs' Views, and those that are strided. Without `all_needed`, shapes will do."""
        views, _, strided = bind(zip(self.ports, self.storages(), strict=False), to_run=all_needed)
        return views, strided

    def queries(self, storages: Sequence[Storage | None]) -> list[Query]:
        """Those that have no memory, of the buffers for the first of `ports`."""
        pairs = zip(self.ports, storages, strict=False)
        return [Query(port.array, port.type, one) for port, one in pairs if one and one.is_query]

    def bind_shapes(
        self, outputs: Sequence[Storage] | None, sizes: Any, target: Target | None
    ) -> tuple[Executable, graph.Arguments]:
        """What a bounds query needs. The request is the shape of `outputs`, or else `sizes`."""
        views, requests, strided = self._bind_buffers(self.storages(), outputs, sizes, to_run=False)
        executable = self.executable((strided, *options_of(target)))
        return executable, graph.Arguments(views, requests, self.bind_params())

    def bind(
        self, outputs: Sequence[Storage], target: Target | None
    ) -> tuple[Variant, graph.Arguments]:
        """The arguments of a run into `outputs`, one for each component of each output."""
        views, requests, strided = self._bind_buffers(self.storages(), outputs)
        return (strided, *options_of(target)), graph.Arguments(views, requests, self.bind_params())

    def _bind_buffers(
        self,
        inputs: Sequence[Storage | None],
        outputs: Sequence[Storage] | None,
        sizes: Any = (),
        *,
        to_run: bool = True,
        fetches: bool = True,
    ) -> Bound:
        if outputs is None:
            requests, given = self.request(sizes), zip(self.ports, inputs, strict=False)
            return bind(given, to_run=to_run, fetches=fetches)._replace(requests=requests)
        if len(outputs) != len(self.slots):
            fail(
                f"Realization requires {len(self.slots)} output(s) but {len(outputs)} were given.",
                "Pass a Buffer for each output, and for each element of a Tuple.",
            )
        return bind(
            zip(self.ports, (*inputs, *outputs), strict=True), to_run=to_run, fetches=fetches
        )

    def run(
        self, outputs: list[Storage] | None, sizes: Any, target: Target | None, engine: str | None
    ) -> list[Buffer]:
        """Checks everything, and fills `outputs`. Without them, it gives new Buffers of `sizes`."""
        inputs = self.storages()
        views, requests, strided = self._bind_buffers(inputs, outputs, sizes, fetches=False)
        executable = self.executable((strided, *options_of(target)))
        arguments = graph.Arguments(views, requests, self.bind_params())
        if outputs is None:
            arguments = executable.with_new_outputs(arguments, engine)
        self.shortcuts.note(inputs + (outputs or []), sizes, target, engine, executable, arguments)
        new = [
            buffer_over(default_name("b"), type_, crop(view, requests[array]))
            for array in (self.outputs if outputs is None else ())
            for type_, view in zip(array.types, arguments.views[array], strict=True)
        ]
        storages = inputs + (outputs or [buffer._storage for buffer in new])
        given = zip(self.ports, storages, strict=True)
        residence.run(executable, arguments, engine, [(port, one) for port, one in given if one])
        for buffer in new:
            buffer._storage.bring_to_host()
        return new

    def request(self, sizes: Sequence[int]) -> Requests:
        if not all(isinstance(size, SupportsIndex) for size in sizes):
            remedy = "Divide them with //, not /."
            if any(isinstance(size, (list, tuple)) for size in sizes):
                remedy = "For mins, or for outputs of different sizes, pass Buffers."
            raise TypeError(f"Sizes are ints, not {list(sizes)}. {remedy}")
        extents = tuple(map(operator.index, sizes))
        region = graph.Region((0,) * len(extents), extents)
        for array in self.outputs:
            if array.dimensions != len(extents):
                fail(
                    f"Func {array} is defined with {array.dimensions} dimensions, but realize() is "
                    f"requesting a realization with {len(extents)} dimensions.",
                    "Give one size for each dimension, x first.",
                )
            check_region(f"Output buffer {array}", *region)
        return dict.fromkeys(self.outputs, region)


class Runner:
    """Keeps the snapshot of some outputs for as long as nothing in it changes."""

    def __init__(self, outputs: tuple[FuncState, ...]) -> None:
        self.outputs = outputs
        self.requirements: list[RequirementSource] = []
        self.trace_handler: Handler | None = None
        self.latest: Frozen | None = None

    def frozen(self) -> Frozen:
        latest = self.latest
        if latest is None or (latest.checked_at != Source.last_change and not latest.is_current()):
            time = Source.last_change
            snapshot = freeze(self.outputs, self.requirements)
            pipeline = replace(snapshot.pipeline, trace_handler=self.trace_handler)
            snapshot = replace(snapshot, pipeline=pipeline)
            latest = self.latest = Frozen(snapshot, self.outputs, time)
        return latest

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"latest": None}


def unpacked_request(given: Any) -> Any:
    """Whatever stands for a list, as one. Many arrays could, but they stay whole."""
    return given if is_array(given) else unpacked(given)


def destinations_in(given: Any) -> list[Storage] | None:
    """The buffers that the first argument of `realize` names, or None if it gives sizes."""
    if isinstance(given, Buffer):
        return [given._storage]
    if type(given) is not list:
        if is_array(given):
            storage = storage_of(given)
            is_sizes = storage.rank == 1 and storage.type.is_integer and not storage.type.is_bool
            return None if is_sizes else [storage]
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise TypeError(
                f"realize() takes a list of sizes, a Buffer or a list of Buffers, not {given!r}."
            )
    for item in given:
        if type(item) is not int and is_array(item):
            return list(map(storage_of, given))
    return None
