"""From the plan to a program of Realize, ProducerConsumer, For and Provide statements."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, box_hull, box_is_empty
from pyhalide.analysis.ranges import upper_bound
from pyhalide.analysis.simplify import assuming, make, resimplify, simplify
from pyhalide.ir import FLOAT64, Array, Call, Expr, Has, LoopKind, Stmt
from pyhalide.lower import checks
from pyhalide.lower.allocation import Touches, allocate
from pyhalide.lower.interface import box_of
from pyhalide.lower.iteration import Spare
from pyhalide.lower.placement import place_funcs
from pyhalide.lower.plan import Nest, Plan, Production, Scope
from pyhalide.lower.regions import infer_regions

_SMALL_BYTES = 1 << 16  # storage that is never larger than this gets a constant size
_MOST_BYTES, _MOST_BYTES_IF_LARGE = (1 << 31) - 1, 1 << 48


def build_loop_nest(pipeline: graph.Pipeline) -> ir.Program:
    plan = place_funcs(pipeline)
    interface, touches = plan.interface, Touches()
    preamble = list(checks.argument_checks(plan))
    infer_regions(plan)
    allocate(plan, touches)
    touched = checks.buffer_touches(plan, touches)
    work = _block(
        *checks.coordinate_checks(plan, touches),
        *checks.buffer_checks(plan, touched),
        _Emitter(plan).inside(plan.root, ir.NOTHING),
    )
    is_idle = index.all_of(box_is_empty(box_of(request)) for request in interface.requests.values())
    return ir.Program(
        _block(*preamble, _when(index.negate(is_idle), work)),
        buffers=tuple(buffer for buffers in interface.buffers.values() for buffer in buffers),
        params=tuple(param.var for param in pipeline.params),
        requests=tuple(interface.requests.values()),
        touched={
            array: box_hull(box for _, box in boxes) for array, boxes in touched.items() if boxes
        },
        relaxed_floats=pipeline.relaxed_floats,
    )


class _Emitter:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        # Storage is declared as late as can be: just before the production, or else the inner
        # loop, of its scope in which it is first needed.
        self.declared_before: dict[Production | Scope, list[Production]] = defaultdict(list)
        for production in reversed(plan.productions):
            if production.array not in plan.interface.requests:
                anchor: Production | Scope = production
                for scope in production.compute.outwards(stop=production.store):
                    anchor = scope.owner.production if scope.level == 0 else production.store
                self.declared_before[anchor].append(production)

    def inside(self, scope: Scope, inner: Stmt) -> Stmt:
        """A scope's productions, and then `inner`."""
        productions = scope.productions[::-1]
        early = [self.production(one) for one in productions if one.warms_up]
        late = [self.production(one) for one in productions if not one.warms_up]
        rest = _block(*late, *self.declarations(scope), inner)
        if scope.warm_up:
            assert scope.counter.var is not None
            rest = _guarded([index.less_equal(scope.counter.start, scope.counter.var)], rest)
        return _block(*early, rest)

    def production(self, production: Production) -> Stmt:
        box = production.computed
        mins, extents = tuple(side.low for side in box), tuple(side.extent for side in box)
        produce = ir.ProducerConsumer(
            production.array, mins, extents, _block(*map(self.loops, production.stages))
        )
        return _block(*self.declarations(production), *production.checks, produce)

    def declarations(self, anchor: Production | Scope) -> Iterator[Stmt]:
        for production in self.declared_before.get(anchor, ()):
            array, box, storage = (
                production.array,
                production.allocated,
                production.func.schedule.storage,
            )
            slots = self.slots(production)
            readers = tuple(dict.fromkeys(nest.body.func.array for nest in production.consumers))
            yield self.size_check(production, slots, readers)
            yield ir.Realize(
                array,
                tuple(side.low for side in box),
                tuple(side.extent for side in box),
                slots,
                tuple(d in production.folds for d in range(array.dimensions)),
                tuple(entry.dimension for entry in storage),
                readers,
            )

    def slots(self, production: Production) -> tuple[Expr, ...]:
        slots = [
            production.folds.get(d) or index.maximum(side.extent, 0)
            for d, side in enumerate(production.allocated)
        ]
        if production.store.stage:
            most = [upper_bound(count) for count in slots]
            if math.prod(most) * _cell_bytes(production.array) <= _SMALL_BYTES:
                slots = [
                    production.folds.get(d) or index.constant(count) for d, count in enumerate(most)
                ]
        for entry in production.func.schedule.storage:
            if entry.alignment is not None and entry.dimension not in production.folds:
                alignment = index.maximum(self.plan.interface.index(entry.alignment), 1)
                slots[entry.dimension] = index.round_up(slots[entry.dimension], alignment)
        return tuple(slots)

    def size_check(
        self, production: Production, slots: tuple[Expr, ...], readers: tuple[Array, ...]
    ) -> Stmt:
        limit = _MOST_BYTES_IF_LARGE if self.plan.pipeline.large_buffers else _MOST_BYTES
        cell_bytes = _cell_bytes(production.array)
        if math.prod(index.value_range(count)[1] for count in slots) * cell_bytes <= limit:
            return ir.NOTHING
        # The product could overflow an index, but not a float.
        size = reduce(
            ir.Mul,
            (make(ir.Cast(FLOAT64, count)) for count in slots),
            ir.const(FLOAT64, cell_bytes),
        )
        sides = ", ".join(
            f"{{{4 + 2 * d}}} to {{{5 + 2 * d}}} in dimension {d}" for d in range(len(slots))
        )
        message = ir.Message(
            f"{{0}}: Total allocation for buffer {{1}} is {{3:.0f}} bytes, which exceeds the maximum size of {limit}. "
            f"Func {{2}} reads it, and it spans {sides}.\n"
            "Compute it further in, or use the LargeBuffers target feature.",
            (
                production.array.location,
                production.array,
                ", ".join(reader.name for reader in readers),
            ),
        )
        ends = (end for side in production.allocated for end in side)
        return ir.AssertStmt(
            simplify(ir.LE(size, ir.const(FLOAT64, limit))), message, (size, *ends)
        )

    def loops(self, nest: Nest) -> Stmt:
        stmt = self.provide(nest)
        for scope in reversed(nest.scopes):
            counter, loop = scope.counter, scope.loop
            stmt = _guarded(counter.guards, self.inside(scope, stmt))
            if counter.var:
                start, extent = (
                    index.add(counter.start, -scope.warm_up),
                    index.add(counter.extent, scope.warm_up),
                )
                is_independent = counter.is_independent and not scope.shares_storage
                stmt = make(
                    ir.For(
                        counter.var, start, extent, loop.kind, stmt, is_independent, loop.partition
                    )
                )
        return stmt

    def provide(self, nest: Nest) -> Stmt:
        body, iteration, array = nest.body, nest.iteration, nest.production.array

        def mask(*spares: Spare) -> Expr:
            return index.likely(
                index.all_of(c for spare in spares for c in iteration.conditions[spare])
            )

        load_mask, keep_new = mask(Spare.MASK, Spare.MASK_LOADS), mask(Spare.BLEND)

        def locate(
            source: Array, written: Iterable[Expr], placed: Iterable[Expr]
        ) -> tuple[Expr, ...]:
            """Garbage must not lead outside a buffer, so a coordinate that it could spoil is clamped."""
            sides = zip(written, placed, self.held(nest, source), strict=True)
            return tuple(
                index.clamp(at, *side) if old in nest.accesses.wild else at
                for old, at, side in sides
            )

        def place(node: Expr, children: list[Expr]) -> Expr:
            if not isinstance(node, Call):
                placed: Expr = resimplify(node, children)
                return placed
            source = nest.sources[node.array].array if node.array in nest.sources else node.array
            return Call(
                source,
                locate(node.array, node.coordinates, children[:-1]),
                node.component,
                load_mask,
            )

        memo: dict[Expr, Expr] = dict(iteration.point.items())

        def placed(expr: Expr) -> Expr:
            result: Expr = ir.transform(expr, place, lambda node: node.children, memo)
            return result

        site = locate(body.func.array, body.args, map(placed, body.args))
        values = tuple(
            value
            if keep_new is ir.TRUE or value.has & Has.UNDEF
            else ir.Select(
                keep_new, value, Call(array, site, n, mask(Spare.MASK, Spare.MASK_STORES))
            )
            for n, value in enumerate(map(placed, body.values))
        )
        location, schedule = body.stage.definition.location, body.stage.schedule
        stmt: Stmt = ir.Provide(array, site, values, mask(Spare.MASK, Spare.MASK_STORES), location)
        stmt = _when(
            index.all_of(placed(c) for c in index.conjuncts(body.predicate) if c.has & Has.READ),
            stmt,
        )
        is_concurrent = any(
            loop.is_ordered and loop.kind in (LoopKind.PARALLEL, LoopKind.VECTORIZED)
            for loop in schedule.loops
        )
        return ir.Atomic(stmt) if schedule.atomic and is_concurrent else stmt

    def held(self, nest: Nest, array: Array) -> Box:
        buffers = self.plan.interface.buffers.get(array)
        return box_of(buffers[0]) if buffers else nest.sources[array].allocated


def _cell_bytes(array: Array) -> int:
    return max(type_.bytes for type_ in array.types)


def _block(*stmts: Stmt) -> Stmt:
    return ir.block(
        *(
            stmt
            for stmt in stmts
            if not (isinstance(stmt, ir.AssertStmt) and stmt.condition is ir.TRUE)
        )
    )


def _when(condition: Expr, stmt: Stmt) -> Stmt:
    return make(ir.IfThenElse(condition, stmt))


def _guarded(guards: list[Expr], stmt: Stmt) -> Stmt:
    condition = index.all_of(guards)
    return (
        stmt if condition is ir.TRUE else _when(index.likely(condition), assuming(condition, stmt))
    )
