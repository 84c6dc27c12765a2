"""Which RVars of an update have iterations that may touch one cell.

Take two points of the update that differ in the RVar. One writes a cell, and the other reads or
writes it. Those conditions, the RVars' bounds and the predicate are linear inequalities, with
anything that is not linear as an unknown of its own. If they have no solution, nothing can race.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from pyhalide import graph, ir
from pyhalide.analysis.index import conjuncts

# A sum of coefficient times unknown, in which the unknown 0 stands for the constant one.
_Sum = dict[int, int]
_MOST_INEQUALITIES = 400


def ordered_rvars(array: ir.Array, definition: graph.Definition) -> frozenset[ir.Var]:
    """The RVars for which it cannot be proved that iterations keep to cells of their own."""
    writes = [store.args for store in definition.stores]
    calls = (call for store in definition.stores for call in store.calls if call.array is array)
    sites = dict.fromkeys([*writes, *(call.coordinates for call in calls)])
    points = _TwoPoints(array, definition)
    return frozenset(
        rvar.var
        for rvar in definition.domain
        if not all(points.are_apart(rvar.var, *pair) for pair in itertools.product(writes, sites))
    )


class _TwoPoints:
    """Two points of one update, numbered 0 and 1, with the same values of the pure Vars."""

    def __init__(self, array: ir.Array, definition: graph.Definition) -> None:
        self.varying: set[ir.Expr] = {rvar.var for rvar in definition.domain}
        for node in ir.postorder(*(root for one in definition.stores for root in one.expressions)):
            reads_itself = isinstance(node, ir.Call) and node.array is array
            if reads_itself or not self.varying.isdisjoint(node.children):
                self.varying.add(node)
        self.unknowns: dict[tuple[ir.Expr, int], int] = {}
        self.sums: tuple[dict[ir.Expr, _Sum], ...] = ({}, {})
        self.facts: list[_Sum] = []  # sums that are not negative

        conditions: list[ir.Expr] = []
        for rvar in definition.domain:
            end = ir.Add(rvar.min, rvar.extent)
            conditions += [ir.LE(rvar.min, rvar.var), ir.LT(rvar.var, end)]
        # A point that the predicate rules out still reads whatever the predicate reads.
        reads = ir.find(definition.predicate, ir.Call, ir.Has.CALL)
        if all(call.array is not array for call in reads):
            conditions += conjuncts(definition.predicate)
        for point, condition in itertools.product((0, 1), conditions):
            self.assume(condition, point)

    def assume(self, condition: ir.Expr, point: int) -> None:
        if isinstance(condition, (ir.LT, ir.LE, ir.EQ)) and condition.a.type is ir.INT32:
            a, b = self.sum(condition.a, point), self.sum(condition.b, point)
            self.facts.append(_less(a, b) if isinstance(condition, ir.LT) else _minus(b, a))
            if isinstance(condition, ir.EQ):
                self.facts.append(_minus(a, b))

    def are_apart(self, rvar: ir.Var, write: Sequence[ir.Expr], site: Sequence[ir.Expr]) -> bool:
        """Whether point 1 cannot touch `site` at point 0's `write`, if they differ in `rvar`."""
        pairs = list(zip(write, site, strict=True))
        if (rvar, rvar) in pairs:
            return True
        meeting = []
        for written, touched in pairs:
            a, b = self.sum(written, 0), self.sum(touched, 1)
            meeting += [_minus(a, b), _minus(b, a)]
        a, b = self.sum(rvar, 0), self.sum(rvar, 1)
        return self.rules_out(*meeting, _less(a, b)) and self.rules_out(*meeting, _less(b, a))

    def rules_out(self, *claims: _Sum) -> bool:
        return _is_impossible([*self.facts, *claims])

    def sum(self, root: ir.Expr, point: int) -> _Sum:
        sums = self.sums[point]
        for node in ir.postorder(root, done=sums, beneath=_operands):
            known = self.linear(node, point, *(sums[operand] for operand in _operands(node)))
            sums[node] = self.unknown(node, point) if known is None else known
        return sums[root]

    def unknown(self, node: ir.Expr, point: int) -> _Sum:
        varies = node in self.varying or not self.varying.isdisjoint(node.children)
        key = (node, point if varies else 0)
        return {self.unknowns.setdefault(key, len(self.unknowns) + 1): 1}

    def linear(self, node: ir.Expr, point: int, *operands: _Sum) -> _Sum | None:
        """`node` in terms of its operands, where it can be."""
        match node, operands:
            case ir.Const(value=value), _:
                return {0: value}
            case ir.Intrinsic(), [marked]:
                return marked
            case ir.Add() | ir.Sub(), [a, b]:
                return _combine(a, 1, b, 1 if isinstance(node, ir.Add) else -1)
            case ir.Mul(), [a, b] if a.keys() <= {0} or b.keys() <= {0}:
                scale, terms = (a, b) if a.keys() <= {0} else (b, a)
                return _combine(terms, scale.get(0, 0), {}, 0)
            case ir.Div() | ir.Mod(), [a, b] if b.keys() == {0} and b[0] > 0:
                quotient = self.unknown(ir.Div(*node.children), point)
                remainder = _combine(a, 1, quotient, -b[0])
                self.facts += [remainder, _less(remainder, b)]
                return quotient if isinstance(node, ir.Div) else remainder
            case ir.Extremum(), [a, b]:
                for low, high in ((a, b), (b, a)):
                    if self.rules_out(_less(high, low)):
                        return low if isinstance(node, ir.Min) else high
        return None


def _operands(node: ir.Expr) -> tuple[ir.Expr, ...]:
    if isinstance(node, ir.Intrinsic):
        return node.args[:1] if node.op in (ir.Op.LIKELY, ir.Op.UNSAFE_PROMISE_CLAMPED) else ()
    return node.children if isinstance(node, ir.Binary) else ()


def _minus(a: _Sum, b: _Sum) -> _Sum:
    return _combine(a, 1, b, -1)


def _less(a: _Sum, b: _Sum) -> _Sum:
    """The sum that is not negative just where a < b."""
    return _minus(_minus(b, a), {0: 1})


def _combine(a: _Sum, times_a: int, b: _Sum, times_b: int) -> _Sum:
    total = {key: a.get(key, 0) * times_a + b.get(key, 0) * times_b for key in {**a, **b}}
    return {key: value for key, value in total.items() if value}


def _is_impossible(facts: list[_Sum]) -> bool:
    """Whether no integers make every sum at least zero, by Fourier-Motzkin elimination."""
    while len(facts) <= _MOST_INEQUALITIES:
        tightest: dict[tuple[tuple[int, int], ...], int] = {}
        for fact in facts:
            divisor = math.gcd(*(value for key, value in fact.items() if key)) or 1
            terms = tuple(sorted((key, value // divisor) for key, value in fact.items() if key))
            constant = fact.get(0, 0) // divisor  # rounding down is what integers add to reals
            tightest[terms] = min(constant, tightest.get(terms, constant))
        if tightest.pop((), 0) < 0:
            return True
        if not tightest:
            return False
        # Small coefficients go first: eliminating those loses no divisibility.
        weight: Counter[int] = Counter()
        largest: Counter[int] = Counter()
        for key, value in (term for terms in tightest for term in terms):
            weight[key] += 1
            largest[key] = max(largest[key], abs(value))
        unknown = min(weight, key=lambda key: (largest[key], weight[key]))
        facts = [{0: constant, **dict(terms)} for terms, constant in tightest.items()]
        lower = [fact for fact in facts if fact.get(unknown, 0) > 0]
        upper = [fact for fact in facts if fact.get(unknown, 0) < 0]
        facts = [fact for fact in facts if unknown not in fact]
        facts += [_combine(a, -b[unknown], b, a[unknown]) for a in lower for b in upper]
    return False
