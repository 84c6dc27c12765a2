"""Counts what a run will do without doing it, by following only the loops and their guards.

A condition on data is taken to hold, and a masked access to happen. Otherwise it is exact.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from pyhalide import graph, ir
from pyhalide.reference.interpreter import Machine
from pyhalide.replay._marks import Evaluated, evaluated_by
from pyhalide.replay._nest import Row, first_iterations, is_extern_call, known

_MOST_VISITS = 1_000_000  # a few seconds


class TooMany(Exception):
    """There is too much to count."""


class Census:
    """With `abridged`, it counts only the iterations that `first_iterations` keeps.

    An event is the load or store of one element, or an inlined Func's evaluation at one point.
    """

    def __init__(self, root: Row, machine: Machine, abridged: int | None = None) -> None:
        self.events = 0
        self.runs: Counter[Row] = Counter()  # for an extern stage, the points that it computes
        self.evaluated: Counter[Evaluated] = Counter()
        self.sizes: dict[Row, set[tuple[int, ...]]] = defaultdict(set)  # extents, or slots
        self._evaluator, self._abridged, self._visits = machine.evaluator, abridged, 0
        self._deciders, self._events_of = cache(self._find_deciders), cache(_events_of)
        self._visit(root.stmt, root, 1)

    def _visit(self, stmt: ir.Stmt, parent: Row, times: int) -> None:
        self._visits += 1
        if self._visits > _MOST_VISITS:
            raise TooMany
        row = parent.children.get(stmt, parent)
        if row is not parent and not is_extern_call(stmt):
            self.runs[row] += times
        match stmt:
            case ir.Block(stmts):
                for one in stmts:
                    self._visit(one, parent, times)
            case ir.IfThenElse(condition, then, otherwise):
                self.events += 0 if evaluated_by(stmt) else times * self._events_of(condition)
                fails = known(self._evaluator, condition) == 0
                self._visit(otherwise if fails else then, parent, times)
            case ir.For():
                self._visit_loop(stmt, row, times)
            case ir.Realize(slots=counts) | ir.Reserve(slots=counts) if row is not parent:
                turns = (stmt.turns,) if isinstance(stmt, ir.Reserve) else ()
                self.sizes[row].add(self._values(*counts, *turns))
            case ir.ProducerConsumer(extents=extents, body=body):
                self.sizes[row].add(self._values(*extents))
                self._visit(body, row, times)
            case ir.Atomic(body=body) | ir.Async(body=body):
                self._visit(body, parent, times)
            case ir.Invoke(args=args) if is_extern_call(stmt):
                cells = [
                    math.prod(self._values(*a.extents)) for a in args if isinstance(a, ir.Crop)
                ]
                self.runs[row] += times * cells[-1]
                self.events += 0 if self._abridged else times * sum(cells)
            case ir.Invoke() if mark := evaluated_by(stmt):
                self.evaluated[mark] += times
                self.events += times
            case ir.Provide() | ir.LetStmt() | ir.AssertStmt():
                self.events += times * self._events_of(stmt)

    def _visit_loop(self, loop: ir.For, row: Row, times: int) -> None:
        start, extent = self._values(loop.min, loop.extent)
        self.sizes[row].add((max(extent, 0),))
        whole = range(start, start + extent)
        counters: Sequence[int] = whole
        if self._abridged:
            counters = first_iterations(loop, whole, self._evaluator, self._abridged)
        if loop.var not in self._deciders(loop.body):  # so one iteration stands for all
            counters, times = counters[:1], times * len(counters)
        for counter in counters:
            self._evaluator.bind(loop.var, counter)
            self._visit(loop.body, row, times)

    def _values(self, *exprs: ir.Expr) -> tuple[int, ...]:
        return tuple(known(self._evaluator, expr) or 0 for expr in exprs)

    def _find_deciders(self, stmt: ir.Stmt) -> frozenset[ir.Var]:
        """The Vars that its counts depend on."""
        found = {
            v for one in stmt.children if isinstance(one, ir.Stmt) for v in self._deciders(one)
        }
        exprs: Sequence[ir.Expr] = ()
        match stmt:
            case ir.IfThenElse(condition) if not condition.has & ir.Has.READ:
                exprs = (condition,)
            case ir.For(var, start, extent):
                exprs = (start, extent) if var in found else (extent,)
            case ir.Realize(slots=exprs) | ir.Reserve(slots=exprs):
                pass
            case ir.ProducerConsumer(extents=exprs):
                pass
            case ir.Invoke(args=args) if is_extern_call(stmt):
                exprs = [one for arg in args if isinstance(arg, ir.Crop) for one in arg.extents]
        return frozenset(found.union(*(expr.vars for expr in exprs)))


def census_of(
    root: Row, program: ir.Program, arguments: graph.Arguments, abridged: int | None = None
) -> Census | None:
    """None if the loops differ so much from one iteration to the next that it would be slow."""
    try:
        return Census(root, Machine(program, arguments), abridged)
    except TooMany:
        return None


def _events_of(node: ir.Node) -> int:
    values = node.values if isinstance(node, ir.Provide) else ()
    return len(ir.find(node, ir.Call)) + sum(not value.has & ir.Has.UNDEF for value in values)
