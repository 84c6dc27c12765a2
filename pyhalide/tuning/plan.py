"""What is to be tuned, as data that can go to another machine."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pyhalide.api.pipeline import Pipeline
from pyhalide.api.target import device_of, get_jit_target_from_environment
from pyhalide.engines.settings import relaxed_floats
from pyhalide.fuzzing.plan import version
from pyhalide.oracle._reproduce import bound_source
from pyhalide.strategies import Schedule


class Untunable(Exception):
    """No schedule is to blame."""


@dataclass(frozen=True)
class Plan:
    """`source` defines `pipeline` with its inputs, and if there are no `sizes`, its `outputs`.

    `device` is the DeviceAPI of HL_JIT_TARGET, or empty for the CPU.
    """

    source: str = field(repr=False)
    sizes: tuple[int, ...] | None
    threads: int
    timeout: float
    floats: str = field(default_factory=lambda: "relaxed" if relaxed_floats() else "strict")
    version: str = field(default_factory=version)
    device: str = field(default_factory=lambda: device_of(get_jit_target_from_environment()._key()))

    @staticmethod
    def of(pipeline: Pipeline, outputs: list[Any], threads: int, timeout: float) -> Plan:
        """Takes away the pipeline's schedule, but for its bounds, which say what the sizes are.

        `outputs` is what `realize` takes. Raises a ValueError if source cannot hold the pipeline.
        """
        directives = Schedule.of(pipeline).directives
        derived = {one.result for one in directives}
        bounds = (one for one in directives if one.method == "bound" and one.func not in derived)
        Schedule(tuple(bounds)).apply(pipeline)
        if all(isinstance(one, int) for one in outputs):
            return Plan(bound_source(pipeline), tuple(outputs), threads, timeout)
        return Plan(bound_source(pipeline, outputs), None, threads, timeout)

    @cached_property
    def identity(self) -> dict[str, str]:
        """All that a time depends on, apart from the machine."""
        return {
            "pyhalide": self.version,
            "the pipeline with its inputs": hashlib.sha256(self.source.encode()).hexdigest()[:16],
            "the size": "of buffers" if self.sizes is None else "x".join(map(str, self.sizes)),
            "--threads": str(self.threads),
            "PYHALIDE_FLOATS": self.floats,
            **({"the device": self.device} if self.device else {}),
        }
