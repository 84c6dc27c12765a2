"""The row of features of a Launch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pyhalide.autoschedule.gpu.formula import FORMULA
from pyhalide.autoschedule.gpu.homes import Home, Memory
from pyhalide.autoschedule.gpu.kernels import Kernel, Level
from pyhalide.autoschedule.gpu.launches import Launch, Nest, Touch
from pyhalide.autoschedule.gpu.machine import CACHE_LINE, L2_BYTES, SEGMENT, WARP, Machine, warps_of
from pyhalide.autoschedule.gpu.stencils import Stencil
from pyhalide.autoschedule.gpu.warps import Traffic
from pyhalide.autoschedule.nodes import Node, extents_of
from pyhalide.autoschedule.survey import Box

_WAITS = ("instruction_waits", "cache_waits", "memory_waits", "barrier_waits")
_KEPT = L2_BYTES / 2 / SEGMENT  # segments that stay in the second cache while others pass through
_A_COPY = 2e-5  # the markup for each unrolled instruction, so that it has to gain something


class Row(NamedTuple):
    features: tuple[float, ...]
    weight: float
    markup: float = 1


def host_row(kernel: Kernel) -> Row:
    root = kernel.root
    return Row(_listed({"host_operations": math.prod(extents_of(root.domain)) * root.body.size}), 1)


def row_of(launch: Launch, machine: Machine) -> Row:
    return _Tally(launch, machine).row()


def _listed(counts: Mapping[str, float]) -> tuple[float, ...]:
    return tuple([counts.get(name, 0) for name in FORMULA.features])


class _Tally:
    def __init__(self, launch: Launch, machine: Machine) -> None:
        self._launch, self._machine = launch, machine
        self._counts: dict[str, float] = defaultdict(float)
        self._blocks = launch.nests[0].walk.blocks
        busiest = -(-self._blocks // machine.multiprocessors)
        self._weight, self._waves = busiest / self._blocks, max(busiest / launch.resident, 1)
        self._far: dict[tuple[Node, bool], tuple[float, float]] = {}
        self._points = self._lanes = 0

    def row(self) -> Row:
        launch, counts = self._launch, self._counts
        for nest in launch.nests:
            self._add_nest(nest)
        for (_, is_store), (near, far) in self._far.items():
            counts["l2_segments"] += near * (not is_store)
            counts["memory_segments"] += far
        sharing = sum(nest.member.placement.level is Level.BLOCK for nest in launch.nests)
        threads, each = math.prod(launch.group), 1 / self._weight
        counts["barrier_waits"] = sharing
        counts["warps"], counts["blocks"] = (
            self._blocks * warps_of(threads) * (1 + sharing),
            self._blocks,
        )
        for name in ("queued_atomics", "queued_swaps"):
            counts[name] *= each
        self._hide_waits(self._waves * each)
        moved = counts["global_load_transactions"] + counts["global_store_transactions"]
        resident = launch.resident * warps_of(threads)
        counts.update(
            launches=each,
            threads_per_block=threads,
            shared_bytes=launch.shared_bytes,
            registers=launch.registers,
            occupancy_percent=100 * resident / self._machine.resident_warps,
            waves=self._waves,
            lane_use_percent=100 * self._lanes / (WARP * self._points),
            coalescing_percent=_percent(counts["uncoalesced_transactions"], moved),
            bank_efficiency_percent=_percent(
                counts["bank_conflicts"], counts["shared_transactions"]
            ),
            serial_points=math.prod(launch.nests[0].loops.unrolled),
            stages=len(launch.nests),
            has_reduction=any(nest.member.stage.ordered for nest in launch.nests),
        )
        return Row(_listed(counts), self._weight, 1 + _A_COPY * counts["unrolled_instructions"])

    def _hide_waits(self, times: float) -> None:
        """Other warps work while one waits. The two times add up as the sides of a right angle."""
        counts, terms = self._counts, FORMULA.terms
        waiting = times * sum([counts[name] * terms[name] for name in _WAITS])
        working = sum([counts[name] * cost for name, cost in terms.items() if name not in _WAITS])
        exposed = (math.hypot(waiting, working) - working) / waiting
        for name in _WAITS:
            counts[name] *= times * exposed

    def _add_nest(self, nest: Nest) -> None:
        counts, body, walk = self._counts, nest.member.body, nest.walk
        done, points, copies = (
            body.operations,
            walk.activity.requests,
            math.prod(nest.loops.unrolled),
        )
        self._points += points
        self._lanes += walk.activity.lanes
        counts["operations"] += points * (done.simple + done.conversions)
        counts["multiplies"] += points * done.multiplies
        counts["wide_operations"] += points * max(done.total_bytes / 4 - done.total, 0)
        counts["divisions"] += points * done.divisions
        counts["integer_divisions"] += points * done.integer_divisions
        counts["library_calls"] += points * done.library_calls
        counts["index_operations"] += points * (done.on_indices + 0.5 + 3 / copies)
        counts["instruction_waits"] += walk.steps * copies * body.size
        counts["unrolled_instructions"] += copies * body.size * (copies > 1)
        counts["staged_bytes"] += sum(staging.bytes for staging in nest.stagings)

        # A store to memory stands between the loads of one unrolled copy and those of the next.
        is_held = self._launch.homes[body.stage.node].memory is Memory.REGISTERS
        waits = misses = 0.0
        for touch in nest.touches:
            if (home := self._launch.homes[touch.node]).memory is not Memory.REGISTERS:
                segments = self._add_touch(nest, touch, home)
                if not touch.is_store:
                    waits = max(
                        waits,
                        touch.walk.steps * (1 if is_held or touch.walk is not walk else copies),
                    )
                    misses += segments / (self._blocks * warps_of(math.prod(walk.group)))
        counts["cache_waits"] += waits
        counts["memory_waits"] += min(waits, misses)

    def _add_touch(self, nest: Nest, touch: Touch, home: Home) -> float:
        """It gives the segments that come from the second cache."""
        counts, (node, stencils, walk, is_store) = self._counts, touch
        sizes = [type_.bytes for type_ in node.array.types]
        if home.memory is Memory.LOCAL:
            taps = sum(len(stencil.taps) for stencil in stencils)
            counts["local_requests"] += walk.activity.requests * taps * len(sizes)
            return 0
        near = far = 0.0
        for stencil, size in ((stencil, size) for stencil in stencils for size in sizes):
            traffic = walk.traffic(stencil, home, size)
            excess = traffic.transactions - traffic.least_transactions
            counts["idle_lanes"] += WARP * traffic.requests - traffic.lanes
            if is_store and nest.member.is_atomic:
                self._add_atomics(node, home, traffic)
            if home.memory is Memory.SHARED:
                counts["shared_requests"] += traffic.requests
                counts["shared_transactions"] += traffic.transactions
                counts["bank_conflicts"] += excess
                continue
            kind = "store" if is_store else "load"
            counts[f"global_{kind}s"] += traffic.requests
            counts[f"global_{kind}_transactions"] += traffic.transactions
            counts["uncoalesced_transactions"] += excess
            counts["global_lines"] += traffic.lines
            of_block = _segments(stencil.box(walk.reach), home, size)
            own = min(of_block * self._blocks, traffic.transactions)
            near += own
            far += min(own, _from_memory(touch, stencil, home, size, of_block))
        self._far[node, is_store] = max(self._far.get((node, is_store), (0, 0)), (near, far))
        return near

    def _add_atomics(self, node: Node, home: Home, traffic: Traffic) -> None:
        counts, cells = self._counts, math.prod(home.slots)
        if home.memory is Memory.SHARED:
            turns = traffic.requests * traffic.lanes / traffic.cells
            counts["shared_atomic_turns"] += turns
            cells *= self._blocks
        else:
            counts["global_atomics"] += traffic.lanes
            counts["queued_atomics"] += traffic.lanes / -(-cells * node.cell_bytes // CACHE_LINE)
        if node.array.types[0].is_float:
            counts["queued_swaps"] += traffic.lanes / cells


def _from_memory(touch: Touch, stencil: Stencil, home: Home, size: int, of_block: float) -> float:
    """Blocks run in order. So a pass over more than the cache keeps is a pass over memory again."""
    whole = _segments(touch.node.region, home, size)
    if touch.node.layout is None and whole <= _KEPT:
        return 0
    passes, covered = 1, of_block
    for count, motion in touch.walk.starts[0].grid:
        if any(stencil.motion(motion)):
            covered *= count
        elif min(covered, whole) > _KEPT:
            passes *= count
    return passes * whole


def _segments(box: Box, home: Home, size: int) -> float:
    extents, run, rows = extents_of(box), size, 1
    for dimension in home.layout:
        extent, stride = (
            min(extents[dimension], home.slots[dimension]),
            abs(home.strides[dimension]),
        )
        if stride * size <= max(run, SEGMENT):
            run += (extent - 1) * stride * size
        else:
            rows *= extent
    return rows * -(-run // SEGMENT)


def _percent(wasted: float, total: float) -> float:
    return 100 * (1 - wasted / total) if total else 100
