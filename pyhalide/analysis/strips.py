"""The shape of a strip, on which the pass that forms them and the vm that runs them must agree."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from pyhalide import ir
from pyhalide.ir import TRUE, Expr, For, Free, Has, LetStmt, LoopKind, Memory, Query, Stmt, Store

MOST_AXES = 3
MOST_INNER_LANES = 64  # of all axes but the outermost; a longer one is better off without others

_NOT_STRAIGHT = Has.LOOP | Has.ALLOCATION | Has.ATOMIC | Has.INVOKE
_FOLDS: dict[type, str] = {ir.Add: "add", ir.Min: "min", ir.Max: "max"}


def is_straight(stmt: Stmt) -> bool:
    """Whether it is only such as lets, stores and branches, which many lanes can run at once."""
    return not stmt.has & _NOT_STRAIGHT and not isinstance(stmt, Free)


def calls_python(loop: For) -> bool:
    """Whether iterations make calls of their own, and so cannot be lanes. Lanes share a Query."""
    if not loop.body.has & Has.QUERY or loop.body.has & Has.INVOKE:
        return bool(loop.body.has & Has.INVOKE)
    moving = {stmt.var for stmt in ir.substatements(loop) if isinstance(stmt, For | LetStmt)}
    queries = ir.find(loop.body, Query, Has.QUERY)
    return any(query.has & Has.LOAD or not moving.isdisjoint(query.vars) for query in queries)


def strip_nest(stmt: Stmt) -> list[For]:
    """The directly nested STRIP loops that start at `stmt`, outermost first."""
    nest = []
    while isinstance(stmt, For) and stmt.kind is LoopKind.STRIP:
        nest.append(stmt)
        stmt = stmt.body
    return nest


class Accumulation(NamedTuple):
    """memory[cell] = operation(memory[cell], amount), and nothing else reads that memory."""

    memory: Memory
    cell: Expr
    operation: str
    amount: Expr


def accumulations_in(body: Stmt) -> list[Accumulation]:
    """The statements of `body`, if all of them accumulate, each into a memory of its own."""
    lets: dict[ir.Var, Expr] = {}
    stores: list[Store] = []
    for stmt in ir.statements(body):
        if isinstance(stmt, ir.LetStmt) and not stores:
            lets[stmt.var] = ir.substitute(stmt.value, lets)
        elif isinstance(stmt, Store) and stmt.mask is TRUE:
            stores.append(ir.substitute(stmt, lets) if lets else stmt)
        else:
            return []
    stored = {store.memory for store in stores}
    found = []
    for store in stores:
        value, old = store.value, ir.Load(store.memory, store.index)
        if type(value) not in _FOLDS:
            return []
        own, amount = value.children
        if amount is old and not (isinstance(value, ir.Extremum) and value.type.is_float):
            own, amount = amount, own
        if own is not old or reads_any(amount, stored) or reads_any(store.index, stored):
            return []
        found.append(Accumulation(store.memory, store.index, _FOLDS[type(value)], amount))
    return found if len(stored) == len(stores) else []


def reads_any(expr: Expr, memories: Container[Memory]) -> bool:
    return any(load.memory in memories for load in ir.find(expr, ir.Load, Has.LOAD))
