"""Shortens the life of each allocation: to its last use, or to nothing if it is never read."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import Expr, Has, Memory, Stmt, Var


def remove_dead_allocations(program: Stmt) -> Stmt:
    """Removing the stores to one allocation can leave another unread, and so on."""
    if not program.has & Has.ALLOCATION:
        return program
    stmts = list(ir.substatements(program))
    local = {stmt.fields[0] for stmt in stmts if isinstance(stmt, (ir.Allocate, ir.LetStmt))}
    feeders: dict[Memory | Var | None, list[Memory | Var]] = {}  # None stands for the caller
    for stmt in stmts:
        found = feeders.setdefault(_target(stmt) if _target(stmt) in local else None, [])
        found += _loaded(stmt)
        found += (
            var for child in stmt.children if isinstance(child, Expr) for var in child.vars & local
        )
    dead = local.difference(ir.postorder(None, beneath=lambda symbol: feeders.get(symbol, ())))
    if not dead:
        return program

    def remove(stmt: Any, children: list[Any]) -> Any:
        return ir.NOTHING if _target(stmt) in dead else resimplify(stmt, children)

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
    """What a statement's own expressions read, or hand to an Action."""
    exprs = [
        child for child in stmt.children if child.has & Has.LOAD and not isinstance(child, Stmt)
    ]
    nodes = ir.postorder(*exprs, enter=lambda node: node.has & Has.LOAD) if exprs else ()
    return [node.memory for node in nodes if isinstance(node, (ir.Load, ir.Span))]


def _target(stmt: Stmt) -> Memory | Var | None:
    """The one symbol for whose sake a statement runs, if there is one."""
    if isinstance(stmt, (ir.Allocate, ir.Store, ir.Free)):
        return stmt.memory
    return stmt.var if isinstance(stmt, ir.LetStmt) else None
