"""Which RVars of an update have iterations that may touch one cell.

Take two points of the update that differ in the RVar. One writes a cell, and the other reads or
writes it. Those conditions, the RVars' bounds and the predicate are linear inequalities, with
anything that is not linear as an unknown of its own. If they have no solution, nothing can race.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from pyhalide import graph, ir

# A sum of coefficient times unknown, in which the unknown 0 stands for the constant one.
_Sum = dict[int, int]
_MOST_INEQUALITIES = 400


def ordered_rvars(array: ir.Array, definition: graph.Definition) -> frozenset[ir.Var]:
    """The RVars for which it cannot be proved that iterations keep to cells of their own."""
    reads = (call.coordinates for call in definition.calls if call.array is array)
    sites = list(dict.fromkeys([definition.args, *reads]))
    points = _TwoPoints(array, definition)
    return frozenset(
        rvar.var
        for rvar in definition.domain
        if not all(points.are_apart(rvar.var, site) for site in sites)
    )


def conjuncts(predicate: ir.Expr) -> list[ir.Expr]:
    """The distinct conditions that `predicate` joins with And, left to right."""
    found: dict[ir.Expr, None] = {}
    pending = [predicate]
    while pending:
        node = pending.pop()
        if node not in found:
            found[node] = None
            pending += (node.b, node.a) if isinstance(node, ir.And) else ()
    return [node for node in found if not isinstance(node, ir.And) and node is not ir.TRUE]


class _TwoPoints:
    """Two points of one update, numbered 0 and 1, with the same values of the pure Vars."""

    def __init__(self, array: ir.Array, definition: graph.Definition) -> None:
        self.definition = definition
        self.varying: set[ir.Expr] = {rvar.var for rvar in definition.domain}
        for node in ir.postorder(*definition.expressions):
            reads_itself = isinstance(node, ir.Call) and node.array is array
            if reads_itself or not self.varying.isdisjoint(node.children):
                self.varying.add(node)
        self.unknowns: dict[tuple[ir.Expr, int], int] = {}
        self.sums: tuple[dict[ir.Expr, _Sum], ...] = ({}, {})
        # A point that the predicate rules out still reads whatever the predicate reads.
        is_read = any(
            call.array is array for call in ir.find(definition.predicate, ir.Call, ir.Has.CALL)
        )
        self.conditions = [] if is_read else conjuncts(definition.predicate)

    def are_apart(self, rvar: ir.Var, site: tuple[ir.Expr, ...]) -> bool:
        """Whether point 1 cannot touch `site` where point 0 writes, if they differ in `rvar`."""
        pairs = list(zip(self.definition.args, site, strict=True))
        if (rvar, rvar) in pairs:
            return True
        facts = [*self.domain(0), *self.domain(1)]
        for written, touched in pairs:
            gap = _combine(self.sum(written, 0), 1, self.sum(touched, 1), -1)
            facts += [gap, _combine(gap, -1, {}, 0)]
        step = _combine(self.sum(rvar, 0), 1, self.sum(rvar, 1), -1)
        return all(_is_impossible([*facts, _combine(step, sign, {0: 1}, -1)]) for sign in (1, -1))

    def domain(self, point: int) -> Iterator[_Sum]:
        """Sums that are not negative at a point of the update."""
        conditions = list(self.conditions)
        for rvar in self.definition.domain:
            end = ir.Add(rvar.min, rvar.extent)
            conditions += [ir.LE(rvar.min, rvar.var), ir.LT(rvar.var, end)]
        for condition in conditions:
            if isinstance(condition, (ir.LT, ir.LE, ir.EQ)) and condition.a.type is ir.INT32:
                slack = _combine(self.sum(condition.b, point), 1, self.sum(condition.a, point), -1)
                yield _combine(slack, 1, {0: 1}, -isinstance(condition, ir.LT))
                if isinstance(condition, ir.EQ):
                    yield _combine(slack, -1, {}, 0)

    def sum(self, root: ir.Expr, point: int) -> _Sum:
        sums = self.sums[point]

        def of(node: ir.Expr) -> _Sum:
            if isinstance(node, ir.Const):
                return {0: node.value}
            if node in sums:
                return sums[node]
            key = (node, point if node in self.varying else 0)
            return {self.unknowns.setdefault(key, len(self.unknowns) + 1): 1}

        for node in ir.postorder(root, enter=_may_be_linear, done=sums):
            if isinstance(node, ir.Intrinsic):
                sums[node] = of(node.args[0])
            elif not isinstance(node, ir.Mul):
                sums[node] = _combine(of(node.a), 1, of(node.b), 1 if type(node) is ir.Add else -1)
            elif of(node.a).keys() <= {0} or of(node.b).keys() <= {0}:
                scale, terms = sorted((of(node.a), of(node.b)), key=lambda s: not s.keys() <= {0})
                sums[node] = _combine(terms, scale.get(0, 0), {}, 0)
        return of(root)


def _may_be_linear(node: ir.Expr) -> bool:
    if isinstance(node, ir.Intrinsic):
        return node.op in (ir.Op.LIKELY, ir.Op.UNSAFE_PROMISE_CLAMPED)
    return isinstance(node, (ir.Add, ir.Sub, ir.Mul))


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
