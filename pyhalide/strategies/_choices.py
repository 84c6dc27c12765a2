"""Where the generators get their decisions: from Hypothesis, a seed, or a recording.

Every sequence of decisions makes a legal program, and the first option is always the simplest. So
a program shrinks by lowering or dropping decisions, and stays legal as it does.
"""

from __future__ import annotations

import abc
import random
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

T = TypeVar("T")
Recording = dict[str, list[int]]


class Choices(abc.ABC):
    """A stream of decisions."""

    @abc.abstractmethod
    def choose(self, weights: Sequence[int]) -> int:
        """An index into `weights`, which are positive and say how often each is wanted."""

    def part(self, label: str) -> Choices:
        """The stream for one part of the program, so that editing it leaves the others alone."""
        return self

    def chance(self, percent: int) -> bool:
        """Whether to do something that is left out of the simplest program."""
        return percent > 0 and self.choose((100 - percent, percent)) == 1

    def pick(self, options: Sequence[T]) -> T:
        return options[self.choose((1,) * len(options))]

    def weighted(self, weights: Mapping[T, int]) -> T:
        """One of the keys. Those of weight zero are ruled out."""
        options = [option for option, weight in weights.items() if weight]
        return options[self.choose([weights[option] for option in options])]

    def between(self, low: int, high: int) -> int:
        """An integer from `low` to `high` inclusive; the nearer to zero, the simpler."""
        return self.pick(sorted(range(low, high + 1), key=lambda value: (abs(value), -value)))

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.between(0, len(left) - 1)) for _ in items]


class Recorded(Choices):
    """Decisions that are kept in `recording`, part by part.

    They come from `source`: a seed, other Choices, or an earlier recording, which need not fit.
    Whatever that lacks is taken to be the simplest option.
    """

    def __init__(self, source: int | Choices | Recording) -> None:
        self.recording: Recording = {}
        self._source = random.Random(source) if isinstance(source, int) else source
        self._label = ""

    def part(self, label: str) -> Recorded:
        part, source = Recorded.__new__(Recorded), self._source
        part.recording, part._label = self.recording, f"{self._label}/{label}"
        part._source = source if isinstance(source, (random.Random, dict)) else source.part(label)
        return part

    def choose(self, weights: Sequence[int]) -> int:
        if len(weights) == 1:
            return 0
        source, made = self._source, self.recording.setdefault(self._label, [])
        if isinstance(source, random.Random):
            ends = list(accumulate(weights))
            index = bisect_right(ends, source.random() * ends[-1])
        elif isinstance(source, dict):
            earlier = source.get(self._label, ())
            index = min(earlier[len(made)], len(weights) - 1) if len(made) < len(earlier) else 0
        else:
            index = source.choose(weights)
        made.append(index)
        return index
