"""The features of a kernel, with coefficients in nanoseconds that come from a V100's data sheet.

A row has the totals of one launch, and its weight is the share of the blocks that the busiest
multiprocessor runs. So what the others can't help with is counted as if each of them did it too.
"""

from __future__ import annotations

from pyhalide.autoschedule.costs import Formula

FORMULA = Formula(
    "gpu-1",
    terms={
        # Instructions, each of a whole warp.
        "operations": 0.25,
        "multiplies": 0.15,  # most are fused with an addition
        "wide_operations": 0.4,  # what 64 bits add
        "divisions": 3.0,  # and square roots
        "integer_divisions": 20.0,
        "library_calls": 20.0,
        "index_operations": 0.25,  # guards, clamps and loop counters
        # Global memory, as the first cache sees it.
        "global_loads": 0.3,
        "global_load_transactions": 0.08,
        "global_stores": 0.3,
        "global_store_transactions": 0.8,  # each goes through to the second cache
        "uncoalesced_transactions": 0.1,  # of both, beyond the least that would do
        "global_lines": 0.4,  # it looks up one at a time
        # Further out, in segments.
        "l2_segments": 1.0,  # that blocks read, each once
        "memory_segments": 2.0,  # that the kernel reads or writes, and the second cache can't keep
        # Shared and local memory.
        "shared_requests": 0.2,
        "shared_transactions": 0.5,
        "bank_conflicts": 0.2,  # what each adds to its transaction
        "local_requests": 1.5,
        # Atomic updates.
        "shared_atomic_turns": 2.0,  # that lanes take at one cell
        "global_atomics": 1.0,  # lanes
        "queued_atomics": 1.0,  # at each cache line
        "queued_swaps": 100.0,  # at each cell, for floats, which go round a compare-and-swap loop
        # What one warp waits for in each wave of blocks, less what the work of others hides.
        "instruction_waits": 1.5,
        "cache_waits": 15.0,
        "memory_waits": 250.0,
        "barrier_waits": 40.0,
        # The runtime.
        "warps": 2.0,
        "blocks": 10.0,
        "launches": 4000.0,
        "host_operations": 1.0,
    },
    traits=(
        "threads_per_block",
        "shared_bytes",
        "registers",
        "occupancy_percent",  # of a multiprocessor's warps, with registers as a limit too
        "waves",
        "idle_lanes",  # of all its requests
        "lane_use_percent",  # as it computes
        "coalescing_percent",  # the least global transactions, over those that it makes
        "bank_efficiency_percent",  # the same for shared memory
        "serial_points",
        "unrolled_instructions",
        "stages",
        "staged_bytes",
        "has_reduction",
    ),
)
