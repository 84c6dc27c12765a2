"""Where data lives. That follows from where it is computed."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

from pyhalide.autoschedule.gpu.machine import BANK_BYTES, SEGMENT
from pyhalide.autoschedule.gpu.stencils import Demand
from pyhalide.autoschedule.layouts import layout_with
from pyhalide.autoschedule.nodes import Node, Tile, extents_of
from pyhalide.autoschedule.survey import Box

_ALLOCATION_UNIT = 16  # bytes


class Memory(enum.Enum):
    GLOBAL = "at the root"
    SHARED = "in a block"
    LOCAL = "in a thread"
    REGISTERS = "in a thread, and only ever indexed by constants"


class Home(NamedTuple):
    """`layout` lists its dimensions from the innermost. It has so many `slots` along each.

    Its first cell is at `origin`, or in shared memory at the start of each block's `demand`.
    `alignment` is what the schedule must round its rows up to.
    """

    memory: Memory
    layout: tuple[int, ...]
    slots: Tile
    strides: tuple[int, ...]
    origin: tuple[int, ...] = ()
    demand: Demand | None = None
    alignment: int = 1

    def bytes(self, node: Node) -> int:
        sizes = (math.prod(self.slots) * type_.bytes for type_ in node.array.types)
        is_shared = self.memory is Memory.SHARED
        return sum(_rounded(size, _ALLOCATION_UNIT if is_shared else 1) for size in sizes)


def global_home(node: Node, box: Box, innermost: int, may_align: bool) -> Home:
    """Long rows start on a segment, so that a warp's stores fill whole ones."""
    slots, cells = list(extents_of(box)), SEGMENT // _narrowest(node)
    alignment = cells if may_align and slots[1:] and slots[innermost] > 2 * cells else 1
    if slots:
        slots[innermost] = _rounded(slots[innermost], alignment)
    home = inner_home(Memory.GLOBAL, tuple(slots), innermost)
    return home._replace(origin=tuple(low for low, _ in box), alignment=alignment)


def shared_home(demand: Demand, extents: Tile, innermost: int, pads: bool) -> Home:
    """If it `pads`, a row takes an odd number of banks, so that a column is in all of them."""
    slots = list(extents)
    if pads and math.prod(slots) > slots[innermost]:
        cells = max(BANK_BYTES // _narrowest(demand.node), 1)
        slots[innermost] = (_rounded(slots[innermost], cells) // cells | 1) * cells
    return inner_home(Memory.SHARED, tuple(slots), innermost)._replace(demand=demand)


def inner_home(memory: Memory, slots: Tile, innermost: int = 0) -> Home:
    layout = layout_with(len(slots), innermost)
    strides, stride = [0] * len(slots), 1
    for dimension in layout:
        strides[dimension], stride = stride, stride * slots[dimension]
    return Home(memory, layout, slots, tuple(strides))


def _narrowest(node: Node) -> int:
    return min(type_.bytes for type_ in node.array.types)


def _rounded(count: int, unit: int) -> int:
    return -(-count // unit) * unit
