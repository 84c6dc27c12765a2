"""The network's weights, and their file."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyhalide.autoschedule.costs import Formula
from pyhalide.autoschedule.model.formats import dumped, parsed
from pyhalide.autoschedule.model.network import shapes_of

_FORMAT, _VERSION = "weights", 1
_LARGEST = 64.0  # no training gets near it, and beyond it coefficients overflow
MOST_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class Weights:
    """Each of `matrices` has a row for each channel in. `timings` counts what they learned from."""

    formula: Formula
    matrices: Mapping[str, NDArray[np.float32]]
    timings: int = 0

    @staticmethod
    def untrained(formula: Formula, seed: int = 0) -> Weights:
        """No unit has a vote yet, so they give the formula's own coefficients."""
        matrices = {n: np.zeros(shape[::-1], np.float32) for n, shape in shapes_of(formula).items()}
        first = matrices["hidden_filter"]
        first[...] = np.random.default_rng(seed).normal(0, 0.5, first.shape)
        return Weights(formula, matrices)

    def to_json(self) -> str:
        """Nine digits give back each float32 exactly."""
        matrices = {
            name: [[float(f"{weight:.9g}") for weight in row] for row in matrix.tolist()]
            for name, matrix in self.matrices.items()
        }
        rest = {"timings": self.timings, "sha256": _checksum(self.matrices), "matrices": matrices}
        return dumped(_FORMAT, _VERSION, self.formula, rest)

    @staticmethod
    def from_json(data: bytes, formula: Formula) -> Weights:
        """Raises a ValueError that says why, if `data` is not weights for `formula`."""
        with parsed(data, _FORMAT, _VERSION, formula) as saved:
            matrices = {}
            for name, shape in shapes_of(formula).items():
                matrix = np.array(saved["matrices"][name], np.float64).reshape(shape[::-1])
                if not (np.abs(matrix) <= _LARGEST).all():
                    raise ValueError(f"{name} has a weight that is out of range")
                matrices[name] = matrix.astype(np.float32)
            if saved["sha256"] != _checksum(matrices):
                raise ValueError("its checksum does not match")
            return Weights(formula, matrices, int(saved["timings"]))


def _checksum(matrices: Mapping[str, NDArray[np.float32]]) -> str:
    parts = (matrices[name].astype("<f4").tobytes() for name in sorted(matrices))
    return hashlib.sha256(b"".join(parts)).hexdigest()
