"""Runs a GPU schedule with no GPU: blocks as a parallel loop, and threads one after another."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.ir import For, Has, LoopKind, Stmt
from pyhalide.lower.gpu.kernels import form_kernels


def gpu_loops_on_cpu(program: Stmt) -> Stmt:
    """Expects flat storage."""
    form_kernels(program)  # only to refuse what is too large for any GPU, where it is being written

    def convert(node: Any, children: list[Any]) -> Any:
        node = resimplify(node, children)
        if not (isinstance(node, For) and node.kind.is_on_gpu):
            return node
        is_block = node.kind is LoopKind.GPU_BLOCK
        return make(node.replace(kind=LoopKind.PARALLEL if is_block else LoopKind.SERIAL))

    converted: Stmt = ir.transform(program, convert, lambda node: node.has & Has.GPU_LOOP)
    return converted
