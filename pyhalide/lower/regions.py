"""Bounds inference: which box of each Func to compute, worked out on the graph of stages.

At each scope, needs flow from consumers to producers. They leave out what the tails of loops
further in will add, so those tails compute garbage, from cells that `allocation` makes room for.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval, hull
from pyhalide.analysis.values import ValueBounds
from pyhalide.ir import TRUE, Cast, Expr, LoopKind, Var, find
from pyhalide.lower import fusion, limits, skipping, sliding
from pyhalide.lower.cases import hull_of_cases
from pyhalide.lower.explicit_bounds import bounds_checks, widened
from pyhalide.lower.footprints import Domain, Footprint
from pyhalide.lower.inlining import Body
from pyhalide.lower.interior import COPIED
from pyhalide.lower.iteration import Iteration, Share
from pyhalide.lower.plan import Nest, Plan, Production, Scope


class _Demand(NamedTuple):
    """What one iteration of a scope asks of a production."""

    needed: Expr
    required: Box
    region: Box
    domains: dict[Nest, Domain]


def infer_regions(plan: Plan) -> None:
    """Gives each production its regions, and each of its stages its loops."""
    if plan.has_conditional_uses:
        overall = _propagate(plan, plan.root, plan.productions, {}, when=skipping.when_wanted)
        for production, demand in overall.items():
            production.wanted = demand.needed
            _note_cover(production, demand)
    _infer_at(plan, plan.root)


def _infer_at(plan: Plan, scope: Scope) -> None:
    members = _members(scope)
    domains: dict[Nest, Domain] = {
        nest: nest.iteration.useful_box(scope.level + 1) for nest in scope.nests
    }
    overasked = _bounded_before_sliding(scope, members)
    demands = _propagate(plan, scope, members, domains, overasked=overasked)
    for production in scope.productions:
        production.window = demands[production].region
        sliding.choose_slides(plan, production)
    if any(production.slides for production in scope.productions):
        sliding.plan_warm_up(scope, members)
        _note_range(plan, scope)
        if scope.warm_up is not index.ZERO and any(map(_is_clamped_to_loops, members)):
            demands = _propagate(plan, scope, members, domains, overasked=overasked)
        for nest, domain in domains.items():
            domains[nest] = {var: sliding.held_back(scope, side) for var, side in domain.items()}
        _note_windows(scope, demands)
        demands = _propagate(plan, scope, members, domains, sliding.fresh_part(scope))
    elif overasked:
        demands = _propagate(plan, scope, members, domains)

    for production in members:
        # Where only a tail needs it, its producers further out may have been skipped.
        production.needed = index.all_of((production.needed, demands[production].needed))
        _note_cover(production, demands[production])
    for production in scope.productions:
        _, production.required, _, own = demands[production]
        domains |= own
        first = production.stages[0]
        production.computed = tuple(own[first][var] for var in first.body.pure.values())
        production.checks += bounds_checks(plan.interface, production)
    _infer_inside(plan, [nest for one in scope.productions for nest in one.stages], domains)


def _bounded_before_sliding(scope: Scope, members: list[Production]) -> set[Production]:
    """Those with a `bound_extent` that feed what may slide here.

    The bound is checked against the fresh part of that window, so it may be less than the whole.
    """
    feeding: set[Production] = set()
    for production in members:
        readers = (nest.production for nest in production.consumers)
        if any(one in feeding or scope is one.compute is not one.store for one in readers):
            feeding.add(production)
    return {
        one
        for one in feeding
        if one.compute is scope and any(map(_may_narrow, one.func.schedule.bounds))
    }


def _may_narrow(bound: graph.Bound) -> bool:
    return bound.extent is not None and bound.min is None


def _is_clamped_to_loops(production: Production) -> bool:
    return any(nest.accesses.wild or nest.accesses.is_opaque for nest in production.consumers)


def _note_cover(
    production: Production, demand: _Demand, moved: Callable[[Interval], Interval] = lambda s: s
) -> None:
    production.covered.append(tuple(map(moved, demand.region)))
    for nest, domain in demand.domains.items():
        nest.covered.append({var: moved(side) for var, side in domain.items()})


def _note_windows(scope: Scope, demands: Mapping[Production, _Demand]) -> None:
    """Windows hold what these ask for. In a warm-up, only what the first iteration asks for too."""
    for production, demand in demands.items():
        _note_cover(production, demand)
        if scope.warm_up is not index.ZERO:
            _note_cover(production, demand, partial(sliding.held_back, scope))


def _infer_inside(plan: Plan, nests: list[Nest], domains: Mapping[Nest, Domain]) -> None:
    def iterate(nest: Nest, shares: Sequence[Share] = ()) -> Iteration:
        loops = zip(nest.scopes, reversed(nest.body.stage.schedule.loops), strict=True)
        slid = {loop.axis for inner, loop in loops if inner.shares_storage}
        return Iteration(nest.body, domains[nest], plan.interface, slid, shares=shares)

    for nest in nests:
        nest.iteration = iterate(nest)
    for nest in nests:
        if nest.scopes[0].riders and not nest.parent:
            fusion.share_loops(nest.scopes[0], iterate)
    for nest in nests:
        copied = (one for one in nest.scopes[-1].outwards() if one.loop.kind in COPIED)
        around = [(one.loop, index.as_int(one.counter.extent) or 0) for one in copied]
        limits.check_copies(nest.body.func, around)
    scopes = dict.fromkeys(inner for nest in nests for inner in nest.scopes)
    for inner in scopes:
        _note_range(plan, inner)
    for inner in scopes:
        if inner.productions:
            _infer_at(plan, inner)


def _note_range(plan: Plan, scope: Scope) -> None:
    if scope.counter.var and plan.has_externs:
        plan.loops[scope.counter.var] = scope.travel


def _members(scope: Scope) -> list[Production]:
    """A scope's productions and all that consume them within it, consumers first."""
    found, pending = set(scope.productions), list(scope.productions)
    while pending:
        for consumer in pending.pop().consumers:
            if consumer not in scope.nests and consumer.production not in found:
                found.add(consumer.production)
                pending.append(consumer.production)
    return sorted(found, key=lambda production: production.rank)


def _propagate(
    plan: Plan,
    scope: Scope,
    members: list[Production],
    domains: Mapping[Nest, Domain],
    trim: Callable[[Production, Box], Box] = lambda _, region: region,
    when: Callable[[Plan, Scope, Production, skipping.Runs], Expr] = skipping.when_needed,
    overasked: Container[Production] = (),
) -> dict[Production, _Demand]:
    """Needs within one iteration of `scope`, in which the stages of its loop cover `domains`."""
    footprints = {nest: nest.accesses.over(domain) for nest, domain in domains.items()}
    runs: dict[Nest, tuple[Expr, Domain]] = {nest: (TRUE, domains[nest]) for nest in domains}
    demands = {}
    for production in members:
        array, consumers = production.func.array, production.consumers
        boxes = [(nest.reached, footprints[nest].reads(array)) for nest in consumers]
        if array in plan.interface.requests:
            boxes.append((TRUE, plan.interface.wanted(array)))
        required = hull_of_cases(boxes)
        if any(consumer.accesses.wild for consumer in consumers):
            stores = {one for other in plan.productions for one in (other.store, other.hoist)}
            required = tuple(
                Interval(*(_confined(end, scope, stores) for end in side)) for side in required
            )
        needed = when(plan, scope, production, runs)
        if rigid := _rigid_dimensions(production, scope):
            filled = tuple(_stage_domains(production, required, {})[production.stages[0]].values())
            required = tuple(filled[d] if d in rigid else side for d, side in enumerate(required))
        region = _bounded(plan, production, required, scope, production in overasked)
        region = trim(production, region)
        own = _stage_domains(production, region, footprints, rigid)
        for nest, domain in own.items():
            runs[nest] = index.all_of((needed, nest.body.condition)), domain
        demands[production] = _Demand(needed, required, region, own)
    return demands


def _stage_domains(
    production: Production, box: Box, footprints: dict[Nest, Footprint], rigid: Container[int] = ()
) -> dict[Nest, Domain]:
    """Earlier stages must fill what later ones read. In `rigid` dimensions `box` has that."""
    array = production.func.array
    own: dict[Nest, Domain] = {}
    for _, cases in groupby(reversed(production.stages), lambda nest: nest.body.number):
        before: list[tuple[Expr, Box]] = [(TRUE, box)]
        for nest in cases:
            pure = nest.body.pure
            own[nest] = {**{var: box[d] for d, var in pure.items()}, **nest.body.domain}
            footprints[nest] = nest.accesses.over(own[nest])
            if array in nest.body.calls:
                read = enumerate(footprints[nest].reads(array))
                sides = tuple(box[d] if d in pure or d in rigid else side for d, side in read)
                before.append((nest.body.condition, sides))
        box = hull_of_cases(before) if before[1:] else box
    return own


def _rigid_dimensions(production: Production, scope: Scope) -> set[int]:
    """Those that `bound_extent` lets be one vector, or be unrolled, so no update may widen them."""
    if scope is not production.compute or not production.stages[1:]:
        return set()
    fixed = [one.dimension for one in production.func.schedule.bounds if one.is_of_extent_alone]
    cases = (nest.body for nest in production.stages if nest.body.number == 0)
    return {d for body in cases for d in fixed if body.pure[d] in _needing_constant_extents(body)}


def _needing_constant_extents(body: Body) -> set[Var]:
    """The Vars on whose extents that of a vectorized, unrolled or lane loop depends."""
    schedule = body.stage.schedule
    axes = {loop.axis for loop in schedule.loops if loop.kind in (*COPIED, LoopKind.GPU_LANE)}
    for step in reversed(schedule.steps):
        match step:
            case graph.Split(old, outer=heir) | graph.Rename(old, heir) if heir in axes:
                axes.add(old)
            case graph.Fuse(inner, outer, fused) if fused in axes:
                axes |= {inner, outer}
    return {var for axis, var in body.axes.items() if axis in axes}


def _confined(end: Expr, scope: Scope, stores: Container[Scope]) -> Expr:
    """Clamps an end that moves by float arithmetic to where the loops around it can take it.

    That changes no sound value. Allocation trusts only index arithmetic, and so learns its range.
    """
    counters = {outer.counter.var for outer in scope.outwards()}
    if all(counters.isdisjoint(cast.vars) for cast in find(end, Cast)):
        return end
    travels = Interval.point(end)
    for loop in scope.outwards():
        if loop.counter.var:
            bounds = ValueBounds({loop.counter.var: loop.travel}, contents=lambda _: None)
            travels = bounds.around(travels)
        if loop.parent in stores:
            break
    assert loop.parent is not None
    return index.clamp(end, *(_confined(limit, loop.parent, stores) for limit in travels))


def _bounded(
    plan: Plan, production: Production, required: Box, scope: Scope, is_overasked: bool
) -> Box:
    """`required`, widened as the schedule's bounds say."""
    sides = list(required)
    for bound in production.func.schedule.bounds:
        # An extent speaks of one production, and says nothing of many taken together.
        if scope is production.compute or not bound.is_of_extent_alone:
            side = widened(plan.interface, sides[bound.dimension], bound)
            is_unchecked = is_overasked and _may_narrow(bound)
            sides[bound.dimension] = hull((side, sides[bound.dimension])) if is_unchecked else side
    return tuple(sides)
