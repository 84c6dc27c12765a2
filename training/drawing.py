"""The first phase of collection: one random pipeline's schedules, drawn and compiled.

It measures nothing, so it may share the machine.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyhalide._fast.runtime import thread_count
from pyhalide.autoschedule.costs import CostModel, Featurization, Matrix
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.planner import Candidate, Planner
from pyhalide.autoschedule.settings import Settings
from pyhalide.errors import HalideError
from training.builds import LONGEST_C, MOST_BYTES, Build, build
from training.pipelines import Generated, Unsuitable, generate

_SHORTEST, _LONGEST = 3e-4, 3e-3  # seconds for the best schedule. Waking threads swamps less.
_WILDNESSES = (0, 0.15, 0.3, 0.3, 0.5, 0.5, 0.7, 0.7, 0.7, 1, 1, 1)  # one for each schedule
_SERIAL = 0.5  # the share of pipelines that get one thread
_TRIES = 6  # for each, since a draw may be like another, or hopeless
_UNLIKE = 0.15  # of a schedule's untrained time, which must be in other terms than any other's
_HOPELESS = 8  # times the best prediction
_FEWEST = 4  # schedules that make a pipeline worth timing


class Entry(NamedTuple):
    """A sample that is yet to be timed. One that has already failed has no `build`."""

    sample: Sample
    build: Build | None


def draw_batch(seed: int, model: CostModel, characters: float = math.inf) -> list[Entry]:
    """It is empty if the pipeline is unsuitable, and ends once it has that much C."""
    try:
        generated = _scaled(seed, model)
    except Unsuitable:
        return []
    extents = generated.extents
    if 4 * sum(map(math.prod, extents.values())) > MOST_BYTES:
        return []
    planner, entries = _planner(generated, seed), []
    candidates = list(_candidates(planner, model, seed))
    for candidate in candidates if len(candidates) >= _FEWEST else ():
        if characters <= 0:
            break
        try:
            with planner.applied(candidate):
                if built := build(generated.pipeline, extents):
                    entries.append(Entry(Sample(candidate.source, candidate.featurization), built))
                characters -= built.characters if built else LONGEST_C
        except HalideError as error:
            failed = Sample(candidate.source, candidate.featurization, failure=str(error))
            entries.append(Entry(failed, None))
    return entries


def _planner(generated: Generated, seed: int) -> Planner:
    """A row is work on one core, and one core alone gives the steadiest times for it."""
    is_serial = random.Random(f"threads {seed}").random() < _SERIAL
    settings = Settings(parallelism=1 if is_serial else thread_count())
    return Planner(generated.pipeline, settings=settings)


def _scaled(seed: int, model: CostModel) -> Generated:
    wanted = _SHORTEST * (_LONGEST / _SHORTEST) ** random.Random(f"time {seed}").random()
    return generate(seed, wanted / _planner(generate(seed), seed).draw(model, 0, 0).seconds)


def _candidates(planner: Planner, model: CostModel, seed: int) -> Iterator[Candidate]:
    """Timing two schedules that look alike to any model would teach it nothing."""
    dice, best = random.Random(f"schedules {seed}"), math.inf
    seen: list[Matrix] = []
    for wildness in _WILDNESSES:
        for _ in range(_TRIES):
            candidate = planner.draw(model, dice.getrandbits(32), wildness)
            best, terms = min(best, candidate.seconds), _by_term(candidate.featurization)
            is_new = all(np.abs(terms - other).sum() > _UNLIKE * terms.sum() for other in seen)
            if is_new and candidate.seconds <= min(_HOPELESS * best, 4 * _LONGEST):
                seen.append(terms)
                yield candidate
                break


def _by_term(features: Featurization) -> Matrix:
    untrained = list(features.formula.terms.values())
    times: Matrix = features.weights @ features.rows[:, : len(untrained)] * untrained
    return times
