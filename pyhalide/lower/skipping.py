"""Skipping the productions whose values no select lets through. See `Production` for the terms."""

from __future__ import annotations

from collections.abc import Mapping

from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.ir import TRUE, Array, Expr, LoopKind
from pyhalide.lower.cases import either, given
from pyhalide.lower.footprints import Domain
from pyhalide.lower.plan import Nest, Plan, Production, Scope
from pyhalide.lower.uses import weakened


def _always_runs(plan: Plan, production: Production) -> bool:
    return production.array in plan.interface.requests or len(production.group) > 1


def decide_from_params(plan: Plan, production: Production) -> None:
    """Sets `reached` and `wanted`, once its consumers have theirs."""
    array, around = production.func.array, production.compute.stage
    if not _always_runs(plan, production):
        production.reached = either(nest.reached for nest in production.consumers)
        production.wanted = either(
            index.all_of((nest.wanted, _use_by_params(nest, array)))
            for nest in production.consumers
        )
    elif around:
        production.reached, production.wanted = around.reached, around.wanted


def _use_by_params(nest: Nest, array: Array) -> Expr:
    use = nest.body.uses.get(array, TRUE)
    return (
        use if use is TRUE else weakened(use, lambda test: test.vars.isdisjoint(nest.accesses.vars))
    )


def need_within(
    plan: Plan,
    scope: Scope,
    production: Production,
    consumers: Mapping[Nest, tuple[Expr, Domain]],
) -> Expr:
    """Whether one iteration of `scope` may need it, given when and over what its consumers run."""
    if _always_runs(plan, production):
        return TRUE
    array, ways = production.func.array, []
    for nest in production.consumers:
        runs, domain = consumers[nest]
        use = nest.body.uses.get(array, TRUE)
        if nest.body.func.schedule.memo:  # what it caches must be right, whoever asks later
            use = _use_by_params(nest, array)
        ways.append(runs if use is TRUE else index.all_of((runs, IndexBounds(domain).of(use).high)))
    need = either(ways)
    if need is TRUE or _may_skip_iterations(production):
        return need
    return given(scope.owner.wanted, production.wanted) if scope.stage else production.wanted


def _may_skip_iterations(production: Production) -> bool:
    """A window must slide in every iteration, and the lanes of a vector must agree."""
    schedule = production.func.schedule
    if not schedule.compute or schedule.memo or production.store is not production.compute:
        return False
    return all(one.loop.kind is not LoopKind.VECTORIZED for one in production.compute.outwards())
