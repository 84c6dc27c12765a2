"""What the search takes a GPU to be. The defaults are those of NVIDIA's V100."""

from __future__ import annotations

from dataclasses import dataclass

from pyhalide.autoschedule.settings import Settings
from pyhalide.lower.gpu.kernels import MOST_SHARED_BYTES

WARP = 32  # threads
SEGMENT = 32  # bytes that one transaction moves from global memory
BANK_BYTES, BANKS = 4, 32
CACHE_LINE, L2_BYTES = 128, 4 << 20

MOST_DIMENSIONS, MOST_THREADS_ALONG_Z, MOST_BLOCKS_ALONG_Y = 3, 64, 65535

_REGISTERS = 1 << 16  # of a multiprocessor, with 4 bytes each
_MOST_REGISTERS = 255  # of a thread
_LOCAL_BYTES = 103_232  # of a block, before `stack_factor`


@dataclass(frozen=True)
class Machine:
    """It depends on the parameters alone, so that a schedule can be made again without a device."""

    multiprocessors: int
    block_shared_bytes: int
    block_local_bytes: int
    resident_shared_bytes: int
    resident_blocks: int
    resident_warps: int

    @staticmethod
    def of(settings: Settings) -> Machine:
        return Machine(
            settings.parallelism,
            min(settings.shared_memory_limit_kb << 10, MOST_SHARED_BYTES),
            int(settings.stack_factor * _LOCAL_BYTES),
            settings.shared_memory_sm_limit_kb << 10,
            settings.active_block_limit,
            settings.active_warp_limit,
        )

    def blocks_at_once(self, threads: int, shared_bytes: int, registers: int) -> int:
        """On one multiprocessor, with so many `registers` a thread. With none, it can't launch."""
        if shared_bytes > self.block_shared_bytes or registers > _MOST_REGISTERS:
            return 0
        warps = warps_of(threads)
        return min(
            self.resident_blocks,
            self.resident_warps // warps,
            self.resident_shared_bytes // max(shared_bytes, 1),
            _REGISTERS // (registers * WARP * warps),
        )


def warps_of(threads: int) -> int:
    return -(-threads // WARP)
