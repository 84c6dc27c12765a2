"""The shape of a strip, on which the pass that forms them and the vm that runs them must agree."""

from __future__ import annotations

from pyhalide.ir import For, Free, Has, LoopKind, Stmt

MOST_AXES = 3
MOST_INNER_LANES = 64  # of all axes but the outermost; a longer one is better off without others

_NOT_STRAIGHT = Has.LOOP | Has.ALLOCATION | Has.ASSERTION | Has.ATOMIC


def is_straight(stmt: Stmt) -> bool:
    """Whether it is only lets, stores and branches, which can run for many lanes at once."""
    return not stmt.has & _NOT_STRAIGHT and not isinstance(stmt, Free)


def strip_nest(stmt: Stmt) -> list[For]:
    """The directly nested STRIP loops that start at `stmt`, outermost first."""
    nest = []
    while isinstance(stmt, For) and stmt.kind is LoopKind.STRIP:
        nest.append(stmt)
        stmt = stmt.body
    return nest
