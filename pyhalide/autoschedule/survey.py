"""Lowering's own plan of the pipeline with every Func at the root, but for those that can't be.

Storing a Func computes the whole box around the points that are read. That box may be unbounded, or
reach outside an input which is large enough for the unscheduled pipeline, or break a promise. Such
a Func stays inlined. Inlining more, or computing further in, never needs more of an input than this
plan.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.autoschedule.estimates import Estimates
from pyhalide.autoschedule.gaps import delicate_with_gaps
from pyhalide.errors import DefinitionError
from pyhalide.lower.checks import bounds_answers, buffer_touches
from pyhalide.lower.placement import place_funcs
from pyhalide.lower.plan import Plan
from pyhalide.lower.regions import infer_regions
from pyhalide.lower.touches import Touches
from pyhalide.strategies._unbounded import read_anywhere

Span = tuple[int, int]  # the first and the last of some coordinates
Box = tuple[Span, ...]
_Test = Callable[[Sequence[ir.Array]], bool]

_MOST_INLINED_READS = 20_000  # with more, nobody can have run the pipeline unscheduled
_SMALL_REQUESTS = 24


def survey(pipeline: graph.Pipeline, estimates: Estimates) -> Plan:
    """The plan, with its regions inferred. `estimates` then has a size for every output."""
    pure = [func.array for func in pipeline.funcs if can_inline(pipeline, func)]
    # A store of an inlined undef is skipped, but a load of a stored one is garbage.
    inlined = [array for array in pure if _has_undef(pipeline.func_of[array])]
    try:
        trial = _Trial(pipeline, inlined, estimates)
    except DefinitionError:
        anywhere = read_anywhere(pipeline)
        suspects = [array for array in pure if array in anywhere]
        _Trial(pipeline, [*inlined, *suspects], estimates)  # if it raises, no schedule would run
        inlined += _fewest(suspects, lambda more: _is_bounded(pipeline, [*inlined, *more]))
        trial = _Trial(pipeline, inlined, estimates)
    if (delicate := delicate_with_gaps(trial.plan)) and _is_modest(pipeline, pure):
        trial = trial.inlining([array for array in pure if array in delicate])
    estimates.fit_outputs(trial.plan.interface, trial.touched)
    return _fitted(trial, estimates).plan


def _fitted(trial: _Trial, estimates: Estimates) -> _Trial:
    """Inlines what would need more of a buffer than it holds, and than it does unscheduled."""
    pipeline, held = trial.pipeline, _held(trial.plan, estimates)
    if trial.fits(held, estimates):
        return trial
    free = [func.array for func in pipeline.funcs if _is_free(pipeline, func)]
    if not _is_modest(pipeline, free):
        free = [array for array in free if can_inline(pipeline, pipeline.func_of[array])]
    if not _is_modest(pipeline, free):
        return trial
    unscheduled, cases = trial.inlining(free), [estimates]
    if not unscheduled.fits(held, estimates):  # so the buffers are for sizes that nobody has named
        cases += map(estimates.for_outputs, _small_requests(pipeline))
    rooms = {case: unscheduled.stretched(_held(trial.plan, case), case) for case in cases}

    def suffice(more: Sequence[ir.Array]) -> bool:
        if not _is_bounded(pipeline, [*trial.inlined, *more]):
            return False
        other = trial.inlining(more)
        return all(other.fits(room, case) for case, room in rooms.items())

    return trial.inlining(_cheapest(pipeline, free, suffice))


def can_inline(pipeline: graph.Pipeline, func: graph.Func) -> bool:
    """Whether the search may. A reduction is only ever inlined because it has to be."""
    return not func.stages[1:] and _is_free(pipeline, func)


def _is_free(pipeline: graph.Pipeline, func: graph.Func) -> bool:
    """A Func with a `bound` keeps its loops, since the bound would have no effect otherwise."""
    externs = (other.extern for other in pipeline.funcs if other.extern)
    return not (
        func.extern
        or func.schedule.bounds
        or func.array in pipeline.outputs
        or any(func.array in extern.arguments for extern in externs)
    )


def hull(a: Box, b: Box) -> Box:
    return tuple((min(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True))


class _Trial:
    def __init__(
        self, pipeline: graph.Pipeline, inlined: Iterable[ir.Array], estimates: Estimates
    ) -> None:
        self.pipeline, self.inlined, self._estimates = pipeline, frozenset(inlined), estimates
        self.plan = place_funcs(_at_root(pipeline, self.inlined))
        infer_regions(self.plan)
        self.touched = bounds_answers(self.plan, buffer_touches(self.plan, Touches()))
        estimates.adopt(self.plan.interface)

    def inlining(self, more: Collection[ir.Array]) -> _Trial:
        if self.inlined.issuperset(more):
            return self
        return _Trial(self.pipeline, self.inlined.union(more), self._estimates)

    def stretched(self, held: Mapping[ir.Array, Box], sizes: Estimates) -> dict[ir.Array, Box]:
        """The buffers, grown to what this needs of them."""
        grown = dict(held)
        for array in held.keys() & self.touched.keys():
            box = sizes.box(self.touched[array])
            if all(low <= high for low, high in box):
                grown[array] = hull(held[array], box)
        return grown

    def fits(self, held: Mapping[ir.Array, Box], sizes: Estimates) -> bool:
        return self.stretched(held, sizes) == held


def _at_root(pipeline: graph.Pipeline, inlined: Collection[ir.Array]) -> graph.Pipeline:
    def placed(func: graph.Func) -> graph.Func:
        level = None if func.array in inlined else graph.Level()
        return replace(func, schedule=replace(func.schedule, compute=level))

    return replace(pipeline, funcs=tuple(map(placed, pipeline.funcs)))


def _is_bounded(pipeline: graph.Pipeline, inlined: Collection[ir.Array]) -> bool:
    try:
        place_funcs(_at_root(pipeline, inlined))
    except DefinitionError:
        return False
    return True


def _has_undef(func: graph.Func) -> bool:
    return any(value.has & ir.Has.UNDEF for value in func.stages[0].definition.values)


def _held(plan: Plan, estimates: Estimates) -> dict[ir.Array, Box]:
    """The region of each output, and of each input that is bound."""
    held = {array: estimates.box(plan.interface.wanted(array)) for array in plan.pipeline.outputs}
    for array in plan.pipeline.inputs:
        if view := estimates.view(array):
            sides = zip(view.mins, view.data.shape, strict=True)
            held[array] = tuple((first, first + extent - 1) for first, extent in sides)
    return held


def _small_requests(pipeline: graph.Pipeline) -> Iterator[dict[ir.Array, graph.Region]]:
    """Regions near the origin, where a box's corners count for most."""
    dice = random.Random(0)

    def region(rank: int) -> graph.Region:
        mins = tuple(dice.randint(-3, 3) * dice.getrandbits(1) for _ in range(rank))
        return graph.Region(mins, tuple(dice.choices((1, 2, 3, 5, 8, 13, 21, 34), k=rank)))

    for _ in range(_SMALL_REQUESTS):
        yield {array: region(array.dimensions) for array in pipeline.outputs}


def _is_modest(pipeline: graph.Pipeline, inlined: Container[ir.Array]) -> bool:
    """Whether each Func makes few enough reads for a point, with those inlined, to be run so."""
    reads: dict[ir.Array, int] = {}
    for func in pipeline.funcs:
        calls = (call for stage in func.stages for call in stage.definition.calls)
        if (count := sum(reads.get(call.array, 1) for call in calls)) > _MOST_INLINED_READS:
            return False
        reads[func.array] = count if func.array in inlined else 1
    return True


def _cheapest(
    pipeline: graph.Pipeline, arrays: Sequence[ir.Array], suffice: _Test
) -> list[ir.Array]:
    """Which of `arrays` to inline: as few reductions as suffice, and then as few others."""
    pure = [array for array in arrays if not pipeline.func_of[array].stages[1:]]
    if suffice([]):
        return []
    reductions = _fewest([a for a in arrays if a not in pure], lambda some: suffice([*pure, *some]))
    return [*reductions, *_fewest(pure, lambda some: suffice([*reductions, *some]))]


def _fewest(items: Sequence[ir.Array], suffice: _Test) -> list[ir.Array]:
    """Some of `items`, all of which together suffice, that do so with none to spare."""
    kept, run = list(items), 2 * len(items)
    while run > 1:
        run = (run + 1) // 2
        for start in reversed(range(0, len(kept), run)):
            if suffice(rest := kept[:start] + kept[start + run :]):
                kept = rest
    return kept
