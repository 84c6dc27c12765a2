"""The box that each Func's storage must hold, and how far folding can shrink it."""

from __future__ import annotations

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval, box_is_empty, hull
from pyhalide.analysis.ranges import upper_bound
from pyhalide.ir import Expr, LoopKind
from pyhalide.lower.cases import hull_of_cases
from pyhalide.lower.messages import FoldTooSmall
from pyhalide.lower.plan import Nest, Plan, Production, Scope
from pyhalide.lower.sliding import held_back
from pyhalide.lower.touches import Touches

_LONGEST_AUTOMATIC_FOLD = 1024


def allocate(plan: Plan, touches: Touches) -> None:
    tight = Touches(is_tight=True)
    for production in plan.productions:
        if any(entry.bound is not None for entry in production.func.schedule.storage):
            production.allocated = _least_box(production, tight)
        else:
            production.allocated = touches.hull(production, production.store)
        if production.hoist is not production.store:  # so that no part is wider than the whole
            whole = touches.hull(production, production.hoist)
            production.allocated = tuple(map(Interval.intersection, production.allocated, whole))
        is_cropped = any(n.body.func.extern for n in (*production.stages, *production.consumers))
        if production.store is not production.compute and not is_cropped:
            for entry in production.func.schedule.storage:
                _fold(plan, production, entry, touches if entry.fold is None else tight)


def _least_box(production: Production, touches: Touches) -> Box:
    """Leaves out what stages would touch while they wait out a warm-up."""
    scope = production.store

    def once_running(nest: Nest, box: Box) -> Box:
        waits = scope is production.compute and scope.stage and not _warms_up(nest, scope)
        return tuple(held_back(scope, side) for side in box) if waits else box

    touched = touches.of(production, scope)
    return hull_of_cases((nest.reached, once_running(nest, box)) for nest, box in touched)


def _warms_up(nest: Nest, scope: Scope) -> bool:
    """Whether a stage that is inside a loop also runs before that loop's first iteration."""
    just_inside = [*nest.scopes[-1].outwards(stop=scope)][-1:]
    return any(one.level == 0 and one.owner.production.warms_up for one in just_inside)


def _fold(
    plan: Plan, production: Production, entry: graph.StorageDimension, touches: Touches
) -> None:
    """Folds one dimension, if all the cells that are alive together can keep distinct slots."""
    live = _live_interval(production, entry.dimension, touches)
    is_sliding = bool(production.slides) and production.slides[-1].dimension == entry.dimension
    whole = upper_bound(production.allocated[entry.dimension].extent)
    most = min(upper_bound(live.extent), whole)
    if is_sliding and production.slides[-1].stays_inside:  # a simpler proof, of a larger bound
        window = upper_bound(production.window[entry.dimension].extent)
        most = min(most, max(window, production.slides[-1].least_extent))
    if entry.fold is None:
        # A producer that runs ahead needs room for a second window.
        factor = 1 << max(most - 1, 0).bit_length() + (is_sliding and production.is_async)
        keeps_vectors = is_sliding or factor == 1 or not _holds_vectors(production, entry)
        is_allowed = keeps_vectors and not production.func.debug_file
        if factor <= _LONGEST_AUTOMATIC_FOLD and factor < whole and is_allowed:
            production.folds[entry.dimension] = index.constant(factor)
        return
    slots = plan.interface.index(entry.fold)
    fits = index.any_of((index.less_equal(most, slots), index.less_equal(live.extent, slots)))
    if fits is ir.TRUE or is_sliding:
        production.folds[entry.dimension] = index.maximum(slots, 1)
        message = FoldTooSmall(
            "{0}: The fold factor ({3}) of dimension {1} of {2} is too small to store the required "
            "region accessed by the sliding window ({4} to {5}).\nFold by at least {6}.",
            (entry.location, production.func.args[entry.dimension].name, production.func.array),
        )
        holds = index.any_of((fits, box_is_empty(production.window)))
        production.checks.append(ir.AssertStmt(holds, message, (slots, *live, live.extent)))


def _live_interval(production: Production, dimension: int, touches: Touches) -> Interval:
    """Holds each cell that a production stores, and each older one that may still be read."""
    written = _written(production, touches)
    if not production.slides:
        return written[dimension]
    slide = production.slides[-1]
    if slide.dimension != dimension:
        kept = hull((written[dimension], production.window[dimension]))
        assert slide.scope.parent is not None
        return touches.over((kept,), production, slide.scope.parent)[0]
    # If stores only ever advance, a cell is intact as long as the newest is less than a fold away.
    is_lean = slide.scope is production.compute and slide.stays_inside
    oldest = (production.required if is_lean else production.window)[dimension]
    if not is_lean and slide.scope is production.compute and production.warms_up:
        # Early iterations keep nothing older than the first real one needs.
        oldest = held_back(slide.scope, oldest)
    if slide.is_forward:
        return Interval(index.minimum(oldest.low, written[dimension].low), written[dimension].high)
    return Interval(written[dimension].low, index.maximum(oldest.high, written[dimension].high))


def _written(production: Production, touches: Touches) -> Box:
    """By one production. A specialization's bounds hold only where it is chosen."""
    stages, scope = production.stages, production.compute
    return hull_of_cases((nest.body.condition, touches.writes(nest, scope)) for nest in stages)


def _read(production: Production, touches: Touches) -> Box:
    """By its consumers, between one production and the next."""
    array, scope = production.func.array, production.compute
    return hull_of_cases((n.reached, touches.reads(n, array, scope)) for n in production.consumers)


def _holds_vectors(production: Production, entry: graph.StorageDimension) -> bool:
    """Whether vectors may run along this dimension, which a fold would break up."""
    nests = (*production.stages, *production.consumers)
    return entry is production.func.schedule.storage[0] and any(
        loop.kind is LoopKind.VECTORIZED
        for nest in nests
        for loop in nest.body.stage.schedule.loops
    )


def runs_ahead(plan: Plan, production: Production, touches: Touches) -> Expr:
    """Whether a production leaves alone all that its consumers read in the iteration before."""
    scope, ring = production.compute, production.func.schedule.ring
    if scope.stage is None or (var := scope.counter.var) is None or production.group[1:]:
        return ir.FALSE
    if production.store is scope:
        return index.less(1, plan.interface.index(ring.buffers)) if ring else ir.FALSE
    previous = {var: index.add(var, -1)}
    written, read = _written(production, touches), _read(production, touches)
    ways = []
    for dimension, (new, old) in enumerate(zip(written, read, strict=True)):
        old = old.where(previous)
        span, fold = hull((new, old)).extent, production.folds.get(dimension)
        is_apart = index.any_of((index.less(old.high, new.low), index.less(new.high, old.low)))
        ways.append(index.all_of((is_apart, index.less_equal(span, fold or span))))
    return index.any_of(ways)
