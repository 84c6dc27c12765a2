"""Bounds inference: which box of each Func to compute, worked out on the graph of stages.

At each scope, needs flow from consumers to producers. They leave out what the tails of loops
further in will add, so those tails compute garbage, from cells that `allocation` makes room for.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import NamedTuple

from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval, box_hull, hull
from pyhalide.analysis.values import ValueBounds
from pyhalide.ir import Cast, Expr, find
from pyhalide.lower import sliding
from pyhalide.lower.explicit_bounds import bounds_checks, widened
from pyhalide.lower.footprints import Domain, Footprint
from pyhalide.lower.iteration import Iteration
from pyhalide.lower.plan import Nest, Plan, Production, Scope


class _Demand(NamedTuple):
    """What one iteration of a scope asks of a production."""

    required: Box
    region: Box
    domains: list[Domain]  # of each stage


def infer_regions(plan: Plan, scope: Scope | None = None) -> None:
    """Gives each production in and under `scope` its regions, and each of its stages its loops."""
    scope = scope or plan.root
    members = _members(scope)
    domain: Domain = scope.stage.iteration.useful_box(scope.level + 1) if scope.stage else {}
    demands = _propagate(plan, scope, members, domain)
    for production in scope.productions:
        production.window = demands[production].region
        sliding.choose_slides(plan, production)
    if any(production.slides for production in scope.productions):
        domain = sliding.plan_warm_up(scope, members, domain)
        demands = _propagate(plan, scope, members, domain, sliding.fresh_part(scope))

    for production in scope.productions:
        production.required, _, domains = demands[production]
        production.computed = tuple(
            domains[0][var] for var in production.stages[0].body.pure.values()
        )
        production.checks += bounds_checks(plan.interface, production)
        for nest, stage_domain in zip(production.stages, domains, strict=True):
            slid = {inner.loop.axis for inner in nest.scopes if inner.shares_storage}
            nest.iteration = Iteration(nest.body, stage_domain, plan.interface, slid)
            for inner in nest.scopes:
                if inner.productions:
                    infer_regions(plan, inner)


def _members(scope: Scope) -> list[Production]:
    """A scope's productions and all that consume them within it, consumers first."""
    found, pending = set(scope.productions), list(scope.productions)
    while pending:
        for consumer in pending.pop().consumers:
            if consumer is not scope.stage and consumer.production not in found:
                found.add(consumer.production)
                pending.append(consumer.production)
    return sorted(found, key=lambda production: production.rank)


def _propagate(
    plan: Plan,
    scope: Scope,
    members: list[Production],
    domain: Domain,
    trim: Callable[[Production, Box], Box] = lambda _, region: region,
) -> dict[Production, _Demand]:
    """Needs within one iteration of `scope`, in which the stage that owns it covers `domain`."""
    footprints: dict[Nest, Footprint] = {}
    if scope.stage:
        footprints[scope.stage] = scope.stage.accesses.over(domain)
    demands = {}
    for production in members:
        array = production.func.array
        boxes = [footprints[consumer].reads(array) for consumer in production.consumers]
        if array in plan.interface.requests:
            boxes.append(plan.interface.wanted(array))
        required = box_hull(boxes)
        if any(consumer.accesses.wild for consumer in production.consumers):
            stores = {other.store for other in plan.productions}
            required = tuple(
                Interval(*(_confined(end, scope, stores) for end in side)) for side in required
            )
        region = box = trim(production, _bounded(plan, production, required, scope))
        domains: list[Domain] = []
        for nest in reversed(production.stages):
            pure = nest.body.pure
            domains.insert(0, {**{var: box[d] for d, var in pure.items()}, **nest.body.domain})
            footprints[nest] = nest.accesses.over(domains[0])
            if array in nest.body.calls:  # earlier stages must fill what this one reads
                sides = enumerate(zip(box, footprints[nest].reads(array), strict=True))
                box = tuple(pair[0] if d in pure else hull(pair) for d, pair in sides)
        demands[production] = _Demand(required, region, domains)
    return demands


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
            bounds = ValueBounds({loop.counter.var: loop.counter.interval}, contents=lambda _: None)
            travels = bounds.around(travels)
        if loop.parent in stores:
            break
    assert loop.parent is not None
    return index.clamp(end, *(_confined(limit, loop.parent, stores) for limit in travels))


def _bounded(plan: Plan, production: Production, required: Box, scope: Scope) -> Box:
    """`required`, widened as the schedule's bounds say."""
    sides = list(required)
    for bound in production.func.schedule.bounds:
        # An extent speaks of one production, and says nothing of many taken together.
        if scope is production.compute or not bound.is_of_extent_alone:
            sides[bound.dimension] = widened(plan.interface, sides[bound.dimension], bound)
    return tuple(sides)
