"""Running: binds arguments to a snapshot and hands both to an engine."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, overload

import numpy as np

from pyhalide import engines, graph, ir
from pyhalide.api.advice import advice_on
from pyhalide.api.buffer import Buffer, buffer_over, storage_of
from pyhalide.api.callables import Compilable
from pyhalide.api.cells import bind_cells
from pyhalide.api.context import default_name, explain, warn
from pyhalide.api.freezing import Snapshot, freeze
from pyhalide.api.lists import unpacked
from pyhalide.api.observing import Observable, traced_for
from pyhalide.api.parameters import ImageSource
from pyhalide.api.profiling import is_profiled
from pyhalide.api.queries import Query, answer, answer_until_stable, empty_query
from pyhalide.api.sources import RequirementSource, Source
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage, check_region
from pyhalide.api.target import Target, TargetKey, get_target_from_environment, options_of
from pyhalide.api.target_queries import resolve_queries
from pyhalide.api.types import public_type
from pyhalide.errors import RunError
from pyhalide.host.tracing import Handler

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pyhalide.engines import Executable

    Destination = Buffer | NDArray[Any] | Sequence[Buffer | NDArray[Any]]

Views = dict[ir.Array, tuple[graph.View, ...]]
Requests = dict[ir.Array, graph.Region]
# What selects among the pipelines of one snapshot: `strided`, `relaxed_floats`, `large_buffers`.
Variant = tuple[tuple[ir.Array, ...], bool, bool, TargetKey]


def _fail(problem: str, remedy: str) -> NoReturn:
    raise RunError(explain(problem, remedy))


class Frozen:
    """A snapshot, with an Executable for each variant of it that has been run."""

    def __init__(self, snapshot: Snapshot, outputs: Sequence[FuncState], time: int) -> None:
        self.snapshot, self.checked_at = snapshot, time
        self.versions = [source.changed_at for source in snapshot.watched]
        self.outputs = [output.array for output in outputs]
        self.slots = [(array, type_) for array in self.outputs for type_ in array.types]
        self.components = len(self.slots)
        self.inputs = [(source.array, source) for source in snapshot.inputs]
        self.alignments = [
            (source.array, component, alignment)
            for source in (*snapshot.inputs, *outputs)
            for component, alignment in source.alignments.items()
        ]
        self.executables: dict[Variant, Executable] = {}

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
        pipeline = replace(pipeline, is_profiled=is_profiled(target.target()))
        return resolve_queries(pipeline, target.target())

    def executable(self, variant: Variant) -> Executable:
        executable = self.executables.get(variant)
        if executable is None:
            for advice in () if self.executables else advice_on(self.snapshot):
                warn(advice)
            executable = self.executables[variant] = engines.executable_for(self.pipeline(variant))
        return executable

    def bind_params(self) -> dict[ir.Var, Any]:
        params = {}
        for source in self.snapshot.params:
            if source.value is None:
                _fail(
                    f"Parameter {source.var.name} does not have a valid scalar value.",
                    f"Call {source.var.name}.set(...) before running the pipeline.",
                )
            params[source.var] = source.value
        return bind_cells(self.snapshot.cells, params)

    def bind_inputs(self, *, all_needed: bool = True) -> tuple[Views, tuple[ir.Array, ...]]:
        """The inputs' Views, and those that are strided. Without `all_needed`, shapes will do."""
        views: Views = {}
        strided: tuple[ir.Array, ...] = ()
        for array, source in self.inputs:
            storage = source.storage if isinstance(source, ImageSource) else source
            if storage is None:
                if not all_needed:
                    continue
                _fail(
                    f"Buffer argument {array} is nullptr: the ImageParam is not bound to a Buffer.",
                    f"Call {array}.set(...) before running the pipeline.",
                )
            if storage.rank != array.dimensions:
                _fail(
                    f"Input buffer {array} requires a buffer of exactly {array.dimensions} "
                    f"dimensions, but the buffer passed in has {storage.rank} dimensions.",
                    "Reshape the array.",
                )
            if all_needed and (storage.is_query or storage.is_device_dirty):
                storage.check_is_on_host(f"Input buffer {array}")
            views[array] = storage.views
            if storage.is_strided:
                strided += (array,)
        if all_needed:
            self.check_alignments(views)
        return views, strided

    def check_alignments(self, views: Views) -> None:
        for array, component, alignment in self.alignments:
            if array in views and views[array][component].data.ctypes.data % alignment:
                _fail(
                    f"The host pointer of {array} is not aligned to a {alignment} bytes boundary.",
                    "Copy it into a new Buffer, or demand less with set_host_alignment().",
                )

    def queries(self, outputs: Sequence[Storage]) -> list[Query]:
        """The outputs and inputs that have no memory. `outputs` is as for `bind`, or empty."""
        pairs = zip(self.slots, outputs, strict=False)
        found = [Query(*slot, storage) for slot, storage in pairs if storage.is_query]
        for array, source in self.inputs:
            storage = source.storage if isinstance(source, ImageSource) else source
            if storage and storage.is_query:
                found.append(Query(array, array.types[0], storage))
        return found

    def bind_shapes(
        self, outputs: Sequence[Storage] | None, sizes: Any, target: Target | None
    ) -> tuple[Executable, graph.Arguments]:
        """What a bounds query needs. The request is the shape of `outputs`, or else `sizes`."""
        if outputs is None:
            requests = self.request(sizes)
        else:
            if [s.rank for s in outputs] != [array.dimensions for array, _ in self.slots]:
                _fail("These buffers do not match the outputs.", "Pass those that realize takes.")
            requests = {slot[0]: s.region for slot, s in zip(self.slots, outputs, strict=True)}
        views, strided = self.bind_inputs(all_needed=False)
        executable = self.executable((strided, *options_of(target)))
        return executable, graph.Arguments(views, requests, self.bind_params())

    def bind(
        self, storages: list[Storage], target: Target | None
    ) -> tuple[Variant, graph.Arguments]:
        """The arguments of a run into `storages`, one for each component of each output."""
        if len(storages) != self.components:
            _fail(
                f"Realization requires {self.components} output(s) but {len(storages)} were given.",
                "Pass a Buffer for each output, and for each element of a Tuple.",
            )
        views, strided = self.bind_inputs()
        requests: Requests = {}
        remaining = iter(storages)
        for array in self.outputs:
            components: tuple[graph.View, ...] = ()
            for type_ in array.types:
                storage = next(remaining)
                region = requests.setdefault(array, storage.region)
                fits = storage.type is type_ and storage.rank == array.dimensions
                if not fits or storage.why_not_an_output or storage.region != region:
                    _refuse_output(array, type_, storage)
                if storage.is_query or storage.is_device_dirty:
                    storage.check_is_on_host(f"Output buffer {array}")
                components += storage.views
                if storage.is_strided and array not in strided:
                    strided += (array,)
            views[array] = components
        self.check_alignments(views)
        return (strided, *options_of(target)), graph.Arguments(views, requests, self.bind_params())

    def request(self, sizes: Sequence[int]) -> Requests:
        if not all(isinstance(size, SupportsIndex) for size in sizes):
            raise TypeError(f"Sizes are ints, not {list(sizes)}. Divide them with //, not /.")
        extents = tuple(map(operator.index, sizes))
        region = graph.Region((0,) * len(extents), extents)
        for array in self.outputs:
            if array.dimensions != len(extents):
                _fail(
                    f"Func {array} is defined with {array.dimensions} dimensions, but realize() is "
                    f"requesting a realization with {len(extents)} dimensions.",
                    "Give one size for each dimension, x first.",
                )
            check_region(f"Output buffer {array}", *region)
        return dict.fromkeys(self.outputs, region)


def _refuse_output(array: ir.Array, type_: ir.Type, storage: Storage) -> NoReturn:
    subject = f"Output buffer {array}"
    if storage.type is not type_:
        _fail(
            f"{subject} has type {type_} but type of the buffer passed in is {storage.type}.",
            "Cast in the definition, or pass a buffer of the Func's type.",
        )
    if storage.rank != array.dimensions:
        _fail(
            f"{subject} requires a buffer of exactly {array.dimensions} dimensions, but the buffer "
            f"passed in has {storage.rank} dimensions.",
            "Reshape the array.",
        )
    if storage.why_not_an_output:
        _fail(f"{subject} {storage.why_not_an_output}.", "Pass a copy of the array.")
    _fail(
        f"Constraint violated: the buffers for the Tuple of {array} cover different regions.",
        "Give them the same mins and extents.",
    )


class Runner:
    """Keeps the snapshot of some outputs for as long as nothing in it changes."""

    def __init__(self, outputs: tuple[FuncState, ...]) -> None:
        self.outputs = outputs
        self.requirements: list[RequirementSource] = []
        self.trace_handler: Handler | None = None
        self.latest: Frozen | None = None

    def frozen(self) -> Frozen:
        latest = self.latest
        if latest is None or not latest.is_current():
            time = Source.last_change
            snapshot = freeze(self.outputs, self.requirements)
            pipeline = replace(snapshot.pipeline, trace_handler=self.trace_handler)
            snapshot = replace(snapshot, pipeline=pipeline)
            latest = self.latest = Frozen(snapshot, self.outputs, time)
        return latest


def destinations_in(given: Any) -> list[Storage] | None:
    """The buffers that the first argument of `realize` names, or None if it gives sizes."""
    if isinstance(given, Buffer):
        return [given._storage]
    if isinstance(given, np.ndarray):
        is_sizes = given.ndim == 1 and given.dtype.kind in "iu"
        return None if is_sizes else [storage_of(given)]
    if not isinstance(given, Sequence) or isinstance(given, str):
        raise TypeError(
            f"realize() takes a list of sizes, a Buffer or a list of Buffers, not {given!r}."
        )
    if any(isinstance(item, (Buffer, np.ndarray)) for item in given):
        return [storage_of(item) for item in given]
    return None


def _one_or_all(buffers: list[Buffer]) -> Buffer | tuple[Buffer, ...]:
    return buffers[0] if len(buffers) == 1 else tuple(buffers)


class Realizable(Compilable, Observable):
    """What Funcs and Pipelines can both do."""

    @property
    def _runner(self) -> Runner:
        raise NotImplementedError

    @overload
    def realize(
        self, sizes: Sequence[int] = (), target: Target | None = None, *, engine: str | None = None
    ) -> Any: ...
    @overload
    def realize(
        self, dst: Destination, /, target: Target | None = None, *, engine: str | None = None
    ) -> None: ...
    @overload
    def realize(
        self, *, dst: Destination, target: Target | None = None, engine: str | None = None
    ) -> None: ...
    def realize(
        self,
        sizes: Any = (),
        target: Target | None = None,
        *,
        dst: Any = None,
        engine: str | None = None,
    ) -> Any:
        """Runs the pipeline.

        Given sizes, x first, it returns a new Buffer, or a tuple of them for several values. Given
        a Buffer or a list of them, it fills those. `engine` is "algorithm", "reference", "vm",
        "native" or "auto", and by default what PYHALIDE_ENGINE says.

        If an input or a given Buffer is from `make_bounds_query`, nothing runs, and each such
        Buffer gets the shape that a run needs.
        """
        given = unpacked(sizes if dst is None else dst)
        storages, frozen = destinations_in(given), self._runner.frozen()
        if queries := frozen.queries(storages or ()):
            answer(queries, *frozen.bind_shapes(storages, given, target))
            if storages is not None:
                return None
            return _one_or_all([Buffer(public_type(type_), given) for _, type_ in frozen.slots])
        if storages is not None:
            variant, arguments = frozen.bind(storages, target)
            frozen.executable(variant).run(arguments, engine)
            return None
        requests, (views, strided) = frozen.request(given), frozen.bind_inputs()
        executable = frozen.executable((strided, *options_of(target)))
        results = executable.realize(requests, views, frozen.bind_params(), engine)
        buffers = [
            buffer_over(default_name("b"), type_, view)
            for array in frozen.outputs
            for type_, view in zip(array.types, results[array], strict=True)
        ]
        return _one_or_all(buffers)

    def compile_jit(self, target: Target | None = None, *, engine: str | None = None) -> None:
        """Lowers and compiles now, rather than in the first `realize`."""
        frozen = self._runner.frozen()
        _, strided = frozen.bind_inputs(all_needed=False)
        frozen.executable((strided, *options_of(target))).compile(engine)

    def infer_input_bounds(self, dst: Any, target: Target | None = None) -> None:
        """Binds each unbound ImageParam to zeros over the region that realizing `dst` reads.

        If there is one, a `dst` from `make_bounds_query` grows to a shape that a run accepts.
        """
        dst = unpacked(dst)
        storages, frozen = destinations_in(dst), self._runner.frozen()
        executable, known = frozen.bind_shapes(storages, dst, target)
        unbound = {
            source: empty_query(array)
            for array, source in frozen.inputs
            if isinstance(source, ImageSource) and source.storage is None
        }
        queries = [Query(image.array, blank.type, blank) for image, blank in unbound.items()]
        if queries:
            queries += [q for q in frozen.queries(storages or ()) if q.array in frozen.outputs]
        answer_until_stable(queries, executable, known)
        for image, blank in unbound.items():
            blank.allocate(image.alignments.get(0, 1))
            image.storage = blank

    def print_loop_nest(self) -> None:
        """Writes the loops that the schedule gives to standard error."""
        from pyhalide.lower import loop_nest

        pipeline, target = self._runner.frozen().snapshot.pipeline, get_target_from_environment()
        print(loop_nest(resolve_queries(pipeline, target)), end="", file=sys.stderr)
