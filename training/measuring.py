"""The second phase of collection: timing a compiled batch, which needs the machine to itself."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

import psutil

from pyhalide.autoschedule.model.samples import Sample
from pyhalide.tuning.timing import race
from training.drawing import Entry

_TURNS, _TURN_SECONDS, _ENOUGH = 4, 0.002, 0.015


def measure(batch: Sequence[Entry]) -> tuple[list[Sample], float]:
    """The samples, and how many cores other processes kept busy meanwhile, on average."""
    runs = [entry.build.loaded() for entry in batch if entry.build]
    start, others = time.monotonic(), _seconds_of_others()
    times = iter(race(runs, _TURNS, _TURN_SECONDS, _ENOUGH))
    load = (_seconds_of_others() - others) / (time.monotonic() - start)
    return [
        replace(sample, seconds=next(times)) if built else sample for sample, built in batch
    ], load


def _seconds_of_others() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system) - time.process_time()
