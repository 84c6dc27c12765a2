"""Trains weights on samples, a batch of pipelines at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide.autoschedule.costs import Formula
from pyhalide.autoschedule.model.descent import ANCHOR, SLOTS, VALUE, Descent, define_descent
from pyhalide.autoschedule.model.network import shapes_of
from pyhalide.autoschedule.model.running import Runnable
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.model.schedules import schedule_descent
from pyhalide.autoschedule.model.weights import Weights

_GROUPS = 16  # in a batch


@dataclass(frozen=True)
class Regimen:
    """The `rate` falls to zero over the `steps`. `pull` holds the weights near where they start."""

    steps: int
    rate: float
    pull: float
    seed: int = 0


class Group(NamedTuple):
    """The timed schedules of one pipeline. `lengths` has the number of rows in each."""

    rows: NDArray[np.float32]
    repeats: NDArray[np.float32]
    lengths: NDArray[np.int64]
    nanoseconds: NDArray[np.float32]
    importance: NDArray[np.float32]

    @staticmethod
    def of(samples: Sequence[Sample]) -> Group:
        """Fast schedules matter most, since those are what a search has to tell apart."""
        features = [one.featurization for one in samples if one.seconds]
        nanoseconds = np.array([one.seconds * 1e9 for one in samples if one.seconds], np.float32)
        speeds = nanoseconds**-0.5
        return Group(
            np.concatenate([one.rows for one in features], dtype=np.float32),
            np.concatenate([one.weights for one in features], dtype=np.float32),
            np.array([len(one.rows) for one in features]),
            nanoseconds,
            speeds / speeds.sum(),
        )


def fit(
    start: Weights, groups: Sequence[Sequence[Sample]], regimen: Regimen, engine: str = "auto"
) -> Weights:
    """Each group has samples of one pipeline. Those that failed are left out."""
    timed = [Group.of(group) for group in groups if any(one.seconds for one in group)]
    if not timed:
        return start
    trainer = Trainer(start, engine)
    for step, batch in zip(range(regimen.steps), _batches(timed, regimen.seed), strict=False):
        rate = regimen.rate * (1 + math.cos(math.pi * step / regimen.steps)) / 2
        trainer.step(batch, rate, regimen.pull)
    timings = start.timings + sum(len(group.nanoseconds) for group in timed)
    return Weights(start.formula, trainer.matrices(), timings)


class Trainer:
    """`states` are the buffers that Adam updates in place."""

    def __init__(self, start: Weights, engine: str) -> None:
        self._descent, self._run = _compiled(start.formula, engine)
        self.steps = 0
        self.states = {}
        for name in self._descent.updated:
            matrix = start.matrices[name]
            state = self.states[name] = np.zeros((len(SLOTS), *matrix.shape), np.float32)
            state[[VALUE, ANCHOR]] = matrix

    def matrices(self) -> dict[str, NDArray[np.float32]]:
        return {name: state[VALUE].copy() for name, state in self.states.items()}

    def step(self, batch: Sequence[Group], rate: float, pull: float) -> float:
        """Gives the loss before the step."""
        self.steps += 1
        loss = np.zeros((), np.float32)
        inputs = bindings(self._descent, batch, self.matrices(), self.steps, rate, pull)
        self._run(inputs, loss, *self.states.values())
        return float(loss)


def bindings(
    descent: Descent,
    batch: Sequence[Group],
    matrices: dict[str, NDArray[np.float32]],
    step: int,
    rate: float,
    pull: float,
) -> dict[str, Any]:
    """The value of each of the pipeline's inputs, by name."""
    whole, given = Group(*map(np.concatenate, zip(*batch, strict=True))), descent.inputs
    return {
        descent.network.rows.name(): whole.rows,
        **{image.name(): matrices[name] for name, image in descent.network.weights.items()},
        given.repeats.name(): whole.repeats,
        given.schedule_of.name(): _owners(whole.lengths),
        given.group_of.name(): _owners([len(group.lengths) for group in batch]),
        given.nanoseconds.name(): whole.nanoseconds,
        given.importance.name(): whole.importance,
        given.step.name(): float(step),
        given.rate.name(): float(np.float32(rate)),
        given.pull.name(): float(np.float32(pull)),
    }


def _owners(lengths: Any) -> NDArray[np.int32]:
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def _batches(groups: Sequence[Group], seed: int) -> Iterator[list[Group]]:
    """A group with more schedules has more to teach, and so comes up more often."""
    dice, size = np.random.default_rng(seed), min(len(groups), _GROUPS)
    shares = np.sqrt([max(len(group.lengths) - 1, 0.3) for group in groups])
    while True:
        chosen = dice.choice(len(groups), size, replace=False, p=shares / shares.sum())
        yield [groups[number] for number in chosen]


@cache
def _compiled(formula: Formula, engine: str) -> tuple[Descent, Runnable]:
    descent = define_descent(formula)
    schedule_descent(descent, shapes_of(formula))
    return descent, Runnable(descent.pipeline(), engine)
