"""Turns the loops of a block into what one thread runs.

A thread loop becomes a guard on the thread's id. Guards are pushed inwards as far as they will go,
so that every thread of the block reaches every barrier.
"""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make, replace
from pyhalide.ir import INDEX, TRUE, Expr, For, Has, LoopKind, Stmt, Var
from pyhalide.lower.gpu.grid import Grid
from pyhalide.lower.gpu.hazards import Touched, keeps_to_one_cell, threads_may_take_turns
from pyhalide.lower.gpu.maxima import Ranges
from pyhalide.lower.gpu.memory import Homes


class _Crew(NamedTuple):
    """The threads that run a statement: where `guard` holds, one for each value of `ids`."""

    guard: Expr
    ids: tuple[Var, ...]
    ranges: Ranges

    def where(self, condition: Expr) -> _Crew:
        return self._replace(guard=index.all_of((self.guard, condition)))


class Threads:
    def __init__(self, grid: Grid, homes: Homes) -> None:
        self._grid, self._homes = grid, homes
        self._pending = Touched()

    def body_of(self, outermost: For) -> Stmt:
        return self._homes.sliced(self._spread(outermost, _Crew(TRUE, (), self._grid.ranges)))

    def _spread(self, stmt: Stmt, crew: _Crew) -> Stmt:
        match stmt:
            case _ if not stmt.has & Has.GPU_LOOP:
                return self._work(stmt, crew)
            case For(var, start, extent, kind, body) if kind.is_on_gpu:
                own = self._grid.id_of[var]
                if kind is not LoopKind.GPU_BLOCK:
                    crew = crew._replace(ids=(*crew.ids, own))
                is_inside = TRUE if extent is self._grid.count_of(own) else index.less(own, extent)
                body = replace(body, {var: index.add(start, own)})
                return self._branch(is_inside, body, ir.NOTHING, crew)
            case For():
                return self._loop(stmt, crew)
            case ir.IfThenElse(condition, then, otherwise):
                return self._branch(condition, then, otherwise, crew)
        return self._sequence(ir.statements(stmt), crew)

    def _work(self, stmt: Stmt, crew: _Crew) -> Stmt:
        """In a dimension that no loop around it runs along, only the first thread works."""
        stmt = self._homes.within_thread(stmt, crew.ids, crew.ranges)
        idle = (index.less_equal(x, 0) for x in self._grid.threads.ids if x not in crew.ids)
        guarded = make(ir.IfThenElse(index.all_of((crew.guard, *idle)), stmt))
        touched = self._touched(guarded)
        barrier = self._barrier_before(touched)
        self._pending = self._pending.joined(touched)
        return ir.block(barrier, guarded)

    def _sequence(self, stmts: tuple[Stmt, ...], crew: _Crew) -> Stmt:
        """Allocations are shared here, since thread loops are in their scope."""
        result: list[Stmt] = []
        for is_plain, run in groupby(stmts, _is_plain):
            if is_plain:
                result.append(self._plain_run(list(run), crew))
                continue
            for stmt in run:
                if isinstance(stmt, ir.Allocate):
                    self._homes.share(stmt, crew.ids, crew.ranges)
                else:
                    result.append(self._spread(stmt, crew))
        return ir.block(*result)

    def _plain_run(self, stmts: list[Stmt], crew: _Crew) -> Stmt:
        """They stay under one guard, since a Free may come between a let and its use."""
        frees = [one for one in stmts if isinstance(one, ir.Free)]
        # Every thread tests these, so that none goes on to what they protect.
        checks = [one for one in stmts if _is_check(one, stmts)]
        work = self._work(ir.block(*(x for x in stmts if x not in (*checks, *frees))), crew)
        for free in frees:
            self._homes.release(free.memory)
        return ir.block(make(ir.IfThenElse(crew.guard, ir.block(*checks))), work)

    def _branch(self, condition: Expr, then: Stmt, otherwise: Stmt, crew: _Crew) -> Stmt:
        if isinstance(condition, ir.Const):
            return self._spread(then if condition is TRUE else otherwise, crew)
        if not self._is_uniform(condition):
            sides = (then, condition), (otherwise, index.negate(condition))
            return ir.block(*[self._spread(side, crew.where(holds)) for side, holds in sides])
        before, bodies, after = self._pending, [], Touched()
        for side in (then, otherwise):
            self._pending = before
            bodies.append(self._spread(side, crew))
            after = after.joined(self._pending)
        self._pending = after
        return make(ir.IfThenElse(condition, *bodies))

    def _loop(self, loop: For, crew: _Crew) -> Stmt:
        """A serial loop around thread loops. All threads must go round it equally often."""
        if not self._is_uniform(loop.min, loop.extent):
            step = Var(loop.var.name, INDEX, 0)
            body = replace(loop.body, {loop.var: index.add(loop.min, step)})
            crew = crew.where(index.less(step, loop.extent))
            extent = self._grid.maxima.of(loop.extent, crew.ranges)
            loop = loop.replace(var=step, min=index.ZERO, extent=extent, body=body)
        first = self._barrier_before(self._touched(loop))
        before, shared = self._pending, len(self._homes)
        own = loop.var, Interval.starting(loop.min, loop.extent)
        body = self._spread(loop.body, crew._replace(ranges=(*crew.ranges, own)))
        is_apart = loop.independent or (
            keeps_to_one_cell(body, loop.var) and not threads_may_take_turns(loop.body)
        )
        if not is_apart or len(self._homes) > shared or body.has & Has.BARRIER:
            body = ir.block(body, self._barrier_before(self._touched(body)))
        self._pending = self._pending.joined(before)
        return ir.block(first, make(loop.replace(body=body, independent=False)))

    def _is_uniform(self, *values: Expr) -> bool:
        ids = self._grid.threads.ids
        return all(not value.has & Has.LOAD and value.vars.isdisjoint(ids) for value in values)

    def _touched(self, stmt: Stmt) -> Touched:
        return Touched.by(stmt, self._homes.place_of)

    def _barrier_before(self, touched: Touched) -> Stmt:
        if not (self._grid.threads.ids and self._pending.clashes_with(touched)):
            return ir.NOTHING
        self._pending = Touched()
        return ir.Barrier()


def _is_plain(stmt: Stmt) -> bool:
    return not stmt.has & Has.GPU_LOOP and not isinstance(stmt, ir.Allocate)


def _is_check(stmt: Stmt, neighbours: list[Stmt]) -> bool:
    """An assertion on sizes or bounds, rather than on data."""
    if not isinstance(stmt, ir.AssertStmt) or stmt.has & Has.LOAD:
        return False
    lets = {one.var for one in neighbours if isinstance(one, ir.LetStmt)}
    return all(lets.isdisjoint(value.vars) for value in stmt.children)
