"""Evaluates the parts of a pipeline that depend only on Params and shapes, without lowering it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pyhalide.errors import RunError
from pyhalide.graph import Arguments
from pyhalide.ir import (
    INDEX,
    INT32,
    Array,
    Const,
    Expr,
    Has,
    Query,
    Shape,
    Var,
    rebuild,
    rewrite,
    transform,
)


def shape_of(arguments: Arguments, array: Array, field: str, dimension: int) -> int:
    """The min, extent or stride of an input, or of the region requested of an output."""
    if field != "stride" and (request := arguments.requests.get(array)):
        return (request.mins if field == "min" else request.extents)[dimension]
    if array not in arguments.views:
        raise RunError(
            f"The sizes in this pipeline depend on the {field} of {array} in dimension "
            f"{dimension}, so {array} needs a buffer before they can be inferred."
        )
    data, mins = arguments.views[array][0]
    if field == "stride":
        return data.strides[dimension] // data.itemsize
    return (mins if field == "min" else data.shape)[dimension]


def evaluate_size(
    expr: Expr, arguments: Arguments, assumed: Mapping[Shape, int] | None = None
) -> int:
    """The value of an integer expression of Params and Shapes, some of which may be `assumed`."""

    def fill_in(node: Expr) -> Expr:
        if not isinstance(node, Shape):
            return node
        if assumed and node in assumed:
            return Const(INT32, assumed[node])
        return Const(INT32, shape_of(arguments, node.array, node.field, node.dimension))

    expr = rewrite(expr, fill_in)
    return int(expr.value if isinstance(expr, Const) else _number(expr, arguments.params))


def with_answers(
    exprs: Sequence[Expr], values: Mapping[Var, Any], arguments: Arguments
) -> list[Expr]:
    """The expressions with each Query asked once, given the `values` of their Vars."""

    def ask(node: Expr, children: list[Expr]) -> Any:
        if not isinstance(node, Query):
            return rebuild(node, children)
        return Const(INDEX, node.action(arguments, *(_number(arg, values) for arg in children)))

    answered: dict[Expr, Expr] = {}
    return [transform(expr, ask, lambda node: node.has & Has.QUERY, answered) for expr in exprs]


def _number(expr: Expr, values: Mapping[Var, Any]) -> float:
    from pyhalide.reference import evaluate

    value = evaluate(expr, values)
    if not isinstance(value, int | float):
        raise RunError(f"A size in this pipeline overflows, or has no defined value: {expr!r}.")
    return value
