"""`async_`. Expects flat storage, and leaves no Async.

No task ever waits for another. Work overlaps as the iterations of a short parallel loop: a producer
runs beside the statements after it that do not depend on it, and beside the consumers of the
iteration before. Parallel loops inside such a task would run serially, so those are left alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make, replace, resimplify
from pyhalide.ir import INDEX, Async, Expr, For, Has, LoopKind, Memory, Stmt, Var


def overlap_async(program: Stmt) -> Stmt:
    return _overlapped(program, may_fork=True)


def _overlapped(stmt: Stmt, may_fork: bool) -> Stmt:
    if not stmt.has & Has.ASYNC:
        return stmt
    if isinstance(stmt, For):
        may_fork &= not stmt.kind.is_concurrent
        if may_fork and stmt.kind is LoopKind.SERIAL and (rotated := _rotated(stmt)):
            return _overlapped(rotated, may_fork=False)
    if isinstance(stmt, Async):
        return _overlapped(stmt.body, may_fork)
    if isinstance(stmt, ir.Block) and may_fork:
        stmt = ir.block(*_forked(list(stmt.stmts)))
    children = [_overlapped(c, may_fork) if isinstance(c, Stmt) else c for c in stmt.children]
    result: Stmt = resimplify(stmt, children)
    return result


class _Effects(NamedTuple):
    stored: set[Memory]
    touched: set[Memory]

    def conflicts(self, other: _Effects) -> set[Memory]:
        return self.stored & other.touched | self.touched & other.stored


def _effects(*stmts: Stmt) -> _Effects:
    effects = _Effects(set(), set())
    for node in ir.postorder(*stmts, enter=lambda n: isinstance(n, Stmt) or n.has & Has.LOAD):
        if isinstance(node, (ir.Load, ir.Span, ir.Store, ir.Allocate, ir.Free)):
            effects.touched.add(node.memory)
            if node.writes if isinstance(node, ir.Span) else not isinstance(node, ir.Load):
                effects.stored.add(node.memory)
    return effects


def _tasks(count: Expr, bodies: Sequence[Stmt]) -> Stmt:
    """With fewer tasks than bodies, the last task runs the rest in order."""
    task = Var("task", INDEX, 0, len(bodies) - 1)
    turns = (index.equal(task, index.minimum(n, index.add(count, -1))) for n in range(len(bodies)))
    body = ir.block(*(make(ir.IfThenElse(*pair)) for pair in zip(turns, bodies, strict=True)))
    return For(task, index.ZERO, count, LoopKind.PARALLEL, body, True, ir.Partition.NEVER)


def _rotated(loop: For) -> Stmt | None:
    """One more iteration, in which the head of the body runs a step ahead of the tail."""
    stmts = ir.statements(loop.body)
    ahead = [s for s in stmts if isinstance(s, Async) and s.counter is loop.var]
    ahead = [one for one in ahead if one.runs_ahead is not ir.FALSE]
    if not ahead or loop.has & Has.PARALLEL_LOOP:
        return None
    cut = stmts.index(ahead[-1]) + 1
    while cut < len(stmts) and isinstance(stmts[cut], ir.Free):
        cut += 1
    head, tail = stmts[:cut], stmts[cut:]
    if any(isinstance(stmt, ir.LetStmt) for stmt in head):
        return None
    rest = _effects(*tail)
    if _effects(*(s for s in head if s not in ahead)).conflicts(rest):
        return None
    if _effects(*ahead).touched & rest.stored:
        return None

    step = Var(loop.var.name, INDEX, loop.var.low, loop.var.high + 1)
    stop = index.add(loop.min, loop.extent)
    is_safe = replace(index.all_of(one.runs_ahead for one in ahead), {loop.var: step})
    both = index.all_of((index.less(loop.min, step), index.less(step, stop), is_safe))
    halves = (
        (index.less(loop.min, step), replace(ir.block(*tail), {loop.var: index.add(step, -1)})),
        (index.less(step, stop), replace(ir.block(*head), {loop.var: step})),
    )
    body = _tasks(index.select(both, 2, 1), [make(ir.IfThenElse(*half)) for half in halves])
    return For(
        step, loop.min, index.add(loop.extent, 1), loop.kind, body, False, ir.Partition.NEVER
    )


def _forked(stmts: list[Stmt]) -> list[Stmt]:
    """Gives each Async of a Block a task, and one more to the statements that can run beside it."""
    done: list[Stmt] = []
    while stmts:
        tasks = [stmts.pop(0)]
        others: list[Stmt] = []
        frees: list[Stmt] = []
        while stmts and isinstance(tasks[0], Async) and not tasks[0].has & Has.PARALLEL_LOOP:
            stmt = stmts[0]
            reads = any(child.has & Has.LOAD for child in stmt.children)
            if isinstance(stmt, (ir.Allocate, ir.AssertStmt)) and not reads:
                done.append(stmt)
            elif isinstance(stmt, ir.Free):
                frees.append(stmt)
            elif isinstance(stmt, ir.Probe):  # it holds for one thread, so it is repeated
                others.append(stmt)
                frees.append(stmt)
            elif not _is_free_of(stmt, tasks):
                break
            elif isinstance(stmt, Async) and _is_free_of(stmt, others):
                tasks.append(stmt)
            else:
                others.append(stmt)
            del stmts[0]
        tasks += [ir.block(*others)] if _effects(*others).stored else []
        done += [_tasks(index.constant(len(tasks)), tasks) if tasks[1:] else tasks[0], *frees]
    return done


def _is_free_of(stmt: Stmt, others: Sequence[Stmt]) -> bool:
    effects = _effects(stmt)
    if isinstance(stmt, ir.Allocate) or not effects.stored or stmt.has & Has.PARALLEL_LOOP:
        return False
    return not effects.conflicts(_effects(*others))
