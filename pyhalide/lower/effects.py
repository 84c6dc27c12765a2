"""Takes `print` and `require` out of expressions, and makes statements of them."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.ir import Effect, Expr, Has, Stmt
from pyhalide.lower.undef import without_undef


def without_effects(
    exprs: Sequence[Expr], definition: graph.Definition
) -> tuple[list[Expr], list[Effect]]:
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
    defined = (_where_defined(effect, definition) for effect in effects)
    return values, [effect for effect in defined if effect]


def _where_defined(effect: Effect, definition: graph.Definition) -> Effect | None:
    """An effect happens only where none of its operands is undef."""
    if not effect.has & Has.UNDEF:
        return effect
    (value, condition, *args), _, defined = without_undef([*effect.children], [ir.TRUE], definition)
    if defined is ir.FALSE:
        return None
    return Effect(value, index.all_of((defined, condition)), effect.action, tuple(args))


def perform(effect: Effect, condition: Expr, args: tuple[Expr, ...]) -> Stmt:
    if isinstance(effect.action, ir.Message):
        return make(ir.AssertStmt(index.negate(condition), effect.action, args))
    return make(ir.IfThenElse(condition, ir.Invoke(effect.action, args)))
