"""The user's Func or Pipeline, looked at without changing it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.func import func_of
from pyhalide.api.pipeline import Pipeline
from pyhalide.api.realizing import Realizable
from pyhalide.api.running import Frozen
from pyhalide.api.state import FuncState
from pyhalide.api.target import Target, options_of
from pyhalide.formats.origin import origins
from pyhalide.oracle._names import with_distinct_names
from pyhalide.source import Script
from pyhalide.strategies import Schedule
from pyhalide.strategies._live import History, Unscheduled


class Subject:
    """Has a Pipeline of its own over the user's Funcs, so that theirs gains no snapshot."""

    def __init__(self, given: Realizable, target: Target | None = None) -> None:
        if not isinstance(given, Realizable):
            raise TypeError(f"Expected a Func or a Pipeline, not {type(given).__name__}.")
        self._outputs, self.target = given._runner.outputs, target
        self._pipeline = Pipeline([func_of(state) for state in self._outputs])
        self._pipeline._runner.requirements = list(given._runner.requirements)
        self.name = ", ".join(state.name for state in self._outputs)
        with self._undone(self._outputs):
            self.frozen: Frozen = self._pipeline._runner.frozen()
        origin = origins.get(given._runner)
        is_unchanged = origin and origin.describes(self.frozen.snapshot.pipeline)
        self.origin = origin if is_unchanged else None  # the file that it is the pipeline of
        self.has_refusals = any(state.plan.refused for state in self.frozen.snapshot.funcs)

    def pipeline(self, strided: tuple[ir.Array, ...]) -> graph.Pipeline:
        """What `realize` would run, on buffers of which these are strided."""
        return self._variant(self.frozen, strided)

    def _variant(self, frozen: Frozen, strided: tuple[ir.Array, ...]) -> graph.Pipeline:
        pipeline = frozen.pipeline((strided, *options_of(self.target)))
        return with_distinct_names(replace(pipeline, is_profiled=False))

    def schedule(self, *, with_refused: bool = False) -> Schedule:
        with self._undone(self._states()):
            plain = Unscheduled(self._pipeline)
            return Schedule(History(plain, with_refused=with_refused).directives)

    def script(self, schedule: Schedule | None, **options: Any) -> Script:
        with self._undone(self._states()):
            return Script(self._pipeline, schedule, **options)

    def rescheduled(self, schedule: Schedule, strided: tuple[ir.Array, ...]) -> graph.Pipeline:
        """The snapshot that another schedule would give."""
        with self._undone(self._states()):
            schedule.apply(self._pipeline)
            return self._variant(self._pipeline._runner.frozen(), strided)

    @contextmanager
    def under(self, schedule: Schedule) -> Iterator[Subject]:
        """The same Funcs, which have another schedule for the time being."""
        with self._undone(self._states()):
            schedule.apply(self._pipeline)
            yield Subject(self._pipeline, self.target)

    def _states(self) -> tuple[FuncState, ...]:
        watched = self.frozen.snapshot.watched
        return tuple(source for source in watched if isinstance(source, FuncState))

    @contextmanager
    def _undone(self, states: tuple[FuncState, ...]) -> Iterator[None]:
        """Puts back each schedule, and the right to add updates, which freezing takes away."""
        saved = [(state, state.plan, state.is_used) for state in states]
        try:
            yield
        finally:
            for state, plan, is_used in saved:
                state.is_used = is_used
                if state.plan is not plan:
                    state.restore(plan)
