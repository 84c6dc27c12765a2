"""The shape of a strip, on which the pass that forms them and the vm that runs them must agree."""

from __future__ import annotations

from pyhalide.ir import For, Free, Has, LetStmt, LoopKind, Query, Stmt, find, substatements

MOST_AXES = 3
MOST_INNER_LANES = 64  # of all axes but the outermost; a longer one is better off without others

_NOT_STRAIGHT = Has.LOOP | Has.ALLOCATION | Has.ATOMIC | Has.INVOKE


def is_straight(stmt: Stmt) -> bool:
    """Whether it is only such as lets, stores and branches, which many lanes can run at once."""
    return not stmt.has & _NOT_STRAIGHT and not isinstance(stmt, Free)


def calls_python(loop: For) -> bool:
    """Whether iterations make calls of their own, and so cannot be lanes. Lanes share a Query."""
    if not loop.body.has & Has.QUERY or loop.body.has & Has.INVOKE:
        return bool(loop.body.has & Has.INVOKE)
    moving = {stmt.var for stmt in substatements(loop) if isinstance(stmt, For | LetStmt)}
    queries = find(loop.body, Query, Has.QUERY)
    return any(query.has & Has.LOAD or not moving.isdisjoint(query.vars) for query in queries)


def strip_nest(stmt: Stmt) -> list[For]:
    """The directly nested STRIP loops that start at `stmt`, outermost first."""
    nest = []
    while isinstance(stmt, For) and stmt.kind is LoopKind.STRIP:
        nest.append(stmt)
        stmt = stmt.body
    return nest
