"""From the plan to a program of Realize, ProducerConsumer, For and Provide statements."""

from __future__ import annotations

from collections import defaultdict

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import box_is_empty
from pyhalide.analysis.simplify import assuming, make
from pyhalide.ir import Expr, Stmt
from pyhalide.lower import checks
from pyhalide.lower.allocation import allocate, runs_ahead
from pyhalide.lower.assume import assume
from pyhalide.lower.cases import given
from pyhalide.lower.declarations import declare
from pyhalide.lower.externs import call_extern, loops_around_call
from pyhalide.lower.fusion import running_order
from pyhalide.lower.gpu.nesting import check_nesting, kind_of
from pyhalide.lower.instruments import instrumented
from pyhalide.lower.interface import box_of
from pyhalide.lower.placement import place_funcs
from pyhalide.lower.plan import Nest, Plan, Production, Scope
from pyhalide.lower.prefetch import prefetches
from pyhalide.lower.provide import provide
from pyhalide.lower.regions import infer_regions
from pyhalide.lower.touches import Touches


def build_loop_nest(pipeline: graph.Pipeline) -> ir.Program:
    plan = place_funcs(pipeline)
    interface, touches = plan.interface, Touches()
    preamble = list(checks.argument_checks(plan))
    infer_regions(plan)
    check_nesting(plan)
    allocate(plan, touches)
    touched = checks.buffer_touches(plan, touches)
    work = _block(
        *checks.coordinate_checks(plan, touches),
        *checks.buffer_checks(plan, touched),
        _Emitter(plan, touches).inside(plan.root, ir.NOTHING),
    )
    is_idle = index.all_of(box_is_empty(box_of(request)) for request in interface.requests.values())
    program = ir.Program(
        _block(*preamble, _when(index.negate(is_idle), work)),
        buffers=tuple(buffer for buffers in interface.buffers.values() for buffer in buffers),
        params=tuple(param.var for param in pipeline.params),
        requests=tuple(interface.requests.values()),
        touched=checks.bounds_answers(plan, touched),
        relaxed_floats=pipeline.relaxed_floats,
    )
    return assume(instrumented(plan, program), pipeline.assumed)


class _Emitter:
    def __init__(self, plan: Plan, touches: Touches) -> None:
        self.plan, self.touches = plan, touches
        self.declarations: dict[Production | Nest | Scope, list[Stmt]] = defaultdict(list)
        for production in reversed(plan.productions):
            if production.array not in plan.interface.requests:
                levels = production.hoist, production.store
                for level, stmt in zip(levels, declare(plan, production, touches), strict=True):
                    self.declarations[_first_use(production, level)].append(stmt)

    def inside(self, scope: Scope, inner: Stmt) -> Stmt:
        """A scope's productions, and then `inner`."""
        groups = [one.group for one in reversed(scope.productions) if one is one.group[0]]
        early = [self.productions(group) for group in groups if group[0].warms_up]
        late = [self.productions(group) for group in groups if not group[0].warms_up]
        rest = _block(*late, *self.declarations.get(scope, ()), inner)
        if scope.warm_up is not index.ZERO:
            assert scope.counter.var is not None
            rest = _guarded([index.less_equal(scope.counter.start, scope.counter.var)], rest)
        return _block(*early, rest)

    def productions(self, group: list[Production]) -> Stmt:
        """One production, or several that share their loops."""
        plan, stmt = self.plan, _block(*map(self.stage, running_order(group)))
        for production in reversed(group):
            box = production.computed
            mins, extents = tuple(side.low for side in box), tuple(side.extent for side in box)
            if production.func.schedule.memo:
                from pyhalide.lower.memoize import through_cache

                stmt = through_cache(plan, production, stmt)
            stmt = ir.ProducerConsumer(production.array, mins, extents, stmt)
        for production in group:
            refusals = checks.specialization_checks(plan, production.func)
            stmt = _block(*refusals, *production.checks, stmt)
        stmt = _when(group[0].needed, stmt)
        if group[0].is_async:
            counter = group[0].compute.counter.var if group[0].compute.stage else None
            stmt = make(ir.Async(runs_ahead(plan, group[0], self.touches), stmt, counter))
        return _block(*(one for member in group for one in self.declarations.get(member, ())), stmt)

    def stage(self, cases: list[Nest]) -> Stmt:
        stmt: Stmt = ir.NOTHING
        for nest in reversed(cases):
            condition = nest.body.condition
            loops = _block(*self.declarations.get(nest, ()), self.loops(nest))
            stmt = make(ir.IfThenElse(condition, given(condition, loops), stmt))
        return stmt

    def loops(self, nest: Nest, level: int = 0) -> Stmt:
        """A stage's loops from one level inwards, with any stages that share them."""
        if level < nest.shared:
            branches = (self.loops(other, level + 1) for other in nest.branches[level])
            return self.loop(nest.scopes[level], _block(*branches))
        if not nest.body.ever_runs:
            return ir.NOTHING
        if nest.body.func.extern:
            stmt, depth = call_extern(self.plan, nest), loops_around_call(nest)
        else:
            stmt, depth = provide(self.plan, nest), len(nest.scopes)
        for scope in reversed(nest.scopes[level:depth]):
            stmt = self.loop(scope, stmt)
        return _guarded(nest.iteration.entry, stmt)

    def loop(self, scope: Scope, inner: Stmt) -> Stmt:
        counter, loop = scope.counter, scope.loop
        hints = prefetches(self.plan, self.touches, scope)
        body = _guarded(counter.guards, _block(hints, self.inside(scope, inner)))
        kind, var = kind_of(loop), counter.var
        if kind.is_on_gpu and not var:  # even so it starts a kernel, or takes up a dimension
            var = ir.Var(f"{scope.owner.body.func.name}.{loop.axis.name}", ir.INDEX)
        if not var:
            return body
        start = index.subtract(counter.start, scope.warm_up)
        extent = index.add(counter.extent, scope.warm_up)
        is_free = counter.is_independent and not (scope.shares_storage or scope.reuses_memory)
        return make(ir.For(var, start, extent, kind, body, is_free, loop.partition))


def _first_use(production: Production, level: Scope) -> Production | Nest | Scope:
    """Storage is declared as late as can be: before a production, a case, or an inner loop."""
    anchor: Production | Nest | Scope = production
    for scope in production.compute.outwards(stop=level):
        if scope.level:
            anchor = level
        else:
            anchor = (
                scope.owner.production if scope.owner.body.condition is ir.TRUE else scope.owner
            )
    return anchor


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
