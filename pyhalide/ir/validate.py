"""What makes a program well formed: its types agree, and each symbol is bound once, before use."""

from __future__ import annotations

from collections.abc import Iterable

from pyhalide.errors import HalideError
from pyhalide.ir import expr as e
from pyhalide.ir import stmt as s
from pyhalide.ir.node import Has, Node
from pyhalide.ir.ops import COMPOSITE_OPS
from pyhalide.ir.program import Program
from pyhalide.ir.symbols import Array, Memory
from pyhalide.ir.types import BOOL, INDEX, INT32
from pyhalide.ir.walk import postorder

Symbol = e.Var | Array | Memory

_USES_STORAGE = (
    e.Call,
    e.Crop,
    e.Load,
    e.Span,
    s.Provide,
    s.Store,
    s.ProducerConsumer,
    s.Free,
    s.Sync,
)


class InvalidIR(HalideError):
    """A program breaks the rules of the IR. A pass that made it has a bug."""


def validate(program: Program) -> None:
    for node in postorder(program.body):
        if not _is_well_typed(node):
            types = ", ".join(
                str(child.type) for child in node.children if isinstance(child, e.Expr)
            )
            raise InvalidIR(
                f"This {type(node).__name__} cannot take ({types}): {_first_line(node)}"
            )
    arguments: list[Symbol] = list(program.params)
    for buffer in program.buffers:
        arguments += (buffer.array, buffer.memory, *buffer.mins, *buffer.extents, *buffer.strides)
    for request in program.requests:
        arguments += (*request.mins, *request.extents)
    _Scopes(arguments).check(program.body)


def _first_line(node: Node) -> str:
    return repr(node).partition("\n")[0][:200]


def _is_well_typed(node: Node) -> bool:
    def serves(mask: e.Expr, lanes: int) -> bool:
        return mask.type in (BOOL, BOOL.with_lanes(lanes))

    def are_indices(*exprs: e.Expr) -> bool:
        return all(one.type is INDEX for one in exprs)

    match node:
        case e.Const(type_, value):
            is_exact = type_.is_float or type_.wrap(value) == value
            return type_.lanes == 1 and is_exact
        case e.Cast(type_, value):
            return type_.lanes == value.type.lanes
        case e.Reinterpret(type_, value):
            return (type_.bits, type_.lanes) == (value.type.bits, value.type.lanes)
        case e.Binary(a, b):
            return a.type is b.type and not a.type.is_bool
        case e.Comparison(a, b):
            return a.type is b.type
        case e.Logical() | e.Not():
            return all(child.type is node.type for child in node.children) and node.type.is_bool
        case e.Sum(terms, coefficients):
            return are_indices(*terms) and len(terms) == len(coefficients)
        case e.Select(condition, a, b):
            return a.type is b.type and serves(condition, a.type.lanes)
        case e.Intrinsic(type_, op, args):
            lanes = 1 if op in COMPOSITE_OPS else type_.lanes
            return all(one.type.lanes == lanes for one in (node, *args))
        case e.Ramp(base, stride):
            return base.type is stride.type and base.type.is_integer and base.type.lanes == 1
        case e.Broadcast(value):
            return value.type.lanes == 1
        case e.Shuffle(vectors, picks):
            lanes = sum(vector.type.lanes for vector in vectors)
            return len({vector.type.element for vector in vectors}) == 1 and all(
                0 <= pick < lanes for pick in picks
            )
        case e.Call(array, coordinates, _, mask) | s.Provide(array, coordinates, _, mask):
            types = (
                tuple(v.type for v in node.values) if isinstance(node, s.Provide) else array.types
            )
            return (
                are_indices(*coordinates)
                and len(coordinates) == array.dimensions
                and serves(mask, 1)
                and types == array.types
            )
        case e.Load(memory, index, mask) | s.Store(memory, index, _, mask):
            moved = node.value.type if isinstance(node, s.Store) else node.type
            lanes = index.type.lanes
            return (
                index.type.element in (INDEX, INT32)
                and serves(mask, lanes)
                and moved is memory.type.with_lanes(lanes)
            )
        case e.Crop(array, _, mins, extents):
            return are_indices(*mins, *extents) and len(mins) == len(extents) == array.dimensions
        case e.Span(_, offset, mins, extents, strides):
            return are_indices(offset, *mins, *extents, *strides)
        case e.Query(_, args) | s.Invoke(_, args):
            return all(arg.type.lanes == 1 for arg in args)
        case s.Prefetch(cell):
            return isinstance(cell, (e.Call, e.Load))
        case s.Reserve(_, slots, turns):
            return are_indices(*slots, turns)
        case s.LetStmt(var, value):
            return var.type is value.type
        case s.For(var, start, extent, kind):
            is_copied = kind in (s.LoopKind.UNROLLED, s.LoopKind.VECTORIZED)
            return are_indices(var, start, extent) and (
                not is_copied or isinstance(extent, e.Const)
            )
        case s.IfThenElse(condition) | s.AssertStmt(condition) | s.Async(condition):
            return condition.type is BOOL
        case s.Realize(_, mins, extents) | s.ProducerConsumer(_, mins, extents):
            return are_indices(*mins, *extents)
        case s.Kernel(_, blocks, grid, threads, group, shared, offsets, sizes, shared_bytes, body):
            return (
                are_indices(*blocks, *grid, *threads, *group, *offsets, *sizes, shared_bytes)
                and len(blocks) == len(grid) <= 3
                and len(threads) == len(group) <= 3
                and len(shared) == len(offsets) == len(sizes)
                and not body.has & (Has.KERNEL | Has.GPU_LOOP | Has.PARALLEL_LOOP)
            )
        case s.Allocate(_, size):
            return are_indices(size)
    return not isinstance(node, (e.Shape, e.Effect))


def _bound_by(stmt: s.Stmt) -> tuple[Symbol, ...]:
    if isinstance(stmt, s.Kernel):
        return (*stmt.blocks, *stmt.threads, *stmt.shared)
    return (stmt.var,) if isinstance(stmt, s.For) else ()


class _Scopes:
    def __init__(self, arguments: Iterable[Symbol]) -> None:
        self.visible = set(arguments)
        self.bound = set(self.visible)

    def check(self, body: s.Stmt, *declared: Symbol) -> None:
        own = [self.declare(symbol) for symbol in declared]
        for stmt in s.statements(body):
            exprs = [child for child in stmt.children if isinstance(child, e.Expr)]
            used: list[Symbol] = [var for expr in exprs for var in expr.vars]
            for node in (stmt, *postorder(*exprs, enter=lambda node: node.has & Has.READ)):
                if isinstance(node, _USES_STORAGE):
                    used.append(node.fields[0])
            for symbol in used:
                if symbol not in self.visible:
                    raise InvalidIR(f"{symbol.name} is not in scope in: {_first_line(stmt)}")
            for child in stmt.children:
                if isinstance(child, s.Stmt):
                    self.check(child, *_bound_by(stmt))
            if isinstance(stmt, (s.LetStmt, s.Realize, s.Allocate)):
                own.append(self.declare(stmt.fields[0]))
        self.visible.difference_update(own)

    def declare(self, symbol: Symbol) -> Symbol:
        if symbol in self.bound:
            raise InvalidIR(f"{symbol.name} is bound in more than one place.")
        self.bound.add(symbol)
        self.visible.add(symbol)
        return symbol
