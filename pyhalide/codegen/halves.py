"""Floats of 16 bits, which the fast engines can only move. They move them as their bits."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyhalide import ir
from pyhalide.codegen.types import not_emulated
from pyhalide.ir import UINT16, Expr, Memory, Stmt, Type, Var

Symbol = Var | Memory

_MOVES = (
    *(ir.Load, ir.Select, ir.Broadcast, ir.Shuffle),
    *(ir.Store, ir.LetStmt, ir.Evaluate, ir.Prefetch),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Bits(Memory):
    halves: Memory


def bits_of(type_: Type, value: float) -> int:
    """Of the half nearest to `value`."""
    rounded = type_.round(value)
    if type_.code is ir.TypeCode.BFLOAT:
        return int.from_bytes(struct.pack("<f", rounded)[2:], "little")
    return int.from_bytes(struct.pack("<e", rounded), "little")


def as_bits(body: Stmt, arguments: Sequence[Symbol]) -> tuple[Stmt, Sequence[Symbol]]:
    """The same code over the same Slots, with uint16 in the place of each half."""
    declared = (stmt.memory for stmt in ir.find(body, ir.Allocate, ir.Has.ALLOCATION))
    twins = {x: _twin(x) for x in (*arguments, *declared) if x.type.is_half}
    if not (twins or body.has & ir.Has.HALF):
        return body, arguments
    twins |= {x.var: _twin(x.var) for x in ir.find(body, ir.LetStmt) if x.var.type.is_half}

    def convert(node: Any, children: list[Any]) -> Any:
        if isinstance(node, Var):
            return twins.get(node, node)
        if isinstance(node, ir.Const) and node.type.is_half:
            return ir.Const(UINT16, bits_of(node.type, node.value))
        if isinstance(node, ir.Reinterpret) and node.type.bits == 16:
            type_ = UINT16.with_lanes(node.type.lanes) if node.type.is_half else node.type
            return children[0] if children[0].type is type_ else ir.Reinterpret(type_, *children)
        if not isinstance(node, _MOVES):
            for part in (node, *node.children):
                if isinstance(part, Expr) and part.type.is_half:
                    raise not_emulated(part.type)
        node = ir.rebuild(node, children)
        if node.fields and isinstance(symbol := node.fields[0], Symbol) and symbol in twins:
            return type(node)(twins[symbol], *node.fields[1:])
        return node

    return ir.transform(body, convert), [twins.get(symbol, symbol) for symbol in arguments]


def original(memory: Memory) -> Memory:
    """What a Memory of `as_bits`'s code stands for."""
    return memory.halves if isinstance(memory, _Bits) else memory


def _twin(symbol: Symbol) -> Symbol:
    if isinstance(symbol, Memory):
        return _Bits(symbol.name, UINT16, symbol.array, halves=symbol)
    return Var(symbol.name, UINT16.with_lanes(symbol.type.lanes))
