"""Statements.

As in C, a declaration (`LetStmt`, `Realize`, `Allocate`, `Reserve`) lasts to the end of its Block.
So a statement is only as deep as its loops, however long the pipeline is. A statement evaluates all
of its expressions before it stores anything.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, cast

from pyhalide.ir.expr import TRUE, Const, Expr, Var
from pyhalide.ir.node import Has, Node, declares_fields, intern, interned
from pyhalide.ir.symbols import NOWHERE, Action, Array, Location, Memory, Message
from pyhalide.ir.types import INDEX


class LoopKind(enum.Enum):
    """How a loop's iterations run. The value is its keyword in print."""

    SERIAL = "for"
    UNROLLED = "unrolled"  # in order; the extent is constant
    VECTORIZED = "vectorized"  # as lanes, so they must not race; the extent is constant
    STRIP = "strip"  # as lanes of the vm, any number at a time, so they must not race
    PARALLEL = "parallel"  # on threads, so they must not race
    # These three must not race either. Lowering makes a Kernel of them, or loops for the CPU.
    GPU_BLOCK = "gpu_block"
    GPU_THREAD = "gpu_thread"
    GPU_LANE = "gpu_lane"

    __hash__ = object.__hash__  # interning hashes these often, and Enum's own is slow

    @property
    def is_concurrent(self) -> bool:
        """Whether iterations may overlap in time."""
        return self not in (LoopKind.SERIAL, LoopKind.UNROLLED)

    @property
    def is_on_gpu(self) -> bool:
        return _LOOP_BITS.get(self) == Has.GPU_LOOP


class MemoryType(enum.Enum):
    """Where an engine should put an allocation. It changes no result."""

    AUTO = 0
    HEAP = 1
    STACK = 2
    REGISTER = 3
    GPU_SHARED = 4
    GPU_TEXTURE = 5
    LOCKED_CACHE = 6
    VTCM = 7


class Partition(enum.Enum):
    """Whether to give a loop's interior its own copy of the body, free of edge conditions."""

    AUTO = 0
    NEVER = 1
    ALWAYS = 2

    __hash__ = object.__hash__


@declares_fields(eq_default=False)
class Stmt(Node):
    """An action."""

    __slots__ = ()


class Block(Stmt):
    """Statements, one after another. Build it with `block`, which keeps Blocks flat."""

    stmts: tuple[Stmt, ...]

    def with_children(self, children: Sequence[Any]) -> Any:
        return block(*children)


NOTHING = Block(())


class LetStmt(Stmt):
    """Evaluates `value` now, and binds `var` to it."""

    var: Var
    value: Expr


class For(Stmt):
    """Runs `body` with the index `var` at min, min + 1, ... min + extent - 1, if extent > 0.

    `independent` records that no iteration reads or overwrites what another stores, apart from
    equal values and storage that the body declares. Such a loop could be of any kind.
    """

    var: Var
    min: Expr
    extent: Expr
    kind: LoopKind
    body: Stmt
    independent: bool = False
    partition: Partition = Partition.AUTO

    def _derive(self) -> None:
        self.has |= Has.LOOP | _LOOP_BITS.get(self.kind, 0)

    @property
    def count(self) -> int:
        """The extent of a loop that has a constant one, as vectorized and unrolled loops do."""
        assert isinstance(self.extent, Const)
        return int(self.extent.value)


_LOOP_BITS = {
    LoopKind.UNROLLED: Has.UNROLLED_LOOP,
    LoopKind.VECTORIZED: Has.VECTORIZED_LOOP,
    LoopKind.PARALLEL: Has.PARALLEL_LOOP,
    **dict.fromkeys((LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD, LoopKind.GPU_LANE), Has.GPU_LOOP),
}


class IfThenElse(Stmt):
    """Runs one of two statements. The condition is a scalar."""

    condition: Expr
    then: Stmt
    otherwise: Stmt = NOTHING

    def _derive(self) -> None:
        self.has |= Has.BRANCH


class AssertStmt(Stmt):
    """Unless the scalar `condition` holds, stops the run with `message.render(*values)`."""

    condition: Expr
    message: Message
    values: tuple[Expr, ...] = ()

    def _derive(self) -> None:
        self.has |= Has.ASSERTION


class Evaluate(Stmt):
    """Evaluates an expression and drops its value."""

    value: Expr


class Invoke(Stmt):
    """Calls `action` on scalars, Crops or Spans. If that raises, the run stops with the exception.

    A vectorized loop around it runs one lane after another.
    """

    action: Action
    args: tuple[Expr, ...] = ()

    def _derive(self) -> None:
        self.has |= Has.INVOKE


class Prefetch(Stmt):
    """A hint that `cell`, a Call or a Load, will be read soon. It need not exist."""

    cell: Expr

    def _derive(self) -> None:
        self.has |= Has.PREFETCH


class Probe(Stmt):
    """Tells the profiler that this thread now works on `array`, or on none. It changes nothing."""

    array: Array | None
    rank: int = 0  # a profile lists Funcs in this order
    is_exact: bool = False  # worth reading the clock for

    def _derive(self) -> None:
        self.has |= Has.PROBE


class Async(Stmt):
    """Runs `body`, which is free to overlap in time with statements that it does not depend on.

    If `runs_ahead` holds, it leaves alone all that the previous iteration of `counter`'s loop
    reads, so it may overlap with the rest of that iteration too.
    """

    runs_ahead: Expr
    body: Stmt
    counter: Var | None = None

    def _derive(self) -> None:
        self.has |= Has.ASYNC


class Atomic(Stmt):
    """Runs `body`, which updates one cell, as a step that no other Atomic on it interrupts."""

    body: Stmt

    def _derive(self) -> None:
        self.has |= Has.ATOMIC


class Reserve(Stmt):
    """Sets aside `turns` times `slots` for the Realizes of `array` in the rest of the Block.

    They have these slots, and each takes the part that is its `turn`.
    """

    array: Array
    slots: tuple[Expr, ...]
    turns: Expr
    memory_type: MemoryType = MemoryType.AUTO

    def _derive(self) -> None:
        self.has |= Has.ALLOCATION


class Realize(Stmt):
    """Declares the cells of `array` in a box. They start as poison.

    Dimension d takes `slots[d]` places in memory, and `order` lists the dimensions innermost first.
    Where `folded[d]`, coordinates that are equal modulo `slots[d]` share a place, and each cell
    is lost when another is stored there. `readers` is for error messages.
    """

    array: Array
    mins: tuple[Expr, ...]
    extents: tuple[Expr, ...]
    slots: tuple[Expr, ...]
    folded: tuple[bool, ...]
    order: tuple[int, ...]
    readers: tuple[Array, ...] = ()
    memory_type: MemoryType = MemoryType.AUTO
    turn: Expr = Const(INDEX, 0)

    def _derive(self) -> None:
        self.has |= Has.ALLOCATION


class ProducerConsumer(Stmt):
    """Runs `body`, which produces a box of `array` for the rest of the Block to consume.

    The box starts as poison, unless it is in a caller's buffer. Cells outside it keep their values,
    which is how a sliding window works.
    """

    array: Array
    mins: tuple[Expr, ...]
    extents: tuple[Expr, ...]
    body: Stmt


class Provide(Stmt):
    """If `mask` holds, stores `values` in the cell of `array` at `coordinates`, all at once.

    A value that is `undef` leaves its component as it was.
    """

    array: Array
    coordinates: tuple[Expr, ...]
    values: tuple[Expr, ...]
    mask: Expr = TRUE
    location: Location = NOWHERE


class Allocate(Stmt):
    """Declares `size` elements of `memory`, all poison. A `Free` in the same Block releases them.

    `size` is an index that is not negative. If the system has no room, the run stops with
    `message.render(bytes, *values)`.
    """

    memory: Memory
    size: Expr
    message: Message = Message("Out of memory: could not allocate {0} bytes.")
    values: tuple[Expr, ...] = ()
    memory_type: MemoryType = MemoryType.AUTO

    def _derive(self) -> None:
        self.has |= Has.ALLOCATION


class Free(Stmt):
    """Releases what an `Allocate` declared."""

    memory: Memory


class Store(Stmt):
    """Writes the lanes of `value` that `mask` enables, first to last. It is addressed as `Load`."""

    memory: Memory
    index: Expr
    value: Expr
    mask: Expr = TRUE


class Kernel(Stmt):
    """Runs `body` on the device, once in each thread of each block, and waits for them all.

    The index Vars `blocks` count from 0 up to `grid`, and `threads` up to `group`, x first. No two
    threads may race, unless they are in one block and a Barrier comes between.

    Each block has `shared_bytes` of its own, all poison. Each of `shared` is `sizes` elements of
    that, from the byte at `offsets`, so a store to one loses whatever it overlaps of another.
    What `body` allocates is the thread's own. Any other memory is the device's copy: see `Sync`.
    """

    array: Array | None  # what it computes, for messages
    blocks: tuple[Var, ...]
    grid: tuple[Expr, ...]
    threads: tuple[Var, ...]
    group: tuple[Expr, ...]
    shared: tuple[Memory, ...]
    offsets: tuple[Expr, ...]
    sizes: tuple[Expr, ...]
    shared_bytes: Expr
    body: Stmt

    def _derive(self) -> None:
        self.has |= Has.KERNEL


class Barrier(Stmt):
    """In a Kernel, waits for the other threads of the block. All must come to this very one."""

    __slots__ = ()

    def __new__(cls) -> Barrier:
        return cast(Barrier, interned((cls,)) or intern(cls, (), (cls,)))

    def _fill(self, fields: tuple[Any, ...]) -> None:
        self.fields = self.children = ()

    def _derive(self) -> None:
        self.has |= Has.BARRIER


class Sync(Stmt):
    """Brings the device's or the host's copy of `memory` up to date, before it is used there.

    It copies if that side has no copy yet, or if the other is dirty. With `writes`, it then marks
    this side as dirty. A run may end with an output dirty on the device.
    """

    memory: Memory
    on_device: bool
    writes: bool = False


def statements(stmt: Stmt) -> tuple[Stmt, ...]:
    """The statements of a Block, or else the statement alone."""
    return stmt.stmts if isinstance(stmt, Block) else (stmt,)


def block(*stmts: Stmt) -> Stmt:
    """Statements in sequence. Splicing a Block into another is safe, since nothing shadows."""
    flat = tuple(inner for stmt in stmts for inner in statements(stmt))
    return flat[0] if len(flat) == 1 else Block(flat)
