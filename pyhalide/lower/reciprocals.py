"""Where floats are relaxed, divides by a constant by multiplying, which may cost the last bit.

That can move a coordinate, as 41 * (1 / 41) is below 1. So a definition's quotients are changed as
it is converted, before any bounds are inferred from them.
"""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis.simplify import make
from pyhalide.ir.building import cast
from pyhalide.lower.expand import float_remainder

_LARGEST = 2.0**100  # beyond it, the reciprocal may not be a normal number


def by_reciprocal(node: ir.Expr) -> ir.Expr:
    match node:
        case ir.Div(a, ir.Const(value=by)) if a.type.is_float and 1 / _LARGEST < abs(by) < _LARGEST:
            work = ir.FLOAT32 if a.type.is_half else a.type
            return make(cast(a.type, make(ir.Mul(cast(work, a), ir.const(work, 1 / by)))))
    return node


def relax_remainders(program: ir.Program) -> ir.Stmt:
    """A float Mod stays whole until its bounds have been used, so its quotient is changed later."""

    def rule(node: Any) -> Any:
        match node:
            case ir.Mod(a, b) if a.type.is_float:
                return float_remainder(a, b, by_reciprocal(ir.Div(a, b)))
        return node

    if not program.relaxed_floats:
        return program.body
    relaxed: ir.Stmt = ir.rewrite(program.body, rule, only_where=ir.Has.COMPOSITE)
    return relaxed
