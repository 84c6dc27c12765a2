"""Takes `print` and `require` out of expressions, and makes statements of them."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.ir import Effect, Expr, Has, Stmt


def without_effects(exprs: Sequence[Expr]) -> tuple[list[Expr], list[Effect]]:
    """The bare values, and the effects that were in them, innermost first."""
    effects: dict[Effect, None] = {}

    def bare(node: Expr, children: list[Expr]) -> Expr:
        result: Expr = resimplify(node, children)
        if not isinstance(node, Effect):
            return result
        effects[ir.rebuild(node, children)] = None
        return children[0]

    memo: dict[Expr, Expr] = {}
    values = [ir.transform(expr, bare, lambda node: node.has & Has.EFFECT, memo) for expr in exprs]
    return values, [effect for effect in effects if not effect.has & Has.UNDEF]


def perform(effect: Effect, condition: Expr, args: tuple[Expr, ...]) -> Stmt:
    if isinstance(effect.action, ir.Message):
        return make(ir.AssertStmt(index.negate(condition), effect.action, args))
    return make(ir.IfThenElse(condition, ir.Invoke(effect.action, args)))
