"""What each statement means, as what it does to the Machine.

Every loop runs in order. Those that need not are watched for races instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pyhalide import ir
from pyhalide.reference.actions import invoke
from pyhalide.reference.copies import DEVICE, HOST, Copies
from pyhalide.reference.expressions import lanes_of
from pyhalide.reference.faults import Fault, Refusal
from pyhalide.reference.kernels import Launch
from pyhalide.reference.poison import Poison
from pyhalide.reference.races import Concurrent
from pyhalide.reference.sites import name_of
from pyhalide.reference.storage import FlatBuffer, Storage, box_of

if TYPE_CHECKING:
    from pyhalide.reference.interpreter import Machine

S = TypeVar("S", bound=ir.Stmt)
CASES: dict[type, Callable[[Any, Machine], None]] = {}


def runs(kind: type[S]) -> Callable[[Callable[[S, Machine], None]], None]:
    return lambda case: CASES.update({kind: case})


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
    storage = Storage(
        name_of(node.memory), node.memory.type, [range(size)], len(machine.concurrent)
    )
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
