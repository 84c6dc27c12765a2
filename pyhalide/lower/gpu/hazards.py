"""What the threads of a block have touched since their last barrier, and so when they need one."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from pyhalide import ir
from pyhalide.ir import Has, Memory, Stmt, Var


class Touched(NamedTuple):
    """Sets of places, where memories that overlap are one place."""

    reads: frozenset[Hashable] = frozenset()
    writes: frozenset[Hashable] = frozenset()

    @classmethod
    def by(cls, stmt: ir.Node, place_of: Callable[[Memory], Hashable] = lambda x: x) -> Touched:
        """What a statement touches, and does not itself allocate."""
        nodes = _nodes(stmt)
        own = {node.memory for node in nodes if isinstance(node, ir.Allocate)}
        accesses = [x for x in nodes if isinstance(x, _ACCESSES) and x.memory not in own]
        writes = {x for x in accesses if isinstance(x, ir.Store) or getattr(x, "writes", False)}
        return cls(
            frozenset(place_of(x.memory) for x in accesses if x not in writes),
            frozenset(place_of(x.memory) for x in writes),
        )

    def joined(self, other: Touched) -> Touched:
        return Touched(self.reads | other.reads, self.writes | other.writes)

    def clashes_with(self, other: Touched) -> bool:
        return bool(self.writes & (other.reads | other.writes) or self.reads & other.writes)


_ACCESSES = (ir.Load, ir.Store, ir.Span)


def _nodes(stmt: ir.Node) -> list[ir.Node]:
    return list(ir.postorder(stmt, enter=lambda x: isinstance(x, Stmt) or x.has & Has.LOAD))


def memories_in(stmt: ir.Node) -> list[Memory]:
    """In the order of their first use."""
    return list(dict.fromkeys(x.memory for x in _nodes(stmt) if isinstance(x, _ACCESSES)))


def threads_may_take_turns(body: Stmt) -> bool:
    """Whether a cell may pass from one thread to another, as `allow_race_conditions` lets it."""
    loops = (x for x in ir.find(body, ir.For, Has.GPU_LOOP) if x.kind.is_on_gpu)
    return not all(loop.independent or loop.has & Has.ATOMIC for loop in loops)


def keeps_to_one_cell(body: Stmt, counter: Var) -> bool:
    """Whether, of all that it stores to, a thread touches the same one cell in each iteration."""
    nodes = _nodes(body)
    inner = {node.var for node in nodes if isinstance(node, ir.For | ir.LetStmt)}
    written = Touched.by(body).writes
    cells = {
        (x.memory, x.index)
        for x in nodes
        if isinstance(x, ir.Load | ir.Store) and x.memory in written
    }
    is_still = all(
        not at.has & Has.LOAD and at.vars.isdisjoint({counter, *inner}) for _, at in cells
    )
    return is_still and len(cells) == len(written)
