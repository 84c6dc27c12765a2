"""The loops that one tiling gives to each stage of a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyhalide.autoschedule.gpu.bounds import WHOLE, Bounds
from pyhalide.autoschedule.gpu.kernels import Kernel, Level, Member
from pyhalide.autoschedule.gpu.machine import MOST_DIMENSIONS
from pyhalide.autoschedule.gpu.tilings import Tiling
from pyhalide.autoschedule.gpu.walks import Loops
from pyhalide.autoschedule.nodes import Node, Stage, Tile, extents_of

# Beyond these, unrolled code takes long to compile and no longer fits the instruction cache.
MOST_INSTRUCTIONS, _MOST_COPIES = 1500, 128


class Shape(NamedTuple):
    """The threads of a block, each stage's loops, and the most that is stored of each Func."""

    group: tuple[int, ...]
    loops: dict[Stage, Loops]
    extents: dict[Node, Tile]


def shape_of(kernel: Kernel, tiling: Tiling, bounds: Bounds, most_bytes: int) -> Shape | None:
    """None if a Func might need over `most_bytes`, or if a serial tile is too much code."""
    root = kernel.root
    threads = [pair for pair in zip(root.parallel, tiling.threads, strict=True) if pair[1] > 1]
    serial = dict(zip(root.parallel, tiling.serial, strict=True))
    if not (own := _loops(root, extents_of(root.domain), threads, serial)):
        return None
    group = [count for _, count in threads] or [1]
    loops, stored = {root.stage: own}, {root.stage.node: extents_of(root.placement.region)}
    for member in kernel.members[1:]:
        stage, (level, *_, host, _) = member.stage, member.placement
        assert host is not None
        node = stage.node
        stored[node] = bounds.extents(host, _tile_of(host, loops[host], level), node)
        if math.prod(stored[node]) * node.cell_bytes > most_bytes:
            return None
        extents = stage.extents_for(stored[node])
        if level is Level.THREAD:
            pure = {n: extents[n] for n in stage.free if stage.axes[n].dimension is not None}
            own = _loops(member, extents, [], pure) or _loops(member, extents, [], {})
        else:
            own = _in_block(member, extents, tiling, None if tiling.grows else group)
        if not own:
            return None
        loops[stage] = own
    for dimension in range(MOST_DIMENSIONS):
        counts = [one.threads[dimension][1] for one in loops.values() if one.threads[dimension:]]
        group[dimension : dimension + 1] = [max(counts)] if counts else group[dimension:][:1]
    return Shape(tuple(group), loops, stored)


def _in_block(
    member: Member, extents: Tile, tiling: Tiling, group: Sequence[int] | None
) -> Loops | None:
    """A serial tile runs across rows, where it leaves a warp's addresses side by side."""
    long = [axis for axis in member.parallel if extents[axis] > 1]
    serial = {axis: min(tiling.inner_serial, extents[axis]) for axis in long[1:2]}
    counts = [-(-extents[axis] // serial.get(axis, 1)) for axis in long[:MOST_DIMENSIONS]]
    threads = zip(long, map(min, counts, group or counts), strict=False)
    return _loops(member, extents, list(threads), serial)


def _loops(
    member: Member, extents: Tile, threads: list[tuple[int, int]], serial: dict[int, int]
) -> Loops | None:
    """It also unrolls the innermost RVars, while they are constant and short."""
    stage = member.stage
    unrolled = [serial.get(axis, 1) for axis in range(len(stage.axes))]
    most = max(min(_MOST_COPIES, MOST_INSTRUCTIONS / member.body.size), 1)
    if math.prod(unrolled) > most:
        return None
    for axis in () if member.is_atomic else stage.ordered:
        if not stage.axes[axis].is_constant or math.prod(unrolled) * stage.extents[axis] > most:
            break
        unrolled[axis] = stage.extents[axis]
    rolled = (
        n
        for n, axis in enumerate(stage.axes)
        if unrolled[n] < extents[n] or (axis.dimension is None and not axis.is_constant)
    )
    return Loops(member.parallel, tuple(threads), tuple(unrolled), frozenset(rolled))


def _tile_of(host: Stage, loops: Loops, level: Level) -> Tile:
    """What a block of it covers, or one unrolled tile."""
    is_block = level is Level.BLOCK
    sizes = enumerate(loops.round() if is_block else loops.unrolled)
    return tuple(
        [WHOLE if n not in loops.parallel and (is_block or s > 1) else s for n, s in sizes]
    )
