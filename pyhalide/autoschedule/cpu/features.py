"""The row of features for one visit. formula.py says what each is."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, partial

from pyhalide.autoschedule.bodies import Body, sharing
from pyhalide.autoschedule.cpu.accesses import Moves, moves_of
from pyhalide.autoschedule.cpu.arrangements import Arrangement
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.cpu.homes import Home
from pyhalide.autoschedule.cpu.machine import L1_BYTES, L1_WAYS, L2_BYTES, Machine
from pyhalide.autoschedule.cpu.traffic import share_beyond, traffic_of
from pyhalide.autoschedule.nodes import Edge, Node, Tile

Homes = Mapping[Node, Home | None]

_BLANK = dict.fromkeys(FORMULA.features, 0.0)
_READ = ("l2_bytes_read", "l3_bytes_read", "memory_bytes_read")
_WRITTEN = ("l2_bytes_written", "l3_bytes_written", "memory_bytes_written")
_INSTRUCTIONS = (
    *("vector_operations", "vector_multiplies", "vector_conversions", "scalar_operations"),
    *("dense_loads", "shuffled_loads", "gathered_lanes", "strided_lanes", "scalar_loads"),
    *("dense_stores", "scattered_lanes", "scalar_stores"),
)
_ADDRESS_REGISTERS = 8
_LARGE_BODY = 150  # instructions
_SHORT_LOOP, _SHORT_BODY = 8, 200  # lowering unrolls constant loops up to about these
_BYTES_AN_INSTRUCTION = 5  # that memory delivers in the time of one
# Cycles from one step of a reduction to the next. A scatter meets its last cell only at times.
_IN_REGISTERS, _THROUGH_MEMORY, _IN_A_SCATTER = 4, 9, 3
_LOOKAHEAD = 32  # steps: the processor overlaps reductions that are shorter than this


def row_of(**features: float) -> list[float]:
    return list({**_BLANK, **features}.values())


class Featurizer:
    """Remembers what it finds for each Edge, since most visits differ in one producer alone."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.traffic = machine, cache(traffic_of)
        self._moves = cache(partial(moves_of, machine=machine))

    def moves(self, edge: Edge, homes: Homes, axis: int, lanes: int) -> Moves:
        home = homes[edge.node]
        return self._moves(edge, home and (home.layout, home.pitch), axis, lanes)

    def is_smooth(self, body: Body, homes: Homes, axis: int, lanes: int) -> bool:
        edges = (body.stage.writes, *body.reads.values())
        return not any(self.moves(edge, homes, axis, lanes).scattered for edge in edges)

    def row(
        self, body: Body, homes: Homes, order: tuple[int, ...], tile: Tile, how: Arrangement
    ) -> list[float]:
        return list(_Tally(self, body, homes, order, tile, how).row.values())


class _Tally:
    def __init__(
        self,
        featurizer: Featurizer,
        body: Body,
        homes: Homes,
        order: tuple[int, ...],
        tile: Tile,
        how: Arrangement,
    ) -> None:
        self.featurizer, self.machine, self.row = featurizer, featurizer.machine, _BLANK.copy()
        self.body, self.homes, self.tile, self.how = body, homes, tile, how
        self.stage = stage = body.stage
        home = homes[stage.node]
        assert home is not None
        self.home, self.loops = home, how.loops(stage, order)
        self.copies = [how.copies(axis) for axis in range(len(tile))]
        self.trips = [-(-extent // size) for extent, size in zip(tile, how.block, strict=True)]
        self.blocks, self.unrolled = math.prod(self.trips), how.unrolled
        self.terms = math.prod([tile[axis] for axis in stage.ordered])
        self.operations = body.operations
        if self.unrolled > 1:
            self.operations = body.operations_for_each(self.copies)
        # What is held in registers is neither loaded nor stored.
        self.is_held = self._is_held()
        self.loads = [e for e in body.reads.values() if not (self.is_held and e.node is stage.node)]
        self.stores = [] if self.is_held else [stage.writes]

        steps = self.blocks * self.unrolled
        if how.vector is None:
            self._count_scalars(steps)
        else:
            self._count_vectors(how.vector, steps)
        self.instructions = sum([self.row[name] for name in _INSTRUCTIONS])
        self._count_limits()
        self._count_loops()
        self._count_traffic()
        self._note_traits()

    def _is_held(self) -> bool:
        how, stage = self.how, self.stage
        if not 0 < self.home.cells <= math.prod([how.block[axis] for axis in stage.free]):
            return False
        if how.vector is None:
            return True
        return self.featurizer.moves(stage.writes, self.homes, how.vector, how.lanes).dense > 0

    def _count_scalars(self, points: float) -> None:
        row, operations = self.row, self.operations
        divisions = operations.divisions + operations.integer_divisions
        others = operations.simple + operations.multiplies + operations.conversions
        row["scalar_operations"] += points * others
        row["scalar_divisions"] += points * divisions
        row["library_calls"] += points * operations.library_calls
        row["index_operations"] += points * operations.on_indices
        for name, edges in (("scalar_loads", self.loads), ("scalar_stores", self.stores)):
            for edge in edges:
                cells = len(edge.accesses) * len(edge.node.array.types)
                row[name] += points * cells / sharing(self.copies, edge.axes)

    def _count_vectors(self, axis: int, steps: float) -> None:
        row, tile, lanes = self.row, self.tile, self.how.lanes
        read, written = (
            [self.featurizer.moves(edge, self.homes, axis, lanes) for edge in edges]
            for edges in (self.loads, self.stores)
        )
        rows, rest = math.prod(tile) / tile[axis], tile[axis] % lanes
        if rest and all(moves.in_runs for moves in (*read, *written)):
            row["masked_tails"] = rows * sum([m.dense + m.shuffled for m in (*read, *written)])
            row["masked_lanes"] = rows * sum([moves.scattered for moves in (*read, *written)])
        elif rest:
            steps -= rows
            row["tail_points"] = rows * rest
            self._count_scalars(rows * rest)
        row["tail_percent"] = 100 * (rest > 0) / -(-tile[axis] // lanes)
        self._count_vector_arithmetic(steps)

        # Of the rows that it runs over, only those at the ends of the whole have an edge.
        ends = rows * min(2 * tile[axis] / self.stage.extents[axis], -(-tile[axis] // lanes))
        for edge, moves in zip(self.loads, read, strict=True):
            times = steps / sharing(self.copies, edge.axes) if self.unrolled > 1 else steps
            row["dense_loads"] += times * moves.dense
            row["unaligned_loads"] += times * moves.unaligned
            row["shuffled_loads"] += times * moves.shuffled
            row["gathered_lanes"] += times * moves.by_data
            row["strided_lanes"] += times * (moves.scattered - moves.by_data)
            row["scalar_loads"] += times * moves.scalar
            row["edge_loads"] += ends * moves.clamped
        for moves in written:
            row["dense_stores"] = steps * moves.dense
            row["scattered_lanes"] = steps * (moves.scattered + moves.scalar)
            if moves.shuffled and self._interleaves():
                row["shuffled_stores"] = steps * self._registers_a_vector()
            elif moves.shuffled:
                row["scattered_lanes"] += steps * lanes

    def _count_vector_arithmetic(self, steps: float) -> None:
        row, operations, lanes = self.row, self.operations, self.how.lanes
        for name, count, size in (
            ("vector_operations", operations.simple, operations.simple_bytes),
            ("vector_multiplies", operations.multiplies, operations.multiply_bytes),
            ("vector_conversions", operations.conversions, operations.conversion_bytes),
            ("vector_divisions", operations.divisions, operations.division_bytes),
        ):
            row[name] = steps * max(count, size * lanes / self.machine.register_bytes)
        row["scalar_divisions"] += steps * lanes * operations.integer_divisions
        row["library_calls"] += steps * lanes * operations.library_calls
        row["index_operations"] += steps * operations.on_indices

    def _registers_a_vector(self) -> float:
        return max(self.how.lanes * self.stage.node.cell_bytes / self.machine.register_bytes, 1)

    def _interleaves(self) -> bool:
        """Whether the copies of a strided store fill each other's gaps, and so are merged."""
        along = (axis for axis, _ in self.stage.writes.reaches[self.home.layout[0]].slopes)
        return any(self.how.block[axis] >= self.home.pitch > 0 for axis in along)

    def _count_limits(self) -> None:
        row, how, steps = self.row, self.how, self.blocks * self.unrolled
        each = self.instructions / steps
        row["large_body_operations"] = self.instructions * max(1 - _LARGE_BODY / (each + 1), 0)
        addresses = sum(map(self._addresses, (*self.loads, *self.stores)))
        row["spilled_addresses"] = self.blocks * max(addresses - _ADDRESS_REGISTERS, 0)
        for edge in dict.fromkeys((*self.loads, *self.stores)):
            self._count_conflicts(edge)
        if self.is_held:
            held = self.unrolled * self._registers_a_vector()
            row["spills"] = self.blocks * max(held - self.machine.registers * 0.8, 0)
        if self.terms > 1 and self.stage.node in self.body.reads:
            independent = math.prod([self.copies[axis] for axis in self.stage.free])
            independent *= self.trips[self.loops[0]] if how.sweeps else 1
            waits = steps / independent * self.terms / (self.terms + _LOOKAHEAD)
            stalls = waits * max(self._latency() - independent * each / 2, 0)
            row["stalls" if self.is_held else "memory_stalls"] = stalls
            if not (self.is_held or how.sweeps):
                row["accumulations"] = steps * self._registers_a_vector()

    def _addresses(self, edge: Edge) -> float:
        """The rows that a block touches. Each needs a register, unless the strides are known."""
        home = self.homes[edge.node]
        if home and home.is_fixed:
            return 0
        innermost, rows = home.layout[0] if home and home.layout else 0, 1.0
        for dimension, reach in enumerate(edge.reaches):
            rows *= 1 if dimension == innermost else reach.over(self.copies)
        return min(rows, len(edge.accesses) * self.unrolled)

    def _count_conflicts(self, edge: Edge) -> None:
        """Rows that are a large power of two apart share a set of the first cache."""
        home = self.homes[edge.node]
        if not home or home.cells:
            return
        crowd = 1.0
        for dimension in home.layout[1:]:
            crowd *= max(edge.reaches[dimension].over(self.how.block) / home.sets[dimension], 1)
        if crowd > 1:
            touches = self.blocks * self.unrolled * len(edge.accesses)
            name = "aliased_stores" if edge is self.stage.writes else "aliased_loads"
            self.row[name] += touches * (1 - 1 / crowd)
            self.row["evictions"] += touches * self.how.lanes * max(1 - L1_WAYS / crowd, 0)

    def _latency(self) -> int:
        if self.stage.writes.has_data:
            return _IN_A_SCATTER
        return _IN_REGISTERS if self.is_held else _THROUGH_MEMORY

    def _count_loops(self) -> None:
        row, size, rolled = self.row, self.instructions / self.blocks, list[int]()
        for axis in self.loops:
            trips = self.trips[axis]
            is_short = self.stage.axes[axis].is_constant and trips <= _SHORT_LOOP
            if not rolled and is_short and size * trips <= _SHORT_BODY:
                size *= trips
            elif trips > 1:
                rolled.append(trips)
        row["iterations"], row["innermost_iterations"] = math.prod(rolled), (*rolled, 1)[0]
        if rolled:
            # A loop with edges has to find its interior first.
            row["loop_starts"] = math.prod(rolled[1:]) * (2 if row["edge_loads"] else 1)
            row["visits"] = 1

    def _count_traffic(self) -> None:
        row, stage = self.row, self.stage
        for edge in self.body.reads.values():
            if not (edge.node is stage.node and stage.ordered):  # its stores bring those in
                self._count_bytes(edge, _READ)
        self._count_bytes(stage.writes, _WRITTEN)
        far = sum([row[name] for name in (*_READ[1:], *_WRITTEN[1:])])
        row["exposed_bytes"] = far and far**2 / (far + _BYTES_AN_INSTRUCTION * self.instructions)

    def _count_bytes(self, edge: Edge, names: tuple[str, str, str]) -> None:
        row, home = self.row, self.homes[edge.node]
        if not (home and (beyond_l1 := share_beyond(home.size, L1_BYTES))):
            return
        beyond_l2 = share_beyond(home.size, L2_BYTES)
        beyond_l3 = min(share_beyond(home.size, self.machine.l3_bytes), beyond_l2)
        traffic = self.featurizer.traffic(
            edge, (home.layout, home.width), self.stage, self.how.block, self.loops, self.tile
        )
        row[names[0]] += traffic.near_bytes * beyond_l1
        row[names[1]] += traffic.far_bytes * (beyond_l2 - beyond_l3)
        row[names[2]] += traffic.far_bytes * beyond_l3
        row["l2_runs"] += traffic.near_runs * beyond_l1
        row["far_runs"] += traffic.far_runs * beyond_l2
        row["footprint_bytes"] += traffic.footprint

    def _note_traits(self) -> None:
        row, body = self.row, self.body
        row["operations_per_point"], row["loads_per_point"] = body.operations.total, body.loads
        row["inlined_calls_per_point"], row["arrays_read"] = body.calls, len(body.reads)
        row["float_percent"] = 100 * body.operations.on_floats / max(body.operations.total, 1)
        row["bytes_per_point"] = self.stage.node.cell_bytes
        row["lanes"], row["unrolled_copies"] = self.how.lanes, self.unrolled
        row["is_update"], row["sweeps"] = self.stage.number > 0, self.how.sweeps
        row["writes_output"] = self.stage.node.layout is not None
        row["storage_bytes"] = 2**self.home.size
        row["points"], row["reduction_points"] = math.prod(self.tile), self.terms
