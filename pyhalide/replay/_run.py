"""The one run that a page shows: its size, its counts, its recording and its check."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pyhalide import graph, ir
from pyhalide.errors import RunError
from pyhalide.oracle import Report
from pyhalide.oracle._build import Build, PassCrashed
from pyhalide.oracle._cases import Case, Cases, RuledOut
from pyhalide.oracle._check import check_cases
from pyhalide.oracle._cost import Estimate
from pyhalide.oracle._inside import needed_regions, with_outputs_copied
from pyhalide.oracle._sizes import plain_requests
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._trial import BOUNDS, Trial, is_of_a_fold, is_of_an_input, without
from pyhalide.replay._census import census_of
from pyhalide.replay._marks import marked
from pyhalide.replay._nest import rows_of
from pyhalide.replay._recorder import Recorder

_ABRIDGEMENTS = (1, 2, 3, 4, 6, 8, 12, 16)
_COMFORTABLE = 50_000  # events, at a size that is ours to choose
_MOST_CELLS = 1 << 26  # of an output
_LONGEST_ALGORITHM = 30.0  # in an Estimate's seconds, which overstate it several times


class Run:
    """One Case, counted. Raises RuledOut if the pipeline declines it."""

    def __init__(self, pipeline: graph.Pipeline, build: Build, case: Case) -> None:
        if max(math.prod(r.extents) for r in case.arguments.requests.values()) > _MOST_CELLS:
            raise RuledOut(f"An output may have at most {_MOST_CELLS:,} cells to be shown.")
        self.pipeline, self.case, self._trial = pipeline, case, Trial(build, case)
        self._trial.attempt(BOUNDS)  # a fault here shows again in the replay
        self.arguments = self._trial.arguments
        self._program = without(self._trial.build.first, _hides_a_fault)
        self.rows = rows_of(pipeline, self._program, self.arguments)
        self.census = census_of(self.rows[0], self._program, self.arguments)
        self.abridged: int | None = None  # how many iterations of each loop the replay keeps

    @property
    def events(self) -> float:
        return self.census.events if self.census else math.inf

    def abridge(self, max_events: int) -> None:
        """Keeps as many iterations of each loop as fit."""
        for most in _ABRIDGEMENTS:
            census = census_of(self.rows[0], self._program, self.arguments, most)
            if census is None or census.events > max_events:
                break
            self.abridged = most
        if self.abridged is None:
            raise RunError(
                f"One iteration of each loop makes more than max_events, {max_events:,} loads and "
                "stores.\nRaise it, or use shorter vectors and unrolled loops."
            )

    def record(self) -> Recorder:
        trial = self._trial
        if self.abridged:
            self.case.fill(0)
        else:
            trial.tame()
        arguments = with_outputs_copied(self.arguments)
        recorder = Recorder(self.rows[0], self._program, arguments, trial.is_fresh, self.abridged)
        recorder.record()
        return recorder

    def needed(self) -> dict[str, graph.Region]:
        """What the algorithm reads of each Func, if it can say, and soon."""
        cost = Estimate(self.pipeline, self._program, self.arguments)
        if not self.abridged or cost.algorithm < _LONGEST_ALGORITHM:
            with suppress(RunError):
                return {array.name: box for array, box in needed_regions(self._trial).items()}
        return {}


def _hides_a_fault(stmt: ir.Stmt) -> bool:
    """Without these assertions, a run goes on to the access that they are there to prevent."""
    return is_of_an_input(stmt) or is_of_a_fold(stmt)


class Choices(Cases):
    """The size that was given. Or else plain sizes, and then the awkward ones of `check`."""

    def __init__(self, subject: Subject, sizes: Any) -> None:
        super().__init__(subject, sizes)
        self._subject = subject
        self._checked: list[Case | tuple[graph.Region, RuledOut]] = []
        if sizes is None:
            known = graph.Arguments(self._inputs, {}, self._params(0))
            self._requests[:0] = plain_requests(self.pipeline, known)
        elif self.is_many:
            raise ValueError("visualize takes one list of sizes.")

    def run(self, case: Case | None, max_events: int) -> Run:
        """That of `case`, or else of a size that is comfortable, or at least within the limit."""
        if case and case.destinations:  # the user's, of which these sizes know nothing
            datas = {array: views[0].data for array, views in case.destinations.items()}
            strided = (a for a, d in datas.items() if d.strides[:1] not in ((), (d.itemsize,)))
            self.pipeline = self._subject.pipeline((*self.pipeline.strided, *strided))
        build, refusals, runs = Build(marked(self.pipeline)), [], []
        try:
            first = build.first
        except PassCrashed as error:
            raise error.__cause__ or error from None
        for made in [case] if case else self._one_by_one(first):
            try:
                if not isinstance(made, Case):
                    raise made[1]
                runs.append(Run(self.pipeline, build, made))
            except RuledOut as refusal:
                refusals.append(str(refusal))
                continue
            if runs[-1].events <= min(max_events, _COMFORTABLE) or runs[2:]:
                break
        if not runs:
            raise RunError(refusals[0])
        return min(runs, key=lambda run: min(run.events, max_events + 1))

    def _one_by_one(self, first: ir.Program) -> Iterator[Case | tuple[graph.Region, RuledOut]]:
        for requests in list(self._requests):
            self._requests = [requests]
            yield from super().make(first)[: 1 if self.is_given else None]

    def check(self, case: Case) -> Report:
        """The algorithm and the reference, on that Case alone."""
        self._checked = [case]
        return check_cases(self._subject, self, engines=())

    def make(self, first: ir.Program) -> list[Case | tuple[graph.Region, RuledOut]]:
        return self._checked
