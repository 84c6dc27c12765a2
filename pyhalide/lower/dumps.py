"""`debug_to_file`: writes out a Func's storage once its consumers are done with it."""

from __future__ import annotations

from typing import Any

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make
from pyhalide.errors import ScheduleError
from pyhalide.host.dumps import Dump, why_not_dumpable
from pyhalide.ir import Stmt
from pyhalide.lower.plan import Plan


def inject_dumps(plan: Plan, body: Stmt) -> Stmt:
    """An output has no Realize, so it is written after its production."""
    productions = {one.array: one for one in plan.productions}
    paths = {one.array: one.func.debug_file for one in plan.productions if one.func.debug_file}

    def dump(box: ir.Realize | ir.ProducerConsumer) -> Stmt:
        array, entry = box.array, graph.Entry(location=box.array.location)
        if problem := why_not_dumpable(array, paths[array]):
            raise ScheduleError(entry.explain(problem, "Dump a single value, to a .npy file."))
        if isinstance(box, ir.Realize) and any(box.folded):
            problem = f"Can't debug_to_file {array}, since its storage is folded."
            raise ScheduleError(entry.explain(problem, "Leave out fold_storage() to see it whole."))
        extents = tuple(index.maximum(extent, 0) for extent in box.extents)
        write = ir.Invoke(Dump(array, paths[array]), (ir.Crop(array, 0, box.mins, extents),))
        one = productions[array]  # if that is skipped, its storage has what was there before
        return make(ir.IfThenElse(one.needed if one.store is one.compute else one.wanted, write))

    def with_dumps(stmt: Any, children: list[Any]) -> Any:
        stmt = ir.rebuild(stmt, children)
        match stmt:
            case ir.ProducerConsumer(array) if array in paths and array in plan.pipeline.outputs:
                return ir.block(stmt, dump(stmt))
            case ir.Block(stmts):
                ending = (s for s in stmts if isinstance(s, ir.Realize) and s.array in paths)
                return ir.block(stmt, *map(dump, ending))
        return stmt

    dumping: Stmt = ir.transform(body, with_dumps, lambda node: isinstance(node, Stmt))
    return dumping
