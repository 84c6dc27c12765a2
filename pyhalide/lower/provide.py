"""The statement at the heart of a stage's loops, which computes one point."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.ir import Array, Call, Expr, Has, Stmt
from pyhalide.lower.effects import perform
from pyhalide.lower.footprints import base_of
from pyhalide.lower.inlining import Assignment
from pyhalide.lower.interface import box_of
from pyhalide.lower.iteration import Spare
from pyhalide.lower.plan import Nest, Plan


def provide(plan: Plan, nest: Nest) -> Stmt:
    body, point = nest.body, _Point(plan, nest)
    stores = [_store(nest, point, assignment) for assignment in body.stores]
    stmt = ir.block(*_all_at_once(stores)) if stores[1:] else stores[0]
    # The rest of the predicate reads nothing, and is among the guards further out.
    holds = index.all_of(
        point.value(c) for c in index.conjuncts(body.predicate) if c.has & Has.READ
    )
    stmt = make(ir.IfThenElse(holds, stmt))
    schedule = body.stage.schedule
    may_collide = any(loop.is_ordered and loop.kind.is_concurrent for loop in schedule.loops)
    effects = [_effect(nest, point, effect, holds) for effect in body.effects]
    return ir.block(*effects, ir.Atomic(stmt) if schedule.atomic and may_collide else stmt)


def _store(nest: Nest, point: _Point, assignment: Assignment) -> ir.Provide:
    body, array, args = nest.body, nest.production.array, assignment.args
    site = point.confined(body.func.array, args, [point.value(arg) for arg in args])
    values = [point.value(value) for value in assignment.values]
    mask, is_real = _mask(nest, Spare.MASK, Spare.MASK_STORES), _mask(nest, Spare.BLEND)
    for component, value in enumerate(values):
        if is_real is not ir.TRUE and not value.has & Has.UNDEF:
            values[component] = ir.Select(is_real, value, Call(array, site, component, mask))
    return ir.Provide(array, site, tuple(values), mask, body.stage.definition.location)


def _all_at_once(stores: Sequence[ir.Provide]) -> list[Stmt]:
    """The stores of a scatter, after all that they read."""
    reading = dict.fromkeys(e for store in stores for e in store.children if e.has & Has.READ)
    names = {expr: ir.Var("gathered", expr.type) for expr in reading}
    return [
        *(ir.LetStmt(name, expr) for expr, name in names.items()),
        *(store.with_children([names.get(e, e) for e in store.children]) for store in stores),
    ]


def _effect(nest: Nest, point: _Point, effect: ir.Effect, holds: Expr) -> Stmt:
    """A tail may print its garbage, but that must not fail a requirement."""
    gates = [holds, _mask(nest, Spare.MASK, Spare.MASK_LOADS, Spare.MASK_STORES, Spare.BLEND)]
    if isinstance(effect.action, ir.Message):
        point_at = nest.iteration.point.items()
        gates += (
            box[var].contains(Interval.point(at)) for box in nest.covered for var, at in point_at
        )
    condition = index.all_of((*gates, point.value(effect.condition)))
    return perform(effect, condition, tuple(map(point.value, effect.args)))


def _mask(nest: Nest, *spares: Spare) -> Expr:
    conditions = (c for spare in spares for c in nest.iteration.conditions[spare])
    return index.likely(index.all_of(conditions))


class _Point:
    """A stage's expressions at the point that its loops have reached."""

    def __init__(self, plan: Plan, nest: Nest) -> None:
        self._buffers, self._nest = plan.interface.buffers, nest
        self._values: dict[Expr, Expr] = dict(nest.iteration.point.items())
        self._load_mask = _mask(nest, Spare.MASK, Spare.MASK_LOADS)
        # A point that is not stored may belong to another iteration, which could be storing it.
        self._own_mask = _mask(nest, Spare.MASK, Spare.MASK_LOADS, Spare.MASK_STORES)

    def value(self, expr: Expr) -> Expr:
        placed: Expr = ir.transform(expr, self._place, lambda node: node.children, self._values)
        return placed

    def _place(self, node: Expr, children: list[Expr]) -> Expr:
        if not isinstance(node, Call):
            placed: Expr = resimplify(node, children)
            return placed
        source = self._nest.sources.get(node.array)
        site = self.confined(node.array, node.coordinates, children[:-1])
        mask = self._own_mask if source is self._nest.production else self._load_mask
        return Call(source.array if source else node.array, site, node.component, mask)

    def confined(
        self, array: Array, written: Sequence[Expr], placed: Sequence[Expr]
    ) -> tuple[Expr, ...]:
        """Garbage must not lead outside storage, so a coordinate that it could spoil is clamped."""
        are_wild = [base_of(coordinate) in self._nest.accesses.wild for coordinate in written]
        if not any(are_wild):
            return tuple(placed)
        buffers = self._buffers.get(array)
        held = box_of(buffers[0]) if buffers else self._nest.sources[array].allocated
        sides = zip(are_wild, placed, held, strict=True)
        return tuple(index.clamp(at, *side) if is_wild else at for is_wild, at, side in sides)
