"""The tiles of a stage in which it is worth trying to compute one of its producers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.nests import Tiling, is_small
from pyhalide.autoschedule.nodes import Node, Stage, Tile
from pyhalide.autoschedule.sites import Sites

_WIDTHS = (1, 4, 16, 64)  # in vectors
_HEIGHTS = (2, 8, 32, 128)
_STRIPS = (16, 32, 64, 128)
_REGISTER_WIDTHS, _REGISTER_HEIGHTS = (1, 2, 4), (1, 2, 3, 4, 6, 7, 8, 12, 14, 16)
_LEAST_SLIDING_WIDTH = 16  # vectors
_CHANNELS = 4
_MOST_PADDING = 8 / 7
_MOST_LEVELS = 4


class Level(NamedTuple):
    """A Func is computed in each `tile` of a `tiling`, and if it slides, kept over a `strip`."""

    tiling: Tiling
    tile: Tile
    strip: Tile | None = None


class Host(NamedTuple):
    """A stage, with its free axes from the innermost, over some `extents`."""

    stage: Stage
    order: tuple[int, ...]
    extents: Tile


class Tiler:
    def __init__(self, sites: Sites, machine: Machine, may_subtile: bool) -> None:
        self._sites, self._machine = sites, machine
        self._most_levels = _MOST_LEVELS if may_subtile else 1
        self._shapes = cache(self._find_shapes)
        self.levels = cache(self._find_levels)

    def _find_levels(
        self, host: Host, tiling: Tiling, least: Tile | None, node: Node
    ) -> list[Level]:
        """Those that there are, and new ones between them. None is smaller than `least`."""
        tiles = tiling.tiles
        usable = tiles[: tiles.index(least) + 1] if least else tiles
        found = [Level(tiling, tile) for tile in usable if tile != host.extents]
        gaps = range(len(usable) + (least is None)) if len(tiles) < self._most_levels else ()
        for gap in gaps:
            outer = tiles[gap - 1] if gap else host.extents
            inner = tiles[gap] if gap < len(tiles) else (1,) * len(outer)
            if inner in tiling.sliding:
                continue
            shapes = (
                tuple(map(min, map(max, one, inner), outer)) for one in self._shapes(host, node)
            )
            found += (
                Level(_inserted(tiling, gap, tile), tile)
                for tile in dict.fromkeys(shapes)
                if tile != outer and tile not in tiles and _nests(host, outer, tile, inner)
            )
        return [*found, *(slide for level in found for slide in self._slides(host, level))]

    def _slides(self, host: Host, level: Level) -> Iterator[Level]:
        """A row at a time, along each axis but that of the vectors."""
        (tiles, sliding), tile, _ = level
        first, *others = [axis for axis in host.order if host.extents[axis] > 1] or [0]
        if not others or tile[first] < min(host.extents[first], self._least_sliding_width):
            return
        gap = tiles.index(tile)
        outer = tiles[gap - 1] if gap else host.extents
        is_open = tile not in sliding and len(tiles) < self._most_levels
        locked = Tiling(tiles, sliding | {tile})
        for axis in (axis for axis in others if tile[axis] <= 2 and tile[axis] < outer[axis]):
            for size in (*(size for size in _STRIPS if size < outer[axis]), outer[axis]):
                strip = _resized(tile, axis, size)
                if gap and strip == outer:
                    yield Level(locked, tile, strip)
                elif is_open and _nests(host, outer, strip, tile):
                    yield Level(_inserted(locked, gap, strip), tile, strip)

    @property
    def _least_sliding_width(self) -> int:
        return _LEAST_SLIDING_WIDTH * self._machine.lanes

    def _find_shapes(self, host: Host, node: Node) -> list[Tile]:
        """Each has a width, a height along one other axis, and 1 or everything along the rest."""
        stage, extents, lanes = host.stage, host.extents, self._machine.lanes
        axes = [axis for axis in host.order if extents[axis] > 1]
        point = tuple(extent if n in stage.ordered else 1 for n, extent in enumerate(extents))
        shared = [axis for axis in axes if self._reuse(host, point, axis, node) > 1.1]
        short = [axis for axis in axes if extents[axis] <= _CHANNELS]
        first = next((axis for axis in axes if axis not in short), None)
        if first is None:
            return self._with_reductions(host, [point, extents], node)
        # A producer that is the same all along an axis is computed outside its loop.
        spanned = [a for a in shared if self._reuse(host, point, a, node) >= extents[a] / 2]
        inner = axes[: axes.index(first)]
        rests = dict.fromkeys((tuple(inner), (*inner, *spanned), (*inner, *short, *spanned)))
        others = [axis for axis in axes if axis != first and axis not in inner]

        shapes = []
        for rest in rests:
            base = tuple(extents[n] if n in rest else size for n, size in enumerate(point))
            for width in (*(count * lanes for count in _WIDTHS), extents[first]):
                row = _resized(base, first, min(width, extents[first]))
                shapes.append(row)
                for n, axis in enumerate(others):
                    has_use = axis in shared or node.is_reduction
                    heights = (*_HEIGHTS, extents[axis]) if has_use else ()
                    for height in (*heights, *[lanes] * (n == 0)):
                        shapes.append(_resized(row, axis, min(height, extents[axis])))
        for n, axis in enumerate(others[1:], 1):  # whole planes
            plane = tuple(
                extents[a] if a in (first, *inner, *others[:n]) else size
                for a, size in enumerate(point)
            )
            shapes += (_resized(plane, axis, min(height, extents[axis])) for height in (1, 8, 32))
        if node.is_reduction:
            shapes += self._register_tiles(host, point, axes)
        fitting = [shape for shape in dict.fromkeys(shapes) if self._fits(host, shape)]
        return self._with_reductions(host, fitting, node)

    def _register_tiles(self, host: Host, point: Tile, axes: list[int]) -> Iterator[Tile]:
        """A few vectors along one of the inner axes, times a few steps along another."""
        machine, extents = self._machine, host.extents
        for wide in axes[:3]:
            for tall in (axis for axis in axes[:3] if axis != wide):
                for count in _REGISTER_WIDTHS:
                    row = _resized(point, wide, min(count * machine.lanes, extents[wide]))
                    for height in _REGISTER_HEIGHTS:
                        is_full = machine.registers / 4 <= count * height <= machine.registers * 0.8
                        if is_full and height <= extents[tall]:
                            yield _resized(row, tall, height)

    def _with_reductions(self, host: Host, shapes: list[Tile], node: Node) -> list[Tile]:
        """Also each of them inside the outer RVars, if that makes less of `node` needed at once."""
        found, ordered = list(shapes), host.stage.ordered
        needed = self._points(host, host.extents, node)
        for cut in reversed(range(len(ordered))):
            inside = [
                tuple(1 if n in ordered[cut:] else size for n, size in enumerate(tile))
                for tile in (host.extents, *shapes)
            ]
            if (fewer := self._points(host, inside[0], node)) < needed * 0.75:
                found, needed = [*found, *inside], fewer
        return found

    def _points(self, host: Host, tile: Tile, node: Node) -> int:
        return math.prod(self._sites[host.stage, tile].extents(node))

    def _reuse(self, host: Host, point: Tile, axis: int, node: Node) -> float:
        """How many times less of `node` a whole line along `axis` needs than its points each do."""
        extent = host.extents[axis]
        line = self._points(host, _resized(point, axis, extent), node)
        return extent * self._points(host, point, node) / line

    def _fits(self, host: Host, tile: Tile) -> bool:
        if not is_small(host.stage, host.extents, tile, self._machine):
            return True
        pairs = zip(host.extents, tile, strict=True)
        return all(-(-extent // size) * size <= extent * _MOST_PADDING for extent, size in pairs)


def _resized(tile: Tile, axis: int, size: int) -> Tile:
    return (*tile[:axis], size, *tile[axis + 1 :])


def _inserted(tiling: Tiling, gap: int, tile: Tile) -> Tiling:
    return tiling._replace(tiles=(*tiling.tiles[:gap], tile, *tiling.tiles[gap:]))


def _nests(host: Host, outer: Tile, tile: Tile, inner: Tile) -> bool:
    """Whether only the outermost split of each axis has a tail."""
    sizes = zip(host.extents, outer, tile, inner, strict=True)
    return all(
        (a == whole or a % b == 0) and (b == whole or b % c == 0) for whole, a, b, c in sizes
    )
