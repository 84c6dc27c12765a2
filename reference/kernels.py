"""What a Kernel means. Blocks, and a block's threads between barriers, run in a shuffled order."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pyhalide import ir
from pyhalide.reference.faults import Fault
from pyhalide.reference.races import Concurrent
from pyhalide.reference.shared import SharedStorage
from pyhalide.reference.storage import Storage

if TYPE_CHECKING:
    from pyhalide.reference.interpreter import Machine

Id = tuple[int, ...]  # x first
Stop = tuple[int, ...]  # a barrier, by the way to it: positions in Blocks, branches and counters


@dataclass
class Thread:
    """What a thread keeps while it waits at a barrier."""

    id: Id
    counters: dict[ir.Var, int]
    lets: dict[ir.Var, Any] = field(default_factory=dict)
    storage: dict[ir.Memory, Storage] = field(default_factory=dict)


class Launch:
    """One run of a kernel. `block` and `thread` are those that are running."""

    block: Id
    thread: Thread

    def __init__(self, kernel: ir.Kernel, machine: Machine, stored: set[str], seed: int) -> None:
        self.kernel, self._machine, self._dice = kernel, machine, random.Random(seed)
        self.name = f"the kernel of {kernel.array}" if kernel.array else "a kernel"
        self.grid, self.group, self._offsets, self._sizes, (self.shared_bytes,) = (
            machine.defined(f"A size of {self.name}", *sizes)
            for sizes in (
                kernel.grid,
                kernel.group,
                kernel.offsets,
                kernel.sizes,
                [kernel.shared_bytes],
            )
        )
        self._stored = stored

    def run(self) -> None:
        machine = self._machine
        blocks = Concurrent("gpu_block", f"In {self.name}", "block", self._stored)
        machine.concurrent.append(blocks)
        outer = machine.position
        for block in self._shuffled(_ids(self.grid)):
            self.block = blocks.member = block
            self._declare_shared()
            self._run_block(outer | dict(zip(self.kernel.blocks, self.block, strict=True)))
        machine.position = outer
        machine.concurrent.pop()

    def _declare_shared(self) -> None:
        holders: dict[int, Any] = {}
        for memory, offset, size in zip(
            self.kernel.shared, self._offsets, self._sizes, strict=True
        ):
            storage = SharedStorage(memory, size, len(self._machine.concurrent), offset, holders)
            if offset < 0 or offset + size * memory.type.bytes > self.shared_bytes:
                raise storage.fault("out_of_bounds", (), "lies outside the block's shared memory.")
            self._machine.storage[memory] = storage

    def _run_block(self, counters: dict[ir.Var, int]) -> None:
        machine, kernel = self._machine, self.kernel
        threads = [
            Thread(at, counters | dict(zip(kernel.threads, at, strict=True)))
            for at in _ids(self.group)
        ]
        runs = {thread.id: self._steps(kernel.body, ()) for thread in threads}
        stops: dict[Stop | None, Id] = {}
        while threads and None not in stops:
            watch = Concurrent(
                "gpu_thread", f"With no barrier between, in {self.name}", "thread", self._stored
            )
            machine.concurrent.append(watch)
            stops.clear()
            for thread in self._shuffled(threads):
                self.thread, watch.member = thread, thread.id
                self._resume()
                stops.setdefault(next(runs[thread.id], None), thread.id)
            machine.concurrent.pop()
            if len(stops) > 1:
                raise self._divergence(stops)

    def _resume(self) -> None:
        machine, thread = self._machine, self.thread
        machine.position = thread.counters
        machine.storage.update(thread.storage.items())
        for var, value in (thread.counters | thread.lets).items():
            machine.evaluator.bind(var, value)

    def _steps(self, body: ir.Stmt, way: Stop) -> Iterator[Stop]:
        """Runs the current thread, and pauses at each barrier."""
        machine, thread = self._machine, self.thread
        for position, stmt in enumerate(ir.statements(body)):
            here = (*way, position)
            match stmt:
                case ir.Barrier():
                    yield here
                case ir.For(var) if stmt.has & ir.Has.BARRIER:
                    start, extent = machine.defined(
                        "A loop around a barrier", stmt.min, stmt.extent
                    )
                    for turn in range(extent):
                        thread.counters[var] = start + turn
                        machine.evaluator.bind(var, start + turn)
                        yield from self._steps(stmt.body, (*here, turn))
                    thread.counters.pop(var, None)
                case ir.IfThenElse(condition, then, otherwise) if stmt.has & ir.Has.BARRIER:
                    (holds,) = machine.defined("The condition around a barrier", condition)
                    yield from self._steps(then if holds else otherwise, (*here, holds))
                case _:
                    machine.run(stmt)
            if isinstance(stmt, ir.LetStmt):
                (thread.lets[stmt.var],) = machine.values(stmt.var)
            elif isinstance(stmt, ir.Allocate):
                thread.storage[stmt.memory] = machine.storage[stmt.memory]
        machine.end_declarations(body)

    def _divergence(self, stops: dict[Stop | None, Id]) -> Fault:
        (_, waiting), (other, rival) = sorted(stops.items(), key=lambda pair: pair[0] is None)[:2]
        fate = "has finished" if other is None else "waits at another"
        problem = (
            f"In block {list(self.block)} of {self.name}, thread {list(waiting)} waits at a "
            f"barrier, and thread {list(rival)} {fate}."
        )
        array = self.kernel.array
        name, location = (array.name, array.location) if array else ("", ir.NOWHERE)
        return Fault("barrier", name, (), location, problem)

    def _shuffled(self, items: Sequence[Any]) -> list[Any]:
        return self._dice.sample(items, len(items))


def _ids(counts: Sequence[int]) -> list[Id]:
    return [at[::-1] for at in itertools.product(*map(range, counts[::-1]))]
