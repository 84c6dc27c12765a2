"""The features of a row on a CPU, with untrained coefficients in nanoseconds.

Most rows are a visit: one stage running over one tile. An allocation on the heap is a row too, and
so are starting a parallel loop and handing out one of its tasks. A vector operation is counted once
for each register that it fills.
"""

from __future__ import annotations

from pyhalide.autoschedule.costs import Formula

FORMULA = Formula(
    "cpu-1",
    terms={
        # Arithmetic.
        "vector_operations": 0.15,
        "vector_multiplies": 0.12,
        "vector_conversions": 0.35,
        "vector_divisions": 2.0,  # and square roots, of floats
        "scalar_operations": 0.12,
        "scalar_divisions": 2.0,  # also each lane of a division by a wide variable integer
        "library_calls": 15.0,
        "index_operations": 0.1,  # clamps, quotients and remainders of coordinates
        # Loads and stores, as if they hit the first cache.
        "dense_loads": 0.25,
        "unaligned_loads": 0.15,  # what those of a stencil add, which cross cache lines
        "shuffled_loads": 0.55,
        "gathered_lanes": 0.35,  # at places that depend on data
        "strided_lanes": 0.35,  # at other places
        "scalar_loads": 0.1,  # broadcasts too
        "edge_loads": 6.0,  # vectors that a clamp or a boundary condition cuts
        "dense_stores": 0.45,
        "shuffled_stores": 1.0,
        "scattered_lanes": 0.7,
        "scalar_stores": 0.25,
        # The processor's limits.
        "spills": 0.5,  # of accumulators that do not fit the registers
        "spilled_addresses": 0.15,  # of rows, in a body that has more than there are registers
        "stalls": 0.3,  # cycles in which a reduction or a scan waits for its own last result
        "memory_stalls": 0.3,  # the same, where that result goes by way of memory
        "accumulations": 0.05,  # stores that the next step of a reduction loads again
        "aliased_loads": 0.02,  # in a cache set that another row of the block is in too
        "aliased_stores": 0.3,
        "evictions": 0.1,  # lanes of blocks that have more rows in a set than it holds
        "large_body_operations": 0.05,  # in a body that is too large to keep its values at hand
        # Loops.
        "iterations": 0.2,
        "loop_starts": 2.5,
        "masked_tails": 1.0,  # loads and stores in a last vector that is not full
        "masked_lanes": 0.5,  # that such a vector gathers or scatters
        "tail_points": 0.5,  # of a last vector that runs a point at a time
        "visits": 4.0,
        # Memory, by the level that the bytes come from or go to.
        "l2_bytes_read": 0.005,
        "l3_bytes_read": 0.01,
        "memory_bytes_read": 0.02,
        "l2_bytes_written": 0.008,
        "l3_bytes_written": 0.015,
        "memory_bytes_written": 0.035,
        "exposed_bytes": 0.015,  # of those beyond the second cache, that no arithmetic hides
        "l2_runs": 0.5,  # stretches of consecutive bytes, each of which starts with a miss
        "far_runs": 40.0,  # those beyond the second cache that no prefetcher foresees
        # The runtime.
        "allocations": 40.0,
        "launches": 25_000.0,
        "tasks": 30.0,
    },
    traits=(
        "operations_per_point",
        "loads_per_point",
        "inlined_calls_per_point",
        "arrays_read",
        "float_percent",  # of its operations
        "bytes_per_point",
        "lanes",
        "unrolled_copies",
        "innermost_iterations",
        "points",
        "reduction_points",  # for each cell
        "footprint_bytes",
        "storage_bytes",  # alive along with what it writes
        "tail_percent",  # of its vectors
        "is_update",
        "sweeps",  # whole rows, inside its reduction
        "writes_output",
    ),
)
