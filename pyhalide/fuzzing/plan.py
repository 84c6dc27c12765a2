"""What is to be fuzzed and what came of a candidate, as data that can go to another machine."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field
from enum import Enum
from importlib import metadata
from typing import Any

from pyhalide.engines.settings import relaxed_floats
from pyhalide.strategies._choices import Recording


def version() -> str:
    return metadata.version("pyhalide")


@dataclass(frozen=True)
class Checks:
    """Arguments of `hl.check`."""

    reference: bool = True
    engines: tuple[str, ...] | None = None
    against: str | None = None

    def keywords(self) -> dict[str, Any]:
        """Those that are not the default."""
        return {key: value for key, value in vars(self).items() if value != getattr(Checks, key)}


@dataclass(frozen=True)
class Plan:
    """`source` defines the user's `pipeline`, with no schedule, and any Buffers of its `outputs`.

    If there is none, the pipelines are random too. `sizes` is for outputs that have no Buffers.
    """

    source: str | None = field(default=None, repr=False)
    sizes: tuple[int, ...] | None = None
    checks: Checks = Checks()
    first_seed: int = 0
    timeout: float = 120
    gpu: bool = False
    floats: str = field(default_factory=lambda: "relaxed" if relaxed_floats() else "strict")
    version: str = field(default_factory=version)

    def identity(self) -> dict[str, str]:
        """All that decides what a seed means."""
        digest = self.source and hashlib.sha256(self.source.encode()).hexdigest()[:16]
        return {
            "pyhalide": self.version,
            "the pipeline with its inputs": digest or "random",
            "the size": "open" if self.sizes is None else "x".join(map(str, self.sizes)),
            "the reference": "on" if self.checks.reference else "off",
            "--engine": "all" if self.checks.engines is None else ",".join(self.checks.engines),
            "--against": self.checks.against or "nothing",
            "--seed": str(self.first_seed),
            "--gpu": "on" if self.gpu else "off",
            "PYHALIDE_FLOATS": self.floats,
        }


class Result(Enum):
    PASSED = "passed"
    PASSED_WITHOUT_REFERENCE = "passed_without_reference"
    REFUSED_BY_HALIDE = "refused_by_halide"
    RULED_OUT = "ruled_out"
    TOO_SLOW = "too_slow"
    FAILED = "failed"


@dataclass(frozen=True)
class Verdict:
    """`report` explains any result but a pass. The other fields are those of a failure.

    Shrinking keeps its `symptom`. Its `signature` may say more, and tells one failure from another.
    `checks` is the quickest way to see it again, in the candidate that `recording` draws.
    """

    result: Result
    report: str = ""
    symptom: str = ""
    signature: str = ""
    checks: Checks = Checks()
    recording: Recording = field(default_factory=dict)
    script: str = ""

    def __post_init__(self) -> None:
        """The lines of source that only the workers have seen would mean nothing."""
        object.__setattr__(self, "report", re.sub(r"<generated program>:\d+: ", "", self.report))
