"""What the search takes a CPU to be."""

from __future__ import annotations

from dataclasses import dataclass

from pyhalide.api.target import Target, TargetArch
from pyhalide.api.types import Float

CACHE_LINE, PAGE = 64, 4096
L1_SETS = 64
L1_BYTES, L2_BYTES = 32 << 10, 768 << 10


@dataclass(frozen=True)
class Machine:
    """It depends on the Target and the parameters alone, so that a schedule can be made again."""

    register_bytes: int
    registers: int
    cores: int
    l3_bytes: int

    @staticmethod
    def of(target: Target, cores: int, l3_bytes: int) -> Machine:
        size = max(4 * target.natural_vector_size(Float(32)), 16)
        has_many = size >= 64 or (target.arch is not TargetArch.X86 and target.bits == 64)
        return Machine(size, 32 if has_many else 16, cores, l3_bytes)

    @property
    def lanes(self) -> int:
        """Of 32 bits each."""
        return self.register_bytes // 4

    @property
    def register_cells(self) -> int:
        """The most points in a tile that could be unrolled, with its values in registers."""
        return self.lanes * self.registers
