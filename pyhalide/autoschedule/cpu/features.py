"""The row of features for one Walk. formula.py says what each is."""

from __future__ import annotations

import math
from functools import cache

from pyhalide.autoschedule.cpu.formula import Row, blank_row
from pyhalide.autoschedule.cpu.instructions import count_instructions
from pyhalide.autoschedule.cpu.machine import L1_BYTES, L2_BYTES, PAGE
from pyhalide.autoschedule.cpu.traffic import share_beyond, traffic_of
from pyhalide.autoschedule.cpu.walks import Walk
from pyhalide.autoschedule.nodes import Edge

_ADDRESS_REGISTERS = 8
_LARGE_BODY = 150  # instructions
_SHORT_LOOP, _SHORT_BODY = 8, 200  # lowering unrolls constant loops up to about these
_LOOKAHEAD, _A_CYCLE = 100, 3  # instructions that a processor has in view, and that it finishes
_STORES_IN_FLIGHT = 1024  # bytes


class Featurizer:
    def __init__(self) -> None:
        self._traffic = cache(traffic_of)

    def row(self, walk: Walk) -> list[float]:
        row = blank_row()
        count_instructions(walk, row)
        addresses = sum([_addresses(walk, edge) for edge in (*walk.loads, *walk.stores)])
        _count_limits(walk, row, addresses)
        _count_stalls(walk, row)
        _count_loops(walk, row, addresses)
        for edge in walk.body.reads.values():
            # A reduction's stores bring in what it reads of itself.
            if not (edge.node is walk.stage.node and walk.stage.ordered):
                self._count_bytes(walk, row, edge, "read")
        self._count_bytes(walk, row, walk.stage.writes, "written")
        _note_traits(walk, row)
        return list(row.values())

    def _count_bytes(self, walk: Walk, row: Row, edge: Edge, way: str) -> None:
        home = walk.homes[edge.node]
        if not (home and (beyond_l1 := share_beyond(home.size, L1_BYTES))):
            return
        beyond_l2 = share_beyond(home.size, L2_BYTES)
        beyond_l3 = min(share_beyond(home.size, walk.machine.l3_bytes), beyond_l2)
        footprint, near, far = self._traffic(
            edge, home.rows, walk.stage, walk.how.block, walk.loops, walk.tile, walk.lap
        )
        row[f"l2_bytes_{way}"] += near.bytes * beyond_l1
        row["l2_runs"] += near.runs * beyond_l1
        row["l2_conflicts"] += near.conflicts * beyond_l1
        row["footprint_bytes"] += footprint
        row["largest_bytes"] = max(row["largest_bytes"], 2**home.size)
        if not beyond_l2:
            return
        # A prefetcher follows a short step from row to row, but not one to another page.
        leaps = min(home.width * edge.node.cell_bytes / PAGE, 1) ** 2
        row[f"l3_bytes_{way}"] += far.bytes * (beyond_l2 - beyond_l3)
        row[f"memory_bytes_{way}"] += far.bytes * beyond_l3
        row[f"cold_bytes_{way}"] += far.cold * beyond_l2 * leaps
        row[f"crowded_bytes_{way}"] += far.crowded * beyond_l2 * leaps
        row["memory_unforeseen_bytes"] += (far.cold + far.crowded) * beyond_l3 * leaps
        row["far_runs"] += (far.runs + far.pieces) * beyond_l2
        row["far_leaps"] += (far.runs + far.pieces) * beyond_l2 * leaps
        row["far_conflicts"] += far.conflicts * beyond_l2
        row["far_bytes"] += far.bytes * beyond_l2


def _addresses(walk: Walk, edge: Edge) -> float:
    """The rows that a block touches. Each needs a register, unless the strides are known."""
    home = walk.homes[edge.node]
    if home and home.is_fixed:
        return 0
    innermost, rows = home.layout[0] if home and home.layout else 0, 1.0
    for dimension, reach in enumerate(edge.reaches):
        rows *= 1 if dimension == innermost else reach.distinct(walk.copies)
    return min(rows, len(edge.accesses) * walk.unrolled)


def _count_limits(walk: Walk, row: Row, addresses: float) -> None:
    each = row["instructions"] / walk.steps
    row["large_body_operations"] = row["instructions"] * max(1 - _LARGE_BODY / (each + 1), 0)
    row["spilled_addresses"] = walk.blocks * max(addresses - _ADDRESS_REGISTERS, 0)
    if walk.is_held:
        held = walk.unrolled * walk.registers_a_vector
        row["spills"] = walk.blocks * max(held - walk.machine.registers * 0.8, 0)
    elif not walk.home.cells:
        # Rows that are a large power of two apart share a set of the first cache.
        crowd, writes = 1.0, walk.stage.writes
        for d in walk.home.layout[1:]:
            crowd *= max(writes.reaches[d].distinct(walk.how.block) / walk.home.sets[d], 1)
        row["aliased_stores"] = walk.steps * len(writes.accesses) * (1 - 1 / crowd)
    if walk.unrolled > 1:
        sides = zip(walk.tile, walk.how.block, walk.trips, strict=True)
        cut = 1 - math.prod([whole // size / trips for whole, size, trips in sides if whole > size])
        cut += walk.lap.partial if walk.blocks <= walk.terms else 0
        row["guarded_copies"] = walk.steps * min(cut, 1)


def _count_stalls(walk: Walk, row: Row) -> None:
    for edge in walk.loads:
        row["forwarding_stalls"] += _forwarding_stalls(walk, edge)
    if not walk.is_recurrent:
        return
    how, stage, each = walk.how, walk.stage, row["instructions"] / walk.steps
    independent = math.prod([walk.copies[axis] for axis in stage.free])
    independent *= walk.trips[walk.loops[0]] if how.sweeps else 1
    waits, busy = walk.steps / independent, independent * each / _A_CYCLE
    overlapping = 1 + _LOOKAHEAD / (walk.terms * independent * (each + 1))  # short reductions
    cycles = 4 if stage.node.array.types[0].is_float else 2
    if stage.writes.has_data:
        row["scatter_steps"] = waits
    elif walk.is_scan or how.sweeps:
        row["memory_stalls"] = waits * max((5 + 2 * cycles) / overlapping - busy, 0)
    else:
        row["stalls"] = waits * max(cycles / overlapping - busy, 0)
    if not (walk.is_held or how.sweeps):
        row["accumulations"] = walk.steps * walk.registers_a_vector


def _forwarding_stalls(walk: Walk, edge: Edge) -> float:
    """A load that does not match one store has to wait until those are in the cache."""
    home, node = walk.homes[edge.node], edge.node
    if not home or home.cells or 2**home.size >= L1_BYTES or node.layout or node is walk.stage.node:
        return 0
    moves = walk.moves(edge)
    if not (moves.unaligned or moves.shuffled or (moves.dense and home.width % walk.how.lanes)):
        return 0
    size = math.prod([reach.over(walk.tile) for reach in edge.reaches]) * node.cell_bytes
    return 1 / (1 + size / _STORES_IN_FLIGHT)


def _count_loops(walk: Walk, row: Row, addresses: float) -> None:
    size, rolled = row["instructions"] / walk.blocks, list[int]()
    for axis in walk.loops:
        trips = walk.trips[axis]
        is_short = walk.stage.axes[axis].is_constant and trips <= _SHORT_LOOP
        if not rolled and is_short and size * trips <= _SHORT_BODY:
            size *= trips
        elif trips > 1:
            rolled.append(trips)
    row["iterations"], row["innermost_iterations"] = math.prod(rolled), (*rolled, 1)[0]
    if rolled:
        # A loop with edges has to find its interior first.
        row["loop_starts"] = math.prod(rolled[1:]) * (2 if row["edge_loads"] else 1)
        row["row_addresses"] = row["loop_starts"] * addresses
        row["visits"] = 1


def _note_traits(walk: Walk, row: Row) -> None:
    body, stage = walk.body, walk.stage
    row["operations_per_point"], row["loads_per_point"] = body.operations.total, body.loads
    row["inlined_calls_per_point"], row["arrays_read"] = body.calls, len(body.reads)
    row["float_percent"] = 100 * body.operations.on_floats / max(body.operations.total, 1)
    row["bytes_per_point"] = stage.node.cell_bytes
    row["lanes"], row["unrolled_copies"] = walk.how.lanes, walk.unrolled
    row["is_update"], row["sweeps"] = stage.number > 0, walk.how.sweeps
    row["is_scan"], row["is_held"] = walk.is_scan, walk.is_held
    row["writes_output"] = stage.node.layout is not None
    row["storage_bytes"] = 2**walk.home.size
    row["points"], row["reduction_points"] = math.prod(walk.tile), walk.terms
