"""The row of features for one visit. formula.py says what each is."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, partial

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.cpu.accesses import Moves, moves_of
from pyhalide.autoschedule.cpu.arrangements import Arrangement
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.cpu.machine import L1_BYTES, L2_BYTES, Home, Machine
from pyhalide.autoschedule.cpu.traffic import share_beyond, traffic_of
from pyhalide.autoschedule.nodes import Edge, Node, Tile

Homes = Mapping[Node, Home | None]
Row = dict[str, float]

_BLANK: Row = dict.fromkeys(FORMULA.features, 0.0)
_LARGE_BODY = 150  # instructions
_SHORT_LOOP, _SHORT_BODY = 8, 200  # lowering unrolls constant loops up to about these
# Cycles from one step of a reduction to the next. A scatter meets its last cell only at times.
_IN_REGISTERS, _THROUGH_MEMORY, _IN_A_SCATTER = 4, 9, 3
_LOOKAHEAD = 32  # steps: the processor overlaps reductions that are shorter than this


def row_of(**features: float) -> list[float]:
    return list({**_BLANK, **features}.values())


class Featurizer:
    """Remembers what it finds for each Edge, since most visits differ in one producer alone."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._moves = cache(partial(moves_of, machine=machine))
        self._traffic = cache(traffic_of)

    def is_smooth(self, body: Body, homes: Homes, axis: int, lanes: int) -> bool:
        edges = (body.stage.writes, *body.reads.values())
        return not any(self._moves_in(e, homes[e.node], axis, lanes).scattered for e in edges)

    def _moves_in(self, edge: Edge, home: Home | None, axis: int, lanes: int) -> Moves:
        return self._moves(edge, home and _layout_of(home), axis, lanes)

    def row(
        self, body: Body, homes: Homes, order: tuple[int, ...], tile: Tile, how: Arrangement
    ) -> list[float]:
        row, stage = _BLANK.copy(), body.stage
        home, loops = homes[stage.node], how.loops(stage, order)
        assert home is not None
        copies = [how.copies(axis) for axis in range(len(tile))]
        trips = [-(-extent // size) for extent, size in zip(tile, how.block, strict=True)]
        blocks, unrolled = math.prod(trips), math.prod(copies)
        # What is in registers is neither loaded nor stored.
        is_held = home.cells > 0 and home.cells <= math.prod([how.block[n] for n in stage.free])
        loads = [edge for node, edge in body.reads.items() if not (is_held and node is stage.node)]
        stores = [] if is_held else [stage.writes]

        steps, scalars = blocks * unrolled, 0.0
        if how.vector is None:
            steps, scalars = 0, steps
        else:
            scalars = self._vectors(row, body, homes, tile, how, loads, stores, copies, steps)
        if scalars:
            _scalars(row, body, loads, stores, scalars)
        row["index_operations"] = body.operations.on_indices * (steps + scalars)

        instructions = sum([row[name] for name in _INSTRUCTIONS])
        each = instructions / (blocks * unrolled)
        row["large_body_operations"] = instructions * max(1 - _LARGE_BODY / (each + 1), 0)
        innermost = _loops(row, body, [(axis, trips[axis]) for axis in loops], each * unrolled)
        terms = math.prod([tile[axis] for axis in stage.ordered])
        if terms > 1 and stage.node in body.reads:
            inside = unrolled // math.prod([copies[axis] for axis in stage.ordered])
            inside *= trips[how.vector] if how.sweeps and how.vector is not None else 1
            chained = blocks * unrolled / inside * terms / (terms + _LOOKAHEAD)
            row["stalls"] = chained * max(_latency(body, is_held) - inside * each / 2, 0)
        if is_held:
            held = unrolled * max(
                how.lanes * stage.node.cell_bytes / self._machine.register_bytes, 1
            )
            row["spills"] = blocks * max(held - self._machine.registers * 0.8, 0)

        for edge in body.reads.values():
            if (source := homes[edge.node]) and not (edge.node is stage.node and stage.ordered):
                self._add_traffic(row, _READ, edge, source, body, how.block, loops, tile)
        self._add_traffic(row, _WRITTEN, stage.writes, home, body, how.block, loops, tile)

        operations = body.operations
        row["operations_per_point"] = operations.total
        row["loads_per_point"] = sum([len(edge.accesses) for edge in body.reads.values()])
        row["inlined_calls_per_point"] = body.calls
        row["arrays_read"] = len(body.reads)
        row["float_percent"] = 100 * operations.on_floats / max(operations.total, 1)
        row["bytes_per_point"] = stage.node.cell_bytes
        row["lanes"], row["unrolled_copies"] = how.lanes, unrolled
        row["innermost_iterations"] = innermost
        row["points"], row["reduction_points"] = math.prod(tile), terms
        return list(row.values())

    def _vectors(
        self,
        row: Row,
        body: Body,
        homes: Homes,
        tile: Tile,
        how: Arrangement,
        loads: list[Edge],
        stores: list[Edge],
        copies: list[int],
        steps: float,
    ) -> float:
        """Counts the work that is done in vectors, and returns the points that are left over."""
        axis, lanes = how.vector, how.lanes
        assert axis is not None
        read = [self._moves_in(edge, homes[edge.node], axis, lanes) for edge in loads]
        written = [self._moves_in(edge, homes[edge.node], axis, lanes) for edge in stores]
        rows, rest = math.prod(tile) / tile[axis], tile[axis] % lanes
        is_masked = all(moves.in_runs for moves in (*read, *written))
        if rest and not is_masked:
            steps -= rows
        # Of the rows that a stage runs over, only those at the ends of the whole have an edge.
        ends = rows * min(2 * tile[axis] / body.stage.extents[axis], -(-tile[axis] // lanes))

        operations, scale = body.operations, lanes / self._machine.register_bytes
        row["vector_operations"] = steps * max(operations.simple, operations.simple_bytes * scale)
        row["vector_multiplies"] = steps * max(
            operations.multiplies, operations.multiply_bytes * scale
        )
        row["vector_conversions"] = steps * max(
            operations.conversions, operations.conversion_bytes * scale
        )
        row["vector_divisions"] = steps * operations.division_bytes * lanes / 64
        row["scalar_divisions"] = steps * lanes * operations.integer_divisions
        row["library_calls"] = steps * lanes * operations.library_calls
        for edge, moves in zip(loads, read, strict=True):
            times = steps
            for other, count in enumerate(copies):
                if count > 1 and other not in edge.axes:  # the copies share one load
                    times /= count
            row["dense_loads"] += times * moves.dense
            row["shuffled_loads"] += times * moves.shuffled
            row["gathered_lanes"] += times * moves.scattered
            row["scalar_loads"] += times * moves.scalar
            row["edge_loads"] += ends * moves.clamped
        for moves in written:
            row["dense_stores"] = steps * moves.dense
            row["scattered_lanes"] = steps * (moves.scattered + moves.scalar)
            if moves.shuffled and _interleaves(body, homes, how):
                row["shuffled_stores"] = steps * max(body.stage.node.cell_bytes * scale, 1)
            elif moves.shuffled:
                row["scattered_lanes"] += steps * lanes
        if rest and is_masked:
            row["masked_tails"] = rows * sum([moves.dense for moves in (*read, *written)])
        return 0 if is_masked else rows * rest

    def _add_traffic(
        self,
        row: Row,
        names: tuple[str, str, str],
        edge: Edge,
        home: Home,
        body: Body,
        block: Tile,
        loops: tuple[int, ...],
        tile: Tile,
    ) -> None:
        if not (beyond_l1 := share_beyond(home.size, L1_BYTES)):
            return
        beyond_l2 = share_beyond(home.size, L2_BYTES)
        beyond_l3 = min(share_beyond(home.size, self._machine.l3_bytes), beyond_l2)
        traffic = self._traffic(edge, home[:2], body.stage, block, loops, tile)
        row[names[0]] += traffic.near_bytes * beyond_l1
        row[names[1]] += traffic.far_bytes * (beyond_l2 - beyond_l3)
        row[names[2]] += traffic.far_bytes * beyond_l3
        row["l2_runs"] += traffic.near_runs * beyond_l1
        row["far_runs"] += traffic.far_runs * beyond_l2
        row["footprint_bytes"] += traffic.footprint


_READ = ("l2_bytes_read", "l3_bytes_read", "memory_bytes_read")
_WRITTEN = ("l2_bytes_written", "l3_bytes_written", "memory_bytes_written")
_INSTRUCTIONS = (
    *("vector_operations", "vector_multiplies", "vector_conversions", "scalar_operations"),
    *("dense_loads", "shuffled_loads", "gathered_lanes", "scalar_loads"),
    *("dense_stores", "scattered_lanes", "scalar_stores"),
)


@cache
def _layout_of(home: Home) -> Home:
    """With nothing left that does not bear on strides."""
    is_narrow = home.is_fixed and home.width <= 8
    return Home(home.layout, home.width if is_narrow else 0, 0, is_narrow)


def _interleaves(body: Body, homes: Homes, how: Arrangement) -> bool:
    """Whether the copies of a strided store fill each other's gaps, so that they can be merged."""
    stage = body.stage
    home = homes[stage.node]
    assert home is not None
    along = (axis for axis, _ in stage.writes.reaches[home.layout[0]].slopes)
    return any(axis == how.vector or how.block[axis] >= home.width for axis in along)


def _scalars(row: Row, body: Body, loads: list[Edge], stores: list[Edge], points: float) -> None:
    operations = body.operations
    divisions = operations.divisions + operations.integer_divisions
    row["scalar_operations"] += points * (operations.total - divisions - operations.library_calls)
    row["scalar_divisions"] += points * divisions
    row["library_calls"] += points * operations.library_calls
    for name, edges in (("scalar_loads", loads), ("scalar_stores", stores)):
        row[name] += points * sum([len(e.accesses) * len(e.node.array.types) for e in edges])


def _loops(row: Row, body: Body, loops: list[tuple[int, int]], size: float) -> int:
    """Counts the overhead of loops, each an axis and its trips, and gives the innermost's trips."""
    rolled: list[int] = []
    for axis, trips in loops:
        is_short = body.stage.axes[axis].is_constant and trips <= _SHORT_LOOP
        if not rolled and is_short and size * trips <= _SHORT_BODY:
            size *= trips
        elif trips > 1:
            rolled.append(trips)
    row["iterations"] = math.prod(rolled)
    if not rolled:
        return 1
    row["loop_starts"], row["visits"] = math.prod(rolled[1:]), 1
    if row["edge_loads"]:  # each start has to find the loop's interior
        row["loop_starts"] *= 2
    return rolled[0]


def _latency(body: Body, is_held: bool) -> int:
    if any(base.has_data for bases in body.stage.writes.spreads for base in bases):
        return _IN_A_SCATTER
    return _IN_REGISTERS if is_held else _THROUGH_MEMORY
