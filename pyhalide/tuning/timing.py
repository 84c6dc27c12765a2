"""Times several pieces of code against one another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter

Laps = list[float]  # the fastest run in each of some code's turns


def race(
    runs: Sequence[Callable[[], object]], turns: int, turn_seconds: float, enough: float
) -> list[Laps]:
    """They take turns, so that a slow spell of the machine's hits all alike.

    A turn warms the caches with one run, and goes on for at least one more and for `turn_seconds`.
    Code that has had two turns and `enough` seconds in all sits out the rest.
    """
    laps: list[Laps] = [[] for _ in runs]
    spent = [0.0] * len(runs)
    for turn in range(turns):
        for number, run in enumerate(runs):
            if turn < 2 or spent[number] < enough:
                times = _turn(run, turn_seconds)
                laps[number].append(min(times))
                spent[number] += sum(times)
    return laps


def _turn(run: Callable[[], object], seconds: float) -> list[float]:
    times, deadline = list[float](), perf_counter() + seconds
    while len(times) < 2 or perf_counter() < deadline:
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return times


def against_first(laps: Sequence[Laps]) -> list[float]:
    """The seconds of each. To beat the first, one must do so both at its best and in most turns."""
    first, fastest = laps[0], min(laps[0])
    ratios = (median(a / b for a, b in zip(own, first, strict=False)) for own in laps)
    return [max(min(own), ratio * fastest) for own, ratio in zip(laps, ratios, strict=True)]
