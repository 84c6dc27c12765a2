"""Takes barriers out of conditions, for the OpenCL drivers that run on a CPU.

PoCL turns the code between two barriers into a loop over threads. Where that code can end at either
of two barriers, it sends every thread the way that the first one went, even at a guard on the
thread's id. So here each stretch of code has one next barrier, but for the end of a loop.
"""

from __future__ import annotations

from itertools import groupby

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make
from pyhalide.ir import Expr, Has, Stmt


def with_unconditional_barriers(body: Stmt, guard: Expr = ir.TRUE) -> Stmt:
    """Does the work of `body` where `guard` holds, and reaches each of its barriers regardless."""
    result: list[Stmt] = []
    for waits, run in groupby(ir.statements(body), lambda stmt: stmt.has & Has.BARRIER):
        if waits:
            result += (_opened(stmt, guard) for stmt in run)
        else:
            result.append(make(ir.IfThenElse(guard, ir.block(*run))))
    return ir.block(*result)


def _opened(stmt: Stmt, guard: Expr) -> Stmt:
    match stmt:
        case ir.IfThenElse(condition, then, otherwise):
            sides = (then, condition), (otherwise, index.negate(condition))
            return ir.block(
                *(with_unconditional_barriers(x, index.all_of((guard, c))) for x, c in sides)
            )
        case ir.For(extent=extent, body=body):
            # A loop that might not run is a condition too, so it goes round once for nothing.
            body = with_unconditional_barriers(body, index.all_of((guard, index.less(0, extent))))
            return stmt.replace(extent=index.maximum(index.select(guard, extent, 1), 1), body=body)
    return stmt
