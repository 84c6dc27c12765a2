"""What `tune` shows as it goes, and at the end."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from pyhalide.cli.command import Outcome, Status, harmless, in_our_words
from pyhalide.tuning.records import SCHEDULE, WEIGHTS, Records
from pyhalide.tuning.tuner import Tuner

_JUDGES = {
    "algorithm": "the algorithm engine's",
    "vm": "the vm's under a plain schedule, since the algorithm engine would take long",
}


@contextmanager
def watching(records: Records, seconds: float | None) -> Iterator[Callable[[], None]]:
    """Gives a function that moves the bar."""
    if not find_spec("tqdm"):
        yield lambda: None
        return
    from tqdm import tqdm

    layout, start = "{desc}: {bar}| {elapsed}{postfix}", time.monotonic()
    # With disable=None, only a terminal gets the bar.
    with tqdm(None, "tune", seconds, leave=False, disable=None, bar_format=layout) as bar:

        def show() -> None:
            bar.n = min(time.monotonic() - start, seconds or 0)
            if records.standings:
                best = _milliseconds(records.standings.winner_seconds)
                bar.set_postfix_str(f"{len(records.samples)} candidates, best {best}")

        yield show


def outcome_of(tuner: Tuner, is_interrupted: bool = False) -> Outcome:
    """Of all the runs in the folder, as it is on disk."""
    records = tuner.records.reloaded()
    folder, standings = records.folder.path, records.standings
    failures = [
        {"candidate": number, "reason": in_our_words(sample.failure)}
        for number, sample in records.samples.items()
        if sample.failure
    ]
    data: dict[str, Any] = {
        "folder": str(folder),
        "schedule": standings and str(folder / SCHEDULE),
        "candidates": len(records.samples),
        "seconds": records.seconds,
        "search_run_seconds": standings and standings.baseline_seconds,
        "tuned_run_seconds": standings and standings.winner_seconds,
        "failures": failures,
    }
    status, verdict = Status.FAULT, "no schedule has run and given the right answer"
    if standings:
        tuned, untuned = standings.winner_seconds, standings.baseline_seconds
        baseline = records.baseline_name(standings)
        gain = f"{untuned / tuned:.2f} times as fast as {baseline}, at {_milliseconds(untuned)}"
        is_improved = standings.winner != standings.baseline
        gain = gain if is_improved else f"which is {baseline}, since none beat it"
        status, verdict = Status.OK, f"{_milliseconds(tuned)}, {gain}"
    lines = [
        f"tune: {verdict}.",
        f"{len(records.samples)} candidate(s) in {records.seconds:.0f} s, "
        f"of which {len(failures) or 'none'} failed.",
    ]
    if tuner.judged_by:
        lines.append(f"The right answer was {_JUDGES[tuner.judged_by]}.")
    lines += (f"Candidate {one['candidate']}: {one['reason']}" for one in failures)
    for kind, name in (("schedule", SCHEDULE), ("retrained cost model", WEIGHTS)):
        if (folder / name).exists():
            lines.append(f"The {kind} is in {folder / name}.")
    if is_interrupted:
        status = Status.INTERRUPTED
        lines.append(f"Interrupted. Run the same command to resume from {folder}.")
    return Outcome(harmless("\n".join(lines)), data, status)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.4g} ms"
