"""Code for nests of STRIP loops around straight-line statements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from pyhalide import ir
from pyhalide.analysis.strips import MOST_AXES, MOST_INNER_LANES, is_straight
from pyhalide.codegen.types import scalar_name
from pyhalide.codegen.vm.code import (
    VECTOR_BYTES,
    Address,
    Instruction,
    Label,
    Register,
    Temporary,
    Vector,
    bits_name,
)
from pyhalide.codegen.vm.scalarize import is_vector
from pyhalide.codegen.vm.scalars import Scalars, as_slot, unsupported
from pyhalide.codegen.vm.strides import ONE, Axes
from pyhalide.codegen.vm.vectors import Vectors
from pyhalide.ir import TRUE, Expr, For, Has, Stmt, Store

N = TypeVar("N", Expr, Stmt)

_SURE_LANES = VECTOR_BYTES // 8  # that a register holds, whatever their type


def is_rectangular(nest: Sequence[For]) -> bool:
    """Whether the bounds of the inner loops can be worked out before the nest starts."""
    counters = {loop.var for loop in nest}
    bounds = [bound for loop in nest[1:] for bound in (loop.min, loop.extent)]
    return all(counters.isdisjoint(bound.vars) and not bound.has & Has.LOAD for bound in bounds)


def is_one_lane(body: Stmt) -> bool:
    """Whether statements are straight-line scalar code, which can be a lane of a strip."""
    return is_straight(body) and not any(map(is_vector, ir.substatements(body)))


def runs_as_lanes(nest: Sequence[For]) -> bool:
    """Whether all the loops of a STRIP nest can be axes of one strip."""
    widths = _widths(nest)
    return (
        len(widths) + 1 == len(nest) <= MOST_AXES
        and math.prod(widths) <= MOST_INNER_LANES
        and is_rectangular(nest)
        and is_one_lane(nest[-1].body)
    )


def _widths(nest: Sequence[For]) -> list[int]:
    extents = [loop.extent for loop in nest[:0:-1]]
    return [e.value for e in extents if isinstance(e, ir.Const) and e.value > 0]


@contextmanager
def lanes_of(scalars: Scalars, nest: Sequence[For]) -> Iterator[Vectors]:
    """Repeats the code that is made inside for each strip of a nest's iterations, in order."""
    builder, outer = scalars.builder, nest[0]
    axes, widths = Axes(tuple(loop.var for loop in reversed(nest))), _widths(nest)
    width = math.prod(widths)
    for loop in nest[1:]:
        scalars.bind(loop.var, scalars.value(loop.min))
    first = scalars.value(outer.min)
    if isinstance(outer.extent, ir.Const) and 0 < outer.extent.value * width <= _SURE_LANES:
        scalars.bind(outer.var, first)
        yield Vectors(scalars, axes, widths, builder.constant(outer.extent.value * width))
        return

    stop = builder.sum([(first, 1), (scalars.value(outer.extent), 1)])
    with builder.nested(is_loop=True) as body:
        counter, lanes = Register(body), Register(body)
        scalars.bind(outer.var, counter)
        vectors = Vectors(scalars, axes, widths, lanes)
        yield vectors
    step = VECTOR_BYTES // vectors.widest // width
    state = (counter, lanes, stop, builder.constant(step), builder.constant(width))
    top, after = Label(), Label()
    builder.emit("strip", *state, first, after)
    builder.place(top)
    builder.append(body)
    builder.emit("next_strip", *state, top)
    builder.place(after)


def emit_strip(scalars: Scalars, nest: Sequence[For]) -> None:
    """Makes the code of a nest that `runs_as_lanes`."""
    with lanes_of(scalars, nest) as vectors:
        _Body(vectors, nest[-1].body).emit()


class _Body:
    def __init__(self, vectors: Vectors, body: Stmt) -> None:
        self.vectors, self.scalars, self.builder = vectors, vectors.scalars, vectors.builder
        self.varies = vectors.axes.varies
        self.body = body
        nodes = vectors.survey(body)
        stored = {node.memory for node in nodes if type(node) is Store}
        self.updated = stored & {node.memory for node in nodes if type(node) is ir.Load}
        self.copies: list[tuple[Instruction, Instruction]] = []

    def emit(self) -> None:
        self.statements(self.body)
        # A value that is only stored is computed straight into its place. No lane reads what
        # another stores, and a kernel reads a lane before it writes it.
        for producer, copy in self.copies:
            _, target, value = copy.operands
            if isinstance(value, Temporary) and value.mentions == 2:
                producer.operands[1] = target
                self.builder.dropped.add(copy)

    def statements(self, body: Stmt) -> None:
        stmts = list(ir.statements(body))
        while stmts:
            self.scalars.forget_reads()
            if count := self.interleave(stmts):
                del stmts[:count]
            else:
                self.statement(stmts.pop(0))

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case ir.LetStmt(var, value):
                self.let(var, value)
            case ir.IfThenElse(condition, then, otherwise):
                self.branch(condition, then, otherwise)
            case Store(memory, index, value, mask) if mask is not TRUE and not self.varies(mask):
                self.branch(mask, Store(memory, index, value), ir.NOTHING)
            case Store(memory):
                self.store(stmt)
                if memory in self.updated:
                    self.vectors.forget_reads()
            case ir.AssertStmt():
                self.assertion(stmt)
            case ir.Probe():
                self.builder.probe(stmt)
            case _ if not isinstance(stmt, ir.Evaluate | ir.Prefetch):
                raise unsupported(stmt)

    def let(self, var: ir.Var, value: Expr) -> None:
        if not self.varies(value):
            self.scalars.bind(var, self.scalars.value(value))
            return
        lanes = self.vectors.value(value)
        if isinstance(lanes, Address) and self.updated:  # it must outlast a store to that memory
            lanes = self.vectors.produce(f"copy.{bits_name(var.type)}", var.type, lanes)
        self.vectors.bind(var, lanes)

    def branch(self, condition: Expr, then: Stmt, otherwise: Stmt) -> None:
        taken = ir.Var("taken", ir.BOOL)
        self.let(taken, condition)
        for side, mask, jump in (
            (then, taken, "jump_unless"),
            (otherwise, ir.Not(taken), "jump_if"),
        ):
            if self.varies(taken):
                self.statements(masked(side, mask))
            elif side is not ir.NOTHING:
                with self.builder.skipped(jump, self.scalars.value(taken)), self.vectors.branch():
                    self.statements(side)

    def assertion(self, stmt: ir.AssertStmt) -> None:
        """The first lane that fails reports its values."""
        builder, vectors = self.builder, self.vectors
        conditions, lane = vectors.value(stmt.condition), Register(builder.scope)
        with builder.skipped("find_false", lane, vectors.lanes, conditions), vectors.branch():
            reported = [Register(builder.scope) for _ in stmt.values]
            for register, value in zip(reported, stmt.values, strict=True):
                lanes = vectors.value(masked(as_slot(value), ir.Not(stmt.condition)))
                builder.emit("pick", register, lanes, lane)
            builder.emit("fail", *builder.site(stmt, reported))

    def store(self, store: Store) -> None:
        vectors, emit = self.vectors, self.builder.emit
        bits, lanes = bits_name(store.memory.type), vectors.lanes
        strides = vectors.regular(store)
        if strides is None:
            address, offsets = vectors.scattered(store.memory, store.index)
            operands = [vectors.value(store.value), vectors.value(offsets)]
            masks = [] if store.mask is TRUE else [vectors.value(store.mask)]
            name = f"scatter{'_if' * len(masks)}.{bits}.{scalar_name(offsets.type)}"
            emit(name, lanes, address, *operands, *masks)
            return
        address = self.scalars.address(store.memory, store.index)
        values, step = vectors.value(store.value), vectors.flat_stride(strides)
        if store.mask is not TRUE:
            emit(f"store_masked.{bits}", lanes, address, values, vectors.value(store.mask))
        elif step is None:
            emit(f"store_tile.{bits}", lanes, address, values, *vectors.layout(strides))
        elif step is ONE:
            self.copy(address, values, bits)
        else:
            emit(f"store_strided.{bits}", lanes, address, values, self.scalars.value(step))

    def copy(self, address: Address, values: Vector, bits: str) -> None:
        code = self.builder.scope.code
        previous = code[-1] if code else None
        copy = self.builder.emit(f"copy.{bits}", self.vectors.lanes, address, values)
        if isinstance(previous, Instruction) and previous.operands[1:2] == [values]:
            self.copies.append((previous, copy))

    def interleave(self, stmts: Sequence[Stmt]) -> int:
        """If the first few statements together fill a dense run, does them and says how many."""
        first = stmts[0]
        if not isinstance(first, Store) or first.memory in self.updated:
            return 0
        strides = self.vectors.axes.strides(first.index)
        step = strides and self.vectors.flat_stride(strides)
        if not (isinstance(step, ir.Const) and 2 <= step.value <= min(4, len(stmts))):
            return 0
        start, values = self.scalars.address(first.memory, first.index), []
        for at, stmt in enumerate(stmts[: step.value]):
            place = Address(start.base, start.offset + at * first.memory.type.bytes)
            if not (
                isinstance(stmt, Store)
                and (stmt.memory, stmt.mask) == (first.memory, TRUE)
                and self.vectors.axes.strides(stmt.index) == strides
                and self.scalars.address(stmt.memory, stmt.index) == place
            ):
                return 0
            values.append(stmt.value)
        name = f"interleave{len(values)}.{bits_name(first.memory.type)}"
        self.builder.emit(name, self.vectors.lanes, start, *map(self.vectors.value, values))
        return len(values)


def masked(root: N, mask: Expr) -> N:
    """`root`, touching memory and failing only in the lanes of `mask`."""

    def restrict(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.AssertStmt):
            return node.replace(condition=ir.Or(ir.Not(mask), node.condition))
        if not isinstance(node, ir.Load | Store):
            return node
        both = mask if node.mask is TRUE else ir.And(mask, node.mask)
        return node.with_children([*node.children[:-1], both])

    restricted: N = ir.transform(
        root,
        lambda node, children: restrict(ir.rebuild(node, children)),
        enter=lambda node: node.has & Has.LOAD or isinstance(node, Stmt),
    )
    return restricted
