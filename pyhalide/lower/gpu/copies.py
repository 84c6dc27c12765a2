"""Brings each memory to the host or the device before it is used there. Expects kernels."""

from __future__ import annotations

from collections.abc import Container

from pyhalide import ir
from pyhalide.ir import Expr, Has, Kernel, Memory, Stmt, Sync
from pyhalide.lower.gpu.hazards import Touched, memories_in


def insert_copies(program: ir.Program) -> Stmt:
    """The caller's buffers may come from a device, even if no kernel here uses them."""
    kernels = ir.find(program.body, Kernel, Has.KERNEL)
    movable = {memory for kernel in kernels for memory in memories_in(kernel)}
    movable |= {buffer.memory for buffer in program.buffers}
    return _synced(program.body, movable) if kernels else program.body


def _synced(stmt: Stmt, movable: Container[Memory]) -> Stmt:
    if isinstance(stmt, Kernel):
        return ir.block(*_syncs(stmt, movable, on_device=True, but=stmt.shared), stmt)
    if not stmt.has & Has.KERNEL:
        return ir.block(*_syncs(stmt, movable), stmt)
    own = (sync for x in stmt.children if isinstance(x, Expr) for sync in _syncs(x, movable))
    children = [_synced(x, movable) if isinstance(x, Stmt) else x for x in stmt.children]
    return ir.block(*own, ir.rebuild(stmt, children))


def _syncs(
    node: ir.Node, movable: Container[Memory], on_device: bool = False, but: Container[Memory] = ()
) -> list[Sync]:
    reads, writes = Touched.by(node)
    used = (x for x in memories_in(node) if x in reads | writes and x in movable and x not in but)
    return [Sync(memory, on_device, memory in writes) for memory in used]
