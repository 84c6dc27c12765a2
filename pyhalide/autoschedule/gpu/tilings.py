"""The ways to cut a kernel's own stage into blocks, threads and each thread's serial tile."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyhalide.autoschedule.gpu.kernels import Kernel, Level
from pyhalide.autoschedule.gpu.machine import MOST_DIMENSIONS, WARP, Machine
from pyhalide.autoschedule.nodes import Tile, extents_of
from pyhalide.lower.gpu.grid import MOST_THREADS

MOST_SERIAL_POINTS = 32
_LONGEST_INNER_SERIAL = 8
_ODD_SIZES = (3, 5, 7)  # of serial tiles, where they divide the extent
_FEW = 4  # points along an axis, such as the channels of a pixel


class Tiling(NamedTuple):
    """`threads` and `serial` have a size for each of the stage's parallel axes, in their order.

    Stages in shared memory give each thread `inner_serial` points. They take as many rounds as they
    need, unless the block `grows` to have a thread for each of their points.
    """

    threads: Tile
    serial: Tile
    inner_serial: int = 1
    grows: bool = False

    @property
    def structure(self) -> tuple[bool, ...]:
        sizes = (*self.threads, *self.serial, self.inner_serial)
        return *(size > 1 for size in sizes), self.grows


class Tilings:
    """Those of one kernel. Some may prove to be beyond the hardware's limits."""

    def __init__(self, kernel: Kernel, machine: Machine, may_subtile: bool) -> None:
        extents = extents_of(kernel.root.domain)
        self._kernel, self._may_subtile = kernel, may_subtile
        self._extents = tuple(extents[axis] for axis in kernel.root.parallel)
        self._most = min(MOST_THREADS, WARP * machine.resident_warps)
        self._shares = any(member.placement.level is Level.BLOCK for member in kernel.members)

    def probes(self) -> list[Tiling]:
        """A few of different sorts, which stand for all while Funcs are being placed."""
        members = self._kernel.members
        long = [n for n, extent in enumerate(self._extents) if extent > _FEW]
        short = {n: extent for n, extent in enumerate(self._extents) if 1 < extent <= _FEW}
        rows = dict.fromkeys(long[1:2], 4)
        probes = [self._filled({}, 256), self._filled({}, 64)]
        if self._may_subtile:
            probes += self._filled(rows, 128), self._filled(dict([*short.items()][:1]), 256)
            if self._shares:  # else the margins would always take a second round, with few lanes
                probes.append(self._filled(rows, 256)._replace(inner_serial=4, grows=True))
            if any(member.stage.ordered for member in members):
                probes.append(self._filled(dict(zip(long, (2, 8), strict=False)), 128))
                probes.append(self._filled(dict.fromkeys(long[2:3], 4) | rows, 128))
        if any(member.is_atomic for member in members):
            probes.append(self._filled({}, 256, width=256))
        if self._shares and math.prod(probes[0].threads) < 2 * WARP:
            probes.append(probes[0]._replace(grows=True))
        if self._shares and any(member.stage.factoring for member in members):
            probes.append(self._filled({}, 1)._replace(grows=True))
        return list(dict.fromkeys(filter(self._is_allowed, probes)))

    def neighbours(self, tiling: Tiling) -> list[Tiling]:
        """One size takes a step up or down, or one goes up as another goes down."""
        sizes, rank = (*tiling.threads, *tiling.serial), len(tiling.threads)
        steps = [self._steps(n, size) for n, size in enumerate(sizes)]
        downs, ups = (
            [{}, *({n: s[side]} for n, s in enumerate(steps) if s[side])] for side in (0, 1)
        )
        found = []
        for down, up in itertools.product(downs, ups):
            new = tuple((down | up).get(n, size) for n, size in enumerate(sizes))
            found.append(self._trimmed(tiling._replace(threads=new[:rank], serial=new[rank:])))
        if self._shares:
            found.append(tiling._replace(grows=not tiling.grows))
            inner = (tiling.inner_serial // 2, tiling.inner_serial * 2)
            found += (tiling._replace(inner_serial=size) for size in inner if size)
        return [one for one in dict.fromkeys(found) if one != tiling and self._is_allowed(one)]

    def _steps(self, position: int, size: int) -> tuple[int, int]:
        """The next size down and the next up, or 0 for none."""
        is_serial, n = divmod(position, len(self._extents))
        sizes = list(self._sizes(self._extents[n], bool(is_serial)))
        below = max((one for one in sizes if one < size), default=0)
        return below, min((one for one in sizes if one > size), default=0)

    def _sizes(self, extent: int, is_serial: bool) -> Iterator[int]:
        yield from (min(1 << k, extent) for k in range(self._most.bit_length()))
        yield from (size for size in _ODD_SIZES if is_serial and extent % size == 0)

    def _filled(self, sizes: Mapping[int, int], total: int, width: int = WARP) -> Tiling:
        """About `total` threads: `width` along the first axis, and the others as they fit."""
        serial = tuple(min(sizes.get(n, 1), extent) for n, extent in enumerate(self._extents))
        counts = [-(-extent // size) for extent, size in zip(self._extents, serial, strict=True)]
        threads, total = [1] * len(counts), min(total, self._most)
        long = [n for n, count in enumerate(counts) if count > 1][:MOST_DIMENSIONS]
        for position, n in enumerate((*long, *long[:1])):
            room = total * threads[n] // math.prod(threads)
            threads[n] = min(1 << room.bit_length() - 1, counts[n], total if position else width)
        return Tiling(tuple(threads), serial)

    def _trimmed(self, tiling: Tiling) -> Tiling:
        sides = zip(tiling.threads, tiling.serial, self._extents, strict=True)
        return tiling._replace(threads=tuple(min(t, -(-extent // s)) for t, s, extent in sides))

    def _is_allowed(self, tiling: Tiling) -> bool:
        points = math.prod(tiling.serial)
        return (
            math.prod(tiling.threads) <= self._most
            and sum(count > 1 for count in tiling.threads) <= MOST_DIMENSIONS
            and points <= MOST_SERIAL_POINTS
            and tiling.inner_serial <= _LONGEST_INNER_SERIAL
            and (self._may_subtile or points == tiling.inner_serial == 1)
        )
