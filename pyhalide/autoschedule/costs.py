"""What a search and a cost model agree on, whatever the device.

A schedule is a list of rows of features, each with a weight. A row describes one piece of work on
one core, such as a stage's pass over one tile. Its weight is how many times that happens, divided
among the cores that share it. So a row's cost does not depend on the rest of the schedule, and a
search works it out once.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_FORMAT, _VERSION = "pyhalide featurization", 1
_NANOSECOND = 1e-9


class CostModel(Protocol):
    def coefficients(self, rows: Matrix) -> Matrix:
        """For each row of features, the nanoseconds for one unit of each term. None is negative."""


@dataclass(frozen=True, eq=False)
class Formula:
    """A row's time is the sum of its `terms`, each times a coefficient.

    The features of a row are the terms and then the `traits`, which a model may look at but which
    cost nothing themselves. Each term comes with a coefficient that is reasonable for any row, so
    a Formula is also the untrained CostModel. `name` changes whenever a feature's meaning does.
    If it `has_weights`, trained ones come with pyhalide.
    """

    name: str
    terms: Mapping[str, float]
    traits: tuple[str, ...]
    has_weights: bool = False

    @cached_property
    def features(self) -> tuple[str, ...]:
        return (*self.terms, *self.traits)

    def coefficients(self, rows: Matrix) -> Matrix:
        return np.broadcast_to(tuple(self.terms.values()), (len(rows), len(self.terms)))

    def seconds(self, rows: Matrix, model: CostModel) -> Matrix:
        """The time that each row takes once."""
        products = rows[:, : len(self.terms)] * model.coefficients(rows)
        total: Matrix = products.sum(axis=1) * _NANOSECOND
        return total


class Work:
    """A piece of work, with a row for each way to do it. A Ledger finds which is the `best`.

    Each way's time is multiplied by its markup, which stands for what else speaks against it.
    """

    __slots__ = ("best", "ledger", "markups", "rows", "seconds")
    best: int
    seconds: float

    def __init__(self, rows: Sequence[Sequence[float]], markups: Sequence[float] = (1,)) -> None:
        self.rows, self.markups = rows, markups
        self.ledger: Ledger | None = None

    @property
    def row(self) -> Sequence[float]:
        return self.rows[self.best]


class Ledger:
    """Gathers Work, so that the model is asked about many rows at once."""

    def __init__(self, formula: Formula, model: CostModel) -> None:
        self._formula, self._model = formula, model
        self._waiting: list[Work] = []

    def enter(self, work: Work) -> Work:
        work.ledger = self
        self._waiting.append(work)
        return work

    def settle(self) -> None:
        if not self._waiting:
            return
        rows = np.array([row for work in self._waiting for row in work.rows], np.float64)
        markups = [markup for work in self._waiting for markup in work.markups]
        times, start = (self._formula.seconds(rows, self._model) * markups).tolist(), 0
        for work in self._waiting:
            own = times[start : start + len(work.rows)]
            work.seconds = min(own)
            work.best = own.index(work.seconds)
            start += len(own)
        self._waiting.clear()


@dataclass(frozen=True, eq=False)
class Featurization:
    """A whole schedule, as a cost model sees it. `labels` says what each row is of."""

    formula: Formula
    labels: tuple[str, ...]
    weights: Matrix
    rows: Matrix

    def seconds(self, model: CostModel) -> float:
        """The predicted time of a run."""
        return float(self.weights @ self.formula.seconds(self.rows, model))

    def to_bytes(self) -> bytes:
        """A line of JSON, and then for each row its weight and features, little-endian float32."""
        head = {
            "format": _FORMAT,
            "version": _VERSION,
            "formula": self.formula.name,
            "features": self.formula.features,
            "rows": self.labels,
        }
        table = np.column_stack((self.weights, self.rows)).astype("<f4")
        return json.dumps(head).encode() + b"\n" + table.tobytes()

    @staticmethod
    def from_bytes(data: bytes, formula: Formula) -> Featurization:
        """Raises a ValueError that says why, if `data` is not a featurization for `formula`."""
        line, _, body = data.partition(b"\n")
        try:
            head = json.loads(line)
        except (ValueError, RecursionError):
            head = None
        if not isinstance(head, dict) or head.get("format") != _FORMAT:
            raise ValueError("It is not a featurization.")
        if (version := head.get("version")) != _VERSION:
            raise ValueError(f"It is of version {version}, and this pyhalide reads {_VERSION}.")
        if (head.get("formula"), head.get("features")) != (formula.name, [*formula.features]):
            raise ValueError(f"It has the features of {head.get('formula')}, not {formula.name}.")
        labels, width = head.get("rows"), 1 + len(formula.features)
        if not isinstance(labels, list) or len(body) != 4 * width * len(labels):
            raise ValueError("It is damaged: its length does not match its rows.")
        table = np.frombuffer(body, "<f4").reshape(-1, width).astype(np.float64)
        if not (np.isfinite(table) & (table >= 0)).all():
            raise ValueError("It is damaged: a feature is negative or not finite.")
        return Featurization(formula, tuple(labels), table[:, 0], table[:, 1:])
