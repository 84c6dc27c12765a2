"""The body that a loop could have away from its edges, and the conditions for using it.

In the interior each `likely` condition holds, and each min or max of the loop's position and a
fixed limit gives the position.
"""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.monotonic import Motion
from pyhalide.analysis.simplify import is_index_bound, resimplify
from pyhalide.analysis.solve import solved
from pyhalide.ir import INDEX, Const, Expr, For, Has, LoopKind, Partition, Stmt, Var

COPIED = (LoopKind.VECTORIZED, LoopKind.UNROLLED)
_SHORT_REDUCTION, _SHORT_LOOP = 32, 4


def is_short(loop: For) -> bool:
    """Whether a loop is better treated as part of the body of the loop around it."""
    if not (isinstance(loop.extent, Const) and isinstance(loop.min, Const)):
        return False
    longest = _SHORT_LOOP if loop.independent else _SHORT_REDUCTION
    return loop.kind in COPIED or (loop.kind is LoopKind.SERIAL and loop.extent.value <= longest)


def lane_counters(root: Stmt) -> set[Var]:
    loops = ir.find(root, For, Has.VECTORIZED_LOOP)
    return {loop.var for loop in loops if loop.kind is LoopKind.VECTORIZED}


class Interior:
    """`body` is right in each iteration where all of `limits` are at most 0.

    `pays` says that it is worth a second copy, and `awkward` holds the counters on which the
    settled clamps and guards depend. `lanes` are the counters of all vectorized loops.
    """

    def __init__(self, loop: For, lanes: Set[Var]) -> None:
        self._loop = loop
        inner = [
            stmt for stmt in ir.substatements(loop.body) if isinstance(stmt, (For, ir.LetStmt))
        ]
        loops = [stmt for stmt in inner if isinstance(stmt, For)]
        moving = {loop.var, *(stmt.var for stmt in inner)}
        # A reduction is spanned whatever its length, since the vectors around it must stay whole.
        spanned = {
            one.var: Interval.starting(one.min, one.extent)
            for one in loops
            if is_short(one)
            or (not one.independent and moving.isdisjoint(one.min.vars | one.extent.vars))
        }
        self._worst_case = IndexBounds(spanned)
        self._short = {one.var for one in loops if is_short(one)}
        self._long = spanned.keys() - self._short
        self._rolled = {one.var for one in loops if one.independent and one.kind not in COPIED}
        self._lanes = {one.var for one in loops if one.kind is LoopKind.VECTORIZED}
        self._lane_motions = [Motion(var) for var in self._lanes]
        # Limits may depend neither on what moves unspanned, nor on the lane of a vector outside.
        self._unusable = (moving | lanes) - spanned.keys() - {loop.var}
        self._is_innermost = len(self._short) == len(loops)
        self._tightest: dict[Expr, int] = {}
        self._results: dict[Any, Any] = {}
        self.awkward: set[Var] = set()
        self.pays = loop.partition is Partition.ALWAYS
        self.body = loop.body
        if self.pays or self._lanes or ((self._short or self._is_innermost) and not is_short(loop)):
            self.body = self._settled(loop.body)

    @property
    def limits(self) -> list[Linear]:
        return [linear(terms).shifted(constant) for terms, constant in self._tightest.items()]

    def _settled(self, root: Any) -> Any:
        results = self._results
        for node in ir.postorder(root, enter=self._is_open, done=results, beneath=self._live_parts):
            results[node] = self._settle(node, [results.get(c, c) for c in node.children])
        return results.get(root, root)

    def _live_parts(self, node: ir.Node) -> tuple[Any, ...]:
        """The side of a Select that the interior never takes must put no limit on it."""
        if isinstance(node, ir.Select) and index.is_likely(node.condition):
            return (node.a,) if self._settled(node.condition) is ir.TRUE else node.children
        return node.children

    def _is_open(self, node: ir.Node) -> bool:
        return bool(node.has & Has.CHOICE) and (isinstance(node, Stmt) or self._moves(node))

    def _moves(self, node: Any) -> bool:
        return self._loop.var in node.vars

    def _settle(self, original: Any, children: list[Any]) -> Any:
        if isinstance(original, ir.Extremum) and original.type is INDEX:
            moving, fixed = children if self._moves(children[0]) else children[::-1]
            excess = difference(moving, fixed).times(1 if isinstance(original, ir.Min) else -1)
            if self._moves(moving) and not self._moves(fixed) and self._require(excess):
                self.awkward |= moving.vars | fixed.vars
                return moving
        elif isinstance(original, Expr) and index.is_likely(original) and original.type is ir.BOOL:
            unsettled = [part for part in index.conjuncts(children[0]) if not self._grant(part)]
            return index.likely(index.all_of(unsettled))
        elif isinstance(original, ir.IfThenElse) and children[0] is not original.condition:
            self.awkward |= original.condition.vars - children[0].vars
        return resimplify(original, children)

    def _grant(self, condition: Expr) -> bool:
        return (
            is_index_bound(condition)
            and self._moves(condition)
            and self._require(difference(condition.a, condition.b))
        )

    def _require(self, excess: Linear) -> bool:
        """Narrows the interior to where `excess` <= 0 throughout an iteration, if that is wise."""
        whole = excess.expr()
        if whole.has & Has.READ or not self._unusable.isdisjoint(whole.vars):
            return False
        breaks_vectors = not self._lanes.isdisjoint(whole.vars)
        if not (breaks_vectors or self._long.isdisjoint(whole.vars)):
            return False
        if not all(motion.is_steady(whole) for motion in self._lane_motions):
            return False  # its worst case might never be met, which would leave only edges
        limit = linear(self._worst_case.of(whole).high)
        # A test in each iteration is worth it only to save vectors that no inner loop could.
        is_worth_a_test = breaks_vectors and self._rolled.isdisjoint(whole.vars)
        if not (is_worth_a_test or solved(limit, self._loop.var)):
            return False
        terms = Linear(limit.terms, 0).expr()
        self._tightest[terms] = max(limit.constant, self._tightest.get(terms, limit.constant))
        is_hot = self._is_innermost or not self._short.isdisjoint(whole.vars)
        self.pays |= breaks_vectors or (is_hot and not is_short(self._loop))
        return True
