"""The `reference` engine: what each statement means. It runs a program after any pass.

Every loop runs in order. Those that need not are watched for races instead.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from pyhalide import graph, ir
from pyhalide.errors import RunError
from pyhalide.ir import LoopKind
from pyhalide.reference.expressions import Evaluator, Value, in_each_lane, lanes_of
from pyhalide.reference.faults import Fault
from pyhalide.reference.poison import Origin, Poison, anything, candidates
from pyhalide.reference.races import READ, ConcurrentLoop
from pyhalide.reference.scalars import Operation, Scalar
from pyhalide.reference.storage import Address, Buffer, FlatBuffer, Storage

_CONCURRENT = (LoopKind.PARALLEL, LoopKind.VECTORIZED, LoopKind.STRIP)


def run_program(program: ir.Program, arguments: graph.Arguments) -> None:
    """Fills the outputs. Raises a Fault if the program has no meaning, and RunError if it refuses."""
    Machine(program, arguments).run_to_end()


class Machine:
    """The state of a running program."""

    def __init__(self, program: ir.Program, arguments: graph.Arguments) -> None:
        self.program, self.arguments = program, arguments
        self.evaluator = Evaluator(self._reader)
        self.storage: dict[ir.Memory | tuple[ir.Array, int], Storage] = {}
        self.position: dict[ir.Var, int] = {}  # the counters of the loops that are running
        self.concurrent: list[ConcurrentLoop] = []
        self.is_atomic = False
        self.doubt: Poison | None = None  # set under a condition that is poison
        self._bind_arguments()

    def _bind_arguments(self) -> None:
        for param in self.program.params:
            value = self.arguments.params[param]
            self.evaluator.bind(param, float(value) if param.type.is_float else int(value))
        for request in self.program.requests:
            region = self.arguments.requests[request.array]
            self._bind_all((*request.mins, *request.extents), (*region.mins, *region.extents))
        for buffer in self.program.buffers:
            view = self.arguments.views[buffer.array][buffer.component]
            flat = self.storage[buffer.memory] = FlatBuffer(
                buffer.array.name, buffer.memory.type, view
            )
            self.storage[buffer.array, buffer.component] = Buffer(flat, view)
            layout = (*view.mins, *view.data.shape, *flat.strides)
            self._bind_all((*buffer.mins, *buffer.extents, *buffer.strides), layout)

    def _bind_all(self, symbols: Iterable[ir.Var], values: Iterable[int]) -> None:
        for var, value in zip(symbols, values, strict=True):
            self.evaluator.bind(var, value)

    def run_to_end(self) -> None:
        self.run_body(self.program.body)
        for buffer in self.program.buffers:
            storage = self.storage[buffer.array, buffer.component]
            if isinstance(storage, Buffer) and storage.flat.has_poison:
                region = self.arguments.requests.get(buffer.array)
                box = _box(*region) if region else storage.box
                for backwards in itertools.product(*reversed(box)):
                    cell = backwards[::-1]
                    self.observe(
                        storage.read(cell), f"{buffer.array}{list(cell)}", buffer.array.name, cell
                    )

    def run_body(self, body: ir.Stmt) -> None:
        """Runs a Block, at the end of which its declarations lapse."""
        stmts = ir.statements(body)
        for stmt in stmts:
            _CASES[type(stmt)](stmt, self)
        for stmt in stmts if body.has & ir.Has.ALLOCATION else ():
            if isinstance(stmt, ir.Allocate) and stmt.memory in self.storage:
                raise self.storage[stmt.memory].fault("lifetime", (), "is never freed.")
            if isinstance(stmt, ir.Realize):
                for component in range(len(stmt.array.types)):
                    del self.storage[stmt.array, component]

    def values(self, *exprs: ir.Expr) -> list[Value]:
        return self.evaluator.values_of(exprs)

    def defined(self, what: str, *exprs: ir.Expr) -> list[Any]:
        """Values that decide what the program does, which poison must not."""
        return [self.observe(value, what) for value in self.values(*exprs)]

    def observe(self, value: Scalar, what: str, func: str = "", cell: Address = ()) -> Scalar:
        if not isinstance(value, Poison):
            return value
        origin = value.origin
        place = (origin.func, origin.coordinates) if origin.func else (func, cell)
        explanation = f"{what} has no defined value, because {origin.cause}."
        raise Fault(origin.kind, *place, origin.location, explanation)

    def find(self, key: ir.Memory | tuple[ir.Array, int]) -> Storage:
        if key not in self.storage:
            name = key.name if isinstance(key, ir.Memory) else key[0].name
            raise Fault(
                "lifetime", name, (), ir.NOWHERE, f"{name} is used while it is not allocated."
            )
        return self.storage[key]

    def _reader(self, node: ir.Call | ir.Load) -> Operation:
        key = node.memory if isinstance(node, ir.Load) else (node.array, node.component)
        return in_each_lane(
            node.type.lanes,
            lambda *operands: self.read(self.find(key), operands[:-1], operands[-1]),
        )

    def read(self, storage: Storage, address: tuple[Scalar, ...], mask: Scalar) -> Scalar:
        if not mask:
            return anything(
                Origin("uninitialized", f"a load from {storage.name} is masked off"), storage.type
            )
        storage.check(address)
        for part in (*address, mask):
            if isinstance(part, Poison):
                return anything(part.origin, storage.type)
        self._watch(storage, address, READ)
        return storage.read(address)

    def write(
        self, storage: Storage, address: tuple[Scalar, ...], value: Scalar, mask: Scalar
    ) -> None:
        """If it is unsure where or whether a store happens, each cell that it could touch is lost."""
        if not mask:
            return
        storage.check(address)
        unsure = [part for part in (*address, mask, self.doubt) if isinstance(part, Poison)]
        if unsure:
            value = anything(unsure[0].origin, storage.type)
        for cell in itertools.product(*map(candidates, address)) if unsure else (address,):
            self._watch(storage, cell, value)
            storage.write(cell, value)

    def _watch(self, storage: Storage, address: Address, value: Any) -> None:
        for loop in self.concurrent[storage.age :]:
            if problem := loop.clash((storage, storage.cell(address)), value, self.is_atomic):
                raise storage.fault("race", address, f"is in a race. {problem}")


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
    start, extent = machine.defined(
        f"A bound of the loop over {node.var.name}", node.min, node.extent
    )
    watch = ConcurrentLoop(node)
    if node.kind in _CONCURRENT:
        machine.concurrent.append(watch)
    for watch.iteration in range(start, start + extent):
        machine.evaluator.bind(node.var, watch.iteration)
        machine.position[node.var] = watch.iteration
        machine.run_body(node.body)
    machine.position.pop(node.var, None)
    if node.kind in _CONCURRENT:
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
        machine.observe(machine.doubt, "The condition around an assertion")
        raise RunError(node.message.render(*machine.defined("An assertion", *node.values)))


@runs(ir.Atomic)
def _atomic(node: ir.Atomic, machine: Machine) -> None:
    was_atomic, machine.is_atomic = machine.is_atomic, True
    machine.run_body(node.body)
    machine.is_atomic = was_atomic


@runs(ir.Realize)
def _realize(node: ir.Realize, machine: Machine) -> None:
    array, what = node.array, f"The storage of {node.array}"
    box = _box(machine.defined(what, *node.mins), machine.defined(what, *node.extents))
    slots = machine.defined(what, *node.slots)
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
    box = _box(machine.defined(what, *node.mins), machine.defined(what, *node.extents))
    for component in range(len(node.array.types)):
        machine.find((node.array, component)).forget(box)
    machine.run_body(node.body)


@runs(ir.Provide)
def _provide(node: ir.Provide, machine: Machine) -> None:
    array = node.array
    address: tuple[Scalar, ...] = ()
    try:
        address = tuple(machine.values(*node.coordinates))
        *values, mask = machine.values(*node.values, node.mask)
        for component, (expr, value) in enumerate(zip(node.values, values, strict=True)):
            if not expr.has & ir.Has.UNDEF:
                for part in (value, *address, machine.doubt):
                    _place(part, array.name, address, node.location)
                machine.write(machine.find((array, component)), address, value, mask)
    except Fault as fault:
        place = (fault.func, fault.coordinates) if fault.func else (array.name, _known(address))
        position = ", ".join(f"{var.name} = {at}" for var, at in machine.position.items())
        explanation = (
            f"{fault.explanation}\nThis is in {array}{f', at {position}' if position else ''}."
        )
        raise Fault(fault.kind, *place, node.location, explanation) from None


@runs(ir.Allocate)
def _allocate(node: ir.Allocate, machine: Machine) -> None:
    (size,) = machine.defined(f"The size of {node.memory}", node.size)
    name = (node.memory.array or node.memory).name
    machine.storage[node.memory] = Storage(
        name, node.memory.type, [range(size)], len(machine.concurrent)
    )


@runs(ir.Free)
def _free(node: ir.Free, machine: Machine) -> None:
    machine.find(node.memory)
    del machine.storage[node.memory]


@runs(ir.Store)
def _store(node: ir.Store, machine: Machine) -> None:
    operands = machine.values(node.index, node.value, node.mask)
    storage = machine.find(node.memory)
    for index, value, mask in zip(
        *(lanes_of(one, node.index.type.lanes) for one in operands), strict=True
    ):
        machine.write(storage, (index,), value, mask)


def _box(mins: Sequence[int], extents: Sequence[int]) -> list[range]:
    return [range(low, low + extent) for low, extent in zip(mins, extents, strict=True)]


def _known(address: tuple[Scalar, ...]) -> Address:
    return tuple(at.low if isinstance(at, Poison) else at for at in address)


def _place(value: Scalar, func: str, address: tuple[Scalar, ...], location: ir.Location) -> None:
    """The first definition that poison reaches is the one to blame for it."""
    if isinstance(value, Poison) and value.origin.location is ir.NOWHERE:
        value.origin.location = location
        if not value.origin.func:
            value.origin.func, value.origin.coordinates = func, _known(address)
