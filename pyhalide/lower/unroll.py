"""Unrolling. Expects constant extents on unrolled loops; leaves no unrolled loop."""

from __future__ import annotations

from pyhalide.analysis import index
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import (
    For,
    Has,
    LoopKind,
    Node,
    Stmt,
    block,
    find,
    instantiate,
    postorder,
    rewrite,
)

_SHORT, _MOST_NODES = 8, 320  # iterations, and what they may add up to
_TOO_SLOW_TO_GAIN = Has.INVOKE | Has.ASSERTION | Has.ATOMIC | Has.PROBE


def unroll_loops(program: Stmt) -> Stmt:
    result: Stmt = rewrite(program, _unroll, only_where=Has.UNROLLED_LOOP)
    return result


def unroll_short_loops(program: Stmt) -> Stmt:
    """Unrolls small serial loops too, such as a stencil's RDom, so that their indices fold."""

    def rule(stmt: Node) -> Node:
        return unrolled(stmt) if isinstance(stmt, For) and _is_small(stmt) else stmt

    result: Stmt = rewrite(program, rule, only_where=Has.LOOP)
    return result


def _is_small(loop: For) -> bool:
    count = index.as_int(loop.extent) or 0
    if loop.kind is not LoopKind.SERIAL or not 0 < count <= _SHORT:
        return False
    inner = find(loop.body, For, Has.LOOP)
    if loop.body.has & _TOO_SLOW_TO_GAIN or any(x.kind is not LoopKind.VECTORIZED for x in inner):
        return False
    work = postorder(loop.body, enter=lambda node: isinstance(node, Stmt) or node.has & Has.LOAD)
    return count * sum(1 for _ in work) <= _MOST_NODES


def _unroll(node: Node) -> Node:
    return unrolled(node) if isinstance(node, For) and node.kind is LoopKind.UNROLLED else node


def unrolled(loop: For) -> Stmt:
    """Each copy gets fresh binders: a symbol is bound in exactly one place."""
    counts = (index.add(loop.min, n) for n in range(loop.count))
    return block(*(instantiate(loop.body, {loop.var: at}, resimplify) for at in counts))
