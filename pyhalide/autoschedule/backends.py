"""What the planner asks of the search for one kind of device."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Sequence
from typing import ClassVar, NamedTuple, Protocol

from pyhalide import ir
from pyhalide.api.target import Target
from pyhalide.autoschedule.costs import CostModel, Featurization, Formula
from pyhalide.autoschedule.estimates import Estimates
from pyhalide.autoschedule.names import Names
from pyhalide.autoschedule.script import Script
from pyhalide.autoschedule.settings import Settings
from pyhalide.lower.plan import Plan

Draft = Callable[[Script], Featurization]  # it writes out one schedule


class Problem(NamedTuple):
    """A surveyed pipeline. `images` are the inputs that a schedule may read through a copy."""

    plan: Plan
    estimates: Estimates
    images: Collection[ir.Array]
    names: Names
    target: Target
    settings: Settings
    may_reorder_floats: bool


class Backend(Protocol):
    """Neither method gives a Draft if every path is a dead end."""

    formula: ClassVar[Formula]

    def __init__(self, problem: Problem) -> None: ...

    def search(self, model: CostModel, count: int, deadline: float) -> Sequence[Draft]:
        """Up to `count` schedules, fastest first."""

    def wander(self, model: CostModel, dice: random.Random, wildness: float) -> Sequence[Draft]:
        """One schedule, in which each decision is made at random with the chance `wildness`."""


def backend_for(settings: Settings) -> type[Backend]:
    if settings.for_gpu:
        from pyhalide.autoschedule.gpu.backend import GpuBackend

        return GpuBackend
    from pyhalide.autoschedule.cpu.backend import CpuBackend

    return CpuBackend
