"""Index arithmetic as people write it, in place of the normal form: `n > 0`, not `0 <= n + -1`."""

from __future__ import annotations

from collections.abc import Callable

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.linear import linear
from pyhalide.codegen.c import helpers
from pyhalide.codegen.c.source import Unit, literal
from pyhalide.ir import INDEX, Expr

Value = Callable[[Expr], str]  # gives the variable or literal that holds a scalar


def spelled(unit: Unit, node: Expr, value: Value) -> str | None:
    """The text of a node, unless the emitter's own will do."""
    match node:
        case ir.Sum():
            return _sum(node, value)
        case ir.Extremum(a=a, b=b) if node.type.is_integer and node.type.lanes == 1:
            function = helpers.extremum(unit, type(node).__name__.lower(), node.type, 1)
            return f"{function}({value(a)}, {value(b)})"
        case ir.LE(a, ir.Sum() as b) if b.constant:
            return _at_most(a, b, value)
        case ir.Not(ir.EQ(a, b)) if node.type.lanes == 1:
            return f"{value(a)} != {value(b)}"
    return None


def _sum(node: ir.Sum, value: Value) -> str:
    """What is added comes before what is subtracted."""
    parts = [
        (k < 0, value(term) if abs(k) == 1 else f"{value(term)} * {literal(INDEX, abs(k))}")
        for term, k in zip(node.children, node.coefficients, strict=True)
    ]
    parts.sort(key=lambda part: part[0])
    if node.constant:
        is_only_gain = node.constant > 0 and parts[0][0]
        number = node.constant < 0, literal(INDEX, abs(node.constant))
        parts.insert(0 if is_only_gain else len(parts), number)
    text = "".join(f" {'-' if is_loss else '+'} {part}" for is_loss, part in parts)
    return "-" * parts[0][0] + text[3:]


def _at_most(a: Expr, b: ir.Sum, value: Value) -> str | None:
    rest = linear(b).shifted(-b.constant).expr()
    if b.constant == -1:
        return f"{value(rest)} > 0" if a is index.ZERO else f"{value(a)} < {value(rest)}"
    return f"{value(rest)} >= {literal(INDEX, -b.constant)}" if a is index.ZERO else None
