"""Moves a loop whose iterations may run in any order inwards, to the strips in its body.

It is distributed over the statements of a Block, and swapped with loops and branches. Storage that
the body declares gets a part for each iteration. So that all of that stays in the cache, the
iterations go through the body a batch at a time.
"""

from __future__ import annotations

from itertools import groupby

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import replace
from pyhalide.analysis.strips import calls_python, is_straight, strip_nest
from pyhalide.ir import INDEX, TRUE, Expr, For, Has, LoopKind, Stmt, Var
from pyhalide.lower.strips_axes import (
    around,
    expressions,
    from_zero,
    inline_lets,
    joined,
    lengthened,
    most_lanes,
    with_either_inside,
)

_LONG_ENOUGH = 256  # a strip with more lanes than this gains little from others
_BATCH_LANES = 1024
_BATCH_BYTES = 1 << 16


class _Immovable(Exception):
    """The loop cannot pass some statement, or would gain nothing there."""


def sunk(loop: For) -> Stmt | None:
    """`loop` as part of each strip in its body, if that is possible and of use."""
    if calls_python(loop):
        return None
    body = loop.body
    axis = For(loop.var, loop.min, loop.extent, LoopKind.STRIP, ir.NOTHING, independent=True)
    if is_straight(body):
        return around([axis], inline_lets(body))
    if body.has & (Has.ATOMIC | Has.PARALLEL_LOOP):
        return None
    if body.has & Has.ASSERTION and not strip_nest(body):
        return None
    if (loop.min.has | loop.extent.has) & Has.LOAD:
        return None
    inner = list(ir.substatements(body))
    lanes = max(most_lanes(strip_nest(stmt)) for stmt in inner)
    if lanes > _LONG_ENOUGH:
        nest = strip_nest(body)
        either = with_either_inside(axis, nest[0]) if len(nest) == 1 else None
        return either or (lengthened(axis, nest) if nest else None)

    body = inline_lets(body)
    allocations = (stmt for stmt in inner if isinstance(stmt, ir.Allocate))
    private = sum(index.value_range(a.size)[1] * a.memory.type.bytes for a in allocations)
    batch = min(_BATCH_LANES // lanes, _BATCH_BYTES // max(private, 1))
    most = index.value_range(loop.extent)[1]
    try:
        if strip_nest(body) or most <= batch:
            return _Sinker(axis, max(most, 1)).block(body, TRUE)
        return _in_batches(axis, batch, body) if batch > 1 else None
    except _Immovable:
        return None


def batches(loop: For, size: int) -> tuple[For, For]:
    """An empty serial loop that counts batches, and `loop` over just one of them."""
    count = index.divide_up(loop.extent, size)
    number = Var(f"{loop.var.name}.batch", INDEX, 0, min(index.value_range(count)[1], INDEX.max))
    done = index.multiply(number, size)
    extent = index.minimum(index.subtract(loop.extent, done), size)
    batch = loop.with_children([index.add(loop.min, done), extent, loop.body])
    return For(number, index.ZERO, count, LoopKind.SERIAL, ir.NOTHING), batch


def _in_batches(axis: For, size: int, body: Stmt) -> Stmt:
    counting, batch = batches(axis, size)
    return counting.replace(body=_Sinker(batch, size).block(body, TRUE))


class _Sinker:
    """Moves `axis`, which has at most `most` iterations. They run only where `guard` holds."""

    def __init__(self, axis: For, most: int) -> None:
        self.axis, self.most = axis, most
        self.is_bound = False  # whether some strip has taken the axis's own counter

    def block(self, body: Stmt, guard: Expr) -> Stmt:
        body = self.privatized(inline_lets(body))
        pieces: list[Stmt] = []
        for is_run, group in groupby(ir.statements(body), key=is_straight):
            stmts = list(group)
            pieces += [ir.block(*stmts)] if is_run else stmts
        local: set[Var] = set()
        for piece in pieces:
            if local and any(local & expr.vars for expr in expressions(piece)):
                raise _Immovable
            local.update(let.var for let in ir.statements(piece) if isinstance(let, ir.LetStmt))
        return ir.block(*(self.piece(piece, guard) for piece in pieces))

    def piece(self, stmt: Stmt, guard: Expr) -> Stmt:
        var = self.axis.var
        if all(isinstance(one, ir.Probe | ir.Free) for one in ir.statements(stmt)):
            return stmt
        if is_straight(stmt):
            return self.join(_guarded(stmt, guard))
        match stmt:
            case For():
                return self.loop(stmt, guard)
            case ir.IfThenElse(condition, then, otherwise) if not condition.has & Has.LOAD:
                if var not in condition.vars:
                    return ir.IfThenElse(
                        condition, *(self.block(s, guard) for s in (then, otherwise))
                    )
                return ir.block(
                    self.block(then, index.all_of([guard, condition])),
                    self.block(otherwise, index.all_of([guard, index.negate(condition)])),
                )
            case ir.Allocate(_, size, _, values):
                reported = tuple(replace(value, {var: self.axis.min}) for value in values)
                return stmt.replace(size=index.multiply(size, self.most), values=reported)
        raise _Immovable

    def loop(self, loop: For, guard: Expr) -> Stmt:
        loop = self.invariant(loop)
        if loop.kind is not LoopKind.STRIP:
            body = self.block(loop.body, guard)
            return For(loop.var, loop.min, loop.extent, LoopKind.SERIAL, body)
        nest = [loop]
        while strip_nest(nest[-1].body):
            nest.append(self.invariant(strip_nest(nest[-1].body)[0]))
        return self.join(around(nest, _guarded(nest[-1].body, guard)))

    def join(self, body: Stmt) -> Stmt:
        strip = joined(self.axis, body)
        if strip is None:
            raise _Immovable
        if any(loop.var is self.axis.var for loop in strip_nest(strip)):
            if self.is_bound:
                return ir.instantiate(strip, {})
            self.is_bound = True
        return strip

    def invariant(self, loop: For) -> For:
        """`loop` with bounds that are the same for every iteration of the axis."""
        var = self.axis.var
        if (loop.min.has | loop.extent.has) & Has.LOAD or var in loop.extent.vars:
            raise _Immovable
        return from_zero(loop) if var in loop.min.vars else loop

    def privatized(self, body: Stmt) -> Stmt:
        """A Block, with each iteration's accesses moved to its own part of what it allocates."""
        sizes = {s.memory: s.size for s in ir.statements(body) if isinstance(s, ir.Allocate)}
        if not sizes:
            return body
        if not all(isinstance(size, ir.Const) for size in sizes.values()):
            raise _Immovable
        iteration = index.subtract(self.axis.var, self.axis.min)

        def move(node: ir.Node) -> ir.Node:
            if not (isinstance(node, ir.Load | ir.Store) and node.memory in sizes):
                return node
            if node.index.type is not INDEX:
                raise _Immovable
            part = index.multiply(iteration, sizes[node.memory])
            return node.with_children([index.add(node.index, part), *node.children[1:]])

        moved: Stmt = ir.transform(
            body,
            lambda node, children: move(ir.rebuild(node, children)),
            enter=lambda node: isinstance(node, Stmt) or node.has & Has.LOAD,
        )
        return moved


def _guarded(stmt: Stmt, guard: Expr) -> Stmt:
    return stmt if guard is TRUE else ir.IfThenElse(guard, stmt)
