"""Runs a GPU schedule with no GPU: blocks as a parallel loop, and threads one after another."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.ir import For, Has, LoopKind, Stmt
from pyhalide.lower.expand import expand_composites
from pyhalide.lower.flatten import flatten_storage
from pyhalide.lower.gpu.kernels import form_kernels
from pyhalide.lower.lifetimes import free_early, remove_dead_allocations


def gpu_loops_on_cpu(program: ir.Program) -> Stmt:
    """A schedule that is too large for any GPU is refused here too, where it is being written."""
    if not program.body.has & Has.GPU_LOOP:
        return program.body
    form_kernels(free_early(remove_dead_allocations(expand_composites(flatten_storage(program)))))

    def convert(node: Any, children: list[Any]) -> Any:
        node = resimplify(node, children)
        if not (isinstance(node, For) and node.kind.is_on_gpu):
            return node
        is_block = node.kind is LoopKind.GPU_BLOCK
        return make(node.replace(kind=LoopKind.PARALLEL if is_block else LoopKind.SERIAL))

    converted: Stmt = ir.transform(program.body, convert, lambda node: node.has & Has.GPU_LOOP)
    return converted
