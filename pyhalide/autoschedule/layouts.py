"""The orders in which a Func's dimensions may be stored, on any device."""

from __future__ import annotations

from collections.abc import Iterable

from pyhalide.autoschedule.nodes import Node

LARGEST_ALLOCATION = (1 << 31) - 1  # bytes


def layout_with(rank: int, innermost: int) -> tuple[int, ...]:
    """The dimensions, from the innermost."""
    return tuple(sorted(range(rank), key=lambda dimension: dimension != innermost))


def innermost_dimensions(
    node: Node, read_along: Iterable[int], lanes: int, least_width: int
) -> list[int]:
    """Those that lanes may well run along, as it is computed, or as it is `read_along`."""
    if node.layout is not None or not node.region or node.is_extern:
        return [0]
    if any(stage.node.is_extern for stage, _ in node.readers):  # which may count on a stride of 1
        return [0]
    wanted = [0, *read_along]
    for stage in node.stages:
        for source, edge in stage.reads.items():
            if source is not node and source.region:
                axes = [axis for axis, _ in edge.reaches[(source.layout or (0,))[0]].slopes]
                wanted += (d for axis in axes if (d := stage.axes[axis].dimension) is not None)
    if 0 in node.rigid or node.extents[0] < lanes:
        loose = (d for d in range(1, len(node.region)) if d not in node.rigid)
        wanted += [d for d in loose if node.extents[d] >= lanes][:1]
    return [d for d in dict.fromkeys(wanted) if d == 0 or node.extents[d] >= least_width]
