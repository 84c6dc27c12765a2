"""Atomic updates on a device, which has no locks: one instruction, or else compare-and-swap."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.codegen.c.source import unsigned
from pyhalide.codegen.c.survey import reads
from pyhalide.codegen.gpu import dialects
from pyhalide.codegen.gpu.expressions import Expressions
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import Expr, Load, Op, Stmt, Store

_INSTRUCTIONS: dict[object, str] = {  # on 32 bits
    ir.Add: "atomic_add",
    ir.Min: "atomic_min",
    ir.Max: "atomic_max",
    Op.BITWISE_AND: "atomic_and",
    Op.BITWISE_OR: "atomic_or",
    Op.BITWISE_XOR: "atomic_xor",
}


class Update(NamedTuple):
    """A store, and the conditions around it, outermost first."""

    conditions: tuple[Expr, ...]
    store: Store


def separate_updates(body: Stmt) -> list[Update] | None:
    """The stores of an Atomic, if each can be a step of its own. Those of a sum and a count can."""
    stmts = list(ir.substatements(body))
    if not all(isinstance(x, ir.Block | ir.IfThenElse | ir.LetStmt | Store) for x in stmts):
        return None
    updates = list(_updates(body, (), {}))
    memories = {update.store.memory for update in updates}
    for conditions, store in updates:
        read = {load for x in (*conditions, store) for one in memories for load in reads(x, one)}
        if not read <= {_own_cell(store)} or reads(store.mask, store.memory):
            return None
        is_overwrite = not read and not isinstance(store.value, ir.Const)
        if is_overwrite and len(updates) > 1:  # the components could come from different threads
            return None
    return updates


def _updates(body: Stmt, around: tuple[Expr, ...], lets: dict[ir.Var, Expr]) -> Iterator[Update]:
    for stmt in ir.statements(body):
        match stmt:
            case ir.LetStmt(var, value):
                lets[var] = ir.substitute(value, lets)
            case ir.IfThenElse(condition, then, otherwise):
                holds = ir.substitute(condition, lets)
                yield from _updates(then, (*around, holds), lets)
                yield from _updates(otherwise, (*around, ir.Not(holds)), lets)
            case Store():
                yield _unmasked(around, ir.substitute(stmt, lets))


def _own_cell(store: Store) -> Load:
    return Load(store.memory, store.index)


def _unmasked(conditions: tuple[Expr, ...], store: Store) -> Update:
    """A cell that is stored to is safe to read, and a masked read may give anything."""
    own = _own_cell(store)

    def unmask(node: Any) -> Any:
        return own if isinstance(node, Load) and node.replace(mask=ir.TRUE) is own else node

    return Update(tuple(ir.rewrite(x, unmask) for x in conditions), ir.rewrite(store, unmask))


def emit(values: Expressions, update: Update, space: str) -> None:
    """`space` is GLOBAL or SHARED. A condition on the cell itself is part of the step."""
    store, value = update.store, update.store.value
    with ExitStack() as scopes:
        for condition in (*update.conditions, store.mask):
            if reads(condition, store.memory):
                value = ir.Select(condition, value, _own_cell(store))
            else:
                scopes.enter_context(values.scope(f"if ({values.value(condition)})"))
        function = _INSTRUCTIONS.get(getattr(value, "op", type(value)))
        operands = [x for x in value.children if x is not _own_cell(store)]
        is_simple = len(operands) == 1 and not reads(operands[0], store.memory)
        if function and is_simple and value.type in (ir.INT32, ir.UINT32):
            cell = f"{values.symbols[store.memory]} + {values.value(store.index)}"
            values.body.line(f"{function}({cell}, {values.value(operands[0])});")
        else:
            _swap(values, store.replace(value=value), space)


def _swap(values: Expressions, store: Store, space: str) -> None:
    """A narrow cell is swapped along with the rest of its word. Every memory ends on a word."""
    type_, line = store.memory.type, values.body.line
    word, count = ("u64" if type_.bytes == 8 else "u32"), max(4 // type_.bytes, 1)
    if type_.bytes == 8:
        values.needs.add(dialects.WIDE_ATOMICS)
    at, pointer = values.value(store.index), f"volatile {space} {word} *"
    line(f"{pointer}cell = ({pointer}){values.symbols[store.memory]} + {at} / {count};")
    line(f"u32 shift = {at} % {count} * {8 * type_.bytes};")
    line(f"{word} seen = *cell;")
    with values.scope("for (;;)"):
        old = values.from_bits(type_, "seen >> shift") + " != 0" * type_.is_bool
        values.assume(_own_cell(store), values.body.let(scalar_name(type_), old))
        new = values.bits_of(type_, values.value(store.value))
        mask = f"({word})({scalar_name(unsigned(type_))})-1 << shift"
        line(f"{word} wanted = (seen & ~({mask})) | ({word}){new} << shift;")
        line(f"{word} found = swap_{word}(cell, seen, wanted);")
        line("if (found == seen) break;")
        line("seen = found;")
