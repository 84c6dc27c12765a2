"""Small pipelines of many kinds, with the schedules that a Halide user would write.

Each one leans on a different part of the code generator, so a slow row names its own cause.
"""

from kernels import addressing, channels, integers, mathematics, reductions, windows
from kernels.base import KERNELS, Kernel, Kit

__all__ = [
    "KERNELS",
    "Kernel",
    "Kit",
    "addressing",
    "channels",
    "integers",
    "mathematics",
    "reductions",
    "windows",
]
