"""Finds a home for each allocation inside a kernel.

| Stored | Unless `store_in` says otherwise | With `Heap` | With `GPUShared` |
|---|---|---|---|
| Around thread loops | Shared | A slice of global memory | Shared |
| In a thread, and small | The thread's own | A slice of global memory | A slice of shared memory |
| In a thread, and large or of any size | A slice of global memory | The same | The same as above |
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.ranges import upper_bound
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import Allocate, Expr, Has, Memory, MemoryType, Stmt, Var
from pyhalide.lower.gpu.grid import Grid
from pyhalide.lower.gpu.maxima import Ranges

_MOST_PRIVATE_BYTES = 1 << 14
_ALIGNMENT = 16  # bytes


@dataclass(eq=False)
class _Slot:
    """A stretch of shared memory, which allocations take in turn."""

    size: Expr  # in bytes
    is_free: bool = False


class Homes:
    """It is told of allocations in the order that they run."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._shared: dict[Memory, tuple[_Slot, Expr]] = {}  # with its count of elements
        self._starts: dict[Memory, Expr] = {}  # of this thread's or block's slice
        self.global_slices: list[Allocate] = []

    def __len__(self) -> int:
        """How many allocations have left their place in the kernel."""
        return len(self._starts)

    def share(self, stmt: Allocate, threads: Sequence[Var], ranges: Ranges) -> None:
        """For memory that a block's threads all use, or those with the same `threads` ids."""
        if stmt.memory_type is MemoryType.HEAP:
            self._slice_of_global(stmt, threads, ranges)
        else:
            self._slice_of_shared(stmt, threads, ranges, may_reuse=True)

    def release(self, memory: Memory) -> None:
        if memory in self._shared:
            self._shared[memory][0].is_free = True

    def within_thread(self, root: Stmt, threads: Sequence[Var], ranges: Ranges) -> Stmt:
        """A statement that one thread runs, with only the allocations that stay its own."""
        match root:
            case _ if not root.has & Has.ALLOCATION and not isinstance(root, ir.Free):
                return root
            case ir.Free(memory):
                return ir.NOTHING if memory in self._starts else root
            case Allocate(memory, size, memory_type=wanted):
                count = max(upper_bound(size), 1)
                if wanted is MemoryType.GPU_SHARED:
                    # No barrier can part its life from another's.
                    self._slice_of_shared(root, threads, ranges, may_reuse=False)
                elif wanted is MemoryType.HEAP or count * memory.type.bytes > _MOST_PRIVATE_BYTES:
                    self._slice_of_global(root, threads, ranges)
                else:
                    return Allocate(memory, index.constant(count))
                return ir.NOTHING
            case ir.For(var, start, extent):
                ranges = (*ranges, (var, Interval.starting(start, extent)))
        children = [
            self.within_thread(x, threads, ranges) if isinstance(x, Stmt) else x
            for x in root.children
        ]
        rebuilt: Stmt = ir.rebuild(root, children)
        return rebuilt

    def place_of(self, memory: Memory) -> Hashable:
        """The same for any two memories that have bytes in common."""
        return self._shared[memory][0] if memory in self._shared else memory

    def layout(self) -> tuple[tuple[Memory, ...], tuple[Expr, ...], tuple[Expr, ...], Expr]:
        """The shared memories, their offsets in bytes, their sizes, and the bytes of them all."""
        offsets, total = {}, index.ZERO
        for slot in dict.fromkeys(slot for slot, _ in self._shared.values()):
            offsets[slot], total = total, index.add(total, index.round_up(slot.size, _ALIGNMENT))
        homes = self._shared.values()
        sizes = tuple(size for _, size in homes)
        return tuple(self._shared), tuple(offsets[slot] for slot, _ in homes), sizes, total

    def sliced(self, body: Stmt) -> Stmt:
        """`body`, with each access moved to its own slice."""

        def move(node: Any, children: list[Any]) -> Any:
            if isinstance(node, ir.Load | ir.Store) and node.memory in self._starts:
                children[0] = index.add(children[0], self._starts[node.memory])
            return resimplify(node, children)

        moved: Stmt = ir.transform(body, move, lambda x: isinstance(x, Stmt) or x.has & Has.LOAD)
        return moved

    def _slice_of_shared(
        self, stmt: Allocate, threads: Sequence[Var], ranges: Ranges, may_reuse: bool
    ) -> None:
        count = self._slices(stmt, *self._grid.threads.number(threads), ranges)
        size = index.multiply(count, stmt.memory.type.bytes)
        free = [slot for slot, _ in self._shared.values() if slot.is_free and may_reuse]
        slot = min(free, key=lambda one: _misfit(one.size, size), default=_Slot(size))
        slot.size, slot.is_free = index.maximum(slot.size, size), False
        self._shared[stmt.memory] = slot, count

    def _slice_of_global(self, stmt: Allocate, threads: Sequence[Var], ranges: Ranges) -> None:
        block, blocks = self._grid.blocks.number(self._grid.blocks.ids)
        thread, in_block = self._grid.threads.number(threads)
        number = index.add(index.multiply(block, in_block), thread)
        count = self._slices(stmt, number, index.multiply(blocks, in_block), ranges)
        message = ir.Message(
            "Out of memory: could not allocate {1} bytes for the copies of {0} in a GPU kernel.",
            (stmt.memory,),
        )
        self.global_slices.append(Allocate(stmt.memory, count, message))

    def _slices(self, stmt: Allocate, number: Expr, count: Expr, ranges: Ranges) -> Expr:
        """The size of `count` copies, of which this thread takes the one at `number`."""
        size = index.maximum(self._grid.maxima.of(stmt.size, ranges), 0)
        self._starts[stmt.memory] = index.multiply(number, size)
        return index.multiply(count, size)


def _misfit(room: Expr, size: Expr) -> int:
    return abs(upper_bound(room) - upper_bound(size))
