"""Storage flattening. Leaves no Reserve, Realize, ProducerConsumer, Provide, Call or Crop.

Tuples are split into one Memory a component, and coordinates become offsets.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.simplify import replace, resimplify
from pyhalide.ir import Array, Expr, Has, Memory, Stmt, Var
from pyhalide.lower.declarations import storage_message
from pyhalide.lower.interface import memory_for

_SHORT_LOOP = 1 << 14


@dataclass(frozen=True)
class _Layout:
    memory: Memory
    mins: Sequence[Expr]
    strides: Sequence[Expr]
    folds: Sequence[Expr | None]
    start: Expr = index.ZERO

    def offset(self, coordinates: Sequence[Expr]) -> Expr:
        total = linear(self.start)
        for at, low, stride, fold in zip(
            coordinates, self.mins, self.strides, self.folds, strict=True
        ):
            slot = difference(at, low) if fold is None else linear(index.modulo(at, fold))
            total = total.plus(_scaled(slot, stride))
        return _unfused(total).expr()


def _unfused(total: Linear) -> Linear:
    """n % c + c*(n / c) is n, so a fused loop runs densely over rows that are packed."""
    for atom in list(total.terms):
        if isinstance(atom, ir.Mod) and (period := index.as_int(atom.b)) and atom in total.terms:
            rows, k = index.divide(atom.a, period), total.terms[atom]
            if total.terms.get(rows) == k * period:
                total = total.without(atom).without(rows).plus(linear(atom.a), k)
    return total


def _layout(memory: Memory, realize: ir.Realize, start: Expr) -> _Layout:
    strides, stride = [index.ONE] * len(realize.order), index.ONE
    for dimension in realize.order:
        strides[dimension], stride = stride, index.multiply(stride, realize.slots[dimension])
    sides = zip(realize.slots, realize.folded, strict=True)
    folds = [slots if is_folded else None for slots, is_folded in sides]
    return _Layout(memory, realize.mins, strides, folds, start)


def _scaled(slot: Linear, stride: Expr) -> Linear:
    """slot * stride, multiplied out so that neighbours and unrolled copies share a base."""
    if isinstance(stride, ir.Const):
        return slot.times(stride.value)
    near: dict[Expr, int] = {
        a: k for a, k in slot.terms.items() if isinstance(a, Var) and a.high - a.low < _SHORT_LOOP
    }
    total = linear(stride).times(slot.constant)
    for part in (
        Linear(slot.terms, 0).plus(Linear(near, 0), -1),
        *(Linear({a: k}, 0) for a, k in near.items()),
    ):
        total = total.plus(linear(index.multiply(part.expr(), stride)))
    return total


def flatten_storage(program: ir.Program) -> Stmt:
    """Uses what the program asserts of its buffers' layouts, such as a stride of 1."""
    top = ir.statements(program.body)
    asserted = [stmt.condition for stmt in top if isinstance(stmt, ir.AssertStmt)]
    known = _constants(asserted)
    layouts: dict[Array, list[_Layout]] = {}
    for buffer in program.buffers:
        mins, strides = (
            [known.get(var, var) for var in side] for side in (buffer.mins, buffer.strides)
        )
        layouts.setdefault(buffer.array, []).append(
            _Layout(buffer.memory, mins, strides, [None] * len(mins))
        )
    flattener = _Flattener(layouts)
    return flattener.stmt(
        ir.block(
            *(stmt if isinstance(stmt, ir.AssertStmt) else replace(stmt, known) for stmt in top)
        )
    )


def _constants(facts: Iterable[Expr]) -> dict[Var, Expr]:
    equations = (fact for fact in facts if isinstance(fact, ir.EQ) and fact.a.type is ir.INDEX)
    return {c.a: c.b for c in equations if isinstance(c.a, Var) and isinstance(c.b, ir.Const)}


class _Flattener:
    def __init__(self, layouts: dict[Array, list[_Layout]]) -> None:
        self.layouts = layouts
        self.reserved: dict[Array, list[Memory]] = {}
        self.flat: dict[Expr, Expr] = {}

    def expr(self, root: Expr) -> Expr:
        def load(node: Expr, children: list[Expr]) -> Any:
            if not isinstance(node, (ir.Call, ir.Crop)):
                return resimplify(node, children)
            layout = self.layouts[node.array][node.component]
            if isinstance(node, ir.Crop):
                box = node.mins, node.extents, tuple(layout.strides)
                return ir.Span(layout.memory, layout.offset(node.mins), *box, node.writes)
            return ir.Load(layout.memory, layout.offset(children[:-1]), children[-1])

        flat: Expr = ir.transform(root, load, lambda node: node.has & Has.CALL, self.flat)
        return flat

    def stmt(self, root: Stmt) -> Stmt:
        flat: list[Stmt] = []
        frees: list[Stmt] = []
        for stmt in ir.statements(root):
            match stmt:
                case ir.Realize() | ir.Reserve():
                    allocations = self.allocations(stmt)
                    flat += allocations
                    frees += (ir.Free(one.memory) for one in allocations)
                case ir.ProducerConsumer(body=body):
                    flat.append(self.stmt(body))
                case ir.Provide():
                    flat += self.stores(stmt)
                case ir.IfThenElse(condition, then, otherwise):
                    # A branch for a stride of 1 is there so that its offsets can say so.
                    then = replace(self.stmt(then), _constants(index.conjuncts(condition)))
                    flat.append(
                        resimplify(stmt, [self.expr(condition), then, self.stmt(otherwise)])
                    )
                case _:
                    children = [
                        self.stmt(c) if isinstance(c, Stmt) else self.expr(c) for c in stmt.children
                    ]
                    flat.append(resimplify(stmt, children))
        return ir.block(*flat, *reversed(frees))

    def allocations(self, stmt: ir.Realize | ir.Reserve) -> list[ir.Allocate]:
        array, size = stmt.array, reduce(index.multiply, stmt.slots, index.ONE)
        reserved = self.reserved.get(array)
        memories = reserved or [memory_for(array, n) for n in range(len(array.types))]
        if isinstance(stmt, ir.Reserve):
            self.reserved[array], size = memories, index.multiply(size, stmt.turns)
        else:
            start = index.multiply(size, stmt.turn)
            self.layouts[array] = [_layout(memory, stmt, start) for memory in memories]
        if reserved:
            return []
        problem = "Out of memory: could not allocate {3} bytes for {1}."
        message, box = storage_message(stmt, problem, "Compute it further in, or ask for less.")
        return [ir.Allocate(memory, size, message, box, stmt.memory_type) for memory in memories]

    def stores(self, provide: ir.Provide) -> list[Stmt]:
        site = [self.expr(coordinate) for coordinate in provide.coordinates]
        pairs = zip(self.layouts[provide.array], map(self.expr, provide.values), strict=True)
        stored = [(layout, value) for layout, value in pairs if not value.has & Has.UNDEF]
        mask = self.expr(provide.mask)
        written = {layout.memory for layout, _ in stored[:-1]}
        lets: dict[Expr, ir.LetStmt] = {}

        def before_any_store(value: Expr) -> Expr:
            """A Tuple is updated all at once, and its values mostly share their work."""
            if not written or not value.has & Has.LOAD:
                return value
            return lets.setdefault(
                value, ir.LetStmt(Var(f"{provide.array.name}.value", value.type), value)
            ).var

        site = [before_any_store(coordinate) for coordinate in site]
        stores = [
            ir.Store(
                layout.memory, layout.offset(site), before_any_store(value), before_any_store(mask)
            )
            for layout, value in stored
        ]
        return [*lets.values(), *stores]
