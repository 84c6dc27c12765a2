"""Timed schedules, and their file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyhalide.autoschedule.costs import Featurization, Formula
from pyhalide.autoschedule.model.formats import dumped, parsed

_FORMAT, _VERSION = "samples", 1


@dataclass(frozen=True)
class Sample:
    """A schedule as Python and as features, with its `seconds` or else its `failure`."""

    source: str
    featurization: Featurization
    seconds: float | None = None
    failure: str | None = None


def dump_samples(samples: Sequence[Sample], formula: Formula) -> str:
    """JSON, in which each row is its weight and then its features."""
    entries = [
        {
            "source": sample.source,
            "seconds": sample.seconds,
            "failure": sample.failure,
            "labels": features.labels,
            "rows": [
                [float(f"{number:.7g}") for number in (weight, *row)]
                for weight, row in zip(features.weights, features.rows, strict=True)
            ],
        }
        for sample in samples
        for features in [sample.featurization]
    ]
    return dumped(_FORMAT, _VERSION, formula, {"samples": entries})


def load_samples(data: bytes, formula: Formula) -> list[Sample]:
    """Raises a ValueError that says why, if `data` is not samples for `formula`."""
    with parsed(data, _FORMAT, _VERSION, formula) as saved:
        return [_sample(entry, formula) for entry in saved["samples"]]


def _sample(entry: dict[str, Any], formula: Formula) -> Sample:
    labels, seconds, failure = tuple(entry["labels"]), entry["seconds"], entry["failure"]
    table = np.array(entry["rows"], np.float64).reshape(len(labels), 1 + len(formula.features))
    if not (np.isfinite(table) & (table >= 0)).all():
        raise ValueError("a feature is negative or not finite")
    is_timed = failure is None and seconds is not None and 0 < seconds < math.inf
    if not is_timed and not (seconds is None and isinstance(failure, str)):
        raise ValueError("a sample needs either a positive time or a failure")
    featurization = Featurization(formula, labels, table[:, 0], table[:, 1:])
    return Sample(str(entry["source"]), featurization, seconds, failure)
