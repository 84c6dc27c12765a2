"""How a loop joins the strip inside it: as a longer axis, or as a new one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import replace, resimplify
from pyhalide.analysis.strips import MOST_AXES, MOST_INNER_LANES, strip_nest
from pyhalide.ir import INDEX, Expr, For, Has, LoopKind, Stmt, Var

# With more lanes than this, a new axis that turns dense accesses into gathers is a loss.
_FEW_LANES = 16
# An innermost axis that is no longer than this does better as a loop around a long one.
_TINY = 4


def expressions(stmt: Stmt) -> Iterator[Expr]:
    """The whole expressions in a statement and those within it."""
    return (c for inner in ir.substatements(stmt) for c in inner.children if isinstance(c, Expr))


def inline_lets(body: Stmt) -> Stmt:
    """A Block without those of its lets that read no memory, which would hide strides."""
    values: dict[Var, Expr] = {}
    kept = []
    for stmt in ir.statements(body):
        stmt = replace(stmt, values)
        if isinstance(stmt, ir.LetStmt) and not stmt.value.has & Has.LOAD:
            values[stmt.var] = stmt.value
        else:
            kept.append(stmt)
    return ir.block(*kept)


def from_zero(loop: For) -> For:
    """The same loop with a counter that starts at 0. Its min reads no memory."""
    if loop.min is index.ZERO:
        return loop
    high = min(max(index.value_range(loop.extent)[1] - 1, 0), INDEX.max)
    var = Var(loop.var.name, INDEX, 0, high)
    body = replace(loop.body, {loop.var: index.add(loop.min, var)})
    return For(var, index.ZERO, loop.extent, loop.kind, body, loop.independent)


def collapsed(outer: For, inner: For) -> For | None:
    """One loop for `inner` within `outer`, if its body uses their counters only as n*outer + inner.

    It visits the points in the same order. The body of `outer` is ignored.
    """
    count = index.as_int(inner.extent)
    if count is None or count < 1 or inner.min.has & Has.LOAD:
        return None
    inner = from_zero(inner)
    if _has_choice_of(outer.var, inner):
        return None  # a shifted tail, and the commonest failure: it is quicker to see it here
    low, high = count * outer.var.low, count * outer.var.high + count - 1
    var = Var(inner.var.name, INDEX, max(low, INDEX.min), min(high, INDEX.max))
    offset = index.subtract(var, index.multiply(outer.var, count))
    body = _without(outer.var, inline_lets(inner.body), {inner.var: offset})
    if body is None:
        return None
    first, extent = index.multiply(outer.min, count), index.multiply(outer.extent, count)
    if outer.kind is inner.kind is LoopKind.STRIP:
        return For(var, first, extent, LoopKind.STRIP, body, independent=True)
    return For(var, first, extent, LoopKind.SERIAL, body, outer.independent and inner.independent)


def _has_choice_of(var: Var, loop: For) -> bool:
    """Whether some min or max in the loop depends on `var` and not on its own counter."""

    def may_hold_one(node: Any) -> bool:
        return node.has & Has.CHOICE and (isinstance(node, Stmt) or var in node.vars)

    return any(
        type(node) in (ir.Min, ir.Max) and loop.var not in node.vars
        for node in ir.postorder(loop.body, enter=may_hold_one)
    )


class _Remains(Exception):
    """A Var does not cancel out."""


def _without(var: Var, body: Stmt, values: dict[Var, Expr]) -> Stmt | None:
    """`replace(body, values)`, if `var` cancels out of it. It gives up at the first bad address."""

    def build(node: Any, children: list[Any]) -> Any:
        if type(node) is ir.Load and var in children[0].vars:
            raise _Remains
        if type(node) is ir.Sum or isinstance(node, Stmt) or any(var in c.vars for c in children):
            return resimplify(node, children)
        return ir.rebuild(node, children)  # it is only renamed, so it is as simple as it was

    try:
        body = ir.substitute(body, values, build)
    except _Remains:
        return None
    return None if any(var in expr.vars for expr in expressions(body)) else body


def most_lanes(nest: list[For]) -> int:
    """The most iterations that a nest can have."""
    lanes = 1
    for axis in nest:
        lanes *= max(index.value_range(axis.extent)[1], 1)
    return lanes


def around(nest: list[For], body: Stmt) -> Stmt:
    """The loops of `nest`, with another body."""
    for loop in reversed(nest):
        body = loop.with_children([loop.min, loop.extent, body])
    return body


def lengthened(axis: For, nest: list[For]) -> Stmt | None:
    """The strip `nest`, with the STRIP loop `axis` collapsed into one of its own."""
    bounds = [bound for loop in nest for bound in (loop.min, loop.extent)]
    if any(bound.has & Has.LOAD for bound in (*bounds, axis.min, axis.extent)):
        return None
    for depth in reversed(range(len(nest))):
        outside = bounds[: 2 * depth]
        if all(axis.var not in b.vars for b in outside) and (one := collapsed(axis, nest[depth])):
            return around(nest[:depth], one)
    return None


def joined(axis: For, body: Stmt) -> Stmt | None:
    """The STRIP loop `axis` around a strip or straight-line code, if that is a gain."""
    nest = strip_nest(body)
    if longer := lengthened(axis, nest):
        return longer
    lanes = most_lanes(nest)
    if len(nest) >= MOST_AXES or lanes > MOST_INNER_LANES:
        return None
    if lanes > _FEW_LANES and _adds_gathers(nest, axis.var):
        return None
    if nest and lanes <= _TINY and most_lanes([axis]) > _FEW_LANES:
        return around(nest, _holding(axis, nest[-1].body))
    return _holding(axis, body)


def with_either_inside(axis: For, strip: For) -> Stmt | None:
    """Both orders of two loops, for when the inner one may turn out to be a few colour channels."""
    is_given = isinstance(strip.extent, Var)  # by the caller, and not by a split or a stencil
    if not is_given or axis.var in strip.min.vars | strip.extent.vars or strip.min.has & Has.LOAD:
        return None
    swapped = ir.instantiate(around([strip], _holding(axis, strip.body)), {})
    return ir.IfThenElse(index.less_equal(strip.extent, _TINY), swapped, _holding(axis, strip))


def _holding(axis: For, body: Stmt) -> For:
    return For(axis.var, axis.min, axis.extent, axis.kind, body, independent=True)


def _adds_gathers(nest: list[For], var: Var) -> bool:
    """Whether an access that is linear in the axes of a strip is not so in `var`."""
    accesses = (
        node for node in ir.postorder(nest[-1].body) if isinstance(node, ir.Load | ir.Store)
    )
    return any(
        index.stride_in(access.index, var) is None
        and all(index.stride_in(access.index, axis.var) is not None for axis in nest)
        for access in accesses
    )
