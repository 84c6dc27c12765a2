"""How well a model orders the schedules of pipelines that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyhalide.autoschedule.costs import CostModel, Matrix
from pyhalide.autoschedule.model.samples import Sample

FEWEST = 6  # schedules of a pipeline, for their order to mean something


class Score(NamedTuple):
    """`correlation` is the median over pipelines, each among its own schedules.

    `regret` is the time of the schedule predicted fastest over that of the fastest, and `error` is
    the factor by which a prediction is off. Both are geometric means.
    """

    pipelines: int
    timings: int
    correlation: float
    regret: float
    error: float

    def __str__(self) -> str:
        return (
            f"median rank correlation {self.correlation:.3f}, regret {self.regret:.3f}, "
            f"error {self.error:.3f}, on {self.timings} timings of {self.pipelines} pipelines"
        )


def score(model: CostModel, groups: Sequence[Sequence[Sample]]) -> Score:
    correlations, regrets, errors = [], [], []
    for group in (group for group in groups if len(group) >= FEWEST):
        predicted = np.array([one.featurization.seconds(model) for one in group])
        measured = np.array([one.seconds for one in group])
        correlations.append(rank_correlation(predicted, measured))
        regrets.append(np.log(measured[predicted.argmin()] / measured.min()))
        errors += [*np.abs(np.log(predicted / measured))]
    means = (float(np.exp(np.mean(logarithms))) for logarithms in (regrets, errors))
    return Score(len(correlations), len(errors), float(np.median(correlations)), *means)


def rank_correlation(a: Matrix, b: Matrix) -> float:
    """Spearman's. Ties share a rank, and values that are all alike say nothing."""
    first, second = (np.sign(one[:, None] - one).sum(axis=1) for one in (a, b))
    spread = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / spread) if spread else 0.0
