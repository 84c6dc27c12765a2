"""Skipping the productions whose values no select lets through. See `Production` for the terms."""

from __future__ import annotations

from collections.abc import Mapping

from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.ir import TRUE, Expr, LoopKind
from pyhalide.lower.cases import either, given
from pyhalide.lower.footprints import Domain
from pyhalide.lower.plan import Nest, Plan, Production, Scope

Runs = Mapping[Nest, tuple[Expr, Domain]]  # when each stage may run, and over what


def _always_runs(plan: Plan, production: Production) -> bool:
    return production.array in plan.interface.requests or len(production.group) > 1


def when_reached(plan: Plan, production: Production) -> Expr:
    if _always_runs(plan, production):
        return production.compute.owner.reached if production.compute.stage else TRUE
    return either(nest.reached for nest in production.consumers)


def when_wanted(plan: Plan, scope: Scope, production: Production, runs: Runs) -> Expr:
    if _always_runs(plan, production):
        return runs[production.compute.owner][0] if production.compute.stage else TRUE
    return _when_used(production, runs)


def when_needed(plan: Plan, scope: Scope, production: Production, runs: Runs) -> Expr:
    """Whether one iteration of `scope` may need it. What is not wanted has unchecked inputs."""
    if production.reached is production.wanted is TRUE and not plan.has_conditional_uses:
        return TRUE
    wanted = given(scope.owner.wanted, production.wanted) if scope.stage else production.wanted
    if _always_runs(plan, production) or not _may_skip_iterations(production):
        return wanted
    return index.all_of((wanted, _when_used(production, runs)))


def _when_used(production: Production, runs: Runs) -> Expr:
    ways = []
    for nest in production.consumers:
        (condition, domain), use = runs[nest], nest.body.uses.get(production.func.array, TRUE)
        possible = use if use is TRUE else IndexBounds(domain).of(use).high
        ways.append(index.all_of((condition, possible)))
    return either(ways)


def _may_skip_iterations(production: Production) -> bool:
    """A window must slide in every iteration, and the lanes of a vector must agree."""
    if not production.func.schedule.compute or production.store is not production.compute:
        return False
    return all(one.loop.kind is not LoopKind.VECTORIZED for one in production.compute.outwards())
