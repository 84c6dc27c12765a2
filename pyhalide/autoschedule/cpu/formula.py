"""The features of a row on a CPU, with untrained coefficients in nanoseconds.

Most rows are a visit: one stage running over one tile. An allocation on the heap is a row too, and
so is each cost of a parallel loop. A vector operation is counted once for each register that it
fills. *Far* is beyond the second cache.
"""

from __future__ import annotations

from pyhalide.autoschedule.costs import Formula

Row = dict[str, float]

FORMULA = Formula(
    "cpu-1",
    terms={
        # Arithmetic.
        "vector_operations": 0.15,
        "vector_multiplies": 0.12,
        "vector_conversions": 0.35,
        "vector_divisions": 2.0,  # and square roots, of floats
        "vector_series": 8.0,  # sines and their like, in float64
        "scalar_operations": 0.12,
        "scalar_divisions": 2.0,  # also each lane of a division by a wide variable integer
        "library_calls": 15.0,
        "index_operations": 0.1,  # clamps, quotients and remainders of coordinates
        # Loads and stores, as if they hit the first cache.
        "dense_loads": 0.25,
        "unaligned_loads": 0.15,  # what those add that cross cache lines
        "shuffled_loads": 0.55,
        "gathered_lanes": 0.35,  # at places that depend on data
        "strided_lanes": 0.35,  # at other places
        "uneven_lanes": 0.05,  # narrow ones, at such places as 2 * (x / 2)
        "scalar_loads": 0.1,  # broadcasts too
        "edge_loads": 6.0,  # vectors that a clamp or a boundary condition cuts
        "dense_stores": 0.45,
        "unaligned_stores": 0.3,
        "shuffled_stores": 1.0,
        "interleaved_updates": 0.5,  # lanes of such stores, which loads keep from being merged
        "scattered_lanes": 0.7,
        "scalar_stores": 0.25,
        # The processor's limits.
        "spills": 0.5,  # of accumulators that do not fit the registers
        "spilled_addresses": 0.15,  # of rows, in a body that has more than there are registers
        "large_body_operations": 0.05,  # in a body that is too large to keep its values at hand
        "stalls": 0.3,  # cycles in which a reduction waits for its own last result
        "memory_stalls": 0.3,  # the same, where that result goes by way of memory
        "scatter_steps": 0.1,  # each of which may meet the cell of the one before
        "forwarding_stalls": 4.0,  # loads that span stores which were only just made
        "accumulations": 0.05,  # stores that the next step of a reduction loads again
        "aliased_stores": 0.3,  # in a cache set that another row of the block is in too
        # Loops.
        "iterations": 0.2,
        "loop_starts": 2.5,
        "row_addresses": 0.3,  # that are worked out at each start
        "visits": 4.0,
        "guarded_copies": 0.5,  # unrolled ones, in a block that is not full
        "masked_vectors": 1.0,  # last vectors that are not full
        "masked_accesses": 1.0,  # their loads and stores
        "masked_lanes": 0.5,  # that they gather or scatter
        "masked_clamps": 0.3,  # lanes that they load one by one, under a boundary condition
        "tail_points": 0.5,  # of a last vector that runs a point at a time
        # Memory, by the level that the bytes come from or go to.
        "l2_bytes_read": 0.005,
        "l3_bytes_read": 0.01,
        "memory_bytes_read": 0.02,
        "l2_bytes_written": 0.008,
        "l3_bytes_written": 0.015,
        "memory_bytes_written": 0.035,
        # What no prefetcher foresees. traffic.py defines the words.
        "l2_runs": 0.5,
        "l2_conflicts": 1.0,
        "far_runs": 2.0,  # and pieces
        "far_leaps": 2.0,  # those of them in another page than the last
        "far_conflicts": 1.0,
        "cold_bytes_read": 0.02,
        "cold_bytes_written": 0.02,
        "crowded_bytes_read": 0.02,
        "crowded_bytes_written": 0.02,
        "memory_unforeseen_bytes": 0.01,  # of all four, beyond the last cache
        # The runtime.
        "allocations": 40.0,
        "launches": 25_000.0,
        "tasks": 30.0,
        "parallel_bytes": 0.01,  # far ones, whose way the cores share
        "parallel_instructions": 0.03,  # two threads may share a core
        "shared_stores": 2.0,  # of a reduction, to a cache line that another task writes too
        "cut_runs": 10.0,  # of a task that writes only a part of each row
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
        "instructions",
        "far_bytes",
        "footprint_bytes",
        "storage_bytes",  # alive along with what it writes
        "largest_bytes",  # the same, for the largest array that it touches
        "tail_percent",  # of its vectors
        "is_update",
        "is_scan",
        "is_held",  # in registers
        "sweeps",  # whole rows, inside its reduction
        "writes_output",
    ),
    has_weights=True,
)

blank_row = dict.fromkeys(FORMULA.features, 0.0).copy


def row_of(**features: float) -> list[float]:
    return list((blank_row() | features).values())
