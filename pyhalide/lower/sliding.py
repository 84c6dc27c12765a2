"""Sliding windows: a Func stored outside a loop need not recompute what earlier iterations did.

After each iteration its whole window is valid. The first computes all of it, and each later one
the part that the iteration before did not cover. That is right if
  - the window moves one way, in one dimension, which no update scatters along;
  - the iteration before really ran, with the same inner loops; and
  - no tail stores garbage on the cells that are kept.
Where any of these cannot be proved, the Func is recomputed.
"""

from __future__ import annotations

from collections.abc import Callable

from pyhalide.analysis import index
from pyhalide.analysis.coordinates import coordinate_var
from pyhalide.analysis.intervals import Box, Interval
from pyhalide.analysis.monotonic import Motion
from pyhalide.analysis.ranges import at_most, upper_bound
from pyhalide.analysis.simplify import is_index_bound, replace
from pyhalide.ir import INDEX, INT32, Expr, LoopKind, Var
from pyhalide.lower.iteration import LONGEST_WARM_UP, Iteration
from pyhalide.lower.plan import Nest, Plan, Production, Scope, Slide


class _Declined(Exception):
    """Sliding over a loop might be wrong, for this reason."""


def choose_slides(plan: Plan, production: Production) -> None:
    """Tries each loop between the Func's compute and store levels, from the inside out."""
    moved: set[int] = set()  # dimensions in which loops further in move the window
    for scope in production.compute.outwards(stop=production.store):
        var = scope.counter.var
        if var and scope.nests != production.compute.nests:
            where = f"{scope.loop.axis} of {scope.owner.body.func.name}"
            production.why_not_sliding = f"recomputed along {where}: that is another stage's loop"
            return
        moving = [d for d, side in enumerate(production.window) if var in side.vars]
        if var is None or not moving:
            continue
        try:
            if slide := _slide(plan, production, scope, var, moving, moved):
                production.slides.append(slide)
        except _Declined as reason:
            production.why_not_sliding = f"recomputed along {scope.loop.axis}: {reason}"
        moved.update(moving)


def _slide(
    plan: Plan, production: Production, scope: Scope, var: Var, moving: list[int], moved: set[int]
) -> Slide | None:
    before = {var: index.add(var, -1)}
    for side in (production.window[d] for d in moving):
        previous = side.where(before)
        if any(
            at_most(index.add(a.high, 1), b.low) for a, b in ((previous, side), (side, previous))
        ):
            return None  # there is nothing to keep
    if len(moving) > 1:
        raise _Declined("the window moves in more than one dimension")
    (dimension,) = moving
    if dimension in moved:
        raise _Declined("an inner loop moves the window in the same dimension")
    motion, side = Motion(var), production.window[dimension]
    is_forward = all(map(motion.never_falls, side))
    if not is_forward and not all(map(motion.never_rises, side)):
        raise _Declined("the window does not move steadily one way")
    for inner in production.compute.outwards(stop=scope.parent):
        for guard in (guard for guard in inner.counter.guards if var in guard.vars):
            if not (is_index_bound(guard) and motion.never_falls(index.subtract(guard.a, guard.b))):
                raise _Declined("a condition may skip iterations")

    least_extent, stays_inside = _tails(plan, production, dimension)
    if not (is_forward or stays_inside):
        raise _Declined("a rounded-up tail would overwrite the window")
    if scope is not production.compute:
        _check_outer_slide(plan, production, scope, moved)
    return Slide(scope, var, dimension, is_forward, least_extent, stays_inside)


def _check_outer_slide(plan: Plan, production: Production, scope: Scope, moved: set[int]) -> None:
    """What one iteration of an outer loop computes must survive all the inner loops."""
    for entry in production.func.schedule.storage:
        if entry.fold is not None and entry.dimension in moved:
            raise _Declined("an inner loop moves the window in a folded dimension")
    for dimension in moved:
        least_extent, stays_inside = _tails(plan, production, dimension)
        if not stays_inside or (
            least_extent > 1 and not at_most(least_extent, production.window[dimension].extent)
        ):
            raise _Declined("a tail would overwrite the window")
    for inner in production.compute.outwards(stop=scope):
        for other in inner.productions:
            if any(bound.is_of_extent_alone for bound in other.func.schedule.bounds):
                raise _Declined(f"the extent of {other.func.name} is widened with garbage")


def _tails(plan: Plan, production: Production, dimension: int) -> tuple[int, bool]:
    """The least extent at which nothing is stored before a region, and if nothing is past it."""
    least_extent, stays_inside = 1, True
    for nest in production.stages:
        if dimension not in nest.body.pure:
            raise _Declined("an update scatters along the dimension")
        region, stored = _stores_over(plan, nest, dimension, least_extent)
        if not at_most(region.low, stored.low):
            least_extent += upper_bound(index.subtract(region.low, stored.low))
            region, stored = _stores_over(plan, nest, dimension, min(least_extent, LONGEST_WARM_UP))
            if not at_most(region.low, stored.low):
                raise _Declined("a shifted tail would overwrite the window")
        stays_inside &= at_most(stored.high, region.high)
    return least_extent, stays_inside


def _stores_over(
    plan: Plan, nest: Nest, dimension: int, least_extent: int
) -> tuple[Interval, Interval]:
    """Any region of at least that extent in one dimension, and where the stage's stores fall."""
    body, var = nest.body, nest.body.pure[dimension]
    domain = dict(body.domain)
    for one in body.pure.values():
        extent = Var("extent", INDEX, least_extent if one is var else 1, INT32.max)
        domain[one] = Interval.starting(coordinate_var("min"), extent)
    iteration = Iteration(body, domain, plan.interface, serial=True)
    return domain[var], iteration.box(0, stores=True)[var]


def plan_warm_up(scope: Scope, members: list[Production]) -> None:
    """Starts the loop early if one window feeds another, so that both fill a step at a time.

    Otherwise the first iteration would need all of each at once, and a long chain could not be
    folded. Any number of early iterations is right.
    """
    slides = {p: p.slides[0] for p in scope.productions if p.slides and p.slides[0].scope is scope}
    feeding: set[Production] = set()
    early = {mate for production in slides for mate in production.group}
    for production in members:
        if any(consumer.production in early for consumer in production.consumers):
            feeding.add(production)
            early.update(production.group)
    slides_only_further_out = any(
        p.slides and p not in slides for p in early & {*scope.productions}
    )
    # Shifted tails do real work in each early iteration, which only a fold that needs it justifies.
    is_free = all(slide.least_extent == 1 for slide in slides.values())
    is_folded = any(entry.fold for p in slides for entry in p.func.schedule.storage)
    if feeding.isdisjoint(slides) or slides_only_further_out or not (is_free or is_folded):
        return
    motion = Motion(next(iter(slides.values())).var)
    leads = (_lead(production, slide, motion) for production, slide in slides.items())
    scope.warm_up = index.maximum(0, *leads)
    for production in scope.productions:
        production.warms_up = production in early and scope.warm_up is not index.ZERO


def held_back(scope: Scope, side: Interval) -> Interval:
    """During a warm-up, the loop's own stages ask for what their first iteration will need."""
    if not scope.counter.var or scope.warm_up is index.ZERO:
        return side
    return side.where({scope.counter.var: index.maximum(scope.counter.var, scope.counter.start)})


def _lead(production: Production, slide: Slide, motion: Motion) -> Expr:
    """How many steps it takes to fill the part of a window that each iteration keeps."""
    var, side = slide.var, _forwards(production.window[slide.dimension], slide)
    kept = Interval(side.low, replace(side.high, {var: index.add(var, -1)})).extent
    if upper_bound(kept) <= LONGEST_WARM_UP:
        kept = index.constant(upper_bound(kept))
    elif slide.scope.loop.kind is LoopKind.SERIAL:
        kept = replace(kept, {var: slide.scope.counter.start})
    else:
        return index.ZERO
    slope = abs(motion.typical_slope(side.high))
    steps = index.divide_up(index.multiply(kept, slope.denominator), slope.numerator)
    return index.minimum(steps, LONGEST_WARM_UP)


def fresh_part(scope: Scope) -> Callable[[Production, Box], Box]:
    """The function that cuts a production's region down to what this iteration must compute."""

    def trim(production: Production, region: Box) -> Box:
        if production.compute is not scope or not production.slides:
            return region
        sides = list(production.window)
        for slide in production.slides:
            warm_up = scope.warm_up if slide.scope is scope else index.ZERO
            fresh = _fresh_interval(_forwards(sides[slide.dimension], slide), slide, warm_up)
            sides[slide.dimension] = _forwards(fresh, slide)
        return tuple(sides)

    return trim


def _forwards(side: Interval, slide: Slide) -> Interval:
    """A window that slides backwards is one that slides forwards, in a mirror."""
    return side if slide.is_forward else side.mirrored()


def _fresh_interval(window: Interval, slide: Slide, warm_up: Expr) -> Interval:
    var, start = slide.var, slide.scope.counter.start
    first = index.subtract(start, warm_up)
    lowest = replace(window.low, {var: start})
    unseen = index.add(replace(window.high, {var: index.add(var, -1)}), 1)
    if slide.least_extent > 1:
        unseen = index.minimum(unseen, index.add(window.high, 1 - slide.least_extent))
    needed = window.low if warm_up is index.ZERO else index.maximum(window.low, lowest)
    low = index.maximum(unseen, needed)
    if not at_most(replace(unseen, {var: first}), lowest):
        low = index.select(index.likely(index.less(first, var)), low, needed)
    if warm_up is index.ZERO or slide.least_extent == 1:
        return Interval(low, window.high)
    # Too short a piece would shift back out of the region. What is computed early is redone later.
    enough = index.add(lowest, slide.least_extent - 1)
    ahead = index.minimum(enough, replace(window.high, {var: start}))
    return Interval(low, index.maximum(window.high, ahead))
