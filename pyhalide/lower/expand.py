"""Spells out what engines do not implement, and drops what was only for the compiler."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis.simplify import resimplify, simplify
from pyhalide.ir import Expr, Has, Op, Stmt
from pyhalide.ir.expansions import expand


def expand_composites(program: Stmt) -> Stmt:
    """Leaves no composite intrinsic, float Mod or promise."""

    def spell_out(node: Any, children: list[Any]) -> Any:
        match node := resimplify(node, children):
            case ir.Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED, args=(value, *_)):
                return value
            case ir.Intrinsic(op=op) if op in ir.COMPOSITE_OPS:
                return simplify(expand(node))
            case ir.Mod(a, b) if a.type.is_float:
                return float_remainder(a, b, ir.Div(a, b))
        return node

    expanded: Stmt = ir.transform(
        program, spell_out, lambda node: node.has & (Has.COMPOSITE | Has.PROMISE)
    )
    return expanded


def float_remainder(a: Expr, b: Expr, quotient: Expr) -> Expr:
    return simplify(ir.Sub(a, ir.Mul(b, ir.Intrinsic(a.type, Op.FLOOR, (quotient,)))))


def drop_hints(program: Stmt) -> Stmt:
    """Leaves no `likely`."""

    def drop(node: Any, children: list[Any]) -> Any:
        is_hint = isinstance(node, ir.Intrinsic) and node.op is Op.LIKELY
        return children[0] if is_hint else resimplify(node, children)

    plain: Stmt = ir.transform(program, drop, lambda node: node.has & Has.HINT)
    return plain
