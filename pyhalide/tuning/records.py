"""What a folder holds: a file for each candidate, the standings, the winner, and the weights."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from pyhalide.autoschedule.costs import Formula
from pyhalide.autoschedule.model.samples import Sample, dump_samples, load_samples
from pyhalide.workers import Folder, Unusable

FORMAT, VERSION = "pyhalide tune", 1
SCHEDULE, WEIGHTS = "schedule.py", "weights.json"


@dataclass
class Standings:
    """Candidates go by their numbers. The `baseline` is the search's own, before any tuning.

    The two times are from the winner's last race against it. `contested` have had such a race.
    """

    baseline: int
    winner: int
    baseline_seconds: float
    winner_seconds: float
    contested: list[int]


class Records:
    """Every time in `samples` is scaled to the machine on which the baseline was first timed."""

    def __init__(self, folder: Folder, formula: Formula) -> None:
        self.folder, self._formula = folder, formula
        self.samples: dict[int, Sample] = {}
        self.standings: Standings | None = None
        self.seconds = 0.0
        if (saved := folder.load()) is None:
            if any(folder.path.glob(_name("*"))) or (folder.path / SCHEDULE).exists():
                raise folder.refusal("is missing, though the folder has candidates or a schedule")
            self.save()
            return
        for path in sorted(folder.path.glob(_name("[0-9]*"))):
            try:
                (sample,) = load_samples(path.read_bytes(), formula)
                self.samples[int(path.stem.partition("-")[2])] = sample
            except (OSError, ValueError) as error:
                raise Unusable(f"Can't use {path}: {error} Remove it to go on.") from None
        try:
            self._restore(saved)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise folder.refusal(f"is damaged: {error!r}") from None

    def _restore(self, saved: dict[str, Any]) -> None:
        self.seconds = float(saved["seconds"])
        if saved["standings"] is not None:
            standings = Standings(**saved["standings"])
            standings.contested = [*map(int, standings.contested)]
            times = standings.baseline_seconds, standings.winner_seconds, self.seconds + 1
            if not all(0 < seconds < math.inf for seconds in times):
                raise ValueError("a time is not a positive number")
            for number in (standings.baseline, standings.winner):
                if number not in self.samples or not self.samples[number].seconds:
                    raise ValueError(f"candidate {number} has no time, or no file")
            self.standings = standings

    def reloaded(self) -> Records:
        return Records(self.folder, self._formula)

    def put(self, sample: Sample, number: int | None = None) -> int:
        """Saves a new candidate, or a new result for an old one."""
        number = max(self.samples, default=-1) + 1 if number is None else number
        self.folder.write(_name(f"{number:04}"), dump_samples([sample], self._formula))
        self.samples[number] = sample
        return number

    def save(self) -> None:
        """The winner's script is written from the state, so the two cannot stay at odds."""
        standings = self.standings and vars(self.standings)
        self.folder.save({"seconds": round(self.seconds, 1), "standings": standings})
        if self.standings:
            heading = _heading(self.standings, self.baseline_name(self.standings))
            self.folder.write(SCHEDULE, heading + self.source(self.standings.winner))

    def baseline_name(self, standings: Standings) -> str:
        """If the search's own schedule failed, the first that did not stands in for it."""
        is_own = self.source(standings.baseline) == self.source(min(self.samples))
        return "the search's own schedule" if is_own else "the first schedule that ran"

    def source(self, number: int) -> str:
        return self.samples[number].source


def _name(number: object) -> str:
    return f"candidate-{number}.json"


def _heading(standings: Standings, baseline_name: str) -> str:
    winner, baseline = standings.winner_seconds * 1e3, standings.baseline_seconds * 1e3
    return (
        "# A schedule from pyhalide tune, for a `pipeline` that has none.\n"
        f"# It took {winner:.4g} ms, where {baseline_name} took {baseline:.4g} ms.\n"
    )
