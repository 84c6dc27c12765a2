"""Vectorization. Expects flat storage and constant extents; leaves no vectorized loop.

The body runs once, a statement at a time for all lanes. A body that cannot, because the lanes would
disagree on a loop's length or a size, or because it calls Python, becomes a serial loop.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.linear import Linear, linear
from pyhalide.analysis.simplify import is_index_bound, make, replace, resimplify
from pyhalide.analysis.strips import calls_python
from pyhalide.ir import INDEX, TRUE, Const, Expr, For, Has, LoopKind, Ramp, Stmt, Var
from pyhalide.lower.atomics import may_collide
from pyhalide.lower.prefetch import CACHE_LINE
from pyhalide.lower.runs import moves_in_runs
from pyhalide.lower.unroll import unrolled
from pyhalide.lower.vectorize_across import interleaved, lane_by_lane, when_any
from pyhalide.lower.vectorize_atomics import Update
from pyhalide.lower.vectorize_phases import in_phases

_LONGEST_PADDED_LOOP = 64


class _LanesDisagree(Exception):
    """The lanes cannot run a statement together."""


def vectorize_loops(program: Stmt) -> Stmt:
    program = _each_vectorized(program, _keep_widest)
    threaded = filter(may_collide, ir.find(program, For, Has.ATOMIC))
    contended = {loop for outer in threaded for loop in ir.find(outer, For, Has.ATOMIC)}
    return _each_vectorized(program, lambda loop: _vectorized(loop, loop in contended))


def _each_vectorized(root: Stmt, change: Callable[[For], Stmt]) -> Stmt:
    def rule(node: Any) -> Any:
        return change(node) if _is_vectorized(node) else node

    result: Stmt = ir.rewrite(root, rule, only_where=Has.VECTORIZED_LOOP)
    return result


def _is_vectorized(node: ir.Node) -> bool:
    return isinstance(node, For) and node.kind is LoopKind.VECTORIZED


def _keep_widest(loop: For) -> Stmt:
    """Of nested vectorized loops, the widest gets the lanes and the others are unrolled."""
    inner = filter(_is_vectorized, ir.find(loop.body, For, Has.VECTORIZED_LOOP))
    if any(other.count >= loop.count for other in inner):
        return unrolled(loop)
    return loop.replace(body=_each_vectorized(loop.body, unrolled))


def _vectorized(loop: For, is_contended: bool) -> Stmt:
    """A guard on the lanes is tested once for all of them, and is a mask only if that fails."""
    rolled = loop.replace(kind=LoopKind.SERIAL)

    def in_lanes(body: Stmt) -> Stmt:
        try:
            return _Lanes(loop, is_contended).stmt(_with_private_storage(loop, body), TRUE)
        except _LanesDisagree:
            return rolled

    if calls_python(loop):
        return rolled
    whole, body = _when_all_lanes_run(loop)
    vector = in_lanes(body)
    if whole is TRUE or vector is rolled:
        return vector
    tail = in_lanes(loop.body) if moves_in_runs(body, loop.var) else rolled
    return make(ir.IfThenElse(whole, vector, ir.instantiate(tail, {})))


def _when_all_lanes_run(loop: For) -> tuple[Expr, Stmt]:
    """A condition under which the body needs no guard, and the body without it."""
    body, var = loop.body, loop.var
    if not (isinstance(body, ir.IfThenElse) and body.otherwise is ir.NOTHING):
        return TRUE, body

    def is_linear(c: Expr) -> bool:
        return (
            is_index_bound(c)
            and not c.has & Has.READ
            and bool(index.stride_in(index.subtract(c.a, c.b), var))
        )

    parts, ends = list(index.conjuncts(body.condition)), Interval.starting(loop.min, loop.extent)
    guards = [part for part in parts if is_linear(part)]
    whole = index.all_of(replace(guard, {var: end}) for guard in guards for end in ends)
    rest = index.all_of(part for part in parts if part not in guards)
    return whole, make(ir.IfThenElse(rest, body.then))


def _with_private_storage(loop: For, body: Stmt) -> Stmt:
    """Each lane gets its own copy of what the body allocates, interleaved with the others'."""
    if not body.has & Has.ALLOCATION:
        return body
    private = {stmt.memory for stmt in ir.substatements(body) if isinstance(stmt, ir.Allocate)}

    def spread(node: Any, children: list[Any]) -> Any:
        if isinstance(node, (ir.Load, ir.Store)) and node.memory in private:
            children[0] = index.add(
                index.multiply(children[0], loop.extent), index.subtract(loop.var, loop.min)
            )
        elif isinstance(node, ir.Allocate):
            if loop.var in node.size.vars:
                raise _LanesDisagree
            values = (replace(value, {loop.var: loop.min}) for value in node.values)
            children = [index.multiply(node.size, loop.extent), *values]
        return resimplify(node, children)

    spread_out: Stmt = ir.transform(
        body, spread, lambda node: isinstance(node, Stmt) or node.has & Has.LOAD
    )
    return spread_out


def _differs_in_each_lane(at: Expr) -> bool:
    return isinstance(at, Ramp) and bool(index.as_int(at.stride))


class _Lanes:
    def __init__(self, loop: For, is_contended: bool) -> None:
        """`is_contended` if other threads may update the cells that its Atomics do."""
        self.loop, self.count, self.is_contended = loop, loop.count, is_contended
        self.inner_loops = 0
        self.updated: set[ir.Memory] = set()
        self.vectors: dict[Expr, Expr] = {loop.var: Ramp(loop.min, index.ONE, self.count)}
        self.under_mask: dict[Expr, dict[Expr, Expr]] = {}

    def varies(self, expr: Expr) -> bool:
        return any(var in self.vectors for var in expr.vars)

    def wide(self, expr: Expr) -> Expr:
        return expr if expr.type.lanes > 1 else ir.Broadcast(expr, self.count)

    def both(self, a: Expr, b: Expr) -> Expr:
        if a is TRUE or b is TRUE:
            return b if a is TRUE else a
        return ir.And(a, b) if a.type is b.type else ir.And(self.wide(a), self.wide(b))

    def stmt(self, stmt: Stmt, mask: Expr) -> Stmt:
        match stmt:
            case ir.Block(stmts):
                return ir.block(*[self.stmt(inner, mask) for inner in stmts])
            case ir.LetStmt(var, value):
                value = self.expr(value, mask)
                if value.type is not var.type:
                    wide_var = self.vectors[var] = Var(var.name, value.type)
                    return ir.LetStmt(wide_var, value)
                return ir.LetStmt(var, value)
            case ir.Store(memory, at, value, own_mask):
                at, value, own_mask = (self.expr(part, mask) for part in (at, value, own_mask))
                own_mask = self.both(mask, own_mask)
                if max(part.type.lanes for part in (at, value, own_mask)) == 1:
                    return ir.Store(memory, at, value, own_mask)
                return ir.Store(memory, self.wide(at), self.wide(value), own_mask)
            case ir.IfThenElse(condition, then, otherwise):
                condition = self.expr(condition, mask)
                if condition.type.lanes == 1:
                    return ir.IfThenElse(
                        condition, self.stmt(then, mask), self.stmt(otherwise, mask)
                    )
                # The condition is evaluated once: the stores under it may change what it reads.
                taken = Var("taken", condition.type)
                sides = (then, taken), (otherwise, ir.Not(taken))
                return ir.block(
                    ir.LetStmt(taken, condition),
                    *[self.stmt(side, self.both(mask, on)) for side, on in sides],
                )
            case For() if self.varies(stmt.min) or self.varies(stmt.extent):
                return self.stmt(self.in_step(stmt), mask)
            case For():
                self.inner_loops += 1
                body = self.stmt(stmt.body, mask)
                self.inner_loops -= 1
                return stmt.replace(body=body)
            case ir.Atomic():
                return self.atomic(Update(stmt), mask)
            case ir.AssertStmt():
                return self.assertion(stmt, mask)
            case ir.Prefetch(ir.Load() as cell):
                return self.prefetch(cell)
            case ir.Evaluate(value):
                return ir.Evaluate(self.expr(value, mask))
            case ir.Free() | ir.Probe():
                return stmt
            case ir.Allocate() if not any(map(self.varies, stmt.children)):
                return stmt
        raise _LanesDisagree

    def atomic(self, update: Update, mask: Expr) -> Stmt:
        if guarded := update.with_guard_outside():
            return self.stmt(guarded, mask)
        # If a lane updates more than once, the updates come in another order than in a serial loop.
        is_reordered = self.inner_loops or not self.updated.isdisjoint(update.cells)
        self.updated.update(update.cells)
        if not update.is_plain or (is_reordered and not (self.loop.independent or update.commutes)):
            raise _LanesDisagree
        cells = (self.expr(cell, mask) for cell in update.cells.values())
        are_apart = update.stays_in_its_cells() and all(map(_differs_in_each_lane, cells))
        if (self.loop.independent or are_apart) and not self.is_contended:
            return ir.Atomic(self.stmt(update.body, mask))
        return update.vectorized(
            self.loop, mask, self.varies, lambda expr: self.wide(self.expr(expr, mask))
        )

    def assertion(self, stmt: ir.AssertStmt, mask: Expr) -> Stmt:
        """All the lanes are tested at once. If any fails, the first of them reports its values."""
        if mask is TRUE and not any(map(self.varies, stmt.children)):
            return stmt
        failed = self.both(mask, ir.Not(self.expr(stmt.condition, mask)))
        values = {x: self.expr(x, failed) for x in stmt.values if self.varies(x)}
        report = lane_by_lane(self.loop, stmt.replace(condition=ir.FALSE), values, failed)
        return when_any(failed, report)

    def prefetch(self, cell: ir.Load) -> Stmt:
        """Of lanes that share a cache line, one is enough. Those that are off may ask too."""
        match self.expr(cell.index, TRUE):
            case Ramp(base, Const(value=stride)):
                step = max(CACHE_LINE // max(abs(stride) * cell.type.bytes, 1), 1)
                places = (index.add(base, lane * stride) for lane in range(0, self.count, step))
                return ir.block(*(ir.Prefetch(cell.replace(index=at)) for at in places))
            case at:
                return lane_by_lane(self.loop, ir.Prefetch(cell), {cell.index: at}, TRUE)

    def in_step(self, loop: For) -> For:
        """The same loop with the same bounds in every lane."""
        most = index.value_range(loop.extent)[1]
        if self.varies(loop.extent) and most > _LONGEST_PADDED_LOOP:
            raise _LanesDisagree
        step = Var(loop.var.name, INDEX, 0, max(most - 1, 0))
        body, extent = replace(loop.body, {loop.var: index.add(loop.min, step)}), loop.extent
        if self.varies(extent):
            body, extent = ir.IfThenElse(index.less(step, extent), body), index.constant(most)
        return loop.replace(var=step, min=index.ZERO, extent=extent, body=body)

    def expr(self, root: Expr, mask: Expr) -> Expr:
        def widen(node: Expr, children: list[Expr]) -> Expr:
            if isinstance(node, ir.Load):
                at, own_mask = children[0], self.both(mask, children[1])
                return ir.Load(
                    node.memory, self.wide(at) if own_mask.type.lanes > 1 else at, own_mask
                )
            if isinstance(node, Var):
                return self.vectors[node]
            return self.operation(node, children)

        def is_affected(node: Expr) -> bool:
            if not self.varies(node):
                return mask is not TRUE and bool(node.has & Has.LOAD)
            if mask is TRUE and (woven := self.phase_by_phase(node)):
                known[node] = woven
            return node not in known

        known = self.under_mask.setdefault(mask, {})
        result: Expr = ir.transform(root, widen, is_affected, known)
        return result

    def phase_by_phase(self, node: Expr) -> Expr | None:
        found = in_phases(node, self.loop)
        if not found or any(var in self.vectors for var in node.vars - {self.loop.var}):
            return None
        fewer = _Lanes(found[0], self.is_contended)
        return interleaved([fewer.wide(fewer.expr(phase, TRUE)) for phase in found[1]])

    def operation(self, node: Expr, children: list[Expr]) -> Expr:
        match node, children:
            case ir.Sum(), _:
                return self.sum(node, children)
            case ir.Mul(), [Ramp(base, stride), scale] | [scale, Ramp(base, stride)] if (
                scale.type is INDEX
            ):
                return Ramp(index.multiply(base, scale), index.multiply(stride, scale), self.count)
            case ir.Cast(ir.INT32), [Ramp(base, Const() as stride)] if base.type is INDEX:
                return Ramp(
                    make(ir.Cast(ir.INT32, base)), make(ir.Cast(ir.INT32, stride)), self.count
                )
            case ir.Select(), [condition, a, b]:
                return ir.Select(condition, self.wide(a), self.wide(b))
            case ir.Cast(type_) | ir.Reinterpret(type_), [value]:
                return type(node)(type_.with_lanes(self.count), self.wide(value))
            case ir.Intrinsic(type_, op), _:
                return ir.Intrinsic(
                    type_.with_lanes(self.count), op, tuple(map(self.wide, children))
                )
        return node.with_children([self.wide(child) for child in children])

    def sum(self, node: ir.Sum, terms: list[Expr]) -> Expr:
        """One Ramp or Broadcast for all that is linear in the lane, plus the other vectors."""
        base, stride, others = Linear({}, node.constant), Linear({}, 0), []
        for term, k in zip(terms, node.coefficients, strict=True):
            if isinstance(term, Ramp):
                base, stride = base.plus(linear(term.base), k), stride.plus(linear(term.stride), k)
            elif term.type.lanes == 1:
                base = base.plus(linear(term), k)
            else:
                others.append(term if k == 1 else ir.Mul(term, self.wide(index.constant(k))))
        if stride.expr() is not index.ZERO:
            others.append(Ramp(base.expr(), stride.expr(), self.count))
        elif base.expr() is not index.ZERO or not others:
            others.append(self.wide(base.expr()))
        return reduce(ir.Add, others)
