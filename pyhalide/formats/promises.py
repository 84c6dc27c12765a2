"""Clamps what a file only promises to be in range, since memory safety would rest on its word."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from typing import Any

from pyhalide import graph, ir


def with_clamps(definition: graph.Definition, doubted: Container[ir.Expr]) -> graph.Definition:
    """The `doubted` promises stay, where they decide nothing, so that a check can test them.

    A predicate gets the plain value, outside its reads: rfactor guards a tail by testing whether
    the promise holds.
    """
    if not any(map(_has_promise, definition.expressions)):
        return definition

    def clamp(node: ir.Expr, children: list[ir.Expr]) -> Any:
        rebuilt = ir.rebuild(node, children)
        if not _is_promise(node):
            return rebuilt
        value, low, high = children
        safe = value if value.type.is_bool else ir.Max(ir.Min(value, high), low)
        return ir.Select(ir.EQ(rebuilt, value), safe, safe) if node in doubted else safe

    def clamped(root: ir.Expr) -> Any:
        return ir.transform(root, clamp, _has_promise)

    def plain(node: ir.Expr, children: list[ir.Expr]) -> Any:
        return children[0] if _is_promise(node) else ir.rebuild(node, children)

    test = ir.transform(definition.predicate, plain, lambda node: not isinstance(node, ir.Call))
    return replace(
        definition,
        args=tuple(map(clamped, definition.args)),
        values=tuple(map(clamped, definition.values)),
        predicate=clamped(test),
    )


def _has_promise(node: ir.Node) -> bool:
    return bool(node.has & ir.Has.PROMISE)


def _is_promise(node: ir.Expr) -> bool:
    return isinstance(node, ir.Intrinsic) and node.op is ir.Op.UNSAFE_PROMISE_CLAMPED
