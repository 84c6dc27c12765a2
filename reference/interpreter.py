"""The `reference` engine: what each statement means. It runs a program after any pass.

Every loop runs in order. Those that need not are watched for races instead.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from pyhalide import graph, ir
from pyhalide.reference.actions import invoke
from pyhalide.reference.copies import DEVICE, HOST, Copies
from pyhalide.reference.expressions import Evaluator, Value, in_each_lane, lanes_of
from pyhalide.reference.faults import Fault, Refusal
from pyhalide.reference.kernels import Launch
from pyhalide.reference.poison import Origin, Poison, anything, candidates, ends
from pyhalide.reference.races import READ, Concurrent
from pyhalide.reference.scalars import Operation, Scalar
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
            flat = FlatBuffer(_name(buffer.memory), buffer.memory.type, view, is_fresh)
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
                name = _name(stmt.memory)
                raise Fault("lifetime", name, (), _site(stmt)[1], f"{name} is never freed.")
            if isinstance(stmt, ir.Realize):
                for component in range(len(stmt.array.types)):
                    del self.storage[stmt.array, component]

    def run(self, stmt: ir.Stmt) -> None:
        self._running.append(stmt)
        _CASES[type(stmt)](stmt, self)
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
            if doubt := _first_poison(*operands):
                raise doubt.origin.fault(f"An argument of {node.action}")
            return node.action(self.arguments, *operands)

        return ask

    def read(self, storage: Storage, address: tuple[Scalar, ...], mask: Scalar) -> Scalar:
        if not mask:
            cause = f"a load from {storage.name} is masked off"
            return anything(Origin("uninitialized", cause), storage.type)
        if address not in storage.stored or type(mask) is Poison:  # or else all is known to be well
            storage.check(address)
            if doubt := _first_poison(*address, mask):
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
        if doubt := _first_poison(*address, mask, self.doubt):
            value = anything(doubt.origin, storage.type)
        if isinstance(value, Poison) and not value.origin.during:
            at = storage.coordinates(tuple(ends(part)[0] for part in address))
            value.origin.settle(storage.name, at, _site(self._running[-1])[1], self.position)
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
            self._stored_in[root] = {_site(stmt)[0] for stmt in _stores_in(root)}
        return self._stored_in[root]

    def _placed(self, fault: Fault) -> Fault:
        """Fills in what the fault lacks from the statement that was running, and says where."""
        if not self._running:
            return fault
        stmt = self._running[-1]
        outwards = (*self._running[::-1], self.program.body)
        owners = (store for outer in outwards for store in _stores_in(outer)[-1:])
        func, location = _site(stmt if isinstance(stmt, _DECLARING) else next(owners, stmt))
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


def _first_poison(*values: Scalar) -> Poison | None:
    for value in values:
        if type(value) is Poison:
            return value
    return None


def _stores_in(root: ir.Stmt) -> list[ir.Stmt]:
    stmts = ir.substatements(root)
    return [s for s in stmts if isinstance(s, (ir.Provide, ir.Store)) or _filled_by(s)]


def _filled_by(stmt: ir.Stmt) -> ir.Array | None:
    """What an Invoke stores to; the last, if there are several."""
    for arg in reversed(stmt.args) if isinstance(stmt, ir.Invoke) else ():
        if isinstance(arg, (ir.Crop, ir.Span)) and arg.writes:
            return arg.array if isinstance(arg, ir.Crop) else arg.memory.array
    return None


def _name(memory: ir.Memory) -> str:
    return (memory.array or memory).name


def _site(stmt: ir.Stmt) -> tuple[str, ir.Location]:
    """The Func that a statement acts on, and the user's line for it."""
    match stmt:
        case ir.Provide(array, location=location):
            return array.name, location
        case ir.Realize(array) | ir.ProducerConsumer(array):
            return array.name, array.location
        case ir.Store(memory) | ir.Allocate(memory) | ir.Free(memory):
            return _name(memory), memory.array.location if memory.array else ir.NOWHERE
    filled = _filled_by(stmt)
    return (filled.name, filled.location) if filled else ("", ir.NOWHERE)


S = TypeVar("S", bound=ir.Stmt)
_CASES: dict[type, Callable[[Any, Machine], None]] = {}


def runs(kind: type[S]) -> Callable[[Callable[[S, Machine], None]], None]:
    return lambda case: _CASES.update({kind: case})


@runs(ir.LetStmt)
def _let(node: ir.LetStmt, machine: Machine) -> None:
    machine.evaluator.bind(node.var, *machine.values(node.value))


@runs(ir.Evaluate)
def _evaluate(node: ir.Evaluate, machine: Machine) -> None:
    machine.values(node.value)


@runs(ir.For)
def _for(node: ir.For, machine: Machine) -> None:
    what = f"A bound of the loop over {node.var.name}"
    start, extent = machine.defined(what, node.min, node.extent)
    where = f"In the {node.kind.value} loop over {node.var.name}"
    watch = Concurrent(node.kind.value, where, "iteration", machine.stored_in(node))
    if node.kind.is_concurrent:
        machine.concurrent.append(watch)
    for counter in machine.iterations(node, range(start, start + extent)):
        machine.position[node.var] = watch.member = counter
        machine.evaluator.bind(node.var, counter)
        machine.run_body(node.body)
    machine.position.pop(node.var, None)
    if node.kind.is_concurrent:
        machine.concurrent.pop()


@runs(ir.IfThenElse)
def _if(node: ir.IfThenElse, machine: Machine) -> None:
    (condition,) = machine.values(node.condition)
    if not isinstance(condition, Poison):
        machine.run_body(node.then if condition else node.otherwise)
        return
    outer_doubt, machine.doubt = machine.doubt, condition
    machine.run_body(node.then)
    machine.run_body(node.otherwise)
    machine.doubt = outer_doubt


@runs(ir.AssertStmt)
def _assert(node: ir.AssertStmt, machine: Machine) -> None:
    if not machine.defined("An assertion", node.condition)[0]:
        if machine.doubt:
            raise machine.doubt.origin.fault("The condition around an assertion")
        raise Refusal(node, machine.defined("An assertion", *node.values))


@runs(ir.Atomic)
def _atomic(node: ir.Atomic, machine: Machine) -> None:
    was_atomic, machine.is_atomic = machine.is_atomic, True
    machine.run_body(node.body)
    machine.is_atomic = was_atomic


@runs(ir.Async)
def _async(node: ir.Async, machine: Machine) -> None:
    machine.run_body(node.body)


@runs(ir.Invoke)
def _invoke(node: ir.Invoke, machine: Machine) -> None:
    invoke(node, machine)


@runs(ir.Prefetch)
def _prefetch(node: ir.Prefetch, machine: Machine) -> None:
    """It has no meaning."""


@runs(ir.Probe)
def _probe(node: ir.Probe, machine: Machine) -> None:
    """Nor has this."""


@runs(ir.Reserve)
def _reserve(node: ir.Reserve, machine: Machine) -> None:
    machine.reserved[node.array] = machine.defined(f"The storage of {node.array}", *node.children)


@runs(ir.Realize)
def _realize(node: ir.Realize, machine: Machine) -> None:
    array, what = node.array, f"The storage of {node.array}"
    box = box_of(machine.defined(what, *node.mins), machine.defined(what, *node.extents))
    slots = machine.defined(what, *node.slots)
    *room, turns = machine.reserved.get(array, (*slots, 1))
    if room != slots or machine.defined(what, node.turn)[0] not in range(turns):
        problem = f"{what} is not a part of what was reserved for it."
        raise Fault("out_of_bounds", array.name, (), array.location, problem)
    folds = [count * folded for count, folded in zip(slots, node.folded, strict=True)]
    box = [
        span if fold else span[:count] for span, count, fold in zip(box, slots, folds, strict=True)
    ]
    for component, type_ in enumerate(array.types):
        machine.storage[array, component] = Storage(
            array.name, type_, box, len(machine.concurrent), folds
        )


@runs(ir.ProducerConsumer)
def _produce(node: ir.ProducerConsumer, machine: Machine) -> None:
    what = f"The region of {node.array}"
    box = box_of(machine.defined(what, *node.mins), machine.defined(what, *node.extents))
    parts = [machine.storage[node.array, component] for component in range(len(node.array.types))]
    for storage in parts:
        storage.forget(box)
    outer, machine.producing = machine.producing, machine.producing | dict.fromkeys(parts, box)
    machine.run_body(node.body)
    machine.producing = outer


@runs(ir.Provide)
def _provide(node: ir.Provide, machine: Machine) -> None:
    operands, rank = machine.values(*node.children), len(node.coordinates)
    address, values, mask = tuple(operands[:rank]), operands[rank:-1], operands[-1]
    for component, value in enumerate(values):
        if not node.values[component].has & ir.Has.UNDEF:
            machine.write(machine.storage[node.array, component], address, value, mask)


@runs(ir.Allocate)
def _allocate(node: ir.Allocate, machine: Machine) -> None:
    (size,) = machine.defined(f"The size of {node.memory}", node.size)
    storage = Storage(_name(node.memory), node.memory.type, [range(size)], len(machine.concurrent))
    machine.storage[node.memory], storage.is_on_device = storage, bool(machine.launch)


@runs(ir.Free)
def _free(node: ir.Free, machine: Machine) -> None:
    storage = machine.storage[node.memory]
    if storage.is_freed:
        raise storage.fault("lifetime", (), "is freed twice.")
    if isinstance(storage, FlatBuffer):
        raise storage.fault("lifetime", (), "is freed, but it belongs to the caller.")
    storage.free()


@runs(ir.Store)
def _store(node: ir.Store, machine: Machine) -> None:
    operands = machine.values(node.index, node.value, node.mask)
    lanes = (lanes_of(operand, node.index.type.lanes) for operand in operands)
    for index, value, mask in zip(*lanes, strict=True):
        machine.write(machine.storage[node.memory], (index,), value, mask)


@runs(ir.Kernel)
def _kernel(node: ir.Kernel, machine: Machine) -> None:
    machine.seed += 1
    machine.launch = Launch(node, machine, machine.stored_in(node), machine.seed)
    machine.launch.run()
    machine.launch = None


@runs(ir.Barrier)
def _barrier(node: ir.Barrier, machine: Machine) -> None:
    """A Launch stops at each that it may. This is any other."""
    problem = "A barrier is outside a kernel, or inside an Atomic."
    raise Fault("barrier", "", (), ir.NOWHERE, problem)


@runs(ir.Sync)
def _sync(node: ir.Sync, machine: Machine) -> None:
    storage = machine.storage[node.memory]
    storage.copies = storage.copies or Copies()
    storage.copies.sync(DEVICE if node.on_device else HOST, node.writes)
