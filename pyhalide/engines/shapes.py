"""Evaluates the parts of a pipeline that depend only on Params and shapes, without lowering it."""

from __future__ import annotations

from collections.abc import Mapping

from pyhalide.errors import RunError
from pyhalide.graph import Arguments
from pyhalide.ir import INT32, Array, Const, Expr, Node, Shape, rewrite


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

    def fill_in(node: Node) -> Node:
        if not isinstance(node, Shape):
            return node
        if assumed and node in assumed:
            return Const(INT32, assumed[node])
        return Const(INT32, shape_of(arguments, node.array, node.field, node.dimension))

    expr = rewrite(expr, fill_in)
    if isinstance(expr, Const):
        return int(expr.value)
    from pyhalide.reference import evaluate

    value = evaluate(expr, arguments.params)
    if not isinstance(value, int):
        raise RunError(f"A size in this pipeline overflows, or has no defined value: {expr!r}.")
    return value
