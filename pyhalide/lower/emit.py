"""From the plan to a program of Realize, ProducerConsumer, For and Provide statements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import box_hull, box_is_empty
from pyhalide.analysis.simplify import assuming, make
from pyhalide.ir import Expr, Stmt
from pyhalide.lower import checks
from pyhalide.lower.allocation import allocate
from pyhalide.lower.declarations import declare
from pyhalide.lower.interface import box_of
from pyhalide.lower.placement import place_funcs
from pyhalide.lower.plan import Nest, Plan, Production, Scope
from pyhalide.lower.provide import provide
from pyhalide.lower.regions import infer_regions
from pyhalide.lower.touches import Touches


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
        if scope.warm_up is not index.ZERO:
            assert scope.counter.var is not None
            rest = _guarded([index.less_equal(scope.counter.start, scope.counter.var)], rest)
        return _block(*early, rest)

    def production(self, production: Production) -> Stmt:
        box = production.computed
        mins, extents = tuple(side.low for side in box), tuple(side.extent for side in box)
        produce = ir.ProducerConsumer(
            production.array,
            mins,
            extents,
            _block(*(self.loops(nest) for nest in production.stages if nest.body.ever_runs)),
        )
        return _block(*self.declarations(production), *production.checks, produce)

    def declarations(self, anchor: Production | Scope) -> Iterator[Stmt]:
        for production in self.declared_before.get(anchor, ()):
            yield from declare(self.plan, production)

    def loops(self, nest: Nest) -> Stmt:
        stmt = provide(self.plan, nest)
        for scope in reversed(nest.scopes):
            counter, loop = scope.counter, scope.loop
            stmt = _guarded(counter.guards, self.inside(scope, stmt))
            if counter.var:
                start = index.subtract(counter.start, scope.warm_up)
                extent = index.add(counter.extent, scope.warm_up)
                is_free = counter.is_independent and not scope.shares_storage
                stmt = make(
                    ir.For(counter.var, start, extent, loop.kind, stmt, is_free, loop.partition)
                )
        return stmt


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
