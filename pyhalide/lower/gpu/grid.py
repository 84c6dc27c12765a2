"""The blocks and threads of one kernel, which are as many as its longest loops need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.ranges import upper_bound
from pyhalide.ir import INDEX, INT32, Expr, For, Has, LoopKind, Stmt, Var
from pyhalide.lower.gpu.maxima import Maxima, Ranges

MOST_THREADS = 1024


class Axes(NamedTuple):
    """Blocks or threads: the Var and the count in each dimension, x first."""

    ids: tuple[Var, ...]
    counts: tuple[Expr, ...]

    def number(self, ids: Sequence[Var]) -> tuple[Expr, Expr]:
        """Numbers them from 0 by some of the `ids`, and says how many numbers there are."""
        number, total = index.ZERO, index.ONE
        for var, count in zip(*self, strict=True):
            if var in ids:
                number = index.add(number, index.multiply(var, total))
                total = index.multiply(total, index.maximum(count, 0))
        return number, total


class Grid:
    """The innermost loop of each sort runs along x, the one around it along y, and so on."""

    def __init__(self, outermost: For) -> None:
        self.maxima = Maxima()
        self._extents: dict[tuple[bool, int], list[Expr]] = {}
        self._dimensions: dict[Var, int] = {}
        self._survey(outermost, ())
        self.blocks = _axes("block", self._counts(is_block=True))
        counts = [index.maximum(count, 1) for count in self._counts(is_block=False)]
        # A size that never changes lets the device's compiler do better.
        limits = [upper_bound(count) for count in counts]
        is_bounded = prod(limits) <= MOST_THREADS
        self.threads = _axes("thread", [*map(index.constant, limits)] if is_bounded else counts)
        self.id_of: Mapping[Var, Var] = {
            loop.var: self._axes_of(loop).ids[self._dimensions[loop.var]]
            for loop in ir.find(outermost, For, Has.GPU_LOOP)
            if loop.kind.is_on_gpu
        }

    @property
    def ranges(self) -> Ranges:
        pairs = (*zip(*self.blocks, strict=True), *zip(*self.threads, strict=True))
        return [(var, Interval.starting(index.ZERO, count)) for var, count in pairs]

    def count_of(self, id_: Var) -> Expr:
        axes = self.blocks if id_ in self.blocks.ids else self.threads
        return axes.counts[axes.ids.index(id_)]

    def _axes_of(self, loop: For) -> Axes:
        return self.blocks if loop.kind is LoopKind.GPU_BLOCK else self.threads

    def _survey(self, stmt: Stmt, ranges: Ranges) -> tuple[int, int]:
        """How deep the thread loops in a statement go, and the block loops."""
        if not stmt.has & Has.GPU_LOOP:
            return 0, 0
        if not isinstance(stmt, For):
            inner = [self._survey(x, ranges) for x in stmt.children if isinstance(x, Stmt)]
            return max(one[0] for one in inner), max(one[1] for one in inner)
        own = stmt.var, Interval.starting(stmt.min, stmt.extent)
        depths = list(self._survey(stmt.body, (*ranges, own)))
        if stmt.kind.is_on_gpu:
            is_block = stmt.kind is LoopKind.GPU_BLOCK
            dimension = self._dimensions[stmt.var] = depths[is_block]
            longest = self.maxima.of(stmt.extent, ranges)
            self._extents.setdefault((is_block, dimension), []).append(longest)
            depths[is_block] += 1
        return depths[0], depths[1]

    def _counts(self, is_block: bool) -> list[Expr]:
        keys = sorted(key for key in self._extents if key[0] == is_block)
        return [index.maximum(*self._extents[key]) for key in keys]


def _axes(name: str, counts: Sequence[Expr]) -> Axes:
    ids = (
        Var(f"{name}.{axis}", INDEX, 0, max(min(upper_bound(count), INT32.max) - 1, 0))
        for axis, count in zip("xyz", counts, strict=False)
    )
    return Axes(tuple(ids), tuple(counts))
