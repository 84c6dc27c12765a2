"""From a user's unscheduled pipeline to candidate schedules, and from one of those back to it."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyhalide import graph, ir
from pyhalide.api.context import expect, explain
from pyhalide.api.freezing import reading_copies
from pyhalide.api.func import Func, func_of
from pyhalide.api.numbering import numbered
from pyhalide.api.parameters import ImageSource
from pyhalide.api.realizing import Realizable
from pyhalide.api.running import Frozen, destinations_in, unpacked_request
from pyhalide.api.state import FuncPlan, FuncState
from pyhalide.api.target import Target, TargetFeature, get_jit_target_from_environment
from pyhalide.api.target_queries import resolve_queries
from pyhalide.autoschedule.backends import Draft, Problem, backend_for
from pyhalide.autoschedule.costs import CostModel, Featurization, Matrix
from pyhalide.autoschedule.estimates import Estimates
from pyhalide.autoschedule.names import Names
from pyhalide.autoschedule.script import Script
from pyhalide.autoschedule.settings import Settings
from pyhalide.autoschedule.survey import survey
from pyhalide.errors import ScheduleError
from pyhalide.lower.workspace import workspace

_SOURCE = "<schedule_source>"  # the file that its directives come from


@dataclass(frozen=True, eq=False)
class Candidate:
    """A schedule as Python, what the cost model saw of it, and the time that it predicted."""

    source: str
    featurization: Featurization
    seconds: float


class Planner:
    """Looks at a Func or Pipeline once. It changes the schedule only when told to apply one.

    `sizes` is what `realize` takes, and goes before the estimates of the outputs.
    """

    def __init__(
        self,
        subject: Realizable,
        target: Target | None = None,
        settings: Settings | None = None,
        sizes: Any = None,
    ) -> None:
        self._settings = settings = settings or Settings()
        target = get_jit_target_from_environment() if target is None else expect(Target, target)
        frozen = subject._runner.frozen()
        self._numbered = numbered(subject._runner.outputs)
        images = (one for one in frozen.snapshot.inputs if isinstance(one, ImageSource))
        copies = {image.array: image.func for image in images if image.func}
        self._states = [*dict.fromkeys((*frozen.snapshot.funcs, *copies.values()))]
        for state in self._states:
            _check_unscheduled(state, self._states)

        # An image's Func that the definitions name is like any other, but once it is scheduled it
        # takes all the reads of the image.
        named = {image: func for image, func in copies.items() if func in frozen.snapshot.funcs}
        self._copies = {image: func for image, func in copies.items() if image not in named}
        pipeline = frozen.snapshot.pipeline
        pipeline = replace(pipeline, funcs=tuple(reading_copies(f, named) for f in pipeline.funcs))
        self._pipeline = pipeline = resolve_queries(pipeline, target)
        with workspace():
            estimates = Estimates(frozen.snapshot, _requests(frozen, sizes))
            plan, names = survey(pipeline, estimates), Names(pipeline)
            is_loose = not (target.has_feature(TargetFeature.StrictFloat) or _is_strict(pipeline))
            problem = Problem(plan, estimates, self._copies, names, target, settings, is_loose)
            self._backend = backend_for(settings)(problem)
        self.formula = self._backend.formula

    def best(self, model: CostModel, count: int = 1, deadline: float = math.inf) -> list[Candidate]:
        """The best schedules that the search finds, up to `count` of them, fastest first.

        At the `deadline`, a `time.monotonic()`, it gives those that it has so far.
        """
        with workspace():
            return self._candidates(self._backend.search(model, count, deadline), model)

    def draw(self, model: CostModel, seed: int, wildness: float) -> Candidate:
        """A greedy schedule, from a model that errs and decisions that are random, that much."""
        with workspace():
            noisy = _Noisy(model, np.random.default_rng(seed), wildness)
            drafts = self._backend.wander(noisy, random.Random(seed), wildness)
            return self._candidates(drafts, model)[0]

    def _candidates(self, drafts: Sequence[Draft], model: CostModel) -> list[Candidate]:
        if not drafts:
            problem = f"No schedule was found within memory_limit={self._settings.memory_limit}."
            raise ScheduleError(explain(problem, "Raise the limit."))
        return [self._candidate(draft, model) for draft in drafts]

    def _candidate(self, draft: Draft, model: CostModel) -> Candidate:
        script = Script(self._numbered, self._copies)
        featurization = draft(script)
        return Candidate(str(script), featurization, featurization.seconds(model))

    def apply(self, candidate: Candidate) -> None:
        """Runs its source, so that what is shown and what was done cannot differ."""
        plans = [state.plan for state in self._states]
        try:
            code = compile(candidate.source, _SOURCE, "exec")
            exec(code, {"pipeline": _Numbered(self._numbered)})
        except BaseException:
            self._restore(plans)
            raise

    @contextmanager
    def applied(self, candidate: Candidate) -> Iterator[None]:
        plans = [state.plan for state in self._states]
        self.apply(candidate)
        try:
            yield
        finally:
            self._restore(plans)

    def _restore(self, plans: Sequence[FuncPlan]) -> None:
        for state, plan in zip(self._states, plans, strict=True):
            state.restore(plan)


@dataclass(frozen=True)
class _Numbered:
    """Stands in for the Pipeline, which would number its Funcs again at each call."""

    states: Sequence[FuncState]

    def get_func(self, index: int) -> Func:
        return func_of(self.states[index])


@dataclass(frozen=True)
class _Noisy:
    model: CostModel
    dice: np.random.Generator
    spread: float

    def coefficients(self, rows: Matrix) -> Matrix:
        return self.model.coefficients(rows) * self.dice.lognormal(0, self.spread, (len(rows), 1))


def _check_unscheduled(state: FuncState, present: Sequence[FuncState]) -> None:
    """A `bound` says what the sizes are, and so is kept. So is a wrapper for another pipeline."""
    is_sized = all(bound.min is not None for bound in state.plan.bounds)
    for entry in state.plan.log:
        is_foreign = entry.name in ("in_", "clone_in") and entry.result not in present
        if not (is_foreign or (entry.name == "bound" and is_sized)):
            problem = f'Can\'t autoschedule Func "{state.name}", which already has a schedule.'
            remedy = "Leave out its directives, or call hl.strategies.Schedule.reset(pipeline)."
            if entry.location.file == _SOURCE:
                remedy = "Call hl.strategies.Schedule.reset(pipeline) first."
                raise ScheduleError(explain("The pipeline is autoscheduled already.", remedy))
            raise ScheduleError(entry.explain(problem, remedy))


def _requests(frozen: Frozen, sizes: Any) -> dict[ir.Array, graph.Region]:
    if sizes is None:
        return {}
    sizes = unpacked_request(sizes)
    if (buffers := destinations_in(sizes)) is None:
        return dict(frozen.request(sizes))
    return dict(frozen._bind_buffers(frozen.storages(), buffers, to_run=False).requests)


def _is_strict(pipeline: graph.Pipeline) -> bool:
    roots = (e for f in pipeline.funcs for s in f.stages for e in s.definition.expressions)
    nodes = ir.postorder(*roots, enter=lambda node: node.has & ir.Has.COMPOSITE)
    return any(isinstance(n, ir.Intrinsic) and n.op is ir.Op.STRICT_FLOAT for n in nodes)
