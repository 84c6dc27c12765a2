"""Vector IR as one scalar for each lane. The vm's own vectors are strips, so this is not fast."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.ir import Expr, LetStmt, Stmt, Store, Var

Lanes = tuple[Expr, ...]


def is_vector(stmt: Stmt) -> bool:
    """Whether a statement binds or stores several lanes."""
    return isinstance(stmt, LetStmt | Store) and stmt.value.type.lanes > 1


class Scalarizer:
    """Remembers the scalar Vars that stand for each vector Var."""

    def __init__(self) -> None:
        self._lanes: dict[Expr, Lanes] = {}

    def lanes(self, expr: Expr) -> Lanes:
        """Each lane of `expr`. The scalars within it are left as they are."""
        if expr.type.lanes == 1 and not isinstance(expr, ir.Shuffle):
            return (expr,)
        known = self._lanes
        for node in ir.postorder(expr, enter=lambda e: e is expr or e.type.lanes > 1, done=known):
            known[node] = _split(node, [known.get(child, (child,)) for child in node.children])
        return known[expr]

    def statements(self, stmt: LetStmt | Store) -> list[Stmt]:
        """Scalar statements that do the same."""
        lets: list[Stmt] = []

        def evaluated(expr: Expr) -> Lanes:
            names = tuple(Var("lane", expr.type.element) for _ in range(expr.type.lanes))
            lets.extend(map(LetStmt, names, self.lanes(expr)))
            return names

        if isinstance(stmt, LetStmt):
            self._lanes[stmt.var] = evaluated(stmt.value)
            return lets
        parts = [evaluated(child) for child in stmt.children]
        lanes = range(stmt.value.type.lanes)
        return [*lets, *(Store(stmt.memory, *_lane(parts, lane)) for lane in lanes)]


def _lane(parts: list[Lanes], lane: int) -> list[Expr]:
    return [part[lane] if len(part) > 1 else part[0] for part in parts]


def _split(node: Expr, parts: list[Lanes]) -> Lanes:
    element, lanes = node.type.element, range(node.type.lanes)
    match node:
        case ir.Broadcast(value):
            return (value,) * len(lanes)
        case ir.Ramp(base, stride):
            return tuple(ir.Add(base, ir.Mul(stride, ir.const(element, lane))) for lane in lanes)
        case ir.Shuffle(_, picks):
            pool = [scalar for part in parts for scalar in part]
            return tuple(pool[pick] for pick in picks)
        case ir.Cast() | ir.Reinterpret():
            return tuple(type(node)(element, scalar) for scalar in parts[0])
        case ir.Intrinsic(_, op):
            return tuple(ir.Intrinsic(element, op, tuple(_lane(parts, lane))) for lane in lanes)
    return tuple(node.with_children(_lane(parts, lane)) for lane in lanes)
