"""From a stage's splits, fuses and tails to its loops, and the point that each iteration visits."""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.ranges import at_most, upper_bound, value_range
from pyhalide.analysis.simplify import replace
from pyhalide.errors import ScheduleError
from pyhalide.graph import OUTERMOST, Axis, Fuse, Rename, Split, Tail
from pyhalide.graph.directives.lineage import descendants
from pyhalide.graph.directives.tails import SHIFTS
from pyhalide.ir import INDEX, Expr, Has, LoopKind, Var
from pyhalide.lower.cases import given, interval_given
from pyhalide.lower.inlining import Body
from pyhalide.lower.interface import Interface
from pyhalide.lower.limits import MOST_COPIES

LONGEST_WARM_UP = 1 << 12
_LONGEST_LOOP = 1 << 62


class Spare(enum.Enum):
    """How a stage avoids acting on an iteration that falls outside its domain."""

    GUARD = "skips it"
    MASK = "runs it without loads or stores"
    MASK_LOADS = "runs it without loads"
    MASK_STORES = "runs it without stores"
    BLEND = "stores back what was there"


_SPARES = {
    Tail.GUARD_WITH_IF: Spare.GUARD,
    Tail.PREDICATE: Spare.MASK,
    Tail.PREDICATE_LOADS: Spare.MASK_LOADS,
    Tail.PREDICATE_STORES: Spare.MASK_STORES,
    Tail.ROUND_UP_AND_BLEND: Spare.BLEND,
    Tail.SHIFT_INWARDS_AND_BLEND: Spare.BLEND,
}


class Position(NamedTuple):
    """A position along an axis, and the same held back to where loads and stores take effect."""

    visited: Expr
    loaded: Expr
    stored: Expr

    def at_most(self, last: Expr, spare: Spare) -> Position:
        holds_loads = spare in (Spare.GUARD, Spare.MASK, Spare.MASK_LOADS)
        holds_stores = spare in (Spare.GUARD, Spare.MASK, Spare.MASK_STORES)
        return Position(
            self.visited,
            index.minimum(self.loaded, last) if holds_loads else self.loaded,
            index.minimum(self.stored, last) if holds_stores else self.stored,
        )


@dataclass
class Counter:
    """One loop. With one iteration it needs no Var. `guards` are tested just inside it."""

    var: Var | None
    start: Expr
    extent: Expr
    is_independent: bool
    guards: list[Expr] = field(default_factory=list)

    @property
    def interval(self) -> Interval:
        return Interval.starting(self.start, self.extent)


class Share(NamedTuple):
    """A loop that several stages run in, and its counter's value at one stage's first iteration."""

    counter: Counter
    first: Expr


def counter_var(name: str, start: Expr, extent: Expr, may_slide: bool) -> Var | None:
    """Where a window may slide, a counter can be asked about iterations just outside its range."""
    if extent is index.ONE:
        return None
    low, high = value_range(start)
    high = min(high + max(value_range(extent)[1] - 1, 0), _LONGEST_LOOP)
    return Var(name, INDEX, low - may_slide * (LONGEST_WARM_UP + 1), high + may_slide)


class Iteration:
    """The loops, outermost first, that walk one stage over `domain`.

    A window may slide along the `sliding` axes. With `serial`, no loop needs a constant extent.
    The outermost loops may be `shares`, and then `entry` guards the stage's own loops inside them.
    """

    def __init__(
        self,
        body: Body,
        domain: Mapping[Var, Interval],
        interface: Interface,
        sliding: Container[Axis] = (),
        serial: bool = False,
        shares: Sequence[Share] = (),
    ) -> None:
        self._body, self._interface, self._serial = body, interface, serial
        self.domain = domain = {v: interval_given(body.condition, s) for v, s in domain.items()}
        self._schedule = schedule = body.stage.schedule
        self._starts = {axis: domain[var].low for axis, var in body.axes.items()}
        self._extents = {axis: domain[var].extent for axis, var in body.axes.items()}
        self._extents[OUTERMOST] = index.ONE
        self._leading = set(self._extents)  # axes whose overshoot lands on no point of the domain
        self._overshooting: set[Axis] = set()  # axes that a tail visits outside their extent
        self._positions: dict[Axis, Position] = {}
        self._boxes: dict[tuple[int, bool], dict[Var, Interval]] = {}
        self.conditions: dict[Spare, list[Expr]] = {spare: [] for spare in Spare}
        self.entry: list[Expr] = []

        for step in schedule.steps:
            self._measure(step)
        if any(map(self._reaches_back, schedule.steps)):
            self._leading.clear()
        shared = dict(zip((loop.axis for loop in reversed(schedule.loops)), shares, strict=False))
        self._counters = {
            loop.axis: self._joined(loop.axis, shared[loop.axis])
            if loop.axis in shared
            else self._counter(loop, loop.axis in sliding)
            for loop in schedule.loops
        }
        self.counters = list(self._counters.values())[::-1]
        for step in reversed(schedule.steps):
            self._locate(step)
        for loop in self._overlapping_loops() if self.conditions[Spare.BLEND] else ():
            self._counters[loop.axis].is_independent = False
        self._points = {
            var: _each(
                lambda at, axis=axis: index.add(self._starts[axis], at), self._positions[axis]
            )
            for axis, var in body.axes.items()
        }
        self.point = {var: position.visited for var, position in self._points.items()}

        wheres = (
            replace(c, self.point) for c in index.conjuncts(body.predicate) if not c.has & Has.READ
        )
        for guard in (*self.conditions[Spare.GUARD], *wheres):
            involved = (n for n, counter in enumerate(self.counters) if counter.var in guard.vars)
            level = max(involved, default=0)
            (self.entry if level < len(shares) else self.counters[level].guards).append(guard)

    def interval_of(self, axis: Axis) -> Interval:
        """The range of a whole Var, or from 0 that of a part of one."""
        return Interval.starting(self._starts.get(axis, index.ZERO), self._extents[axis])

    def box(self, fixed: int, *, stores: bool = False) -> dict[Var, Interval]:
        """Where the Vars load, or store, while the `fixed` outermost loops stand still."""
        if (fixed, stores) not in self._boxes:
            bounds = IndexBounds({c.var: c.interval for c in self.counters[fixed:] if c.var})
            standing = {counter.var for counter in self.counters[:fixed]}
            box = self._boxes[fixed, stores] = {}
            for axis, var in self._body.axes.items():
                at = self._points[var]
                if axis not in self._overshooting and standing.isdisjoint(at.visited.vars):
                    box[var] = self.domain[var]
                else:
                    last = at.stored if stores else at.loaded
                    (low, furthest), high = bounds.of(at.visited), bounds.of(last).high
                    # Holding a fused counter back can move one of its halves forwards.
                    is_fused = any(isinstance(step, Fuse) for step in self._schedule.steps)
                    box[var] = Interval(low, index.minimum(high, furthest) if is_fused else high)
        return self._boxes[fixed, stores]

    def useful_box(self, fixed: int) -> dict[Var, Interval]:
        """Where they both load and store. What is loaded anywhere else may be garbage."""
        loads, stores = self.box(fixed), self.box(fixed, stores=True)
        return {var: side.intersection(stores[var]) for var, side in loads.items()}

    def tight_box(self, fixed: int, *, stores: bool = False) -> dict[Var, Interval]:
        """A `box` that is empty if the domain is, but for what tails can spill."""
        box, spills = dict(self.box(fixed, stores=stores)), self._spills()
        for axis, var in self._body.axes.items():
            reach = Interval(*map(index.add, self.domain[var], spills[axis]))
            box[var] = box[var].intersection(reach)
        return box

    def _spills(self) -> dict[Axis, Interval]:
        """How far tails can go before and past each axis. If anything runs, no axis is empty."""
        nothing = Interval.point(index.ZERO)
        spills = dict.fromkeys(self._counters, nothing)
        for step in reversed(self._schedule.steps):
            match step:
                case Rename(old, new):
                    spills[old] = spills[new]
                case Fuse(inner, outer, fused):
                    spills[inner], spills[outer] = nothing, spills[fused]
                case Split(old, outer, inner, _, tail):
                    factor = index.maximum(self._extents[inner], 1)
                    past = Interval(index.ZERO, index.add(factor, -1))
                    own = past.mirrored() if tail in SHIFTS else past
                    tiles = (index.multiply(end, factor) for end in spills[outer])
                    spills[old] = Interval(*map(index.add, own, tiles, spills[inner]))
        return spills

    def _measure(self, step: graph.Step) -> None:
        extents = self._extents
        match step:
            case Rename(old, new):
                extents[new], source, heir = extents[old], old, new
                self._starts[new] = self._starts.get(old, index.ZERO)
            case Fuse(inner, outer, fused):
                extents[fused] = index.multiply(
                    *(index.maximum(extents[a], 0) for a in (inner, outer))
                )
                source, heir = outer, fused
            case Split(old, outer, inner, factor, tail):
                extents[inner] = given(self._body.condition, self._interface.index(factor))
                extents[outer] = index.divide_up(extents[old], index.maximum(extents[inner], 1))
                source, heir = (inner if tail in SHIFTS else old), outer
        if source in self._leading:
            self._leading.add(heir)

    def _reaches_back(self, step: graph.Step) -> bool:
        """Whether it can shift out of its own tile, so that a spare tile lands on real points."""
        if not isinstance(step, Split) or step.tail not in SHIFTS or step.old in self._leading:
            return False
        return not at_most(self._extents[step.inner], self._extents[step.old])

    def _counter(self, loop: graph.Loop, may_slide: bool) -> Counter:
        extent = wanted = self._extents[loop.axis]
        is_copied = loop.kind in (LoopKind.VECTORIZED, LoopKind.UNROLLED) and not self._serial
        if is_copied:
            extent = index.constant(self._constant_extent(loop))
        # A loop over a whole Var counts in its coordinates, which is easier to read.
        start = index.ZERO if is_copied else self._starts.get(loop.axis, index.ZERO)
        var = counter_var(f"{self._body.func.name}.{loop.axis.name}", start, extent, may_slide)
        offset = index.subtract(var or start, start)
        self._positions[loop.axis] = Position(offset, offset, offset)
        if extent is not wanted:
            self._limit(loop.axis, wanted, Spare.GUARD)
        return Counter(var, start, extent, not loop.is_ordered)

    def _joined(self, axis: Axis, share: Share) -> Counter:
        counter, extent = share.counter, self._extents[axis]
        offset = index.subtract(counter.var or counter.start, share.first)
        if not at_most(index.add(counter.start, counter.extent), index.add(share.first, extent)):
            self.entry.append(index.less(offset, extent))
            offset = index.minimum(offset, index.add(extent, -1))
        if not at_most(share.first, counter.start):
            self.entry.append(index.less_equal(share.first, counter.var or counter.start))
            offset = index.maximum(offset, 0)
        self._positions[axis] = Position(offset, offset, offset)
        return counter

    def _constant_extent(self, loop: graph.Loop) -> int:
        most = upper_bound(self._extents[loop.axis])
        if most <= MOST_COPIES:
            return max(most, 0)
        verb = "vectorize" if loop.kind is LoopKind.VECTORIZED else "unroll"
        name = self._body.func.name
        raise ScheduleError(
            loop.explain(
                f"Can only {verb} for loops over a constant extent, of at most {MOST_COPIES}, but "
                f"the loop over {loop.axis} of {name} may be longer.",
                f"Give {verb} a factor, or fix the extent with {name}.bound().",
            )
        )

    def _locate(self, step: graph.Step) -> None:
        positions = self._positions
        match step:
            case Rename(old, new):
                positions[old] = positions[new]
                if new in self._overshooting:
                    self._overshooting.add(old)
            case Fuse(inner, outer, fused):
                width = index.maximum(self._extents[inner], 1)
                positions[inner] = _each(lambda at: index.modulo(at, width), positions[fused])
                positions[outer] = _each(lambda at: index.divide(at, width), positions[fused])
                if fused in self._overshooting:
                    self._overshooting.add(outer)
            case Split():
                self._locate_split(step)

    def _locate_split(self, split: Split) -> None:
        extent, factor = self._extents[split.old], index.maximum(self._extents[split.inner], 1)
        # A factor that divides the extent leaves a tail all the same, if a half has one.
        has_tail = index.modulo(extent, factor) is not index.ZERO
        has_tail |= not self._overshooting.isdisjoint((split.outer, split.inner))
        shifts = has_tail and split.tail in SHIFTS

        def locate(outer: Expr, inner: Expr) -> Expr:
            base = index.multiply(outer, factor)
            return index.add(
                index.minimum(base, index.subtract(extent, factor)) if shifts else base, inner
            )

        outer, inner = self._positions[split.outer], self._positions[split.inner]
        self._positions[split.old] = position = _each(locate, outer, inner)
        spare = self._spare(split) if has_tail else None
        spills = has_tail and spare not in (Spare.GUARD, Spare.MASK)
        if spills or not self._overshooting.isdisjoint((split.outer, split.inner)):
            self._overshooting.add(split.old)
        if spare and shifts:
            is_new = index.less_equal(index.multiply(outer.visited, factor), position.visited)
            self.conditions[spare].append(is_new)
        elif spare:
            self._limit(split.old, extent, spare)

    def _spare(self, split: Split) -> Spare | None:
        """What the tail strategy asks for, made stricter where that would damage real points."""
        spare, is_leading = _SPARES.get(split.tail), split.old in self._leading
        if spare is Spare.BLEND:
            is_safe = is_leading and not (
                self._overlaps_concurrently() or self._spills_into_tiles()
            )
            return spare if is_safe else Spare.MASK_STORES
        if is_leading:
            return spare
        if split.tail is Tail.ROUND_UP and self._body.stage is not self._body.func.stages[0]:
            return Spare.GUARD
        return Spare.MASK if spare is Spare.MASK_LOADS else spare

    def _spills_into_tiles(self) -> bool:
        """Whether an inner loop is rounded up, and so visits points of the next tile too."""
        splits = (step for step in self._schedule.steps if isinstance(step, Split))
        return any(one.tail is Tail.ROUND_UP and one.old not in self._leading for one in splits)

    def _overlaps_concurrently(self) -> bool:
        return any(loop.kind.is_concurrent for loop in self._overlapping_loops())

    def _overlapping_loops(self) -> list[graph.Loop]:
        """The loops in which a shifted tail makes two iterations visit one point."""
        steps, loops = self._schedule.steps, self._schedule.loops
        found: list[graph.Loop] = []
        for step in steps:
            if isinstance(step, Split) and step.tail in SHIFTS:
                outer, inner = (descendants(steps, [half]) for half in (step.outer, step.inner))
                # The inner half meets itself only from one iteration of the outer to another.
                first = next(n for n, loop in enumerate(loops) if loop.axis in outer)
                found += (loop for loop in loops[first:] if loop.axis in outer | inner)
        return found

    def _limit(self, axis: Axis, extent: Expr, spare: Spare) -> None:
        position = self._positions[axis]
        self.conditions[spare].append(index.less(position.visited, extent))
        self._positions[axis] = position.at_most(index.add(extent, -1), spare)


def _each(function: Callable[..., Expr], *positions: Position) -> Position:
    """Applies `function` to each of the three readings, which are mostly the same."""
    readings = list(zip(*positions, strict=True))
    results = {operands: function(*operands) for operands in dict.fromkeys(readings)}
    return Position(*(results[operands] for operands in readings))
