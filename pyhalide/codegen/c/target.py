"""The instruction sets that C is emitted for."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from pyhalide.ir import Type

SMALLEST_REGISTER = 16  # bytes


@dataclass(frozen=True)
class Target:
    """The width of the vector registers, and the compiler flags that enable them.

    Code is portable C with vector types. With `has_avx` it also names x86 instructions, where
    compilers do not find them.
    """

    name: str
    register_bytes: int
    flags: tuple[str, ...] = ()
    has_avx: bool = False

    @property
    def has_avx512(self) -> bool:
        return self.has_avx and self.register_bytes == 64

    @property
    def permutes_bytes(self) -> bool:
        """Whether one instruction picks any bytes of two registers."""
        return "-mavx512vbmi" in self.flags

    def width(self, element: Type, lanes: int) -> int:
        """The lanes of the registers that hold a vector, which may need several or part of one."""
        size = element.bytes << (lanes - 1).bit_length()
        return min(max(size, SMALLEST_REGISTER), self.register_bytes) // element.bytes

    def masks_memory(self, element: Type) -> bool:
        """Whether an instruction loads or stores chosen lanes of this type."""
        return self.has_avx512 or (self.has_avx and element.bytes >= 4)


_AVX2_FLAGS = ("-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mlzcnt", "-mpopcnt")
_AVX512_FLAGS = (
    *_AVX2_FLAGS,
    *("-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl"),
    "-mprefer-vector-width=512",
)

BASELINE = Target("baseline", 16)  # SSE2, NEON, or whatever the compiler assumes
AVX2 = Target("avx2", 32, _AVX2_FLAGS, has_avx=True)
AVX512 = Target("avx512", 64, _AVX512_FLAGS, has_avx=True)
AVX512_VBMI = Target("avx512vbmi", 64, (*_AVX512_FLAGS, "-mavx512vbmi"), has_avx=True)

_NEEDS = {
    BASELINE: (),
    AVX2: ("AVX2", "FMA3"),
    AVX512: ("AVX512_SKX",),
    AVX512_VBMI: ("AVX512_SKX", "AVX512VBMI"),
}


@cache
def runnable_targets() -> tuple[Target, ...]:
    """The targets whose code this CPU runs, with the best one last."""
    core = "core" if np.__version__.startswith("1.") else "_core"
    features = importlib.import_module(f"numpy.{core}._multiarray_umath").__cpu_features__
    return tuple(target for target, needs in _NEEDS.items() if all(map(features.get, needs)))
