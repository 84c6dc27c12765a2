"""Lowering's own plan of the pipeline with every Func at the root, but for those that can't be.

Storing a Func computes the whole box around the points that are read. That box may be unbounded, or
reach outside an input which is large enough for the unscheduled pipeline, or break a promise. Such
a Func stays inlined. Inlining more, or computing further in, never needs more of an input than this
plan.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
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

_MOST_INLINED_READS = 20_000  # with more, nobody can have run the pipeline unscheduled


def survey(pipeline: graph.Pipeline, estimates: Estimates) -> Plan:
    """The plan, with its regions inferred. `estimates` then has a size for every output."""
    inlinable = [func.array for func in pipeline.funcs if can_inline(pipeline, func)]
    # A store of an inlined undef is skipped, but a load of a stored one is garbage.
    inlined = [array for array in inlinable if _has_undef(pipeline.func_of[array])]
    try:
        trial = _Trial(pipeline, inlined, estimates)
    except DefinitionError:
        suspects = [array for array in inlinable if array in read_anywhere(pipeline)]
        _Trial(pipeline, [*inlined, *suspects], estimates)  # if it raises, no schedule would run
        inlined += _fewest(suspects, lambda more: _is_bounded(pipeline, [*inlined, *more]))
        trial = _Trial(pipeline, inlined, estimates)
    delicate = delicate_with_gaps(trial.plan)
    more = [array for array in inlinable if array in delicate and array not in inlined]
    if more and _inlined_reads(pipeline) <= _MOST_INLINED_READS:
        inlined += more
        trial = _Trial(pipeline, inlined, estimates)
    estimates.fit_outputs(trial.plan.interface, trial.touched)

    held = _held(trial.plan, estimates)
    if trial.fits(held) or _inlined_reads(pipeline) > _MOST_INLINED_READS:
        return trial.plan
    for array, box in _Trial(pipeline, inlinable, estimates).needs(held).items():
        held[array] = hull(held[array], box)
    if trial.fits(held):
        return trial.plan
    inlined += _fewest(
        [array for array in inlinable if array not in inlined],
        lambda more: (
            _is_bounded(pipeline, [*inlined, *more])
            and _Trial(pipeline, [*inlined, *more], estimates).fits(held)
        ),
    )
    return _Trial(pipeline, inlined, estimates).plan


def can_inline(pipeline: graph.Pipeline, func: graph.Func) -> bool:
    """A Func with a `bound` keeps its loops, since the bound would have no effect otherwise."""
    externs = (other.extern for other in pipeline.funcs if other.extern)
    return not (
        func.stages[1:]
        or func.extern
        or func.schedule.bounds
        or func.array in pipeline.outputs
        or any(func.array in extern.arguments for extern in externs)
    )


def hull(a: Box, b: Box) -> Box:
    return tuple((min(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True))


class _Trial:
    def __init__(
        self, pipeline: graph.Pipeline, inlined: Collection[ir.Array], estimates: Estimates
    ) -> None:
        self.plan, self._estimates = place_funcs(_at_root(pipeline, inlined)), estimates
        infer_regions(self.plan)
        self.touched = bounds_answers(self.plan, buffer_touches(self.plan, Touches()))
        estimates.adopt(self.plan.interface)

    def needs(self, arrays: Collection[ir.Array]) -> dict[ir.Array, Box]:
        boxes = {a: self._estimates.box(self.touched[a]) for a in arrays if a in self.touched}
        return {a: box for a, box in boxes.items() if all(low <= high for low, high in box)}

    def fits(self, held: Mapping[ir.Array, Box]) -> bool:
        return all(hull(held[a], box) == held[a] for a, box in self.needs(held).items())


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


def _inlined_reads(pipeline: graph.Pipeline) -> int:
    """At most how many reads one Func of the unscheduled pipeline makes for a point."""
    reads: dict[ir.Array, int] = {}
    most = 0
    for func in pipeline.funcs:
        calls = (call for stage in func.stages for call in stage.definition.calls)
        count = sum(reads.get(call.array, 1) for call in calls)
        reads[func.array], most = count if can_inline(pipeline, func) else 1, max(most, count)
    return most


def _fewest(
    items: Sequence[ir.Array], suffice: Callable[[Sequence[ir.Array]], bool]
) -> list[ir.Array]:
    """Some of `items`, all of which together suffice, that do so with none to spare."""
    kept, run = list(items), len(items)
    while run > 1:
        run = (run + 1) // 2
        for start in reversed(range(0, len(kept), run)):
            if suffice(rest := kept[:start] + kept[start + run :]):
                kept = rest
    return kept
