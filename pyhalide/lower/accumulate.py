"""Gives each lane of a vectorized reduction its own total, so they are combined once at the end.

That reorders the terms, so it is for integers, and for sums of floats if those are relaxed.
Expects flat storage.
"""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make
from pyhalide.ir import Atomic, For, Has, Load, LoopKind, Memory, Stmt, Store
from pyhalide.lower.vectorize_atomics import Fold, Update


def accumulate_in_lanes(program: ir.Program) -> Stmt:
    def rule(node: Any) -> Any:
        match node:
            case For(kind=LoopKind.SERIAL, body=For(kind=LoopKind.VECTORIZED) as lanes):
                fold = Update(lanes.body).fold if isinstance(lanes.body, Atomic) else None
                if fold and _may_reorder(fold, program) and _is_one_cell(fold, node, lanes):
                    return _with_totals(node, lanes, fold)
        return node

    result: Stmt = ir.rewrite(program.body, rule, only_where=Has.ATOMIC)
    return result


def _may_reorder(fold: Fold, program: ir.Program) -> bool:
    type_ = fold.old.type
    is_sum = fold.operation in (ir.Add, ir.Sub)
    return type_.is_integer or (program.relaxed_floats and is_sum)


def _is_one_cell(fold: Fold, loop: For, lanes: For) -> bool:
    return fold.store.index.vars.isdisjoint((loop.var, lanes.var))


def _with_totals(loop: For, lanes: For, fold: Fold) -> Stmt:
    totals, total = (Memory(name, fold.partial_type) for name in ("totals", "total"))
    neutral, own = fold.neutral(), index.subtract(lanes.var, lanes.min)
    lane = ir.Var(lanes.var.name, ir.INDEX, 0, lanes.count - 1)

    def each_lane(stmt: Stmt, independent: bool) -> Stmt:
        whole = For(lane, index.ZERO, lanes.extent, LoopKind.VECTORIZED, stmt, independent)
        return ir.instantiate(whole, {})

    add_term = Store(totals, own, fold.merged(Load(totals, own), fold.partial(fold.amount)))
    add_lane = Store(total, index.ZERO, fold.merged(Load(total, index.ZERO), Load(totals, lane)))
    body = ir.block(
        ir.Allocate(totals, lanes.extent),
        ir.Allocate(total, index.ONE),
        each_lane(Store(totals, lane, neutral), independent=True),
        loop.replace(body=lanes.replace(body=add_term, independent=True)),
        Store(total, index.ZERO, neutral),
        each_lane(Atomic(add_lane), independent=False),
        Atomic(fold.applied(Load(total, index.ZERO))),
        ir.Free(total),
        ir.Free(totals),
    )
    return make(ir.IfThenElse(index.less(0, loop.extent), body))
