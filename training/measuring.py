"""The second phase of collection: timing compiled batches, which needs the machine to itself.

A machine's slow spells can last for seconds. So several batches race at once, and the turns of each
schedule lie far apart.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

import psutil

from pyhalide.autoschedule.model.samples import Sample
from pyhalide.tuning.timing import race
from training.drawing import Entry

_TURN_SECONDS = 0.002
_ENOUGH_A_TURN = 0.008  # seconds


def measure(batches: Sequence[Sequence[Entry]], turns: int) -> tuple[list[list[Sample]], float]:
    """The samples, and how many cores other processes kept busy meanwhile, on average."""
    runs = [entry.build.loaded() for batch in batches for entry in batch if entry.build]
    start, others = time.monotonic(), _seconds_of_others()
    times = map(min, race(runs, turns, _TURN_SECONDS, turns * _ENOUGH_A_TURN))
    load = (_seconds_of_others() - others) / (time.monotonic() - start)
    timed = [
        [replace(sample, seconds=next(times)) if build else sample for sample, build in batch]
        for batch in batches
    ]
    return timed, load


def _seconds_of_others() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - time.process_time()
