"""Decides which schedule is the winner.

A trial times a candidate by turns with the baseline, which is the schedule of the search alone.
Only the ratio counts, so times from other machines and other hours can be compared. The fastest of
many brief trials is partly lucky, so a candidate wins only in a final: a longer race against both
the baseline and the winner so far.
"""

from __future__ import annotations

from dataclasses import replace

from pyhalide.autoschedule.model.samples import Sample
from pyhalide.tuning.plan import Untunable
from pyhalide.tuning.records import Records, Standings
from pyhalide.tuning.tasks import Failure

MARGIN = 0.98  # a new winner takes at most this share of the time of each of the others


class Referee:
    def __init__(self, records: Records, standings: Standings) -> None:
        self._records, self._standings = records, standings
        baseline = records.samples[standings.baseline]
        assert baseline.seconds
        self.baseline, self._scale = baseline.source, baseline.seconds

    def after_trial(self, sample: Sample, result: list[float] | Failure) -> None:
        if isinstance(result, Failure):
            self._records.put(self._failed(sample, result))
        else:
            self._records.put(replace(sample, seconds=self._scale * result[1] / result[0]))

    def finalists(self) -> list[int]:
        """The baseline, the winner if that is another, and a rival. None race without a rival."""
        standings = self._standings
        times = {n: one.seconds for n, one in self._records.samples.items() if one.seconds}
        rivals = [n for n in times if times[n] < MARGIN * times[standings.winner]]
        if rivals := [n for n in rivals if n not in standings.contested]:
            rival = min(rivals, key=times.__getitem__)
            return [*dict.fromkeys((standings.baseline, standings.winner, rival))]
        return []

    def after_final(self, numbers: list[int], result: list[float] | Failure) -> None:
        records, standings = self._records, self._standings
        if isinstance(result, Failure):
            number = numbers[result.position]
            failed = self._failed(records.samples[number], result)
            if number == standings.winner:
                standings.winner = standings.baseline
                standings.winner_seconds = standings.baseline_seconds
                records.save()  # the state may never name a winner that has no time
            records.put(failed, number)
            return
        times = dict(zip(numbers, result, strict=True))
        for number in numbers[1:]:
            seconds = self._scale * times[number] / result[0]
            records.put(replace(records.samples[number], seconds=seconds), number)
        *holders, rival = numbers
        holder = min(holders, key=times.__getitem__)
        standings.winner = rival if times[rival] < MARGIN * times[holder] else holder
        standings.baseline_seconds, standings.winner_seconds = result[0], times[standings.winner]
        standings.contested.append(rival)

    def _failed(self, sample: Sample, failure: Failure) -> Sample:
        if failure.position == 0:
            raise Untunable(f"The baseline ran before, but not now. {failure.reason}")
        return replace(sample, seconds=None, failure=failure.reason)
