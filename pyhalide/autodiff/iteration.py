"""The points that a stage runs over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Box, Interval, box_is_empty
from pyhalide.analysis.linear import difference, linear
from pyhalide.analysis.ranges import at_most
from pyhalide.analysis.solve import solved
from pyhalide.autodiff.indices import Indices
from pyhalide.ir import INDEX, Expr, Has, Var


@dataclass(frozen=True)
class Visit:
    """How to evaluate a stage's expressions at a point that may lie outside its ranges.

    Each Var is clamped, so nothing is read that the stage would not read. Its twin is not, since
    an adjoint can be read anywhere. What comes of it counts only where `inside` holds.
    """

    values: dict[Var, Expr]
    inside: Expr

    def __call__(self, expr: Expr) -> Expr:
        result: Expr = ir.substitute(expr, self.values)
        return result


@dataclass(frozen=True)
class Iteration:
    """Each combination of `ranges`, pure Vars first, at which `predicate` holds.

    The stage's adjoint is zero wherever a pure Var is outside `box`. `whole` is what `ranges` were
    before any condition narrowed them.
    """

    indices: Indices
    box: Mapping[Var, Interval]
    ranges: Mapping[Var, Interval]
    predicate: Expr = ir.TRUE
    whole: Mapping[Var, Interval] | None = None

    @cached_property
    def by_coordinate(self) -> dict[Var, Interval]:
        return {self.indices.coordinate(var): side for var, side in self.ranges.items()}

    @cached_property
    def _reach(self) -> dict[Var, Interval]:
        """`ranges`, except that the ends of one that was narrowed to nothing are still points."""
        reach = dict(self.ranges)
        for var, (least, most) in (self.whole or {}).items():
            low, high = self.ranges[var]
            reach[var] = Interval(
                low if low is least else index.minimum(low, most),
                high if high is most else index.maximum(high, least),
            )
        return reach

    @cached_property
    def domain(self) -> dict[Var, Interval]:
        """The RVars, the fastest first."""
        return {var: side for var, side in self.ranges.items() if var not in self.box}

    @property
    def is_empty(self) -> bool:
        return self.predicate is ir.FALSE or box_is_empty((*self.ranges.values(),)) is ir.TRUE

    @property
    def time(self) -> Expr:
        """How many points of the domain come before this one."""
        return position_in(self.indices, [*self.domain.values()], [*self.domain])

    def where(self, condition: Expr) -> Iteration:
        narrowed, rest = self.narrowed(index.conjuncts(condition))
        return replace(narrowed, predicate=index.all_of((narrowed.predicate, *rest)))

    def narrowed(self, conditions: Iterable[Expr]) -> tuple[Iteration, tuple[Expr, ...]]:
        """Less the ends at which a condition fails, and those conditions that say more."""
        ranges, rest = dict(self.ranges), []
        for condition in conditions:
            if condition.has & Has.READ:
                rest.append(condition)
                continue
            test = self.indices.condition(condition)
            if test is ir.FALSE:
                return replace(self, predicate=ir.FALSE), ()
            if False in [self._narrow(ranges, part) for part in index.conjuncts(test)]:
                rest.append(condition)
        return replace(self, ranges=ranges, whole=self.whole or self.ranges), tuple(rest)

    def _narrow(self, ranges: dict[Var, Interval], test: Expr) -> bool:
        """Whether `ranges` now say all that `test` does."""
        coordinate = self.indices.coordinate
        moving = [var for var in ranges if coordinate(var) in test.vars]
        is_exact = len(moving) == 1 and bool(excesses(test))
        for excess in excesses(test):
            for var in moving:
                others = IndexBounds({coordinate(v): ranges[v] for v in moving if v is not var})
                solution = solved(linear(others.of(excess).low), coordinate(var))
                low, high = ranges[var]
                if solution is None:
                    is_exact = False
                elif solution.is_upper:
                    ranges[var] = Interval(low, index.minimum(high, solution.limit))
                else:
                    ranges[var] = Interval(index.maximum(low, solution.limit), high)
        return is_exact

    def footprint(self, site: Sequence[Expr]) -> Box:
        """A box around all the values that some coordinates take."""
        reach = {self.indices.coordinate(var): side for var, side in self._reach.items()}
        bounds, box = self.indices.bounds(reach), []
        tests = (one for one in index.conjuncts(self.predicate) if not one.has & Has.READ)
        parts = (part for one in tests for part in index.conjuncts(self.indices.condition(one)))
        limits = [excess for part in parts for excess in excesses(part)]
        for position in map(self.indices.index, site):
            low, high = bounds.of(position)
            for excess in limits if not position.has & Has.READ else ():
                most, least = index.subtract(position, excess), index.add(position, excess)
                if most.vars.isdisjoint(self.by_coordinate):
                    high = index.minimum(high, most)
                elif least.vars.isdisjoint(self.by_coordinate):
                    low = index.maximum(low, least)
            box.append(Interval(low, high))
        return tuple(box)

    def visit(
        self,
        point: Mapping[Var, Expr],
        loops: Mapping[Var, Interval],
        names: Mapping[Var, Expr] = {},
        tests: Sequence[Expr] = (),
    ) -> Visit:
        """At `point`, which has an index for each Var that is not just itself.

        Those indices are made of `loops`, and of others that may be anything. `names` are their
        int32 forms, and `tests` must hold too.
        """
        indices, bounds = self.indices, IndexBounds(loops)
        values, tests = {}, [one for one in tests if bounds.of(one).low is not ir.TRUE]
        for var, (low, high) in self.ranges.items():
            position = point.get(var) or indices.coordinate(var)
            least, most = bounds.of(position)
            value = values[indices.twin(var)] = indices.restored(position, names)
            box, reach = self.box.get(var), self._reach[var]
            if not at_most(most, high):
                value = ir.Min(value, indices.restored(reach.high))
                tests += [] if box and box.high is high else [index.less_equal(position, high)]
            if not at_most(low, least):
                value = ir.Max(value, indices.restored(reach.low))
                tests += [] if box and box.low is low else [index.less_equal(low, position)]
            values[var] = value
        return Visit(values, indices.restored(index.all_of(tests), names))


def excesses(test: Expr) -> list[Expr]:
    """Indices that are all at most 0 just where `test` holds, if there are such."""
    if not isinstance(test, (ir.LE, ir.EQ)) or test.a.type is not INDEX or test.has & Has.READ:
        return []
    excess = difference(test.a, test.b)
    return [excess.expr(), *([excess.times(-1).expr()] if isinstance(test, ir.EQ) else [])]


def position_in(indices: Indices, box: Sequence[Interval], site: Sequence[Expr]) -> Expr:
    """The number of a cell among those of a box, with the first dimension fastest."""
    total: Expr | None = None
    for side, coordinate in reversed([*zip(box, site, strict=True)]):
        low, extent = indices.span(side)
        offset = coordinate if side.low is index.ZERO else ir.Sub(coordinate, low)
        total = offset if total is None else ir.Add(ir.Mul(total, extent), offset)
    return total or ir.const(ir.INT32, 0)


def clamped_to(indices: Indices, box: Sequence[Interval], site: Sequence[Expr]) -> list[Expr]:
    return [
        ir.Max(ir.Min(coordinate, indices.restored(high)), indices.restored(low))
        for (low, high), coordinate in zip(box, site, strict=True)
    ]


def is_within(indices: Indices, box: Sequence[Interval], site: Sequence[Expr]) -> Expr:
    return index.all_of(
        test
        for (low, high), at in zip(box, site, strict=True)
        for test in (ir.LE(indices.restored(low), at), ir.LE(at, indices.restored(high)))
    )
