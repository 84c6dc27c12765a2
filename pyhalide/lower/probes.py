"""Tells the profiler which Func each thread is computing. Expects ProducerConsumer statements."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.ir import Array, Probe, Stmt


def inject_probes(program: Stmt) -> Stmt:
    """Outside all loops the clock is read. In one that would cost too much, so it is sampled."""
    producers = [stmt for stmt in ir.substatements(program) if type(stmt) is ir.ProducerConsumer]
    ranks: dict[Array | None, int] = {stmt.array: rank for rank, stmt in enumerate(producers)}

    def probed(stmt: Stmt, current: Array | None, is_exact: bool) -> Stmt:
        if isinstance(stmt, ir.ProducerConsumer):
            enter, leave = (Probe(at, ranks.get(at, 0), is_exact) for at in (stmt.array, current))
            return stmt.replace(
                body=ir.block(enter, probed(stmt.body, stmt.array, is_exact), leave)
            )
        is_exact = is_exact and not isinstance(stmt, ir.For)
        children = [
            probed(child, current, is_exact) if isinstance(child, Stmt) else child
            for child in stmt.children
        ]
        rebuilt: Stmt = ir.rebuild(stmt, children)
        return rebuilt

    return probed(program, None, is_exact=True)
