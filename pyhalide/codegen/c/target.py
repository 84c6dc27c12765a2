"""The instruction sets that C is emitted for."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from pyhalide.ir import Type

SMALLEST_REGISTER = 16  # bytes

_AFTER_SSE2 = (
    *("vpabs", "vpmov", "vpinsrb", "vpshufb", "vround", "vpackusdw"),
    *("vpmulhrsw", "vpmulld", "vpmuldq"),
    *(f"vp{which}{lanes}" for which in ("min", "max") for lanes in ("sb", "uw", "sd", "ud")),
)


@dataclass(frozen=True)
class Target:
    """The width of the vector registers, and the compiler flags that enable them.

    Code is portable C with vector types. On x86 it also names instructions that compilers do not
    find, by their AVX mnemonics.
    """

    name: str
    register_bytes: int
    flags: tuple[str, ...] = ()

    @property
    def has_avx(self) -> bool:
        return "-mavx2" in self.flags

    @property
    def is_x86(self) -> bool:
        return bool(self.flags)

    def has(self, mnemonic: str) -> bool:
        """Whether it has an instruction of AVX, or the older form of it."""
        return self.is_x86 and ("-msse2" not in self.flags or not mnemonic.startswith(_AFTER_SSE2))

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

BASELINE = Target("baseline", 16)  # NEON, or whatever the compiler assumes
SSE2 = Target("sse2", 16, ("-msse2",))
SSE4 = Target("sse4", 16, ("-msse4.1",))
AVX2 = Target("avx2", 32, _AVX2_FLAGS)
AVX512 = Target("avx512", 64, _AVX512_FLAGS)
AVX512_VBMI = Target("avx512vbmi", 64, (*_AVX512_FLAGS, "-mavx512vbmi"))

_NEEDS = {
    BASELINE: (),
    SSE2: ("SSE2",),
    SSE4: ("SSE41",),
    AVX2: ("AVX2", "FMA3"),
    AVX512: ("AVX512_SKX",),
    AVX512_VBMI: ("AVX512_SKX", "AVX512VBMI"),
}


def processor_features() -> list[str]:
    """What NumPy finds that this CPU has."""
    core = "core" if np.__version__.startswith("1.") else "_core"
    features = importlib.import_module(f"numpy.{core}._multiarray_umath").__cpu_features__
    return [name for name, is_present in features.items() if is_present]


@cache
def runnable_targets() -> tuple[Target, ...]:
    """The targets whose code this CPU runs, with the best one last."""
    features = set(processor_features())
    return tuple(target for target, needs in _NEEDS.items() if features.issuperset(needs))
