"""Unrolling. Expects constant extents on unrolled loops; leaves no unrolled loop."""

from __future__ import annotations

from pyhalide.analysis import index
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import Const, For, Has, LoopKind, Node, Stmt, block, instantiate, rewrite


def unroll_loops(program: Stmt) -> Stmt:
    result: Stmt = rewrite(program, _unroll, only_where=Has.UNROLLED_LOOP)
    return result


def _unroll(node: Node) -> Node:
    return unrolled(node) if isinstance(node, For) and node.kind is LoopKind.UNROLLED else node


def unrolled(loop: For) -> Stmt:
    """Each copy gets fresh binders: a symbol is bound in exactly one place."""
    assert isinstance(loop.extent, Const)
    counts = (index.add(loop.min, n) for n in range(loop.extent.value))
    return block(*(instantiate(loop.body, {loop.var: at}, resimplify) for at in counts))
