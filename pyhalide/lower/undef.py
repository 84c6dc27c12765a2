"""Turns `undef` into a condition on the store that it would reach."""

from __future__ import annotations

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.errors import DefinitionError
from pyhalide.ir import INT32, Expr, Has, Intrinsic, Op, Select

_Partial = tuple[Expr, Expr]  # a value, and where it is defined


def without_undef(
    args: list[Expr], values: list[Expr], definition: graph.Definition
) -> tuple[list[Expr], list[Expr], Expr]:
    """Arguments and values, and the condition for storing. A value never stored stays undef."""
    partials: dict[Expr, _Partial] = {}

    def partial(expr: Expr) -> _Partial:
        return partials.get(expr, (expr, ir.TRUE))

    for node in ir.postorder(*args, *values, enter=lambda node: node.has & Has.UNDEF):
        partials[node] = _combined(node, [partial(child) for child in node.children])
    places, stored = [partial(arg) for arg in args], [partial(value) for value in values]
    conditions = {where for _, where in stored} - {ir.FALSE} or {ir.FALSE}
    if len(conditions) > 1:
        problem = "The values of this Tuple are undef under different conditions."
        raise DefinitionError(definition.explain(problem, "Select them all on the same condition."))
    defined = index.all_of((*conditions, *(where for _, where in places)))
    safe_args = [ir.const(INT32, 0) if where is ir.FALSE else arg for arg, where in places]
    return safe_args, [value for value, _ in stored], defined


def _combined(node: Expr, children: list[_Partial]) -> _Partial:
    defined = index.all_of(where for _, where in children) if children else ir.FALSE
    if isinstance(node, Select) and children[0][1] is not ir.FALSE:
        (condition, decided), (a, where_a), (b, where_b) = children
        sides = (condition, where_a), (index.negate(condition), where_b)
        defined = index.all_of((decided, index.any_of(map(index.all_of, sides))))
        if ir.FALSE not in (where_a, where_b):
            return make(Select(condition, a, b)), defined
        return b if where_a is ir.FALSE else a, defined
    if defined is ir.FALSE:
        return Intrinsic(node.type, Op.UNDEF, ()), defined
    return resimplify(node, [value for value, _ in children]), defined
