"""Bounds inference: which box of each Func to compute, worked out on the graph of stages.

At each scope, needs flow from consumers to producers. They leave out what the tails of loops
further in will add, so those tails compute garbage, from cells that `allocation` makes room for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyhalide.analysis.intervals import Box, Interval, box_hull, hull
from pyhalide.ir import Cast, find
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
    members, domain = _members(scope, scope.productions), _domain(scope)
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


def _domain(scope: Scope) -> Domain:
    """What the stage that owns a scope covers in one iteration of it."""
    return scope.stage.iteration.box(scope.level + 1) if scope.stage else {}


def _members(scope: Scope, productions: list[Production]) -> list[Production]:
    """Some productions and all that consume them within a scope, consumers first."""
    found = set(productions)
    pending = list(productions)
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
            required = _confined(plan, production, required, scope)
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


def _confined(plan: Plan, production: Production, required: Box, scope: Scope) -> Box:
    """Holds a box that moves by float arithmetic within what the loops further out require.

    Allocation does not reason about floats, so this is what bounds the box's travels.
    """
    counters = {outer.counter.var for outer in scope.outwards()}
    casts = (cast for side in required for end in side for cast in find(end, Cast))
    if all(counters.isdisjoint(cast.vars) for cast in casts):
        return required
    stores = {other.store for other in plan.productions}
    outer = next((one for one in scope.outwards() if one is not scope and one in stores), plan.root)
    if outer not in production.required_within:
        demands = _propagate(plan, outer, _members(outer, [production]), _domain(outer))
        production.required_within[outer] = demands[production].required
    return tuple(map(Interval.intersection, required, production.required_within[outer]))


def _bounded(plan: Plan, production: Production, required: Box, scope: Scope) -> Box:
    """`required`, widened as the schedule's bounds say."""
    sides = list(required)
    for bound in production.func.schedule.bounds:
        # An extent speaks of one production, and says nothing of many taken together.
        if scope is production.compute or not bound.is_of_extent_alone:
            sides[bound.dimension] = widened(plan.interface, sides[bound.dimension], bound)
    return tuple(sides)
