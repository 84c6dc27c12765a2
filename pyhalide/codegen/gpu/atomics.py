"""Atomic updates on a device, which has no locks: one instruction, or else compare-and-swap."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.codegen.c.source import unsigned
from pyhalide.codegen.c.survey import reads
from pyhalide.codegen.gpu import dialects
from pyhalide.codegen.gpu.expressions import Expressions
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import Expr, Load, Stmt, Store


def separate_updates(body: Stmt) -> list[Store] | None:
    """The stores of an Atomic, if each can be a step of its own. Those of a sum and a count can."""
    lets: dict[ir.Var, Expr] = {}
    stores = []
    for stmt in ir.statements(body):
        stmt = ir.substitute(stmt, lets)
        if isinstance(stmt, ir.LetStmt):
            lets[stmt.var] = stmt.value
        elif isinstance(stmt, Store):
            stores.append(stmt)
        else:
            return None
    for store in stores:
        read = {load for other in stores for load in reads(store, other.memory)}
        if not read <= _own_cell(store) or reads(store.mask, store.memory):
            return None
        if not read and len(stores) > 1:  # the components could come from different threads
            return None
    return stores


def _own_cell(store: Store) -> set[Load]:
    return {Load(store.memory, store.index, mask) for mask in (ir.TRUE, store.mask)}


def update(values: Expressions, store: Store, space: str) -> None:
    """`space` is GLOBAL or SHARED."""
    with values.scope(f"if ({values.value(store.mask)})"):
        value = store.value
        function = values.dialect.atomics.get(getattr(value, "op", type(value)))
        operands = [x for x in value.children if x not in _own_cell(store)]
        is_simple = len(operands) == 1 and not reads(operands[0], store.memory)
        if function and is_simple and value.type in (ir.INT32, ir.UINT32):
            cell = f"{values.symbols[store.memory]} + {values.value(store.index)}"
            values.body.line(f"{function}({cell}, {values.value(operands[0])});")
        else:
            _swap(values, store, space)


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
        for read in _own_cell(store):
            values.assume(read, values.body.let(scalar_name(type_), old))
        new = values.bits_of(type_, values.value(store.value))
        mask = f"({word})({scalar_name(unsigned(type_))})-1 << shift"
        line(f"{word} wanted = (seen & ~({mask})) | ({word}){new} << shift;")
        line(f"{word} found = swap_{word}(cell, seen, wanted);")
        line("if (found == seen) break;")
        line("seen = found;")
