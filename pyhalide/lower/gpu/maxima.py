"""The most that a size can be anywhere in a kernel, which the host must know before the launch."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.ranges import at_most, upper_bound
from pyhalide.analysis.simplify import make, replace
from pyhalide.ir import INDEX, INT32, INT64, Expr, LoopKind, Stmt, Var

Ranges = Sequence[tuple[Var, Interval]]  # of the counters around a statement, outermost first

_SMALL = 1 << 10  # a constant bound up to this is worth more than an exact one at run time


class Maxima:
    """Bounds by interval arithmetic, or else by `searches` that the host runs first.

    A tile of a resized image has floor(s * (x + 15)) - floor(s * x) + 1 columns. Intervals bound
    the two ends apart, and would make room for the whole image in each block.
    """

    def __init__(self) -> None:
        self.searches: list[Stmt] = []
        self._found: dict[tuple[Expr, Ranges], Var] = {}

    def of(self, size: Expr, ranges: Ranges) -> Expr:
        if not _defeats_intervals(size, {var for var, _ in ranges}):
            return _by_intervals(size, ranges)
        match size:  # each side of a box has its own search, since few counters move it
            case ir.Sum((term,), (factor,), 0) if factor > 0:
                return index.multiply(factor, self.of(term, ranges))
            case ir.Mul(a, b) if at_most(0, a) or at_most(0, b):
                return index.multiply(*(index.maximum(self.of(x, ranges), 0) for x in (a, b)))
        size = IndexBounds({}).of(size).high  # the host has none of the kernel's data
        loops = _loops_that_move(size, ranges)
        if (size, loops) not in self._found:
            most = Var("most", INDEX, 0, min(max(upper_bound(size), 0), INDEX.max))
            self._found[size, loops] = most
            self.searches.append(_search(most, size, loops))
        return self._found[size, loops]


def _defeats_intervals(size: Expr, counters: set[Var]) -> bool:
    """Whether a counter goes through another type, or into two terms that may cancel."""
    if size.type is not INDEX or counters.isdisjoint(size.vars) or upper_bound(size) <= _SMALL:
        return False
    pairs = combinations(size.terms if isinstance(size, ir.Sum) else (), 2)
    return (
        isinstance(size, ir.Cast)
        or any(a.vars & b.vars & counters for a, b in pairs)
        or any(_defeats_intervals(child, counters) for child in size.children)
    )


def _by_intervals(size: Expr, ranges: Ranges) -> Expr:
    bound = IndexBounds({}).of(size).high
    for var, interval in reversed(ranges):
        bound = IndexBounds({var: interval}).of(bound).high
    limit = upper_bound(size)
    return index.minimum(bound, limit) if limit < INT32.max else bound


def _loops_that_move(size: Expr, ranges: Ranges) -> Ranges:
    loops, used = [], size.vars
    for var, interval in reversed(ranges):
        if var in used:
            span = IndexBounds({}).around(interval)
            loops.append((var, span))
            used |= span.low.vars | span.high.vars
    return tuple(reversed(loops))


def _search(most: Var, size: Expr, loops: Ranges) -> Stmt:
    """Binds `most` to the largest `size`, or to 0."""
    # The kernel's counters may promise ranges that hold only under its guards.
    counters = {var: Var(var.name, INDEX, INT32.min, INT32.max) for var, _ in loops}
    cell = ir.Memory("most", INT64)
    so_far = ir.Load(cell, index.ZERO)
    body: Stmt = ir.Store(cell, index.ZERO, ir.Max(so_far, ir.Cast(INT64, replace(size, counters))))
    for var, interval in reversed(loops):
        start, extent = (replace(x, counters) for x in (interval.low, interval.extent))
        body = make(ir.For(counters[var], start, extent, LoopKind.SERIAL, body))
    return ir.block(
        ir.Allocate(cell, index.ONE),
        ir.Store(cell, index.ZERO, ir.const(INT64, 0)),
        body,
        ir.LetStmt(most, ir.Cast(INDEX, so_far)),
        ir.Free(cell),
    )
