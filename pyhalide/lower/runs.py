"""Whether the lanes of a vector reach memory in runs, which one masked load or store can cover."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.analysis.linear import linear
from pyhalide.ir import Const, Expr, Has, Node, Stmt, Var


def moves_in_runs(root: Node, lane: Var) -> bool:
    """Whether each access is at the cell of the lane before, or at its neighbour on one side.

    Accesses that depend on data do not count, since those are gathers in any case.
    """
    nodes = ir.postorder(root, enter=lambda node: isinstance(node, Stmt) or node.has & Has.LOAD)
    places = (node.index for node in nodes if isinstance(node, ir.Load | ir.Store))
    return all(at.has & Has.LOAD or steps_by_one(at, lane) for at in places)


def steps_by_one(at: Expr, lane: Var) -> bool:
    """True of the lane itself, and of what shifts, reverses, clamps or divides it."""
    while lane in at.vars and at is not lane:
        match at:
            case ir.Sum():
                moving = [(x, k) for x, k in linear(at).terms.items() if lane in x.vars]
            case ir.Extremum() | ir.Div(b=Const()):
                moving = [(x, 1) for x in at.children if lane in x.vars]
            case _:
                return False
        (at, step), *others = moving
        if others or abs(step) != 1:
            return False
    return True
