"""Long sums, extrema and histograms. Their terms can be the lanes, in place of a pure Var."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.strips import Accumulation, accumulations_in
from pyhalide.ir import Expr, For, Has, LoopKind, Var

_MANY_TERMS = 64
_FEW_POINTS = 16


def does_better_in_place(loop: For) -> Expr:
    """The condition under which an unordered loop should stay outside the reduction in it.

    That is so if the reduction is long, and the loop is short or would stride across its rows.
    """
    inner = ir.find(loop.body, For, Has.LOOP)
    sums = [
        (one, updates)
        for one in inner
        if not one.independent and (updates := accumulations_in(one.body))
    ]
    bound = {loop.var, *(one.var for one in inner)}
    bound |= {stmt.var for stmt in ir.substatements(loop.body) if isinstance(stmt, ir.LetStmt)}
    conditions = []
    for one, updates in sums:
        if one.extent.has & Has.LOAD or not bound.isdisjoint(one.extent.vars):
            continue
        is_long = index.less_equal(_MANY_TERMS, one.extent)
        if _is_dense(updates, one.var) and not _is_dense(updates, loop.var):
            conditions.append(is_long)
        elif loop.kind is LoopKind.SERIAL and not isinstance(loop.extent, ir.Const):
            conditions.append(index.all_of([is_long, index.less(loop.extent, _FEW_POINTS)]))
    return index.any_of(conditions)


def _is_dense(updates: list[Accumulation], var: Var) -> bool:
    """Whether some term reads consecutive elements as `var` goes up."""
    terms = (expr for update in updates for expr in (update.cell, update.amount))
    loads = (load for term in terms for load in ir.find(term, ir.Load, Has.LOAD))
    return any(index.stride_in(load.index, var) is index.ONE for load in loads)
