"""The two kinds of candidate: a schedule for the user's pipeline, or a whole program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyhalide.api import context
from pyhalide.api.pipeline import Pipeline
from pyhalide.fuzzing.plan import Plan
from pyhalide.graph import Region
from pyhalide.oracle._reproduce import bound_source
from pyhalide.strategies import Program, Schedule
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._draw import draw_program, schedule_for_regions
from pyhalide.strategies._live import Unscheduled
from pyhalide.strategies._schedule import execute

OVERCOMPUTE = "overcompute"  # the part of a recording that lets tails read past what is needed

_CHAIN_PERCENT = 30


def portable_source(pipeline: Pipeline, outputs: Sequence[Any] | None) -> str:
    """A Plan's source. It takes the pipeline's schedule away."""
    Schedule.reset(pipeline)
    return bound_source(pipeline, outputs)


class Programs:
    """Their inputs are left for `check` to make up."""

    def __init__(self, plan: Plan) -> None:
        is_ours_alone = plan.checks.against is None
        self._scope = Scope(
            approximate_math=is_ours_alone,
            portable=not is_ours_alone,
            gpu=plan.gpu,
            chain_percent=_CHAIN_PERCENT,
        )

    def draw(self, choices: Choices) -> Program:
        return replace(draw_program(choices, self._scope), _unbound=())

    def build(self, program: Program) -> tuple[Pipeline, Any]:
        """The pipeline, and the sizes or Buffers to check it at."""
        _forget_names()
        instance = program.build()
        return instance.pipeline, instance.sizes

    def source(self, program: Program) -> tuple[str, str]:
        """Source that defines `pipeline`, and the text of those sizes or Buffers."""
        all_but_realize, _, _ = str(program).rstrip().rpartition("\n")
        return all_but_realize, "outputs" if program._supplies_buffers else "sizes"


def _forget_names() -> None:
    """Or a script would say f$527, after all the Funcs that this process has made."""
    context._uses_of_name.clear()


class Schedules:
    """It has the same methods as Programs."""

    def __init__(self, plan: Plan) -> None:
        variables: dict[str, Any] = {}
        _forget_names()
        execute(plan.source or "", variables)
        self._pipeline: Pipeline = variables["pipeline"]
        self._buffers = variables.get("outputs")
        self._sizes = None if plan.sizes is None else list(plan.sizes)
        self._plain, self._is_portable = Unscheduled(self._pipeline), bool(plan.checks.against)
        self._gpu = plan.gpu
        owners = [array for array in self._plain.graph.outputs for _ in array.types]
        self._regions = dict(zip(owners, map(_region, self._buffers or ()), strict=False))

    def draw(self, choices: Choices) -> Schedule:
        extents = (list(region.extents) for region in self._regions.values())
        sizes = max(extents, key=len, default=self._sizes)
        draft = Draft(choices.part(OVERCOMPUTE).chance(90), self._is_portable, self._gpu)
        draft.slides = choices.part("slides").chance(_CHAIN_PERCENT)
        part = choices.part("schedule")
        return schedule_for_regions(part, self._plain, self._regions, sizes, draft)

    def build(self, schedule: Schedule) -> tuple[Pipeline, Any]:
        schedule.apply(self._pipeline)
        return self._pipeline, self._buffers or self._sizes

    def source(self, schedule: Schedule) -> tuple[str, str]:
        schedule.apply(self._pipeline)
        text = bound_source(self._pipeline, self._buffers).rstrip()
        return text, "outputs" if self._buffers else str(self._sizes)


def _region(buffer: Any) -> Region:
    dimensions = [buffer.dim(d) for d in range(buffer.dimensions())]
    return Region(tuple(d.min() for d in dimensions), tuple(d.extent() for d in dimensions))
