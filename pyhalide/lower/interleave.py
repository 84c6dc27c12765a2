"""Merges strided vector stores that together fill a run of cells into one dense store.

Unrolling the channels of an interleaved image, or the phases of an upsampling, makes such stores.
Each alone would be written a lane at a time. Expects vectorized code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.ir import TRUE, Const, Expr, Has, Memory, Ramp, Stmt, Store
from pyhalide.lower.vectorize_across import interleaved

_MOST_STORES = 16


def interleave_stores(program: Stmt) -> Stmt:
    def visit(node: Stmt, children: list[Any]) -> Stmt:
        node = ir.rebuild(node, children)
        return _merged(node.stmts) if isinstance(node, ir.Block) else node

    result: Stmt = ir.transform(program, visit, lambda node: isinstance(node, Stmt))
    return result


def _strided(stmt: Store) -> Ramp | None:
    """The index of a store that could be one of a group."""
    match stmt:
        case Store(index=Ramp(stride=Const(value=stride)) as at) if 2 <= stride <= _MOST_STORES:
            if stmt.mask is TRUE and at.type.is_index and not at.has & Has.LOAD:
                return at
    return None


def _interrupt(waiting: dict[Memory, dict[int, Ramp]], user: ir.Node) -> None:
    """Stores cannot be put off past anything else that uses their Memory."""
    if waiting:
        for node in ir.postorder(user, enter=lambda n: isinstance(n, Stmt) or n.has & Has.LOAD):
            if isinstance(node, (ir.Load, Store, ir.Free)):
                waiting.pop(node.memory, None)


def _merged(stmts: Sequence[Stmt]) -> Stmt:
    """A group's values are computed where they were, and stored where its last member was."""
    result = list(stmts)
    # For each Memory, the stores since it was last used otherwise: {position: index}.
    waiting: dict[Memory, dict[int, Ramp]] = {}
    values: dict[int, Expr] = {}
    for position, stmt in enumerate(stmts):
        if not (isinstance(stmt, Store) and (at := _strided(stmt))):
            _interrupt(waiting, stmt)
            continue
        _interrupt(waiting, stmt.value)
        values[position] = stmt.value
        group = waiting.get(stmt.memory, {}) | {position: at}
        order = _in_order(group)
        if order is None:
            group, order = {position: at}, [position]
        waiting[stmt.memory] = group
        if len(group) == index.as_int(at.stride):
            del waiting[stmt.memory]
            phases = [ir.Var("phase", stmt.value.type) for _ in order]
            for member, phase in zip(order, phases, strict=True):
                result[member] = ir.LetStmt(phase, values[member])
            whole = Ramp(group[order[0]].base, index.ONE, at.lanes * len(group))
            store = Store(stmt.memory, whole, interleaved(phases))
            result[position] = ir.block(result[position], store)
    return ir.block(*result)


def _in_order(group: dict[int, Ramp]) -> list[int] | None:
    """The positions by address, if the indices are different phases of one run."""
    first = next(iter(group.values()))
    by_phase: dict[int, int] = {}
    for position, at in group.items():
        phase = index.as_int(index.subtract(at.base, first.base))
        if phase is None or phase in by_phase or at.fields[1:] != first.fields[1:]:
            return None
        by_phase[phase] = position
    if max(by_phase) - min(by_phase) >= index.value_range(first.stride)[0]:
        return None
    return [by_phase[phase] for phase in sorted(by_phase)]
