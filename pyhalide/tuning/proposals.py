"""Chooses what to try next, with a model that has learned from all that was timed so far."""

from __future__ import annotations

import random
import time
from collections.abc import Iterable, Sequence

from pyhalide.autoschedule.model import model_of
from pyhalide.autoschedule.model.fitting import Regimen, fit
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.model.weights import Weights
from pyhalide.autoschedule.planner import Candidate, Planner

_REGIMEN = Regimen(steps=150, rate=0.01, pull=0.5)
_SEARCHED, _DRAWN = 3, 3  # candidates of a round
_RUNNERS_UP = 64
_WILDNESSES = (0.05, 0.1, 0.1, 0.2, 0.2, 0.3, 0.5)
_SEARCH_SECONDS = 3.0  # in each round but the first
_FRUITLESS = 3  # rounds with nothing new, after which there is taken to be nothing left


class Proposer:
    """`weights` are those of the latest round."""

    def __init__(self, planner: Planner, weights: Weights, seed: int) -> None:
        self._planner, self._start, self.weights = planner, weights, weights
        self._dice, self._queue = random.Random(seed), list[Candidate]()
        self._seen: set[str] = set()

    def untuned(self) -> Candidate:
        """What the search alone gives. Its runners-up come next."""
        self._queue = self._new(
            self._planner.best(model_of(self._start), _RUNNERS_UP), 1 + _SEARCHED
        )
        return self._queue.pop(0)

    def next(self, samples: Sequence[Sample], deadline: float) -> Candidate | None:
        """There is none if the time is up, or if every schedule within reach has been tried."""
        self._seen.update(sample.source for sample in samples)
        for _ in range(_FRUITLESS):
            if not self._queue and time.monotonic() < deadline:
                self._round(samples, deadline)
        return self._queue.pop(0) if self._queue else None

    def retrain(self, samples: Sequence[Sample]) -> None:
        """It starts afresh each time, so that no sample counts for more by being old."""
        if self._start.timings + sum(bool(one.seconds) for one in samples) != self.weights.timings:
            self.weights = fit(self._start, [samples], _REGIMEN)

    def _round(self, samples: Sequence[Sample], deadline: float) -> None:
        """The best that the model now knows of, and the most promising of some random draws."""
        self.retrain(samples)
        model, planner = model_of(self.weights), self._planner
        limit = min(deadline, time.monotonic() + _SEARCH_SECONDS)
        self._queue += self._new(planner.best(model, _RUNNERS_UP, limit), _SEARCHED)
        limit, drawn = min(deadline, time.monotonic() + _SEARCH_SECONDS), []
        for wildness in self._dice.sample(_WILDNESSES, len(_WILDNESSES)):
            if time.monotonic() < limit:
                drawn.append(planner.draw(model, self._dice.getrandbits(32), wildness))
        self._queue += self._new(sorted(drawn, key=lambda one: one.seconds), _DRAWN)

    def _new(self, candidates: Iterable[Candidate], most: int) -> list[Candidate]:
        unseen = {one.source: one for one in candidates if one.source not in self._seen}
        chosen = list(unseen.values())[:most]
        self._seen.update(one.source for one in chosen)
        return chosen
