"""Definitions that differ from others in what they read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pyhalide.graph.pipeline import Definition, Stage
from pyhalide.ir import Array, Call, Expr, Has, rebuild, transform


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


def redirect_reads(stage: Stage, arrays: Mapping[Array, Array]) -> Stage:
    """The stage and its specializations, reading each of `arrays` in place of its key."""

    def redirect(call: Call) -> Expr:
        return Call(arrays.get(call.array, call.array), call.coordinates, call.component)

    written = rewrite_reads(stage.written, redirect)

    def redirected(variant: Stage) -> Stage:
        is_factored = variant.definition is not variant.written
        definition = rewrite_reads(variant.definition, redirect) if is_factored else written
        entries = (
            replace(s, stage=s.stage and redirected(s.stage)) for s in variant.specializations
        )
        return Stage(written, definition, variant.schedule, tuple(entries))

    return redirected(stage)
