"""The second phase of collection: timing compiled batches, which needs the machine to itself.

A machine's slow spells can last for seconds. So several batches race at once, and the turns of each
schedule lie far apart.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import psutil

from pyhalide.autoschedule.model.samples import Sample
from pyhalide.tuning.timing import race
from training.drawing import Entry

_TURN_SECONDS = 0.002
_WARM_UP = 10  # runs, before the last cache keeps another pipeline's buffers. Fewer slow the first.


def measure(batches: Sequence[Sequence[Entry]], turns: int) -> tuple[list[list[Sample]], float]:
    """The samples, and how many cores other processes kept busy meanwhile, on average."""
    heats = [[entry.build.loaded() for entry in batch if entry.build] for batch in batches]
    start, others = time.monotonic(), _seconds_of_others()
    laps = [[lap for runs in heats for lap in _turn(runs)] for _ in range(turns)]
    times = map(min, zip(*laps, strict=True))
    load = (_seconds_of_others() - others) / (time.monotonic() - start)
    timed = [
        [replace(sample, seconds=next(times)) if build else sample for sample, build in batch]
        for batch in batches
    ]
    return timed, load


def _turn(runs: Sequence[Callable[[], object]]) -> list[float]:
    for run in [*runs[:1]] * _WARM_UP:
        run()
    return [lap for (lap,) in race(runs, 1, _TURN_SECONDS, math.inf)]


def _seconds_of_others() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - time.process_time()
