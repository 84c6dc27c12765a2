"""Loop partitioning. Gives the interior of a loop a body free of clamps, guards and shifted tails.

In the interior, each `likely` condition holds, and each min or max of the loop's position and a
fixed limit gives the position. The iterations at the edges share one copy of the original body.
"""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.simplify import is_index_bound, make, resimplify
from pyhalide.analysis.solve import solved
from pyhalide.ir import INDEX, Const, Expr, For, Has, LoopKind, Partition, Stmt, Var

_COPIED = (LoopKind.VECTORIZED, LoopKind.UNROLLED)
_SHORT_REDUCTION, _SHORT_LOOP = 32, 4


def partition_loops(program: Stmt) -> Stmt:
    if not (program.has & Has.LOOP and program.has & Has.CHOICE):
        return program
    if isinstance(program, For) and (pieces := _partitioned(program)):
        return pieces
    return _within(program)


def _within(stmt: Stmt) -> Stmt:
    children = [
        partition_loops(child) if isinstance(child, Stmt) else child for child in stmt.children
    ]
    result: Stmt = resimplify(stmt, children)
    return result


def is_short(loop: For) -> bool:
    """Whether a loop is better treated as part of the body of the loop around it."""
    if not (isinstance(loop.extent, Const) and isinstance(loop.min, Const)):
        return False
    longest = _SHORT_LOOP if loop.independent else _SHORT_REDUCTION
    return loop.kind in _COPIED or (loop.kind is LoopKind.SERIAL and loop.extent.value <= longest)


def _partitioned(loop: For) -> Stmt | None:
    is_forced = loop.partition is Partition.ALWAYS
    if (
        loop.partition is Partition.NEVER
        or loop.kind in _COPIED
        or (is_short(loop) and not is_forced)
    ):
        return None
    interior = _Interior(loop)
    if not (is_forced or interior.may_pay()):
        return None
    body = interior.body()
    if not interior.limits or not (is_forced or interior.pays):
        return None

    start, stop = loop.min, index.add(loop.min, index.maximum(loop.extent, 0))
    lows, highs = interior.bounds()
    first = index.minimum(index.maximum(start, *lows), stop) if lows else start
    past = (
        index.maximum(index.minimum(stop, *(index.add(high, 1) for high in highs)), first)
        if highs
        else stop
    )
    edge = partition_loops(_without_lanes(loop.body, interior.awkward))
    body = partition_loops(body)

    def piece(low: Expr, high: Expr, stmt: Stmt) -> Stmt:
        return make(
            For(
                loop.var,
                low,
                index.subtract(high, low),
                loop.kind,
                stmt,
                loop.independent,
                Partition.NEVER,
            )
        )

    def fresh(stmt: Stmt) -> Stmt:
        return ir.instantiate(stmt, {})

    if loop.kind is LoopKind.PARALLEL:
        inside = index.all_of((index.less_equal(first, loop.var), index.less(loop.var, past)))
        return piece(start, stop, make(ir.IfThenElse(inside, body, fresh(edge))))
    steady = piece(first, past, body)
    if not lows:
        return ir.block(steady, fresh(piece(past, stop, edge)))
    if not highs:
        return ir.block(fresh(piece(start, first, edge)), steady)
    side = Var(f"{loop.var.name}.side", INDEX, 0, 1)
    is_before = index.less(side, 1)
    edges = piece(index.select(is_before, start, past), index.select(is_before, first, stop), edge)
    both = ir.block(fresh(edges), ir.IfThenElse(is_before, steady))
    return For(
        side, index.ZERO, index.constant(2), LoopKind.SERIAL, both, partition=Partition.NEVER
    )


class _Interior:
    """Settles the choices in a loop's body, and collects the limits within which that is right."""

    def __init__(self, loop: For) -> None:
        self.loop = loop
        inner = [
            stmt for stmt in ir.substatements(loop.body) if isinstance(stmt, (For, ir.LetStmt))
        ]
        self.short = {
            stmt.var: Interval.starting(stmt.min, stmt.extent)
            for stmt in inner
            if isinstance(stmt, For) and is_short(stmt)
        }
        self.unknown = frozenset(stmt.var for stmt in inner) - self.short.keys()
        self.is_innermost = all(
            not isinstance(stmt, For) or stmt.var in self.short for stmt in inner
        )
        self.worst_case = IndexBounds(self.short)
        self.limits: dict[Expr, int] = {}  # each key plus its value is at most 0 in the interior
        self.awkward: set[Var] = set()  # the counters that settled clamps and guards depend on
        self.pays = False

    def may_pay(self) -> bool:
        return self.is_innermost or bool(self.short)

    def body(self) -> Stmt:
        var = self.loop.var

        def is_open(node: ir.Node) -> bool:
            return bool(node.has & Has.CHOICE) and (not isinstance(node, Expr) or var in node.vars)

        settled: Stmt = ir.transform(self.loop.body, self._settle, is_open)
        return settled

    def _settle(self, original: Any, children: list[Any]) -> Any:
        var = self.loop.var
        if isinstance(original, ir.Extremum) and original.type is INDEX:
            moving, fixed = children if var in children[0].vars else children[::-1]
            excess = difference(moving, fixed).times(1 if isinstance(original, ir.Min) else -1)
            if var in moving.vars and var not in fixed.vars and self._require(excess):
                self.awkward |= moving.vars | fixed.vars
                return moving
        elif isinstance(original, Expr) and index.is_likely(original) and original.type is ir.BOOL:
            parts = index.conjuncts(children[0])
            return index.likely(
                index.all_of(
                    [
                        c
                        for c in parts
                        if not (is_index_bound(c) and self._require(difference(c.a, c.b)))
                    ]
                )
            )
        elif isinstance(original, ir.IfThenElse) and children[0] is ir.TRUE:
            self.awkward |= original.condition.vars
        return resimplify(original, children)

    def _require(self, excess: Linear) -> bool:
        """Narrows the interior to where `excess` <= 0 throughout an iteration, if it can."""
        whole = excess.expr()
        if whole.has & Has.READ or not self.unknown.isdisjoint(whole.vars):
            return False
        terms, constant = linear(self.worst_case.of(whole).high)
        if solved(Linear(terms, constant), self.loop.var) is None:
            return False
        key = Linear(terms, 0).expr()
        self.limits[key] = max(constant, self.limits.get(key, constant))
        self.pays |= self.is_innermost or not whole.vars.isdisjoint(self.short)
        return True

    def bounds(self) -> tuple[list[Expr], list[Expr]]:
        """The values that the counter must be at least, and at most."""
        lows: list[Expr] = []
        highs: list[Expr] = []
        for key, constant in self.limits.items():
            solution = solved(linear(key).shifted(constant), self.loop.var)
            assert solution is not None
            (highs if solution.is_upper else lows).append(solution.limit)
        return lows, highs


def _without_lanes(body: Stmt, counters: set[Var]) -> Stmt:
    """At an edge, a plain loop is as fast as gathers and masks, and far quicker to compile."""

    def roll(node: Any) -> Any:
        if isinstance(node, For) and node.kind is LoopKind.VECTORIZED and node.var in counters:
            return For(
                node.var,
                node.min,
                node.extent,
                LoopKind.SERIAL,
                node.body,
                node.independent,
                Partition.NEVER,
            )
        return node

    rolled: Stmt = ir.rewrite(body, roll, only_where=Has.VECTORIZED_LOOP)
    return rolled
