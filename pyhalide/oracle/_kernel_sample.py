"""The counts of a pipeline's GPU kernels, for a size that may be too large for the reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pyhalide import ir
from pyhalide.api.realizing import Realizable
from pyhalide.errors import HalideError
from pyhalide.oracle._build import Build
from pyhalide.oracle._cases import Case, Cases
from pyhalide.oracle._cost import Estimate
from pyhalide.oracle._inside import count_kernels
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._trial import Trial
from pyhalide.reference.gpu_counts import KernelCounts

_AFFORDABLE = 3.0  # seconds


def sample_kernels(
    subject: Realizable, sizes: Any
) -> tuple[Sequence[int] | None, tuple[KernelCounts, ...]] | None:
    """The largest size that is quick to count, if any, and its counts. None with no GPU loops."""
    seen = Subject(subject)
    asked = Cases(seen, sizes)
    build = Build(asked.pipeline)
    if not build.first.body.has & ir.Has.GPU_LOOP:
        return None
    (whole,) = asked.make(build.first)
    extents = (whole.region if isinstance(whole, Case) else whole[0]).extents
    for candidate in (sizes, *_smaller(extents)):
        with suppress(HalideError):  # a tile, a bound or another output rules that size out
            (case,) = Cases(seen, candidate).make(build.first)
            if isinstance(case, Case):
                trial = Trial(build, case)
                if Estimate(build.pipeline, build.first, trial.arguments).reference <= _AFFORDABLE:
                    return case.region.extents, count_kernels(trial)
    return None, ()


def _smaller(extents: Sequence[int]) -> Iterator[list[int]]:
    """The longest sides fall to powers of two, which tiles tend to divide."""
    for bits in reversed(range((max(extents, default=1) - 1).bit_length())):
        yield [min(extent, 1 << bits) for extent in extents]
