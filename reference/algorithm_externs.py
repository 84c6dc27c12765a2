"""Extern stages, for the `algorithm` engine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pyhalide.graph import Extern, Region, View
from pyhalide.ir import Array
from pyhalide.reference.algorithm_arguments import Invariants
from pyhalide.reference.array_tables import Box, Table, box_of, region_of

# A new Table for each component of an array. None if that is not yet computed.
Fetch = Callable[[Array, Box], Sequence[Table] | None]


class ExternCall:
    """An extern function, with its scalar arguments worked out."""

    def __init__(self, extern: Extern, invariants: Invariants) -> None:
        self._function, self._arguments = extern.function, extern.arguments
        self._scalars = [
            None if isinstance(one, Array) else invariants.number(one) for one in extern.arguments
        ]

    def reads(self, box: Box) -> Iterator[tuple[int, Array, Box]]:
        """The position of each array argument, and what is read of it, which may be empty."""
        needs = self._function.needs(self._scalars, region_of(box))
        for position, (argument, need) in enumerate(zip(self._arguments, needs, strict=True)):
            if isinstance(argument, Array):
                nothing = (0,) * argument.dimensions
                yield position, argument, box_of(need or Region(nothing, nothing))

    def fill(self, outputs: Sequence[Table], box: Box, fetch: Fetch) -> None:
        """The function is never given poison. A cell that needs some is itself poison.

        Since `box` may be more than is needed, it is halved until those cells stand apart.
        """
        values: list[Any] = list(self._scalars)
        poison = 0
        for position, array, read in self.reads(box):
            tables = fetch(array, read)
            if tables is None:
                return
            values[position] = tuple(View(one.data, region_of(read).mins) for one in tables)
            poison = max(poison, *(int(one.poison.max(initial=0)) for one in tables))
        if poison and any(len(span) > 1 for span in box):
            for half in _halves(box):
                self.fill(outputs, half, fetch)
            return
        parts = [table.crop(box) for table in outputs]
        results = [View(part.data.copy(order="F"), region_of(box).mins) for part in parts]
        if not poison:
            self._function.compute(values, results)
        for part, result in zip(parts, results, strict=True):
            part.data[...], part.poison[...] = result.data, poison


def _halves(box: Box) -> list[Box]:
    longest = int(np.argmax([len(span) for span in box]))
    span, middle = box[longest], len(box[longest]) // 2
    return [(*box[:longest], half, *box[longest + 1 :]) for half in (span[:middle], span[middle:])]
