"""Where data lives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyhalide.autoschedule.cpu.machine import CACHE_LINE, L1_BYTES, L1_SETS, Machine
from pyhalide.autoschedule.layouts import layout_with
from pyhalide.autoschedule.nodes import Node, Tile

_LONGEST_PITCH = 8


class Rows(NamedTuple):
    """The part of a Home that says which cache lines a tile touches."""

    layout: tuple[int, ...]
    width: int
    sets: tuple[int, ...]


class Home(NamedTuple):
    """A Func's storage, as those who read and write it see it.

    `layout` lists its dimensions from the innermost, whose extent is `width`. `size` is the base-2
    logarithm of the bytes that are alive along with it. `sets` says among how many of the first
    cache's sets the steps along each dimension fall, and `is_aligned` that each row starts a cache
    line. `pitch` is the width, if that is small and the compiler knows it, and `is_fixed` says that
    it knows all the strides. If it could even be in registers, it has that many `cells`.
    """

    layout: tuple[int, ...]
    width: int
    size: int
    sets: tuple[int, ...]
    is_aligned: bool
    pitch: int = 0
    is_fixed: bool = False
    cells: int = 0

    @property
    def rows(self) -> Rows:
        return Rows(self.layout, self.width, self.sets)


def buffer_home(node: Node) -> Home | None:
    """That of an input or an output. The engines compile a variant for a short second stride."""
    if node.layout is None:
        return None
    width = node.extents[node.layout[0]] if node.layout else 1
    pitch = node.strides[node.layout[1]] if node.layout[1:] else 0
    pitch *= pitch <= _LONGEST_PITCH
    return Home(node.layout, width, _size(2 * node.bytes), *_in_cache(node, node.strides), pitch)


def allocated_home(
    node: Node, extents: Tile, innermost: int, live_bytes: int, is_fixed: bool, machine: Machine
) -> Home:
    layout = layout_with(len(extents), innermost)
    width, strides, stride = extents[innermost] if layout else 1, [0] * len(layout), 1
    step = row_alignment(node, width, machine)
    for dimension in layout:
        strides[dimension] = stride
        stride *= -(-width // step) * step if dimension == innermost else extents[dimension]
    is_known = (
        is_fixed or width == 1 or (innermost in node.constant and width == node.extents[innermost])
    )
    pitch = width if is_known and width <= _LONGEST_PITCH else 0
    return Home(layout, width, _size(live_bytes), *_in_cache(node, strides), pitch, is_fixed)


def row_alignment(node: Node, width: int, machine: Machine) -> int:
    """In cells. Rows that start on a vector's boundary are stored to within cache lines."""
    lanes = machine.register_bytes // min(type_.bytes for type_ in node.array.types)
    return lanes if node.region[1:] and width > lanes and not node.is_extern else 1


def _size(live_bytes: float) -> int:
    return round(math.log2(max(live_bytes, L1_BYTES / 4)))


def _in_cache(node: Node, strides: Sequence[int]) -> tuple[tuple[int, ...], bool]:
    period, size = L1_SETS * CACHE_LINE, node.array.types[0].bytes
    sets = [min(period // math.gcd(size * step or 1, period), L1_SETS) for step in strides]
    return tuple(sets), all(size * step % CACHE_LINE == 0 for step in strides if step > 1)
