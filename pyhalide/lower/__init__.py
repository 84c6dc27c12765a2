"""Lowering: from a pipeline and its schedule to a program that engines can run."""

from pyhalide.lower.loop_nest import loop_nest
from pyhalide.lower.passes import (
    KERNEL_PASSES,
    STRIP_PASSES,
    VECTOR_PASSES,
    Pass,
    lower,
    lowering_steps,
)

__all__ = [
    "KERNEL_PASSES",
    "STRIP_PASSES",
    "VECTOR_PASSES",
    "Pass",
    "loop_nest",
    "lower",
    "lowering_steps",
]
