"""Shortens the lives of allocations: to nothing if they are never read, or else to their last use."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import Has, Memory, Stmt


def remove_dead_allocations(program: Stmt) -> Stmt:
    """Removing the stores to one allocation can leave another unread, and so on."""
    allocated = {one.memory for one in ir.find(program, ir.Allocate, Has.ALLOCATION)}
    feeders: dict[Memory | None, list[Memory | None]] = {}  # None stands for the caller
    for stmt in ir.substatements(program) if allocated else ():
        target = stmt.memory if isinstance(stmt, ir.Store) and stmt.memory in allocated else None
        feeders.setdefault(target, []).extend(_loaded(stmt))
    dead = allocated.difference(ir.postorder(None, beneath=lambda memory: feeders.get(memory, ())))
    if not dead:
        return program

    def remove(stmt: Any, children: list[Any]) -> Any:
        is_dead = isinstance(stmt, (ir.Allocate, ir.Store, ir.Free)) and stmt.memory in dead
        return ir.NOTHING if is_dead else resimplify(stmt, children)

    alive: Stmt = ir.transform(program, remove, lambda node: isinstance(node, Stmt))
    return alive


def free_early(program: Stmt) -> Stmt:
    """Moves each Free to just after the last statement of its Block that uses the memory."""
    if not program.has & Has.ALLOCATION:
        return program
    if not isinstance(program, ir.Block):
        children = [
            free_early(child) if isinstance(child, Stmt) else child for child in program.children
        ]
        rebuilt: Stmt = ir.rebuild(program, children)
        return rebuilt
    pending: dict[Memory, Stmt] = {}
    backwards: list[Stmt] = []
    for stmt in reversed(program.stmts):
        if isinstance(stmt, ir.Free):
            pending[stmt.memory] = stmt
            continue
        for inner in ir.substatements(stmt) if pending else ():
            own = [inner.memory] if isinstance(inner, (ir.Store, ir.Allocate)) else []
            backwards += (
                pending.pop(memory) for memory in (*own, *_loaded(inner)) if memory in pending
            )
        backwards.append(free_early(stmt))
    return ir.block(*pending.values(), *reversed(backwards))


def _loaded(stmt: Stmt) -> list[Memory]:
    """What a statement's own expressions read."""
    exprs = [
        child for child in stmt.children if child.has & Has.LOAD and not isinstance(child, Stmt)
    ]
    nodes = ir.postorder(*exprs, enter=lambda node: node.has & Has.LOAD) if exprs else ()
    return [node.memory for node in nodes if isinstance(node, ir.Load)]
