"""Makes a failing example smaller by editing the decisions that drew it, so it stays legal."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TypeVar

from pyhalide.strategies._choices import Choices, Recorded, Recording

T = TypeVar("T")


def replayed(draw: Callable[[Choices], T], source: int | Recording) -> tuple[T, Recording]:
    """What a seed or a recording draws, and the decisions that this took."""
    choices = Recorded(source)
    return draw(choices), choices.recording


def shrink(
    recording: Recording,
    replay: Callable[[Recording], tuple[T, Recording]],
    fails: Callable[[T], object],
    most_trials: int = 600,
    seconds: float = math.inf,
) -> T:
    """The simplest example found that still `fails`. Those with the same `str` are tried once."""
    best, _ = replay(recording)
    tried: set[str] = set()
    deadline = time.monotonic() + seconds

    def attempt(edits: Recording) -> bool:
        nonlocal best, recording
        if len(tried) >= most_trials or time.monotonic() > deadline:
            return False
        example, decisions = replay({**recording, **edits})
        if _size(decisions) >= _size(recording) or (text := str(example)) in tried:
            return False
        if text != str(best):
            tried.add(text)
            if not fails(example):
                return False
        best, recording = example, decisions
        return True

    def is_active(label: str) -> bool:
        return any(recording.get(label, ()))

    before = None
    while before != recording:
        before = recording
        for prefix in _prefixes(recording):
            if labels := [label for label in recording if _is_under(label, prefix)]:
                kept_alive = {prefix: recording[prefix][:1]} if is_active(prefix) else {}
                cleared: Recording = {label: [] for label in labels if is_active(label)}
                if cleared and not attempt(cleared) and kept_alive:
                    attempt(cleared | kept_alive)
        for label in list(recording):
            at = 0
            while at < len(made := recording.get(label, [])):
                head, tail = made[:at], made[at + 1 :]
                edits = [head, [*head, 0, *tail], [*head, made[at] // 2, *tail], head + tail]
                if not (made[at] and any(attempt({label: edit}) for edit in edits)):
                    at += 1
    return best


def _size(recording: Recording) -> tuple[int, int]:
    decisions = [decision for made in recording.values() for decision in made]
    return sum(map(bool, decisions)), sum(decisions)


def _prefixes(recording: Recording) -> list[str]:
    """Every part and every part that holds parts, the largest first."""
    paths = [label.split("/") for label in recording]
    found = dict.fromkeys("/".join(path[:n]) for path in paths for n in range(2, len(path) + 1))
    return sorted(found, key=lambda prefix: prefix.count("/"))


def _is_under(label: str, prefix: str) -> bool:
    return label == prefix or label.startswith(prefix + "/")
