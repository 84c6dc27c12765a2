"""The buffers of a run: what each must be like, and what an engine is given for them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from pyhalide import graph, ir
from pyhalide.api.context import explain
from pyhalide.api.storage import Storage
from pyhalide.errors import RunError

Views = dict[ir.Array, tuple[graph.View, ...]]
Requests = dict[ir.Array, graph.Region]


class ReadOnlyError(RunError, ValueError):
    """An output cannot be written to. Halide raises a ValueError."""


def fail(problem: str, remedy: str) -> NoReturn:
    raise RunError(explain(problem, remedy))


class Port(NamedTuple):
    """The place for the buffer of an input, or of one component of an output."""

    array: ir.Array
    component: int
    is_output: bool
    alignment: int  # of its first element, in bytes

    @property
    def type(self) -> ir.Type:
        return self.array.types[self.component]

    def __str__(self) -> str:
        return f"{'Output' if self.is_output else 'Input'} buffer {self.array}"

    def check_rank(self, storage: Storage) -> None:
        if storage.rank != self.array.dimensions:
            fail(
                f"{self} requires a buffer of exactly {self.array.dimensions} dimensions, but the "
                f"buffer passed in has {storage.rank} dimensions.",
                "Reshape the array.",
            )

    def check_memory(self, storage: Storage) -> None:
        if storage.type is not self.type:
            fail(
                f"{self} has type {self.type} but type of the buffer passed in is {storage.type}.",
                f"Pass a buffer of {self.type}, or cast in the definition.",
            )
        if storage.is_query or storage.is_device_dirty:
            storage.check_is_on_host(str(self))
        if self.is_output and (reason := storage.why_not_an_output):
            kind = RunError if storage.data.flags.writeable else ReadOnlyError
            raise kind(explain(f"{self} {reason}.", "Pass a copy of the array."))
        if self.alignment > 1 and storage.data.ctypes.data % self.alignment:
            fail(
                f"The host pointer of {self.array} is not aligned to a {self.alignment} bytes "
                "boundary.",
                "Copy it into a new Buffer, or demand less with set_host_alignment().",
            )


class Bound(NamedTuple):
    """Buffers as an engine takes them. `strided` has those whose x is not dense."""

    views: Views
    requests: Requests
    strided: tuple[ir.Array, ...]


def bind(
    given: Iterable[tuple[Port, Storage | None]], *, to_run: bool = True, fetches: bool = True
) -> Bound:
    """Checks each buffer. Unless it is `to_run`, a shape will do, and an input may be missing.

    Unless it `fetches`, contents that are newer on a device are left there.
    """
    views: Views = {}
    requests: Requests = {}
    strided: tuple[ir.Array, ...] = ()
    for port, storage in given:
        array = port.array
        if storage is None:
            if not to_run:
                continue
            fail(
                f"Buffer argument {array} is nullptr: the ImageParam is not bound to a Buffer.",
                f"Call {array}.set(...) before running the pipeline.",
            )
        port.check_rank(storage)
        if to_run:
            port.check_memory(storage)
        if port.is_output:
            region = storage.region
            if requests.setdefault(array, region) != region and to_run:
                fail(
                    f"Constraint violated: the buffers for the Tuple of {array} cover different "
                    "regions.",
                    "Give them the same mins and extents.",
                )
        if fetches:
            storage.bring_to_host()
        views[array] = (*views.get(array, ()), graph.View(storage.data, storage.mins))
        if storage.is_strided and array not in strided:
            strided += (array,)
    return Bound(views, requests, strided)
