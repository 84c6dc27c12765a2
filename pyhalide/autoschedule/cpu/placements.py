"""How much of a Func is computed and stored at a level, and how that storage may be laid out."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pyhalide.autoschedule import layouts
from pyhalide.autoschedule.cpu.homes import Home, allocated_home
from pyhalide.autoschedule.cpu.laps import Lap, lap_of
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.nests import Nest, Placement, is_small, tiles_in
from pyhalide.autoschedule.cpu.tilings import Level
from pyhalide.autoschedule.nodes import Node
from pyhalide.autoschedule.sites import Sites

_MOST_RECOMPUTATION = 8
_LARGEST_ON_THE_STACK, _LARGEST_IN_REGISTERS = 16 << 10, 2 << 10
_LEAST_WIDTH = 4


def at_root(node: Node) -> Placement:
    if node.layout is not None:
        return Placement(None, None, node.extents, 1, Lap(node.extents))
    return Placement(None, None, node.extents, 1, Lap(node.extents), node.bytes, 1)


def inside(
    node: Node, host: Nest, level: Level, sites: Sites, machine: Machine
) -> Placement | None:
    """None if it would be no smaller than at the root, or if the window would not slide."""
    stage, site = host.stage, sites[host.stage, level.tile]
    extents = site.extents(node)
    count = host.placement.times * tiles_in(stage, host.extents, level.tile, machine)
    size = math.prod(extents) * node.cell_bytes
    lap = lap_of(stage, host.kernel.order, host.extents, level.tiling.tiles, level.tile, count)
    lap = lap._replace(extents=sites[stage, lap.extents].extents(node))
    if level.strip is None:
        if size >= node.bytes:
            return None
        is_on_stack = size <= _LARGEST_ON_THE_STACK and _is_constant(node, host, level, machine)
        return Placement(site, site, extents, count, lap, size, 0 if is_on_stack else count)
    store = sites[stage, level.strip]
    whole = store.extents(node)
    moving = [d for d, extent in enumerate(extents) if whole[d] != extent]
    if len(moving) != 1 or moving[0] in node.rigid:
        return None
    (d,), steps = moving, math.prod(level.strip) / math.prod(level.tile)
    step = max(round((whole[d] - extents[d]) / (steps - 1)), 1)
    if step >= extents[d]:
        return None
    strips = count / steps
    fold = min(1 << (extents[d] - 1).bit_length(), whole[d])
    fresh = (*extents[:d], step, *extents[d + 1 :])
    size = size // extents[d] * fold
    return Placement(site, store, fresh, strips * whole[d] / step, lap, size, strips)


def is_wasteful(node: Node, placement: Placement) -> bool:
    computed = placement.times * math.prod(placement.extents)
    return computed > _MOST_RECOMPUTATION * math.prod(node.extents)


def _is_constant(node: Node, host: Nest, level: Level, machine: Machine) -> bool:
    """Whether lowering can be expected to find a constant bound on the size of the region."""
    return is_small(host.stage, host.extents, level.tile, machine) and not any(
        stage.axes[axis].dimension is None
        and not stage.axes[axis].is_constant
        and (stage is not host.stage or level.tile[axis] > 1)
        for stage, edge in node.readers
        for axis in edge.axes
    )


def innermost_dimensions(node: Node, readers: Iterable[Nest], machine: Machine) -> list[int]:
    """Those along which it, or something that reads it, may want vectors."""
    read_along: list[int] = []
    for nest in readers:
        axes = [axis for axis in nest.kernel.order if nest.extents[axis] >= _LEAST_WIDTH]
        read_along += nest.kernel.body.reads[node].dimensions_along(axes[0]) if axes else []
    return layouts.innermost_dimensions(node, read_along, machine.lanes, _LEAST_WIDTH)


def home_for(
    node: Node, placement: Placement, innermost: int, neighbours: int, machine: Machine
) -> Home:
    """`neighbours` is the bytes of what is already stored at the same site."""
    site, extents = placement.store, placement.extents
    live = placement.bytes + neighbours if site else 2 * placement.bytes
    if not site or placement.allocations or placement.bytes > _LARGEST_IN_REGISTERS:
        return allocated_home(node, extents, innermost, live, not placement.allocations, machine)
    # With a margin, it is read at offsets that cut across registers.
    cells = math.prod(extents)
    fits_registers = math.prod(site.tile) % cells == 0 and site.is_exact(node)
    fits_registers &= node.is_reduction or cells <= machine.lanes
    home = allocated_home(node, extents, innermost, placement.bytes, True, machine)
    return home._replace(cells=cells * fits_registers)
