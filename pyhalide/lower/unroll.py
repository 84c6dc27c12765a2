"""Unrolling. Expects constant extents on unrolled loops; leaves no unrolled loop."""

from __future__ import annotations

from pyhalide.analysis import index
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import Const, For, Has, LoopKind, Node, Stmt, block, instantiate, rewrite


def unroll_loops(program: Stmt) -> Stmt:
    result: Stmt = rewrite(program, _unroll, only_where=Has.UNROLLED_LOOP)
    return result


def _unroll(node: Node) -> Node:
    match node:
        case For(var, start, Const(value=extent), LoopKind.UNROLLED, body):
            # Each copy gets fresh binders: a symbol is bound in exactly one place.
            copies = (
                instantiate(body, {var: index.add(start, i)}, resimplify) for i in range(extent)
            )
            return block(*copies)
    return node
