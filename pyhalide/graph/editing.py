"""Definitions that differ from others in what they read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyhalide.graph.pipeline import Definition
from pyhalide.ir import Call, Expr, Has, rebuild, transform


def rewrite_reads(definition: Definition, rule: Callable[[Call], Expr]) -> Definition:
    """Applies `rule` to each Call, once those in its coordinates are rewritten."""
    memo: dict[Any, Any] = {}

    def combine(node: Expr, children: list[Expr]) -> Expr:
        node = rebuild(node, children)
        return rule(node) if isinstance(node, Call) else node

    def rewritten(root: Expr) -> Expr:
        result: Expr = transform(root, combine, lambda node: node.has & Has.CALL, memo)
        return result

    return replace(
        definition,
        args=tuple(map(rewritten, definition.args)),
        values=tuple(map(rewritten, definition.values)),
        predicate=rewritten(definition.predicate),
    )
