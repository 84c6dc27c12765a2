"""Times several pieces of code against one another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from time import perf_counter


def race(
    runs: Sequence[Callable[[], object]], turns: int, turn_seconds: float, enough: float
) -> list[float]:
    """The fastest time of each. They take turns, so that a slow spell of the machine's hits all.

    A turn repeats its run for `turn_seconds`. One that has had two turns and `enough` seconds in
    all sits out the rest.
    """
    fastest, spent = [math.inf] * len(runs), [0.0] * len(runs)
    for turn in range(turns):
        for number, run in enumerate(runs):
            if turn >= 2 and spent[number] >= enough:
                continue
            first = last = perf_counter()
            while last - first < turn_seconds:
                start = last
                run()
                last = perf_counter()
                fastest[number] = min(fastest[number], last - start)
            spent[number] += last - first
    return fastest
