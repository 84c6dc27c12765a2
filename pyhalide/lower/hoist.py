"""Names the scalars that are shared or loop-invariant, each once, outside all the loops it can be.

Interning has made equal expressions one node, so no two of these lets have the same value. Only
expressions that read nothing are moved, and those cannot trap, so they may leave an `if` too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from pyhalide import ir
from pyhalide.analysis.linear import Linear, linear
from pyhalide.analysis.ranges import value_range
from pyhalide.ir import Expr, Has, Stmt, Var

_NEVER = 1 << 30  # the depth of what must stay where it is


def hoist_invariants(program: Stmt) -> Stmt:
    return _Hoister(program).scope(program)


@dataclass
class _Level:
    """The body of one loop: the lets that its next statement needs, and all that it has named."""

    lets: list[Stmt] = field(default_factory=list)
    named: list[Expr] = field(default_factory=list)


class _Hoister:
    def __init__(self, program: Stmt) -> None:
        self.uses = Counter(child for node in ir.postorder(program) for child in node.children)
        self.levels: list[_Level] = []
        self.depth_of_var: dict[Var, int] = defaultdict(int)
        self.names: dict[Expr, Expr] = {}

    def scope(self, body: Stmt) -> Stmt:
        level = _Level()
        self.levels.append(level)
        result: list[Stmt] = []
        for stmt in ir.statements(body):
            rewritten = self.stmt(stmt)
            result += (*level.lets, rewritten)
            level.lets.clear()
        for expr in self.levels.pop().named:
            del self.names[expr]
        return ir.block(*result)

    def stmt(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, ir.LetStmt):
            self.depth_of_var[stmt.var] = _NEVER
        if isinstance(stmt, ir.For):
            start, extent = self.exprs(stmt.min, stmt.extent)
            self.depth_of_var[stmt.var] = len(self.levels)
            return stmt.with_children((start, extent, self.scope(stmt.body)))
        if isinstance(stmt, (ir.AssertStmt, ir.Allocate)):
            # The values of a message are needed only on failure.
            return stmt.with_children(
                (*self.exprs(stmt.children[0]), *self.exprs(*stmt.values, lazily=True))
            )
        own = self.exprs(*(child for child in stmt.children if isinstance(child, Expr)))
        inner = [self.stmt(child) for child in stmt.children if isinstance(child, Stmt)]
        rebuilt: Stmt = ir.rebuild(stmt, own + inner)
        return rebuilt

    def depth(self, expr: Expr) -> int:
        """How many loops must stay around it."""
        if expr.has & Has.READ or expr.type.lanes > 1:
            return _NEVER
        return max(map(self.depth_of_var.__getitem__, expr.vars), default=0)

    def exprs(self, *roots: Expr, lazily: bool = False) -> list[Expr]:
        here, names = len(self.levels) - 1, self.names
        results: dict[Expr, Expr] = {}
        depths: dict[Expr, int] = {}

        def used_at(child: Expr, depth: int) -> Expr:
            if child not in results:
                return names.get(child, child)
            if depths[child] < min(depth, here) and not lazily:
                return self.name(child, results[child], depths[child])
            return results[child]

        for node in ir.postorder(*roots, enter=lambda node: node.children, done=names):
            depth = depths[node] = self.depth(node)
            children = [used_at(child, depth) for child in node.children]
            if isinstance(node, ir.Sum):
                value = self.regrouped(node, children, min(depth, here))
            else:
                value = ir.rebuild(node, children)
            is_shared = self.uses[node] > 1 and depth <= here and not _is_offset(node)
            results[node] = self.name(node, value, depth) if is_shared else value
        return [used_at(root, here) for root in roots]

    def regrouped(self, node: ir.Sum, terms: list[Expr], depth: int) -> Expr:
        """Adds up the terms that are fixed in this loop outside it, a level at a time."""
        by_depth: dict[int, list[int]] = {}
        for n, term in enumerate(node.terms):
            by_depth.setdefault(min(self.depth(term), depth), []).append(n)
        if len(by_depth) == 1 and not node.constant and tuple(terms) == node.terms:
            return node
        original, total = linear(0), linear(0)
        for level in sorted(by_depth):
            original = original.plus(
                Linear({node.terms[n]: node.coefficients[n] for n in by_depth[level]}, 0)
            )
            for n in by_depth[level]:
                total = total.plus(linear(terms[n]), node.coefficients[n])
            if level < depth and len(total.terms) > 1:
                total = linear(self.name(original.expr(), total.expr(), level))
        return total.shifted(node.constant).expr()

    def name(self, original: Expr, value: Expr, depth: int) -> Expr:
        if original not in self.names:
            var = Var("t", original.type)
            if original.type.is_integer:  # engines narrow an integer whose range they know
                low, high = value_range(original)
                var = Var("t", original.type, max(low, var.low), min(high, var.high))
            self.depth_of_var[var] = depth
            self.names[original] = var
            self.levels[depth].lets.append(ir.LetStmt(var, value))
            self.levels[depth].named.append(original)
        return self.names[original]


def _is_offset(node: Expr) -> bool:
    """An index plus a constant costs nothing to repeat, and shows engines which cells are near."""
    return isinstance(node, ir.Sum) and (node.constant != 0 or len(node.terms) == 1)
