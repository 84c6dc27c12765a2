"""What the emitter needs to know about a statement before it starts on it."""

from __future__ import annotations

from collections.abc import Collection

from pyhalide.analysis.ranges import upper_bound
from pyhalide.ir import (
    TRUE,
    Add,
    Allocate,
    Atomic,
    Const,
    Expr,
    For,
    Has,
    Invoke,
    LetStmt,
    Load,
    Memory,
    Mul,
    Node,
    Ramp,
    Span,
    Stmt,
    Store,
    find,
    postorder,
    statements,
    substatements,
)

_BRIEF = 1 << 16  # iterations that pass too quickly to be worth interrupting


def most_bytes(stmt: Allocate) -> int:
    """A constant that its size never exceeds."""
    return max(upper_bound(stmt.size), 1) * stmt.memory.type.bytes


def reads(node: Node, memory: Memory) -> set[Load]:
    return {load for load in find(node, Load, Has.LOAD) if load.memory is memory}


def lone_update(atomic: Atomic) -> Store | None:
    """The scalar Store that ends the body, if it reads its Memory only at the cell it writes.

    All before it must be lets that do not read that Memory.
    """
    *lets, last = statements(atomic.body) or (None,)
    if not isinstance(last, Store) or last.value.type.lanes > 1 or last.memory.type.is_bool:
        return None
    if not all(isinstance(let, LetStmt) for let in lets):
        return None
    if any(reads(node, last.memory) for node in (*lets, last.index, last.mask)):
        return None
    own = {Load(last.memory, last.index, mask) for mask in (TRUE, last.mask)}
    return last if reads(last.value, last.memory) <= own else None


def locked_memory(body: Stmt) -> set[Memory]:
    """Where some Atomic needs the lock. The rest must take it too, to be excluded."""
    locked: set[Memory] = set()
    for atomic in find(body, Atomic, Has.ATOMIC):
        if not lone_update(atomic):
            locked.update(s.memory for s in substatements(atomic) if isinstance(s, Store))
    return locked


def is_brief(loop: For) -> bool:
    """Whether it and the loops inside it make few iterations in all."""
    counts: dict[Stmt, int] = {}
    for stmt in substatements(loop):
        inner = sum(counts.get(child, 0) for child in stmt.children)
        counts[stmt] = max(inner, 1) * upper_bound(stmt.extent) if isinstance(stmt, For) else inner
    return counts[loop] <= _BRIEF


def walks_memory(loop: For) -> bool:
    """Whether it reads or writes by its counter, and so is seldom longer than a buffer's row."""
    moving, places = {loop.var}, [load.index for load in find(loop.body, Load, Has.LOAD)]
    for stmt in substatements(loop.body):
        if isinstance(stmt, LetStmt) and not moving.isdisjoint(stmt.value.vars):
            moving.add(stmt.var)
        elif isinstance(stmt, Store):
            places.append(stmt.index)
    return any(not moving.isdisjoint(at.vars) for at in places)


def indexed_memory(body: Stmt) -> set[Memory]:
    """What is read or written at a place that is not constant, and so cannot be in registers."""

    def is_fixed(at: Expr) -> bool:
        return all(isinstance(x, Const) for x in (at.children if isinstance(at, Ramp) else (at,)))

    nodes = postorder(body, enter=lambda node: isinstance(node, Stmt) or node.has & Has.LOAD)
    return {x.memory for x in nodes if isinstance(x, (Load, Store)) and not is_fixed(x.index)}


def lent_memory(body: Stmt) -> set[Memory]:
    """What Python is given a view of."""
    calls = find(body, Invoke, Has.INVOKE)
    return {arg.memory for call in calls for arg in call.args if isinstance(arg, Span)}


def stores_to(loop: For, memories: Collection[Memory]) -> bool:
    return bool(memories) and any(
        isinstance(stmt, Store) and stmt.memory in memories for stmt in substatements(loop)
    )


def carried_term_first(store: Store) -> Expr:
    """The value to store, with the term of a scan that waits on earlier iterations put first.

    Of a*b + c*d compilers fuse the first product with the sum, which shortens that wait.
    """

    def is_carried(term: Expr) -> bool:
        return any(load.index is not store.index for load in reads(term, store.memory))

    match store.value:
        case Add(Mul() as a, Mul() as b) if is_carried(b) and not is_carried(a):
            return Add(b, a)
    return store.value
