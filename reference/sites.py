"""Which Func, and which line of the user's program, a statement speaks for."""

from __future__ import annotations

from pyhalide import ir


def stores_in(root: ir.Stmt) -> list[ir.Stmt]:
    stmts = ir.substatements(root)
    return [s for s in stmts if isinstance(s, (ir.Provide, ir.Store)) or _filled_by(s)]


def _filled_by(stmt: ir.Stmt) -> ir.Array | None:
    """What an Invoke stores to; the last, if there are several."""
    for arg in reversed(stmt.args) if isinstance(stmt, ir.Invoke) else ():
        if isinstance(arg, (ir.Crop, ir.Span)) and arg.writes:
            return arg.array if isinstance(arg, ir.Crop) else arg.memory.array
    return None


def name_of(memory: ir.Memory) -> str:
    return (memory.array or memory).name


def site_of(stmt: ir.Stmt) -> tuple[str, ir.Location]:
    """The Func that a statement acts on, and the user's line for it."""
    match stmt:
        case ir.Provide(array, location=location):
            return array.name, location
        case ir.Realize(array) | ir.ProducerConsumer(array):
            return array.name, array.location
        case ir.Store(memory) | ir.Allocate(memory) | ir.Free(memory):
            return name_of(memory), memory.array.location if memory.array else ir.NOWHERE
    filled = _filled_by(stmt)
    return (filled.name, filled.location) if filled else ("", ir.NOWHERE)
