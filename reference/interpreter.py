"""The `reference` engine: a Machine that runs a program after any pass, and checks each access."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from pyhalide import graph, ir
from pyhalide.reference.copies import DEVICE, HOST
from pyhalide.reference.expressions import Evaluator, Value, in_each_lane
from pyhalide.reference.faults import Fault
from pyhalide.reference.kernels import Launch
from pyhalide.reference.poison import Origin, Poison, anything, candidates, ends, first_poison
from pyhalide.reference.races import READ, Concurrent
from pyhalide.reference.scalars import Operation, Scalar
from pyhalide.reference.sites import name_of, site_of, stores_in
from pyhalide.reference.statements import CASES
from pyhalide.reference.storage import Address, Buffer, FlatBuffer, Storage, box_of

Key = ir.Memory | tuple[ir.Array, int]  # flat memory, or one component of an Array


def run_program(program: ir.Program, arguments: graph.Arguments) -> None:
    """Fills the outputs. Raises a Fault if the run has no meaning, or the program's Refusal."""
    Machine(program, arguments).run_to_end()


class Machine:
    """The state of a running program. To watch one, override `run`, `read` or `write`.

    With `fresh_outputs`, the outputs start as poison and not as what their buffers hold.
    """

    def __init__(
        self, program: ir.Program, arguments: graph.Arguments, fresh_outputs: bool = False
    ) -> None:
        self.program, self.arguments = program, arguments
        self.evaluator = Evaluator(self._reader, self._asker)
        self.storage: dict[Key, Storage] = {}
        self.reserved: dict[ir.Array, list[int]] = {}  # the slots of each Reserve, then its turns
        self.position: dict[ir.Var, int] = {}  # the counters of the loops that are running
        self.producing: dict[Storage, Sequence[range]] = {}  # outside these boxes lie tails
        self.concurrent: list[Concurrent] = []
        self.launch: Launch | None = None  # of the kernel that is running
        self.has_one_memory = False  # the host and the device share it, as before Syncs are added
        self.seed = 0  # for the order of blocks and threads
        self.is_atomic = False
        self.doubt: Poison | None = None  # set under a condition that is poison
        self._running: list[ir.Stmt] = []
        self._stored_in: dict[ir.Stmt, set[str]] = {}
        self._bind_arguments(fresh_outputs)

    def _bind_arguments(self, fresh_outputs: bool) -> None:
        for param in self.program.params:
            value = self.arguments.params[param]
            self.evaluator.bind(param, float(value) if param.type.is_float else int(value))
        for request in self.program.requests:
            region = self.arguments.requests[request.array]
            self._bind_all((*request.mins, *request.extents), (*region.mins, *region.extents))
        for buffer in self.program.buffers:
            view = self.arguments.views[buffer.array][buffer.component]
            is_fresh = fresh_outputs and buffer.is_output
            flat = FlatBuffer(name_of(buffer.memory), buffer.memory.type, view, is_fresh)
            self.storage[buffer.memory] = flat
            self.storage[buffer.array, buffer.component] = Buffer(flat)
            layout = (*view.mins, *view.data.shape, *flat.layout.strides)
            self._bind_all((*buffer.mins, *buffer.extents, *buffer.strides), layout)

    def _bind_all(self, symbols: Iterable[ir.Var], values: Iterable[int]) -> None:
        for var, value in zip(symbols, values, strict=True):
            self.evaluator.bind(var, value)

    def run_to_end(self) -> None:
        try:
            self.run_body(self.program.body)
        except Fault as fault:
            raise self._placed(fault) from None
        for buffer in self.program.buffers:
            array, storage = buffer.array, self.storage[buffer.array, buffer.component]
            if (copies := self.storage[buffer.memory].copies) and not copies.can_be_fetched:
                problem = f"The latest copy of {array} is not the one that is marked as dirty."
                raise Fault("stale_copy", array.name, (), array.location, problem)
            if isinstance(storage, Buffer) and storage.flat.may_hold_poison:
                region = self.arguments.requests.get(array)
                for backwards in itertools.product(
                    *(box_of(*region) if region else storage.box)[::-1]
                ):
                    cell = backwards[::-1]
                    if isinstance(value := storage.read(cell), Poison):
                        value.origin.settle(array.name, cell, array.location)
                        raise value.origin.fault(f"{array}{list(cell)}")

    def run_body(self, body: ir.Stmt) -> None:
        """Runs a Block, at the end of which its declarations lapse."""
        for stmt in ir.statements(body):
            self.run(stmt)
        self.end_declarations(body)

    def end_declarations(self, body: ir.Stmt) -> None:
        for stmt in ir.statements(body) if body.has & ir.Has.ALLOCATION else ():
            if isinstance(stmt, ir.Allocate) and not self.storage.pop(stmt.memory).is_freed:
                name = name_of(stmt.memory)
                raise Fault("lifetime", name, (), site_of(stmt)[1], f"{name} is never freed.")
            if isinstance(stmt, ir.Realize):
                for component in range(len(stmt.array.types)):
                    del self.storage[stmt.array, component]

    def run(self, stmt: ir.Stmt) -> None:
        self._running.append(stmt)
        CASES[type(stmt)](stmt, self)
        self._running.pop()

    def iterations(self, loop: ir.For, counters: range) -> Iterable[int]:
        """The order in which a loop runs. For a concurrent one, any other would do as well."""
        return counters

    def values(self, *exprs: ir.Expr) -> list[Value]:
        return self.evaluator.values_of(exprs)

    def defined(self, what: str, *exprs: ir.Expr) -> list[Any]:
        """Values that decide what the program does, which poison must not."""
        values = self.values(*exprs)
        for value in values:
            if isinstance(value, Poison):
                raise value.origin.fault(what)
        return values

    def _reader(self, node: ir.Call | ir.Load) -> Operation:
        key = node.memory if isinstance(node, ir.Load) else (node.array, node.component)
        return in_each_lane(
            node.type.lanes,
            lambda *operands: self.read(self.storage[key], operands[:-1], operands[-1]),
        )

    def _asker(self, node: ir.Query) -> Operation:
        def ask(*operands: Scalar) -> Scalar:
            if doubt := first_poison(*operands):
                raise doubt.origin.fault(f"An argument of {node.action}")
            return node.action(self.arguments, *operands)

        return ask

    def read(self, storage: Storage, address: tuple[Scalar, ...], mask: Scalar) -> Scalar:
        if not mask:
            cause = f"a load from {storage.name} is masked off"
            return anything(Origin("uninitialized", cause), storage.type)
        if address not in storage.stored or type(mask) is Poison:  # or else all is known to be well
            storage.check(address)
            if doubt := first_poison(*address, mask):
                return anything(doubt.origin, storage.type)
        self._watch(storage, address, READ)
        return storage.read(address)

    def write(
        self, storage: Storage, address: tuple[Scalar, ...], value: Scalar, mask: Scalar
    ) -> None:
        """If it is unsure where or whether a store happens, each cell it could touch is lost."""
        if not mask:
            return
        storage.check(address)
        if doubt := first_poison(*address, mask, self.doubt):
            value = anything(doubt.origin, storage.type)
        if isinstance(value, Poison) and not value.origin.during:
            at = storage.coordinates(tuple(ends(part)[0] for part in address))
            value.origin.settle(storage.name, at, site_of(self._running[-1])[1], self.position)
            box = self.producing.get(storage, ())
            value.origin.is_of_tail = not all(map(range.__contains__, box, at))
        for cell in itertools.product(*map(candidates, address)) if doubt else (address,):
            self._watch(storage, cell, value)
            storage.write(cell, value)

    def _watch(self, storage: Storage, address: Address, value: Any) -> None:
        if storage.copies or (self.launch and not (storage.is_on_device or self.has_one_memory)):
            side = DEVICE if self.launch else HOST
            if not (storage.copies and storage.copies.allow(side, value is not READ)):
                lag = f"is used on the {side}, whose copy of it is not up to date."
                raise storage.fault("stale_copy", address, lag)
        for watch in self.concurrent[storage.age :]:
            if storage.name not in watch.stored:
                break  # reads alone cannot race, in this loop or in those within it
            for place in storage.places(address):
                if problem := watch.clash(place, value, self.is_atomic):
                    raise storage.fault("race", address, f"is in a race. {problem}")

    def stored_in(self, root: ir.Stmt) -> set[str]:
        if root not in self._stored_in:
            self._stored_in[root] = {site_of(stmt)[0] for stmt in stores_in(root)}
        return self._stored_in[root]

    def _placed(self, fault: Fault) -> Fault:
        """Fills in what the fault lacks from the statement that was running, and says where."""
        if not self._running:
            return fault
        stmt = self._running[-1]
        outwards = (*self._running[::-1], self.program.body)
        owners = (store for outer in outwards for store in stores_in(outer)[-1:])
        func, location = site_of(stmt if isinstance(stmt, _DECLARING) else next(owners, stmt))
        cell: Address = ()
        if isinstance(stmt, ir.Provide) and not any(at.has & _MAY_FAULT for at in stmt.coordinates):
            cell = tuple(ends(at)[0] for at in self.values(*stmt.coordinates))
        task = f" while computing {func}{list(cell) if cell else ''}" if func else ""
        counters = ", ".join(f"{var.name} = {at}" for var, at in self.position.items())
        where = f"{task}, at {counters}" if counters else task
        return Fault(
            fault.kind,
            *((fault.func, fault.coordinates) if fault.func else (func, cell)),
            location if fault.location is ir.NOWHERE else fault.location,
            f"{fault.explanation}\nThis happens{where}." if where else fault.explanation,
            fault.during or func,
        )


_MAY_FAULT = ir.Has.READ | ir.Has.PROMISE
_DECLARING = (ir.Realize, ir.ProducerConsumer, ir.Allocate, ir.Free)
