"""What the loops touch as they will really run, tails and warm-up included.

Storage is sized, and buffers are checked, from this alone. So every access lands inside its
storage, whatever the regions that were chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Box, Interval
from pyhalide.analysis.simplify import is_index_bound
from pyhalide.ir import Array, Has
from pyhalide.lower.cases import hull_of_cases
from pyhalide.lower.footprints import Footprint
from pyhalide.lower.iteration import Iteration, Spare
from pyhalide.lower.plan import Nest, Production, Scope


class Touches:
    """What a stage touches during one iteration of any scope around it.

    Tight ones take longer to work out. They are for checks against a limit that the schedule sets.
    """

    def __init__(self, *, is_tight: bool = False) -> None:
        self._box = Iteration.tight_box if is_tight else Iteration.box
        self._footprints: dict[tuple[Nest, int, bool], Footprint] = {}
        self._bounds: dict[tuple[Scope, bool], IndexBounds] = {}

    def reads(self, nest: Nest, array: Array, scope: Scope) -> Box:
        return self._touched(nest, scope, lambda footprint: footprint.reads(array), stores=False)

    def writes(self, nest: Nest, scope: Scope) -> Box:
        return self._touched(nest, scope, Footprint.writes, stores=True)

    def _touched(
        self, nest: Nest, scope: Scope, pick: Callable[[Footprint], Box], stores: bool
    ) -> Box:
        if nest in scope.nests:
            return pick(self._footprint(nest, scope.level + 1, stores))
        boxes, accesses = [], nest.accesses
        is_direct = not (accesses.wild or accesses.is_opaque)
        if is_direct:
            boxes.append(self.over(pick(self._footprint(nest, 0, stores)), nest.production, scope))
        # Loops are bounded by index arithmetic alone, which can lose sight of data and predicates.
        if not is_direct or (accesses.limits and scope is not nest.production.compute):
            domain = self._box(nest.iteration, 0, stores=stores)
            sides = self.over(tuple(domain.values()), nest.production, scope)
            boxes.append(pick(accesses.over(dict(zip(domain, sides, strict=True)))))
        return tuple(map(Interval.intersection, *boxes)) if len(boxes) > 1 else boxes[0]

    def of(self, production: Production, scope: Scope) -> Iterator[tuple[Nest, Box]]:
        """Each stage that writes or reads a production's cells, and where."""
        array = production.func.array
        for nest in production.stages:
            yield nest, self.writes(nest, scope)
        for nest in (*production.stages, *production.consumers):
            if array in nest.body.calls:
                yield nest, self.reads(nest, array, scope)

    def hull(self, production: Production, scope: Scope) -> Box:
        return hull_of_cases((nest.reached, box) for nest, box in self.of(production, scope))

    def over(self, box: Box, production: Production, stop: Scope) -> Box:
        """The hull of a box that is touched at each of a Func's productions within `stop`."""
        in_warm_up = production.warms_up
        for scope in production.compute.outwards(stop):
            if scope.counter.var:
                bounds = self._loop_bounds(scope, in_warm_up)
                box = tuple(_within_guards(side, bounds, scope) for side in box)
            in_warm_up = scope.level == 0 and scope.owner.production.warms_up
        return box

    def _footprint(self, nest: Nest, fixed: int, stores: bool) -> Footprint:
        key = nest, fixed, stores
        if key not in self._footprints:
            box = self._box(nest.iteration, fixed, stores=stores)
            self._footprints[key] = nest.accesses.over(box)
        return self._footprints[key]

    def _loop_bounds(self, scope: Scope, in_warm_up: bool) -> IndexBounds:
        if (scope, in_warm_up) not in self._bounds:
            assert scope.counter.var is not None
            interval = scope.travel if in_warm_up else scope.counter.interval
            self._bounds[scope, in_warm_up] = IndexBounds({scope.counter.var: interval})
        return self._bounds[scope, in_warm_up]


def _within_guards(side: Interval, bounds: IndexBounds, scope: Scope) -> Interval:
    """The hull of a side over a loop. One that moves steadily stops at a tail's guard."""
    counter, of_tails = scope.counter, scope.owner.iteration.conditions[Spare.GUARD]
    assert counter.var is not None
    low, high = bounds.around(side)
    for guard in (one for one in counter.guards if is_index_bound(one) and one in of_tails):
        slack = index.subtract(guard.b, guard.a)
        if slack.has & Has.READ or index.stride_in(slack, counter.var) is not index.constant(-1):
            continue
        for end, sign in ((side.low, -1), (side.high, 1)):
            step = index.as_int(index.stride_in(end, counter.var) or index.ZERO) or 0
            if step * sign > 0:
                last = index.add(end, index.multiply(slack, step))
                low = index.maximum(low, last) if sign < 0 else low
                high = index.minimum(high, last) if sign > 0 else high
    return Interval(low, high)
