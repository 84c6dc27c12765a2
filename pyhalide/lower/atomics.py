"""Leaves an Atomic only where threads can collide. Expects flat storage.

A vectorized loop whose lanes can collide becomes serial, so on `native` this follows vectorization.
"""

from __future__ import annotations

from collections.abc import Set

from pyhalide import ir
from pyhalide.ir import For, Has, LoopKind, Memory, Stmt


def relax_atomics(program: Stmt) -> Stmt:
    return _relaxed(program, shared=frozenset())


def may_collide(loop: For) -> bool:
    """Whether it is a parallel or GPU loop in which several threads may update one cell."""
    return (loop.kind is LoopKind.PARALLEL or loop.kind.is_on_gpu) and not loop.independent


def _relaxed(stmt: Stmt, shared: Set[Memory]) -> Stmt:
    """Other threads may be storing to the same cells of what is `shared`."""
    if not stmt.has & Has.ATOMIC:
        return stmt
    if isinstance(stmt, ir.Atomic):
        return _relaxed(stmt.body, frozenset()) if shared.isdisjoint(_stored(stmt)) else stmt
    if isinstance(stmt, For) and may_collide(stmt):
        shared = shared | _stored(stmt)
    elif isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED and not stmt.independent:
        stmt = stmt.replace(kind=LoopKind.SERIAL)
    children = [_relaxed(c, shared) if isinstance(c, Stmt) else c for c in stmt.children]
    relaxed: Stmt = ir.rebuild(stmt, children)
    return relaxed


def _stored(root: Stmt) -> set[Memory]:
    """What a statement stores to, and does not itself allocate."""
    stmts = list(ir.substatements(root))
    private = {stmt.memory for stmt in stmts if isinstance(stmt, ir.Allocate)}
    return {stmt.memory for stmt in stmts if isinstance(stmt, ir.Store)} - private
