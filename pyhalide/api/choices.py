"""Functions that pick one of their operands, and the markers that guide lowering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.arithmetic import describe
from pyhalide.api.context import refuse
from pyhalide.api.expr import Expr, ExprLike, node_of, wrap
from pyhalide.api.lists import items_of
from pyhalide.api.references import Tuple, components_of, is_tuple
from pyhalide.api.types import Type, value_type


def _extremum(kind: type[ir.Extremum], operands: Sequence[ExprLike]) -> Expr:
    if len(operands) < 2:
        raise ValueError(f"{kind.__name__.lower()}() must have at least 2 arguments")
    *others, result = map(node_of, operands)
    for node in reversed(others):
        result = arithmetic.binary(kind, node, result)
    return wrap(result, *operands)


def min(*args: ExprLike) -> Expr:
    """The least of the operands. A Python int counts as an int32 here."""
    return _extremum(ir.Min, args)


def max(*args: ExprLike) -> Expr:
    """The greatest of the operands. A Python int counts as an int32 here."""
    return _extremum(ir.Max, args)


def _limits(function: str, value: ir.Expr, low: ExprLike, high: ExprLike) -> list[ir.Expr]:
    return [
        arithmetic.lossless_cast(value.type, limit)
        or refuse(
            f"Type mismatch in call to {function}: {describe(value)}, but {describe(limit)}.",
            "Use an explicit cast.",
        )
        for limit in (node_of(low), node_of(high))
    ]


def clamp(value: ExprLike, low: ExprLike, high: ExprLike) -> Expr:
    """max(min(value, high), low), in the type of `value`."""
    node = node_of(value)
    least, most = _limits("clamp", node, low, high)
    clamped = arithmetic.binary(ir.Max, arithmetic.binary(ir.Min, node, most), least)
    return wrap(clamped, value, low, high)


def unsafe_promise_clamped(value: ExprLike, low: ExprLike, high: ExprLike) -> Expr:
    """`value`, which bounds inference takes to lie within the limits. Only the reference checks."""
    node = node_of(value)
    limits = _limits("unsafe_promise_clamped", node, low, high)
    return wrap(arithmetic.intrinsic(ir.Op.UNSAFE_PROMISE_CLAMPED, node, *limits), value, low, high)


def match_constants(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """A signed constant takes the other side's type, whether or not it fits."""
    if arithmetic.signed_constant(a) is not None:
        a = arithmetic.cast(b.type, a)
    if arithmetic.signed_constant(b) is not None:
        b = arithmetic.cast(a.type, b)
    return a, b


def _select_one(condition: ExprLike, if_true: ExprLike, if_false: ExprLike) -> Expr:
    test = node_of(condition)
    if arithmetic.signed_constant(test) is not None:
        test = arithmetic.cast(ir.BOOL, test)
    if not test.type.is_bool:
        refuse(
            f"The first argument to a select must be a boolean: {describe(test)}.",
            "Write a comparison.",
        )
    a, b = match_constants(node_of(if_true), node_of(if_false))
    if a.type is not b.type:
        refuse(
            "The second and third arguments to a select do not have a matching type: "
            f"{describe(a)} and {describe(b)}.",
            "Cast one of them.",
        )
    return wrap(ir.Select(test, a, b), condition, if_true, if_false)


def _columns(function: str, rows: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The first components of all the Tuples, then the second, and so on."""
    components = [components_of(row) for row in rows]
    if len(set(map(len, components))) > 1:
        refuse(
            f"{function}() on Tuples requires all Tuples to have identical sizes, but they have "
            f"{', '.join(str(len(row)) for row in components)} elements.",
            "Give each the same number of elements.",
        )
    return list(zip(*components, strict=True))


def select(*args: Any) -> Any:
    """select(condition, value, ..., otherwise): the value after the first condition that holds.

    Every value is evaluated. Values may be Tuples, and then so may conditions.
    """
    if len(args) < 3:
        raise ValueError("select() must have at least 3 arguments")
    if len(args) % 2 == 0:
        raise ValueError("select() must have an odd number of arguments")
    if len({is_tuple(condition) for condition in args[:-1:2]}) > 1:
        refuse(
            "select() on Tuples may not mix Expr and Tuple for the condition elements.",
            "Make every condition a Tuple, or none.",
        )
    result = args[-1]
    for at in reversed(range(0, len(args) - 1, 2)):
        condition, value = args[at : at + 2]
        if any(map(is_tuple, (condition, value, result))):
            if not is_tuple(condition):
                condition = (condition,) * len(components_of(value))
            rows = _columns("select", (condition, value, result))
            result = tuple(_select_one(*row) for row in rows)
        else:
            result = _select_one(condition, value, result)
    return result


def mux(index: ExprLike, values: Any) -> Any:
    """values[index], or the last of them if the index is out of range."""
    values = components_of(values) if is_tuple(values) else items_of(values)
    if not values:
        refuse("mux() requires a non-empty list of values.", "Give it at least one.")
    if any(map(is_tuple, values)):
        return Tuple([mux(index, column) for column in _columns("mux", values)])
    position, nodes = node_of(index), [node_of(value) for value in values]
    arithmetic.require_integers("mux", position)
    for node in nodes:
        if node.type is not nodes[0].type:
            refuse(
                "mux() requires all the values to have the same type, but "
                f"{describe(nodes[0])} and {describe(node)}.",
                "Cast them, constants too.",
            )
    if len(nodes) == 1:
        return wrap(nodes[0], *values)
    if position.type.is_bool:
        position = arithmetic.cast(ir.INT32, position)
    return wrap(ir.Intrinsic(nodes[0].type, ir.Op.MUX, (position, *nodes)), index, *values)


def likely(value: ExprLike) -> Expr:
    """`value`, marked as the side of a select, min or max that holds in a loop's interior."""
    return wrap(arithmetic.intrinsic(ir.Op.LIKELY, node_of(value)), value)


def likely_if_innermost(value: ExprLike) -> Expr:
    """The same as `likely`."""
    return likely(value)


def strict_float(value: ExprLike) -> Expr:
    """`value`, with each float operation rounded as written even where floats are relaxed.

    That then holds for the whole of a pipeline that uses it.
    """
    node = node_of(value)
    marked = arithmetic.intrinsic(ir.Op.STRICT_FLOAT, node) if _has_floats(node) else node
    return wrap(marked, value)


@ir.noted
def _has_floats(node: ir.Expr) -> bool:
    return node.type.is_float or any(map(_has_floats, node.children))


def memoize_tag(result: ExprLike, *args: ExprLike) -> Expr:
    """`result`. In the key of a memoized Func, `args` take the place of what it depends on."""
    nodes = map(node_of, (result, *args))
    return wrap(arithmetic.intrinsic(ir.Op.MEMOIZE_TAG, *nodes), result, *args)


def _simultaneous(function: str, values: Sequence[ExprLike]) -> Expr:
    values = components_of(values) if is_tuple(values) else items_of(values)
    if not values:
        refuse(f"{function}() requires a non-empty list of values.", "Give it at least one.")
    nodes = [node_of(value) for value in values]
    type_ = next((n.type for n in nodes if not isinstance(n, ir.Const)), nodes[0].type)
    operands = tuple(
        arithmetic.lossless_cast(type_, node)
        or refuse(
            f"{function}() requires all the values to have the type {type_}, but {describe(node)}.",
            "Cast them.",
        )
        for node in nodes
    )
    return wrap(ir.Intrinsic(type_, ir.Op.SCATTER_GATHER, operands), *values)


def scatter(values: Sequence[ExprLike]) -> Expr:
    """As an index on the left of an update: stores to each of these coordinates, in order."""
    return _simultaneous("scatter", values)


def gather(values: Sequence[ExprLike]) -> Expr:
    """One value for each store of a `scatter`. All are computed before any is stored."""
    return _simultaneous("gather", values)


def undef(type: Type) -> Expr:
    """No value: a store of anything that depends on it is skipped."""
    return wrap(ir.Intrinsic(value_type(type), ir.Op.UNDEF, ()))
