"""What a search has done so far, and how that is saved."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from pyhalide.fuzzing.plan import Checks, Result, Verdict

FORMAT, VERSION = "pyhalide fuzz", 1


@dataclass
class Failure:
    """`script` names a file in the folder. Until it is shrunk there is none, but its Verdict."""

    seeds: list[int]
    report: str
    script: str | None = None
    unshrunk: Verdict | None = None


@dataclass
class State:
    """The seeds that are done are those from the first up to `next_seed`, and those `ahead`.

    Shrinking can show that a failure has another signature, which `aliases` then gives for it.
    `reasons` has an example for each Result that is neither a pass nor a failure.
    """

    next_seed: int
    ahead: set[int] = field(default_factory=set)
    counts: dict[Result, int] = field(default_factory=lambda: dict.fromkeys(Result, 0))
    reasons: dict[Result, str] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def tried(self) -> int:
        return sum(self.counts.values())

    def is_done(self, seed: int) -> bool:
        return seed < self.next_seed or seed in self.ahead

    def seeds_left(self, stop: int | None) -> Iterator[int]:
        seeds = count(self.next_seed) if stop is None else range(self.next_seed, stop)
        return (seed for seed in seeds if not self.is_done(seed))

    def record(self, seed: int, verdict: Verdict) -> None:
        assert not self.is_done(seed)
        self.ahead.add(seed)
        while self.next_seed in self.ahead:
            self.ahead.remove(self.next_seed)
            self.next_seed += 1
        self.counts[verdict.result] += 1
        if verdict.result is Result.FAILED:
            signature = self.aliases.get(verdict.signature, verdict.signature)
            new = Failure([], verdict.report, unshrunk=verdict)
            self.failures.setdefault(signature, new).seeds.append(seed)
        elif verdict.report:
            self.reasons.setdefault(verdict.result, verdict.report)

    def rename(self, signature: str, better: str) -> str:
        """Merges a failure into any that has the `better` signature, and gives their name."""
        better = self.aliases.get(better, better)
        if better != signature:
            failure = self.failures.pop(signature)
            if self.failures.setdefault(better, failure) is not failure:
                self.failures[better].seeds += failure.seeds
            for alias in [signature, *(a for a, to in self.aliases.items() if to == signature)]:
                self.aliases[alias] = better
        return better

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "ahead": sorted(self.ahead),
            "counts": {result.value: n for result, n in self.counts.items()},
            "reasons": {result.value: why for result, why in self.reasons.items()},
            "failures": {
                signature: vars(failure) | {"unshrunk": _verdict_as_json(failure.unshrunk)}
                for signature, failure in self.failures.items()
            },
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], first_seed: int) -> State:
        """Raises KeyError, TypeError, AttributeError or ValueError if it does not fit."""
        state = cls(
            int(saved["next_seed"]),
            set(map(int, saved["ahead"])),
            {result: int(saved["counts"][result.value]) for result in Result},
            {Result(name): str(why) for name, why in saved["reasons"].items()},
            {name: _failure_from(name, one) for name, one in saved["failures"].items()},
            {alias: str(name) for alias, name in saved["aliases"].items()},
            float(saved["seconds"]),
        )
        failing = sum(len(failure.seeds) for failure in state.failures.values())
        done = state.next_seed - first_seed + len(state.ahead)
        if (state.tried, state.counts[Result.FAILED]) != (done, failing):
            raise ValueError("its counts do not match its seeds")
        if not 0 <= state.seconds < math.inf:
            raise ValueError(f"it has run for {state.seconds} seconds")
        return state


def _verdict_as_json(verdict: Verdict | None) -> dict[str, Any] | None:
    if verdict is None:
        return None
    decisions = {label: made for label, made in verdict.recording.items() if any(made)}
    return {"symptom": verdict.symptom, "checks": vars(verdict.checks), "recording": decisions}


def _failure_from(signature: str, saved: dict[str, Any]) -> Failure:
    failure = Failure([*map(int, saved["seeds"])], str(saved["report"]))
    if (unshrunk := saved["unshrunk"]) is None:
        failure.script = str(saved["script"])
        return failure
    reference, engines, against = (unshrunk["checks"][key] for key in vars(Checks()))
    checks = Checks(bool(reference), None if engines is None else tuple(engines), against)
    recording = {label: [*map(int, made)] for label, made in unshrunk["recording"].items()}
    symptom = str(unshrunk["symptom"])
    failure.unshrunk = Verdict(Result.FAILED, failure.report, symptom, signature, checks, recording)
    return failure
