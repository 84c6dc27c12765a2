"""The first phase of collection: one random pipeline's schedules, drawn and compiled.

It measures nothing, so it may share the machine.
"""

from __future__ import annotations

import math
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from pyhalide._fast.runtime import thread_count
from pyhalide.autoschedule.costs import CostModel, Featurization, Matrix
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.planner import Candidate, Planner
from pyhalide.autoschedule.settings import Settings
from pyhalide.errors import HalideError
from training.builds import LONGEST_C, MOST_BYTES, Build, build
from training.evaluation import FEWEST
from training.pipelines import Generated, Unsuitable, generate

_SHORTEST, _LONGEST = 3e-4, 3e-3  # seconds for the best schedule. Waking threads swamps less.
_WILDNESSES = (0, 0.15, 0.3, 0.3, 0.5, 0.5, 0.7, 0.7, 0.7, 1, 1, 1)  # one for each schedule
_SERIAL = 0.5  # the share of pipelines that get one thread
_TRIES = 6  # for each, since a draw may be like another, or hopeless
_HOPELESS = 8  # times the best prediction
_SPECIALIZE = re.compile(r"^(.*)\.specialize\(.*\)$", re.MULTILINE)


class Purpose(NamedTuple):
    """A batch ends after so many `rounds` of wildnesses, or once it has so many `characters` of C.

    A share of each schedule's untrained time must be in terms `unlike` those of any other. A
    pipeline that has not the `fewest` such schedules is left out.
    """

    rounds: int
    characters: float
    unlike: float
    fewest: int


FOR_SCORING = Purpose(1, math.inf, 0.15, FEWEST)
FOR_TRAINING = Purpose(2, 260_000, 0.06, 2)  # a small pipeline's timings come cheaply


class Entry(NamedTuple):
    """A sample that is yet to be timed. One that has already failed has no `build`."""

    sample: Sample
    build: Build | None


def draw_batch(seed: int, model: CostModel, purpose: Purpose) -> list[Entry]:
    """It is empty if the pipeline is unsuitable."""
    try:
        generated = _scaled(seed, model)
    except Unsuitable:
        return []
    extents = generated.extents
    if 4 * sum(map(math.prod, extents.values())) > MOST_BYTES:
        return []
    planner, entries, characters = _planner(generated, seed), [], purpose.characters
    candidates = _candidates(planner, model, seed, purpose)
    first = list(islice(candidates, purpose.fewest))
    for candidate in chain(first, candidates) if len(first) == purpose.fewest else ():
        try:
            with planner.applied(_without_fallbacks(candidate)):
                if built := build(generated.pipeline, extents):
                    entries.append(Entry(Sample(candidate.source, candidate.featurization), built))
                characters -= built.characters if built else 2 * LONGEST_C
        except HalideError as error:
            failed = Sample(candidate.source, candidate.featurization, failure=str(error))
            entries.append(Entry(failed, None))
        if characters <= 0:
            break
    return entries


def _without_fallbacks(candidate: Candidate) -> Candidate:
    """The sizes are as estimated, so the loops for any others need not be compiled."""
    source = _SPECIALIZE.sub(r'\g<0>\n\1.specialize_fail("not as estimated")', candidate.source)
    return replace(candidate, source=source)


def _planner(generated: Generated, seed: int) -> Planner:
    """A row is work on one core, and one core alone gives the steadiest times for it."""
    is_serial = random.Random(f"threads {seed}").random() < _SERIAL
    settings = Settings(parallelism=1 if is_serial else thread_count())
    return Planner(generated.pipeline, settings=settings)


def _scaled(seed: int, model: CostModel) -> Generated:
    wanted = _SHORTEST * (_LONGEST / _SHORTEST) ** random.Random(f"time {seed}").random()
    return generate(seed, wanted / _planner(generate(seed), seed).draw(model, 0, 0).seconds)


def _candidates(
    planner: Planner, model: CostModel, seed: int, purpose: Purpose
) -> Iterator[Candidate]:
    """Timing two schedules that look alike to any model would teach it nothing."""
    dice, best = random.Random(f"schedules {seed}"), math.inf
    seen: list[Matrix] = []
    for wildness in _WILDNESSES * purpose.rounds:
        for _ in range(_TRIES):
            candidate = planner.draw(model, dice.getrandbits(32), wildness)
            best, terms = min(best, candidate.seconds), _by_term(candidate.featurization)
            is_new = all(np.abs(terms - one).sum() > purpose.unlike * terms.sum() for one in seen)
            if is_new and candidate.seconds <= min(_HOPELESS * best, 4 * _LONGEST):
                seen.append(terms)
                yield candidate
                break


def _by_term(features: Featurization) -> Matrix:
    untrained = list(features.formula.terms.values())
    times: Matrix = features.weights @ features.rows[:, : len(untrained)] * untrained
    return times
