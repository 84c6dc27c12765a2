"""Where floats are relaxed, divides by a constant by multiplying, which may cost the last bit."""

from __future__ import annotations

from typing import Any

from pyhalide import ir

_LARGEST = 2.0**100  # beyond it, the reciprocal may not be a normal number


def multiply_by_reciprocals(program: ir.Program) -> ir.Stmt:
    def rule(node: Any) -> Any:
        match node:
            case ir.Div(a, ir.Const(value=by)) if (
                a.type.is_float and 1 / _LARGEST < abs(by) < _LARGEST
            ):
                return ir.Mul(a, ir.const(a.type, 1 / by))
        return node

    relaxed: ir.Stmt = ir.rewrite(program.body, rule) if program.relaxed_floats else program.body
    return relaxed
