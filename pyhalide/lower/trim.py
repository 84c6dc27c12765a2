"""Loop trimming. A loop whose whole body is guarded skips iterations where that must fail."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.linear import linear
from pyhalide.analysis.simplify import is_index_bound, make
from pyhalide.analysis.solve import solved
from pyhalide.ir import For, Has, Stmt, Var
from pyhalide.lower.interior import is_short, lane_counters


def trim_loops(program: Stmt) -> Stmt:
    lanes = lane_counters(program)
    trimmed: Stmt = ir.rewrite(program, lambda node: _trim(node, lanes), only_where=Has.BRANCH)
    return trimmed


def _trim(loop: Any, lanes: set[Var]) -> Any:
    if not isinstance(loop, For) or is_short(loop):
        return loop
    inner, guarded = {}, loop.body
    while isinstance(guarded, For) and is_short(guarded):
        inner[guarded.var] = Interval.starting(guarded.min, guarded.extent)
        guarded = guarded.body
    if not (isinstance(guarded, ir.IfThenElse) and guarded.otherwise is ir.NOTHING):
        return loop

    (first, last), best_case = Interval.starting(loop.min, loop.extent), IndexBounds(inner)
    unsettled = []
    for part in index.conjuncts(guarded.condition):
        solution = None
        if is_index_bound(part) and not part.has & Has.READ:
            solution = solved(linear(best_case.of(index.subtract(part.a, part.b)).low), loop.var)
        # The lanes of a vector around this loop must agree on its length.
        if solution is None or not lanes.isdisjoint(solution.limit.vars):
            unsettled.append(part)
        elif solution.is_upper:
            last = index.minimum(last, solution.limit)
        else:
            first = index.maximum(first, solution.limit)
    body = loop.body
    if not inner and len(unsettled) < len(list(index.conjuncts(guarded.condition))):
        rest = index.all_of(unsettled)
        hinted = index.likely(rest) if index.is_likely(guarded.condition) else rest
        body = make(ir.IfThenElse(hinted, guarded.then))
    return make(loop.with_children((first, Interval(first, last).extent, body)))
