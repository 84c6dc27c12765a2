"""Expressions that repeat every few lanes, as in upsampling and demosaicing.

`select(x % 2 == 0, f[x / 2], g[x / 2])` is a vector of `f` and one of `g`, each half as long,
interleaved. Computed as written, every lane would load, and work out, both.
"""

from __future__ import annotations

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import replace
from pyhalide.ir import INDEX, Const, Expr, For, Has, Var
from pyhalide.lower.runs import moves_in_runs

_LONGEST_PERIOD = 4


def in_phases(node: Expr, loop: For) -> tuple[For, list[Expr]] | None:
    """A shorter loop, and for each phase what `node` is in its lanes, if that saves work."""
    if node.type is INDEX or not isinstance(node, ir.Select | ir.Load):
        return None
    deciding, count = node.children[0], loop.count
    if deciding.has & Has.LOAD or not (period := _period(deciding, loop.var)):
        return None
    if count % period or count == period:
        return None
    step = Var(loop.var.name, INDEX, 0, count // period - 1)
    first = index.add(loop.min, index.multiply(step, period))
    lanes = [{loop.var: index.add(first, phase)} for phase in range(period)]
    if isinstance(node, ir.Select) and not all(
        isinstance(replace(deciding, lane), Const) for lane in lanes
    ):
        return None
    phases = [replace(node, lane) for lane in lanes]
    if not all(moves_in_runs(phase, step) for phase in phases):
        return None
    return loop.replace(var=step, min=index.ZERO, extent=index.constant(count // period)), phases


def _period(root: Expr, lane: Var) -> int:
    """The largest small modulus that is taken of the lane, or 0."""
    moduli = (
        index.as_int(node.b) or 0
        for node in ir.postorder(root, enter=lambda node: lane in node.vars)
        if isinstance(node, ir.Mod) and node.type is INDEX
    )
    return max((modulus for modulus in moduli if modulus <= _LONGEST_PERIOD), default=0)
