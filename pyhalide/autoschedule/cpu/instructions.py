"""The arithmetic, loads and stores of a Walk, as features."""

from __future__ import annotations

import math

from pyhalide.autoschedule.bodies import sharing
from pyhalide.autoschedule.cpu.accesses import Moves
from pyhalide.autoschedule.cpu.formula import Row
from pyhalide.autoschedule.cpu.machine import CACHE_LINE
from pyhalide.autoschedule.cpu.walks import Walk
from pyhalide.autoschedule.nodes import Edge
from pyhalide.autoschedule.operations import Operations

_INSTRUCTIONS = (
    *("vector_operations", "vector_multiplies", "vector_conversions", "scalar_operations"),
    *("dense_loads", "shuffled_loads", "gathered_lanes", "strided_lanes", "scalar_loads"),
    *("dense_stores", "scattered_lanes", "scalar_stores"),
)


def count_instructions(walk: Walk, row: Row) -> None:
    # The compiler moves out of the innermost loop what does not change in it.
    alike = list(walk.copies)
    for axis in [axis for axis in walk.loops if walk.trips[axis] > 1][:1]:
        alike[axis] *= walk.trips[axis]
    operations = walk.body.operations_for_each(alike)
    if walk.how.vector is None:
        _count_scalars(walk, row, operations, walk.steps)
    else:
        steps = walk.steps - _count_tails(walk, row, operations, walk.how.vector)
        _count_vector_arithmetic(walk, row, operations, steps)
        _count_vector_loads(walk, row, steps, walk.how.vector)
        _count_vector_stores(walk, row, steps, walk.how.vector)
    row["instructions"] = sum([row[name] for name in _INSTRUCTIONS])


def _count_scalars(walk: Walk, row: Row, operations: Operations, points: float) -> None:
    others = operations.simple + operations.multiplies + operations.conversions
    row["scalar_operations"] += points * others
    row["scalar_divisions"] += points * (operations.divisions + operations.integer_divisions)
    row["library_calls"] += points * operations.library_calls
    row["index_operations"] += points * operations.on_indices
    for name, edges in (("scalar_loads", walk.loads), ("scalar_stores", walk.stores)):
        for edge in edges:
            cells = len(edge.accesses) * len(edge.node.array.types)
            row[name] += points * cells / sharing(walk.copies, edge.axes)


def _count_tails(walk: Walk, row: Row, operations: Operations, axis: int) -> float:
    """Of the vectors that are not full, it gives how many run a point at a time."""
    tile, lanes = walk.tile, walk.how.lanes
    every = [walk.moves(edge) for edge in (*walk.loads, *walk.stores)]
    in_runs = all(moves.in_runs for moves in every)
    unit = lanes if in_runs else walk.how.block[axis]  # then all of a last block goes without lanes
    share, rest = 1.0, tile[axis] % unit
    if not rest and axis == walk.order[0]:
        share, rest = walk.lap.narrow, walk.lap.rest % unit
    if not rest:
        return 0
    tails = share * math.prod(tile) / tile[axis]
    row["tail_percent"] = 100 * share / -(-tile[axis] // lanes)
    if in_runs:
        row["masked_vectors"] = tails
        row["masked_accesses"] = tails * sum([moves.dense + moves.scalar for moves in every])
        row["masked_lanes"] = tails * sum([m.scattered + m.shuffled * lanes for m in every])
        row["masked_clamps"] = tails * lanes * sum([moves.clamped for moves in every])
        return 0
    row["tail_points"] = tails * rest
    _count_scalars(walk, row, operations, tails * rest)
    return tails * unit / lanes


def _count_vector_arithmetic(walk: Walk, row: Row, operations: Operations, steps: float) -> None:
    lanes = walk.how.lanes
    for name, count, size in (
        ("vector_operations", operations.simple, operations.simple_bytes),
        ("vector_multiplies", operations.multiplies, operations.multiply_bytes),
        ("vector_conversions", operations.conversions, operations.conversion_bytes),
        ("vector_divisions", operations.divisions, operations.division_bytes),
        ("vector_series", operations.series, 8 * operations.series),
    ):
        row[name] = steps * max(count, size * lanes / walk.machine.register_bytes)
    row["scalar_divisions"] += steps * lanes * operations.integer_divisions
    row["library_calls"] += steps * lanes * (operations.library_calls - operations.series)
    row["index_operations"] += steps * operations.on_indices


def _count_vector_loads(walk: Walk, row: Row, steps: float, axis: int) -> None:
    # Of the rows that it runs over, only those at the ends of the whole have an edge.
    width, rows = walk.tile[axis], math.prod(walk.tile) / walk.tile[axis]
    ends = rows * min(2 * width / walk.stage.extents[axis], -(-width // walk.how.lanes))
    for edge in walk.loads:
        moves = walk.moves(edge)
        times = steps / sharing(walk.copies, edge.axes) if walk.unrolled > 1 else steps
        row["dense_loads"] += times * moves.dense
        row["unaligned_loads"] += times * _across_lines(walk, edge, moves, axis)
        row["shuffled_loads"] += times * moves.shuffled
        row["gathered_lanes"] += times * moves.by_data
        row["strided_lanes"] += times * (moves.scattered - moves.by_data)
        row["uneven_lanes"] += times * moves.uneven
        row["scalar_loads"] += times * moves.scalar
        row["edge_loads"] += ends * moves.clamped


def _count_vector_stores(walk: Walk, row: Row, steps: float, axis: int) -> None:
    for edge in walk.stores:
        moves, lanes = walk.moves(edge), steps * walk.how.lanes
        row["dense_stores"] = steps * moves.dense
        row["unaligned_stores"] = steps * _across_lines(walk, edge, moves, axis)
        row["scattered_lanes"] = steps * (moves.scattered + moves.scalar)
        if moves.shuffled and not _interleaves(walk):
            row["scattered_lanes"] += lanes
        elif moves.shuffled and edge.node in walk.body.reads:
            row["interleaved_updates"] = lanes
        elif moves.shuffled:
            row["shuffled_stores"] = steps * walk.registers_a_vector


def _across_lines(walk: Walk, edge: Edge, moves: Moves, axis: int) -> float:
    """How many of its dense registers lie in two cache lines."""
    if not moves.dense:
        return 0
    home, count = walk.homes[edge.node], moves.unaligned
    if (home and not home.is_aligned) or any(
        d in edge.dimensions_along(axis)
        for other in walk.stage.ordered
        for d in edge.dimensions_along(other)
    ):
        count = moves.dense
    size = min(walk.how.lanes * edge.node.cell_bytes, walk.machine.register_bytes)
    return count * size / CACHE_LINE


def _interleaves(walk: Walk) -> bool:
    """Whether the copies of a strided store fill each other's gaps, and so are merged."""
    along = (axis for axis, _ in walk.stage.writes.reaches[walk.home.layout[0]].slopes)
    return any(walk.how.block[axis] >= walk.home.pitch > 0 for axis in along)
