"""The box that each Func's storage must hold, and how far folding can shrink it.

This is bounded from the loops as they will really run, tails and warm-up included. So every access
lands inside its storage, whatever the regions that were chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Box, Interval, box_hull, box_is_empty, hull
from pyhalide.analysis.ranges import upper_bound
from pyhalide.ir import Array, LoopKind
from pyhalide.lower.footprints import Footprint
from pyhalide.lower.plan import Nest, Plan, Production, Scope

_LONGEST_AUTOMATIC_FOLD = 1024


class Touches:
    """What a stage touches during one iteration of any scope around it."""

    def __init__(self) -> None:
        self._footprints: dict[tuple[Nest, int, bool], Footprint] = {}
        self._bounds: dict[tuple[Scope, bool], IndexBounds] = {}

    def reads(self, nest: Nest, array: Array, scope: Scope) -> Box:
        return self._touched(nest, scope, lambda footprint: footprint.reads(array), stores=False)

    def writes(self, nest: Nest, scope: Scope) -> Box:
        return self._touched(nest, scope, Footprint.writes, stores=True)

    def _touched(
        self, nest: Nest, scope: Scope, pick: Callable[[Footprint], Box], stores: bool
    ) -> Box:
        if scope.stage is nest:
            return pick(self._footprint(nest, scope.level + 1, stores))
        if not nest.accesses.wild:
            return self.over(pick(self._footprint(nest, 0, stores)), nest.production, scope)
        # Loops are bounded by index arithmetic alone, so the part that involves data goes last.
        domain = nest.iteration.box(0, stores=stores)
        sides = self.over(tuple(domain.values()), nest.production, scope)
        return pick(nest.accesses.over(dict(zip(domain, sides, strict=True))))

    def of(self, production: Production, scope: Scope) -> Iterator[tuple[Nest, Box]]:
        """Each stage that writes or reads a production's cells, and where."""
        array = production.func.array
        for nest in production.stages:
            yield nest, self.writes(nest, scope)
        for nest in (*production.stages, *production.consumers):
            if array in nest.body.calls:
                yield nest, self.reads(nest, array, scope)

    def over(self, box: Box, production: Production, stop: Scope) -> Box:
        """The hull of a box that is touched at each of a Func's productions within `stop`."""
        in_warm_up = production.warms_up
        for scope in production.compute.outwards(stop):
            if scope.counter.var:
                box = tuple(map(self._loop_bounds(scope, in_warm_up).around, box))
            in_warm_up = scope.level == 0 and scope.owner.production.warms_up
        return box

    def _footprint(self, nest: Nest, fixed: int, stores: bool) -> Footprint:
        key = nest, fixed, stores
        if key not in self._footprints:
            self._footprints[key] = nest.accesses.over(nest.iteration.box(fixed, stores=stores))
        return self._footprints[key]

    def _loop_bounds(self, scope: Scope, in_warm_up: bool) -> IndexBounds:
        if (scope, in_warm_up) not in self._bounds:
            var, (first, last) = scope.counter.var, scope.counter.interval
            assert var is not None
            interval = Interval(index.add(first, -scope.warm_up * in_warm_up), last)
            self._bounds[scope, in_warm_up] = IndexBounds({var: interval})
        return self._bounds[scope, in_warm_up]


def allocate(plan: Plan, touches: Touches) -> None:
    for production in plan.productions:
        production.allocated = box_hull(box for _, box in touches.of(production, production.store))
        if production.store is not production.compute:
            for entry in production.func.schedule.storage:
                _fold(plan, production, entry, touches)


def _fold(
    plan: Plan, production: Production, entry: graph.StorageDimension, touches: Touches
) -> None:
    """Folds one dimension, if all the cells that are alive together can keep distinct slots."""
    live = _live_interval(production, entry.dimension, touches)
    most = min(upper_bound(live.extent), upper_bound(production.allocated[entry.dimension].extent))
    is_sliding = bool(production.slides) and production.slides[-1].dimension == entry.dimension
    if entry.fold is None:
        factor = 1 << max(most - 1, 0).bit_length()
        saves_memory = factor < upper_bound(production.allocated[entry.dimension].extent)
        if (
            factor <= _LONGEST_AUTOMATIC_FOLD
            and saves_memory
            and (is_sliding or factor == 1 or not _holds_vectors(production, entry))
        ):
            production.folds[entry.dimension] = index.constant(factor)
        return
    slots = plan.interface.index(entry.fold)
    fits = index.any_of((index.less_equal(most, slots), index.less_equal(live.extent, slots)))
    if fits is ir.TRUE or is_sliding:
        production.folds[entry.dimension] = index.maximum(slots, 1)
        message = ir.Message(
            "{0}: The fold factor ({3}) of dimension {1} of {2} is too small to store the required "
            "region accessed by the sliding window ({4} to {5}).\nFold by at least {6}.",
            (entry.location, production.func.args[entry.dimension].name, production.func.array),
        )
        holds = index.any_of((fits, box_is_empty(production.window)))
        production.checks.append(ir.AssertStmt(holds, message, (slots, *live, live.extent)))


def _live_interval(production: Production, dimension: int, touches: Touches) -> Interval:
    """Holds each cell that a production stores, and each older one that may still be read."""
    written = box_hull(touches.writes(nest, production.compute) for nest in production.stages)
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
    if slide.is_forward:
        return Interval(index.minimum(oldest.low, written[dimension].low), written[dimension].high)
    return Interval(written[dimension].low, index.maximum(oldest.high, written[dimension].high))


def _holds_vectors(production: Production, entry: graph.StorageDimension) -> bool:
    """Whether vectors may run along this dimension, which a fold would break up."""
    nests = (*production.stages, *production.consumers)
    return entry is production.func.schedule.storage[0] and any(
        loop.kind is LoopKind.VECTORIZED
        for nest in nests
        for loop in nest.body.stage.schedule.loops
    )
