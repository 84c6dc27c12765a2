"""Counters whose numbers must not repeat in a pipeline, even one that another process began."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Mapping

_counters: dict[str, Iterator[int]] = {}


def series(name: str) -> Iterator[int]:
    """0, 1, 2, ... Threads may share it."""
    return _counters.setdefault(name, itertools.count())


def _position(counter: Iterator[int]) -> int:
    return int(repr(counter).removeprefix("count(").removesuffix(")"))  # `next` would use it up


def positions() -> dict[str, int]:
    return {name: _position(counter) for name, counter in _counters.items()}


def catch_up(others: Mapping[str, int]) -> None:
    """Skips the numbers that a process with these `positions` has used."""
    for name, position in others.items():
        counter = series(name)
        deque(itertools.islice(counter, max(position - _position(counter), 0)), maxlen=0)
