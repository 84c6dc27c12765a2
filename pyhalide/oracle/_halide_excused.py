"""The differences that were not held against Halide, so that a loose tolerance shows as such."""

from __future__ import annotations

import numpy as np

from pyhalide.oracle._answer import Answer, Results, label
from pyhalide.oracle._arrays import differing, first_cell
from pyhalide.reference.array_ops import numbers_in
from pyhalide.reference.array_tables import region_of


class Excused:
    """Over all the runs of a check. Its text is a note, or is empty if nothing differed."""

    def __init__(self) -> None:
        self._cells = self._differing = 0
        self._widest = -1.0, ""

    def add(self, answer: Answer, results: Results) -> None:
        for array, tables in answer.outputs.items():
            for k, (type_, table) in enumerate(zip(array.types, tables, strict=True)):
                theirs, ours = numbers_in(type_, results[array][k]), numbers_in(type_, table.data)
                differs = differing(theirs, ours) & (theirs != ours) & (table.poison == 0)
                self._cells += differs.size
                self._differing += int(differs.sum())
                with np.errstate(all="ignore"):
                    gaps = np.abs(np.subtract(theirs, ours, dtype=float))
                gaps = np.where(differs, np.nan_to_num(gaps, nan=np.inf), -1.0)
                if (widest := gaps.max()) > self._widest[0]:
                    at = first_cell(gaps == widest, (0,) * gaps.ndim)
                    cell = [low + n for low, n in zip(region_of(table.box).mins, at, strict=True)]
                    text = f"{label(array, k)}{cell} is {theirs[at]!s}, not {ours[at]!s}"
                    self._widest = widest, text

    def __str__(self) -> str:
        if not self._differing:
            return ""
        return (
            f"Halide differs in {self._differing} of {self._cells} cells, within its tolerance or "
            f"where it promises nothing. At the most, {self._widest[1]}."
        )
