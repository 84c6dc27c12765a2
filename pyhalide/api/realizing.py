"""`realize`, and the other methods that Funcs and Pipelines share."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from pyhalide.api.autoscheduling import Autoschedulable
from pyhalide.api.buffer import Buffer, as_buffer, buffer_over
from pyhalide.api.callables import Compilable
from pyhalide.api.compiling import Exportable
from pyhalide.api.context import default_name
from pyhalide.api.observing import Observable
from pyhalide.api.parameters import ImageSource
from pyhalide.api.queries import Query, answer, answer_until_stable, empty_query
from pyhalide.api.running import Runner, destinations_in, unpacked_request
from pyhalide.api.storage import Storage
from pyhalide.api.target import Target, get_target_from_environment, options_of
from pyhalide.api.target_queries import resolve_queries
from pyhalide.api.types import public_type

if TYPE_CHECKING:
    from pyhalide.api.arrays import AnyArray

    Destination = AnyArray | Sequence[AnyArray]


def _one_or_all(buffers: list[Buffer]) -> Buffer | tuple[Buffer, ...]:
    return buffers[0] if len(buffers) == 1 else tuple(buffers)


class Realizable(Autoschedulable, Compilable, Exportable, Observable):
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
        a Buffer, an array or a list of them, it fills those. A 1-D array of ints gives sizes unless
        it is passed as `dst`. `engine` is "algorithm", "reference", "vm", "native" or "auto", and
        by default what PYHALIDE_ENGINE says.

        If an input or a given Buffer is from `make_bounds_query`, nothing runs, and each such
        Buffer gets the shape that a run needs.
        """
        if dst is not None and (type(sizes) is not tuple or sizes):
            raise TypeError("realize() takes sizes or dst, not both. To fill part of dst, crop it.")
        given = sizes if dst is None else as_buffer(dst)
        outputs: list[Storage] | None
        if type(given) is Buffer:
            outputs, sizes = [given._held or given._storage], ()
        else:
            given = given if type(given) is list else unpacked_request(given)
            outputs = destinations_in(given)
            sizes = given if outputs is None else ()
        frozen = self._runner.frozen()
        # A short run would notice each further call here, and a comprehension is one.
        buffers, scalars = [], []
        for source in frozen.snapshot.inputs:
            buffers.append(source if isinstance(source, Storage) else source.storage)
        for param in frozen.snapshot.params:
            scalars.append(param.value)
        buffers += outputs or ()
        results = frozen.shortcuts.take(buffers, scalars, sizes, target, engine)
        if results is None:
            if queries := frozen.queries(buffers):
                answer(queries, *frozen.bind_shapes(outputs, sizes, target))
                blank = (Buffer(public_type(type_), sizes) for _, type_ in frozen.slots)
                return _one_or_all(list(blank)) if outputs is None else None
            made = frozen.run(outputs, sizes, target, engine)
            return _one_or_all(made) if outputs is None else None
        if outputs is not None:
            return None
        origin, new = (0,) * len(sizes), []
        for slot, data in enumerate(results):
            new.append(buffer_over(default_name("b"), frozen.slots[slot][1], (data, origin)))
        return _one_or_all(new)

    def compile_jit(self, target: Target | None = None, *, engine: str | None = None) -> None:
        """Lowers and compiles now, rather than in the first `realize`."""
        frozen = self._runner.frozen()
        _, strided = frozen.bind_inputs(all_needed=False)
        frozen.executable((strided, *options_of(target))).compile(engine)

    def infer_input_bounds(self, dst: Any, target: Target | None = None) -> None:
        """Binds each unbound ImageParam to zeros over the region that realizing `dst` reads.

        If there is one, a `dst` from `make_bounds_query` grows to a shape that a run accepts.
        """
        dst = unpacked_request(dst)
        storages, frozen = destinations_in(dst), self._runner.frozen()
        executable, known = frozen.bind_shapes(storages, dst, target)
        unbound = {
            source: empty_query(array)
            for array, source in frozen.inputs
            if isinstance(source, ImageSource) and source.storage is None
        }
        queries = [Query(image.array, blank.type, blank) for image, blank in unbound.items()]
        if queries:
            queries += frozen.queries([None] * len(frozen.inputs) + [*(storages or ())])
        answer_until_stable(queries, executable, known)
        for image, blank in unbound.items():
            blank.allocate(image.alignments.get(0, 1))
            image.storage = blank

    def print_loop_nest(self) -> None:
        """Writes the loops that the schedule gives to standard error."""
        from pyhalide.lower import loop_nest

        pipeline, target = self._runner.frozen().snapshot.pipeline, get_target_from_environment()
        print(loop_nest(resolve_queries(pipeline, target)), end="", file=sys.stderr)
