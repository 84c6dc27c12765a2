"""Storage flattening. Leaves no Realize, ProducerConsumer, Provide or Call: Tuples are split into
one Memory a component, and coordinates become offsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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

    def offset(self, coordinates: Sequence[Expr]) -> Expr:
        total = linear(0)
        for at, low, stride, fold in zip(
            coordinates, self.mins, self.strides, self.folds, strict=True
        ):
            slot = difference(at, low) if fold is None else linear(index.modulo(at, fold))
            total = total.plus(_scaled(slot, stride))
        return total.expr()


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
    known = {
        c.a: c.b
        for c in asserted
        if isinstance(c, ir.EQ) and isinstance(c.a, Var) and isinstance(c.b, ir.Const)
    }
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


class _Flattener:
    def __init__(self, layouts: dict[Array, list[_Layout]]) -> None:
        self.layouts = layouts
        self.flat: dict[Expr, Expr] = {}

    def expr(self, root: Expr) -> Expr:
        def load(node: Expr, children: list[Expr]) -> Any:
            if not isinstance(node, ir.Call):
                return resimplify(node, children)
            layout = self.layouts[node.array][node.component]
            return ir.Load(layout.memory, layout.offset(children[:-1]), children[-1])

        flat: Expr = ir.transform(root, load, lambda node: node.has & Has.CALL, self.flat)
        return flat

    def stmt(self, root: Stmt) -> Stmt:
        flat: list[Stmt] = []
        frees: list[Stmt] = []
        for stmt in ir.statements(root):
            match stmt:
                case ir.Realize():
                    allocations = list(self.allocations(stmt))
                    flat += allocations
                    frees += (ir.Free(one.memory) for one in allocations)
                case ir.ProducerConsumer(body=body):
                    flat.append(self.stmt(body))
                case ir.Provide():
                    flat += self.stores(stmt)
                case _:
                    children = [
                        self.stmt(c) if isinstance(c, Stmt) else self.expr(c) for c in stmt.children
                    ]
                    flat.append(resimplify(stmt, children))
        return ir.block(*flat, *reversed(frees))

    def allocations(self, realize: ir.Realize) -> Iterator[ir.Allocate]:
        array, size = realize.array, index.ONE
        strides = [size] * array.dimensions
        for dimension in realize.order:
            strides[dimension] = size
            size = index.multiply(size, realize.slots[dimension])
        folds = [
            slots if folded else None
            for slots, folded in zip(realize.slots, realize.folded, strict=True)
        ]
        layouts = [
            _Layout(memory_for(array, n), realize.mins, strides, folds)
            for n in range(len(array.types))
        ]
        self.layouts[array] = layouts
        problem = "Out of memory: could not allocate {3} bytes for {1}."
        message, box = storage_message(realize, problem, "Compute it further in, or ask for less.")
        return (ir.Allocate(layout.memory, size, message, box) for layout in layouts)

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
