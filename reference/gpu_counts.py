"""Counts the memory traffic of kernels, by watching them run. docs/gpu-checking.md defines it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

from pyhalide import graph, ir
from pyhalide.reference.interpreter import Machine
from pyhalide.reference.kernels import Launch
from pyhalide.reference.poison import ends
from pyhalide.reference.scalars import Operation, Scalar
from pyhalide.reference.shared import SharedStorage
from pyhalide.reference.storage import Storage

WARP = 32  # threads
SEGMENT = 32  # bytes of global memory that one transaction moves
BANKS, WORD = 32, 4  # of shared memory, and the bytes that each serves at a time

# What one multiprocessor holds at once.
MOST_WARPS, MOST_BLOCKS, MOST_SHARED_BYTES = 64, 32, 96 << 10


@dataclass(frozen=True)
class AccessCounts:
    """The loads or stores of `buffer` that a kernel makes while it computes `func`.

    A request is one of them, made by a warp. `least_transactions` would do for the same bytes if
    they lay side by side.
    """

    func: str
    location: ir.Location
    kind: Literal["load", "store"]
    buffer: str
    memory: Literal["global", "shared"]
    requests: int
    transactions: int
    least_transactions: int
    bank_conflicts: int
    idle_lanes: int


@dataclass(frozen=True)
class KernelCounts:
    """`blocks` and `accesses` are totals of all its launches. The rest are of the largest."""

    func: str
    location: ir.Location
    launches: int
    blocks: int
    threads: int
    shared_bytes: int
    occupancy: float
    accesses: tuple[AccessCounts, ...]


def global_transactions(touched: set[int]) -> tuple[int, int]:
    """For the bytes of one request: how many it takes, and the least that so many bytes could."""
    return len({byte // SEGMENT for byte in touched}), -(-len(touched) // SEGMENT)


def shared_transactions(touched: set[int]) -> tuple[int, int]:
    """The same. Each bank serves one word at a time, to any number of lanes."""
    words = {byte // WORD for byte in touched}
    return max(Counter(word % BANKS for word in words).values()), -(-len(words) // BANKS)


def occupancy(threads: int, shared_bytes: int) -> float:
    """The share of a multiprocessor's warps that blocks of this size can fill."""
    warps = -(-threads // WARP)
    blocks = min(MOST_BLOCKS, MOST_WARPS // warps, MOST_SHARED_BYTES // max(shared_bytes, 1))
    return blocks * warps / MOST_WARPS


_Row = tuple[str, ir.Location, Any, str, Any]  # the first fields of an AccessCounts


class _Tally:
    """The counts of one Kernel so far."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.array = kernel.array
        self.launches = self.blocks = self.threads = self.shared_bytes = 0
        self.rows: dict[_Row, Counter[str]] = defaultdict(Counter)
        self.owners = _owners(kernel)

    def add_launch(self, launch: Launch) -> None:
        self.launches += 1
        self.blocks += prod(launch.grid)
        self.threads = max(self.threads, prod(launch.group))
        self.shared_bytes = max(self.shared_bytes, launch.shared_bytes)

    def add_request(self, row: _Row, lanes: list[range]) -> None:
        is_shared, touched = row[-1] == "shared", {byte for lane in lanes for byte in lane}
        taken, least = (shared_transactions if is_shared else global_transactions)(touched)
        self.rows[row].update(
            requests=1,
            transactions=taken,
            least_transactions=least,
            bank_conflicts=taken - least if is_shared else 0,
            idle_lanes=WARP - len(lanes),
        )

    def counts(self) -> KernelCounts:
        funcs = [_named(array)[0] for array in self.owners.values()]
        rows = sorted(self.rows, key=lambda row: (funcs.index(row[0]), *row[2:]))
        totals: dict[_Row, dict[str, Any]] = {row: dict(self.rows[row]) for row in rows}
        accesses = tuple(AccessCounts(*row, **totals[row]) for row in rows)
        size = self.threads, self.shared_bytes
        name, location = _named(self.array)
        return KernelCounts(
            name, location, self.launches, self.blocks, *size, occupancy(*size), accesses
        )


class CountingMachine(Machine):
    """Threads run one by one, so it gathers their accesses into the requests of each warp."""

    def __init__(
        self, program: ir.Program, arguments: graph.Arguments, fresh_outputs: bool = False
    ) -> None:
        super().__init__(program, arguments, fresh_outputs)
        self._tallies: dict[ir.Kernel, _Tally] = {}
        self._block: tuple[Launch, tuple[int, ...]] | None = None  # whose requests these are
        self._requests: dict[tuple[_Row, Hashable], list[range]] = defaultdict(list)
        self._repeats: Counter[Hashable] = Counter()  # a statement may stand in two places
        self._turns: dict[ir.Var, int] = {}  # of the running thread's own loops, from 0

    def kernels(self) -> tuple[KernelCounts, ...]:
        """In the order of their first launch."""
        self._end_block()
        return tuple(tally.counts() for tally in self._tallies.values())

    def run(self, stmt: ir.Stmt) -> None:
        if (launch := self.launch) and self._block != (launch, launch.block):
            self._end_block()
            if not self._block or self._block[0] is not launch:
                if launch.kernel not in self._tallies:
                    self._tallies[launch.kernel] = _Tally(launch.kernel)
                self._tallies[launch.kernel].add_launch(launch)
            self._block = launch, launch.block
        super().run(stmt)

    def iterations(self, loop: ir.For, counters: range) -> Iterable[int]:
        def numbered() -> Iterator[int]:
            for turn, counter in enumerate(counters):
                self._turns[loop.var] = turn
                yield counter

        return numbered()

    def _reader(self, node: ir.Call | ir.Load) -> Operation:
        read = super()._reader(node)

        def noted(*operands: Scalar) -> Scalar:
            if self.launch and isinstance(node, ir.Load) and operands[1]:
                self._note(self.launch, node, self.storage[node.memory], operands[0])
            return read(*operands)

        return noted

    def write(
        self, storage: Storage, address: tuple[Scalar, ...], value: Scalar, mask: Scalar
    ) -> None:
        if self.launch and mask:
            self._note(self.launch, None, storage, address[0])
        super().write(storage, address, value, mask)

    def _note(self, launch: Launch, load: ir.Load | None, storage: Storage, index: Scalar) -> None:
        if storage.is_on_device and not isinstance(storage, SharedStorage):
            return  # it is the thread's own
        memory, start = "global", 0  # a buffer's first element starts a segment
        if isinstance(storage, SharedStorage):
            memory, start = "shared", storage.offset
        first = start + ends(index)[0] * storage.type.bytes
        stmt, thread = self._running[-1], launch.thread.id
        number = sum(at * prod(launch.group[:axis]) for axis, at in enumerate(thread))
        turns = tuple(
            self._turns.get(var, counter)
            for var, counter in self.position.items()
            if var not in launch.kernel.threads
        )
        step = stmt, load, turns
        self._repeats[step, thread] += 1
        func, location = _named(self._tallies[launch.kernel].owners[stmt])
        row = func, location, "store" if load is None else "load", storage.name, memory
        request = step, self._repeats[step, thread], number // WARP
        self._requests[row, request].append(range(first, first + storage.type.bytes))

    def _end_block(self) -> None:
        for (row, _), lanes in self._requests.items():
            assert self._block
            self._tallies[self._block[0].kernel].add_request(row, lanes)
        self._requests.clear()
        self._repeats.clear()


def _owners(kernel: ir.Kernel) -> dict[ir.Stmt, ir.Array | None]:
    """A branch works for the Func that it stores to last, and a let for the one stored to next."""
    owners: dict[ir.Stmt, ir.Array | None] = {}
    latest, lets = kernel.array, []
    for stmt in ir.substatements(kernel.body):
        if isinstance(stmt, ir.LetStmt):
            lets.append(stmt)
        elif isinstance(stmt, ir.Store):
            latest = stmt.memory.array
            owners |= dict.fromkeys(lets, latest)
            lets.clear()
        owners[stmt] = latest
    return owners


def _named(array: ir.Array | None) -> tuple[str, ir.Location]:
    return (array.name, array.location) if array else ("", ir.NOWHERE)
