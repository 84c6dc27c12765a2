"""Loop partitioning. Gives a loop's interior a body free of clamps, guards and shifted tails.

The iterations at the edges, on both sides, share one copy of the original body.
"""

from __future__ import annotations

from collections.abc import Sequence, Set

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.analysis.solve import Solution, solved
from pyhalide.ir import INDEX, Expr, For, Has, LoopKind, Partition, Stmt, Var
from pyhalide.lower.interior import COPIED, Interior, lane_counters
from pyhalide.lower.runs import moves_in_runs


def partition_loops(program: Stmt) -> Stmt:
    return _partition(program, lane_counters(program))


def _partition(
    stmt: Stmt, lanes: Set[Var], at_edge: bool = False, awkward: Set[Var] = frozenset()
) -> Stmt:
    """At an edge only loops that hold no producer are cut again, or the copies would multiply.

    The clamps and guards that are left there depend on the counters in `awkward`.
    """
    if not (stmt.has & Has.LOOP and stmt.has & Has.CHOICE):
        return stmt
    if isinstance(stmt, For) and stmt.var in awkward:
        stmt = _without_gathers(stmt)
    is_kept_whole = at_edge and stmt.has & Has.ALLOCATION
    if isinstance(stmt, For) and not (
        is_kept_whole or stmt.partition is Partition.NEVER or stmt.kind in COPIED
    ):
        interior = Interior(stmt, lanes)
        if interior.pays and interior.limits:
            return _in_pieces(stmt, interior, lanes, awkward)
    children = [
        _partition(child, lanes, at_edge, awkward) if isinstance(child, Stmt) else child
        for child in stmt.children
    ]
    result: Stmt = resimplify(stmt, children)
    return result


def _in_pieces(loop: For, interior: Interior, lanes: Set[Var], awkward: Set[Var]) -> Stmt:
    steady = _partition(interior.body, lanes, False, awkward - interior.awkward)
    edge = _partition(loop.body, lanes, True, awkward | interior.awkward)
    solutions = [one for limit in interior.limits if (one := solved(limit, loop.var))]
    if loop.kind is LoopKind.SERIAL and len(solutions) == len(interior.limits):
        return _as_loops(loop, solutions, steady, edge)
    is_inside = index.all_of(index.less_equal(limit.expr(), 0) for limit in interior.limits)
    body = make(ir.IfThenElse(is_inside, steady, _fresh(edge)))
    return _piece(loop, loop.min, index.add(loop.min, loop.extent), body)


def _as_loops(loop: For, solutions: Sequence[Solution], steady: Stmt, edge: Stmt) -> Stmt:
    firsts = [one.limit for one in solutions if not one.is_upper]
    stops = [index.add(one.limit, 1) for one in solutions if one.is_upper]
    start, stop = loop.min, index.add(loop.min, index.maximum(loop.extent, 0))
    first = index.minimum(index.maximum(start, *firsts), stop) if firsts else start
    past = index.maximum(index.minimum(stop, *stops), first) if stops else stop
    middle = _piece(loop, first, past, steady)
    if not firsts:
        return ir.block(middle, _fresh(_piece(loop, past, stop, edge)))
    if not stops:
        return ir.block(_fresh(_piece(loop, start, first, edge)), middle)
    side = Var(f"{loop.var.name}.side", INDEX, 0, 1)
    is_before = index.less(side, 1)
    low, high = index.select(is_before, start, past), index.select(is_before, first, stop)
    body = ir.block(_fresh(_piece(loop, low, high, edge)), ir.IfThenElse(is_before, middle))
    return For(side, index.ZERO, index.constant(2), LoopKind.SERIAL, body, False, Partition.NEVER)


def _piece(loop: For, first: Expr, stop: Expr, body: Stmt) -> Stmt:
    extent = index.subtract(stop, first)
    return make(loop.replace(min=first, extent=extent, body=body, partition=Partition.NEVER))


def _fresh(stmt: Stmt) -> Stmt:
    return ir.instantiate(stmt, {})


def _without_gathers(loop: For) -> For:
    """At an edge, a plain loop is as fast as gathers are, and far quicker to compile."""
    if loop.kind is LoopKind.VECTORIZED and not moves_in_runs(loop.body, loop.var):
        return loop.replace(kind=LoopKind.SERIAL, partition=Partition.NEVER)
    return loop
