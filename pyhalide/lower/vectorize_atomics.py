"""An atomic update for all the lanes of a vector at once.

Its *operands*, the parts that do not read what it stores, are computed as vectors. Then:

| The lanes update | How |
|---|---|
| different cells, which no other thread touches | as a vector |
| one cell, by an operation on integers whose order cannot matter | a tree, and one update |
| one cell, by such an operation on floats | a chain in the lanes' order, and one update |
| anything else, such as a histogram | one lane after another |

So each cell sees its floats in the order of a serial loop, which is the order on the vm.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.ir import TRUE, Atomic, Expr, For, Load, Op, Stmt, Store, Type, Var
from pyhalide.ir.building import cast
from pyhalide.lower.vectorize_across import lane_by_lane, lanes_of, reduced, when_any, with_values

_LONGEST_CHAIN = 64

# What each operation can be given, in a lane that is off, without changing its result.
_NEUTRAL: dict[object, Callable[[Type], float]] = {
    **dict.fromkeys((ir.Add, ir.Sub, ir.Or, Op.BITWISE_OR, Op.BITWISE_XOR), lambda _: 0),
    **dict.fromkeys((ir.Mul, ir.And), lambda _: 1),
    Op.BITWISE_AND: lambda _: -1,
    ir.Min: lambda type_: type_.max,
    ir.Max: lambda type_: type_.min,
}


class Fold(NamedTuple):
    """A store of `operation(old, amount)` or its mirror image, where `old` is the cell's value."""

    store: Store
    operation: Any
    old: Expr
    amount: Expr

    @property
    def partial_type(self) -> Type:
        """A sum of some amounts may overflow where no running total does, so this one wraps."""
        type_ = self.old.type
        may_overflow = self.operation in (ir.Add, ir.Sub, ir.Mul) and type_.is_signed
        return type_.with_code(ir.TypeCode.UINT) if may_overflow and type_.is_integer else type_

    def neutral(self, lanes: int = 1) -> Expr:
        type_ = self.partial_type
        value = -0.0 if type_.is_float else _NEUTRAL[self.operation](type_)
        return ir.const(type_.with_lanes(lanes), value)

    def partial(self, value: Expr) -> Expr:
        return cast(self.partial_type, value)

    def merged(self, a: Expr, b: Expr) -> Expr:
        """One amount that has the effect of two."""
        return _applied(ir.Add if self.operation is ir.Sub else self.operation, a, b)

    def applied(self, total: Expr) -> Store:
        """The store, for an amount of `partial_type`."""
        value = _applied(self.operation, self.partial(self.old), total)
        return self.store.replace(value=cast(self.old.type, value))


class Update:
    """An Atomic in the body of a vectorized loop."""

    def __init__(self, atomic: Atomic) -> None:
        self.body = atomic.body
        self.stmts = ir.statements(atomic.body)
        stores = [stmt for stmt in ir.substatements(atomic) if isinstance(stmt, Store)]
        self.cells = {store.memory: store.index for store in stores}
        self._tied: set[ir.Node] = {s.var for s in self.stmts if isinstance(s, ir.LetStmt)}
        for node in ir.postorder(self.body):
            is_reread = isinstance(node, Load) and node.memory in self.cells
            if is_reread or not self._tied.isdisjoint(node.children):
                self._tied.add(node)
        self.fold = self._as_fold()

    def with_guard_outside(self) -> Stmt | None:
        """The same, if it has a condition that no update can change, with that tested first."""
        match self.body:
            case ir.IfThenElse(condition, then, ir.NOTHING) if condition not in self._tied:
                return ir.IfThenElse(condition, Atomic(then))
            case Store(mask=mask) if mask is not TRUE and mask not in self._tied:
                return ir.IfThenElse(mask, Atomic(with_values(self.body, {mask: TRUE})))
        return None

    @property
    def is_plain(self) -> bool:
        return all(isinstance(stmt, ir.LetStmt | Store) for stmt in self.stmts)

    @property
    def commutes(self) -> bool:
        """Whether many such updates leave the same bits in any order."""
        return self.fold is not None and self.fold.old.type.is_integer

    def stays_in_its_cells(self) -> bool:
        """Whether it touches one cell of each memory that it stores to, known beforehand."""
        if not self._tied.isdisjoint(self.cells.values()):
            return False
        accesses = (node for node in ir.postorder(self.body) if isinstance(node, Load | Store))
        return all(self.cells.get(one.memory, one.index) is one.index for one in accesses)

    def vectorized(
        self, loop: For, mask: Expr, varies: Callable[[Expr], bool], widen: Callable[[Expr], Expr]
    ) -> Stmt:
        """For lanes that may collide. `widen` gives the vector of an expression that `varies`."""
        fold = self.fold
        if fold and not varies(fold.store.index):
            if self.commutes:
                return _by_tree(fold, widen(fold.amount), mask)
            if mask is TRUE and loop.count <= _LONGEST_CHAIN:
                return _by_chain(fold, widen(fold.amount))

        def stays_scalar(node: ir.Node) -> bool:
            """Addresses are needed as scalars, and are cheaper to make that way."""
            if not isinstance(node, Expr) or node in self._tied or node is loop.var:
                return True
            return node.type.is_index and not isinstance(node, Var | Load)

        parts = (c for node in ir.postorder(self.body, enter=stays_scalar) for c in node.children)
        operands = dict.fromkeys(part for part in parts if not stays_scalar(part) and varies(part))
        return lane_by_lane(loop, Atomic(self.body), {x: widen(x) for x in operands}, mask)

    def _as_fold(self) -> Fold | None:
        store = self.body
        if not isinstance(store, Store) or store.mask is not TRUE or store.index in self._tied:
            return None
        value = store.value
        operation = value.op if isinstance(value, ir.Intrinsic) else type(value)
        if operation not in _NEUTRAL:
            return None
        a, b = value.children
        for old, amount in [(a, b)] if operation is ir.Sub else [(a, b), (b, a)]:
            if old is Load(store.memory, store.index) and amount not in self._tied:
                return Fold(store, operation, old, amount)
        return None


def _by_tree(fold: Fold, amounts: Expr, mask: Expr) -> Stmt:
    amounts = fold.partial(amounts)
    if mask is not TRUE:
        amounts = ir.Select(mask, amounts, fold.neutral(amounts.type.lanes))
    lanes, total = Var("amounts", amounts.type), Var("total", fold.partial_type)
    return ir.block(
        ir.LetStmt(lanes, amounts),
        ir.LetStmt(total, reduced(fold.merged, lanes)),
        when_any(mask, Atomic(fold.applied(total))),
    )


def _by_chain(fold: Fold, amounts: Expr) -> Stmt:
    store, _, old, amount = fold
    lanes, value = Var("amounts", amounts.type), old
    for lane in range(amounts.type.lanes):
        operands = {old: value, amount: lanes_of(lanes, lane)}
        value = store.value.with_children([operands[child] for child in store.value.children])
    return ir.block(ir.LetStmt(lanes, amounts), Atomic(store.replace(value=value)))


def _applied(operation: Any, a: Expr, b: Expr) -> Expr:
    return ir.Intrinsic(a.type, operation, (a, b)) if isinstance(operation, Op) else operation(a, b)
