"""Turns `g[coordinates] += value`, over a stage's points, into a sum at each point of g.

Each coordinate is an equation, g's own Var on one side and the stage's Vars on the other. Solving
it removes one of the stage's loops. A coordinate that cannot be solved stays a scatter, and the
others are still pure.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index, simplify
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.coordinates import coordinate_var
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.linear import Linear, linear
from pyhalide.autodiff.iteration import Iteration
from pyhalide.autodiff.program import Span
from pyhalide.autodiff.rules import only_where
from pyhalide.ir import INDEX, Expr, Has, Var

# What an extent that is not constant is taken to be, in choosing which loop to remove.
_TYPICAL_IMAGE, _TYPICAL_WINDOW = 1024, 64
_FEW = 16


class Term(NamedTuple):
    """g[site] += value, for each point of `loops` at which `predicate` holds."""

    site: tuple[Expr, ...]
    loops: dict[Var, Span]
    predicate: Expr
    value: Expr


def gathered(
    iteration: Iteration,
    args: Sequence[Var],
    site: Sequence[Expr],
    positions: Sequence[Expr | None],
    value: Expr,
) -> Term:
    """`args` are g's Vars. `positions` has the index of each coordinate that is to be solved."""
    indices = iteration.indices
    system = _System(
        unknowns=iteration.by_coordinate,
        pure=frozenset(map(indices.coordinate, iteration.box)),
        point={var: indices.coordinate(var) for var in iteration.ranges},
        positions={d: at for d, at in enumerate(positions) if at and not at.has & Has.READ},
    )
    names: dict[Var, Expr] = {}
    pure: dict[int, Var] = {}
    for dimension in [*system.positions]:
        own = coordinate_var(args[dimension].name)
        # In g[x, x], solving both would visit the whole square for the sake of its diagonal.
        is_free = system.positions[dimension].vars.isdisjoint(names)
        if is_free and (solution := system.solved(dimension, own)):
            system, names[own], pure[dimension] = solution, args[dimension], args[dimension]
    for unknown, side in system.unknowns.items():
        if side.is_point:
            system = system.given(unknown, side.low)

    counters = {unknown: Var(unknown.name) for unknown in system.unknowns}
    visit = iteration.visit(system.point, system.unknowns, names | counters, system.tests)
    # A predicate keeps reads in bounds, and can skip a whole loop. A select needs no update.
    inside, conditions = (
        [*index.conjuncts(visit.inside)],
        [*index.conjuncts(visit(iteration.predicate))],
    )
    skips = [one for one in inside if counters and one.vars.isdisjoint(counters.values())]
    masks = [one for one in conditions if not counters and one.has & Has.READ]
    interior = index.likely(index.all_of(one for one in inside if one not in skips))
    return Term(
        site=tuple(pure.get(d) or visit(coordinate) for d, coordinate in enumerate(site)),
        loops={counters[unknown]: indices.span(side) for unknown, side in system.unknowns.items()},
        predicate=index.all_of(one for one in (*skips, *conditions) if one not in masks),
        value=only_where(index.all_of((interior, *masks)), visit(value)),
    )


@dataclass(frozen=True)
class _System:
    """The stage's `point`, and the `positions` not yet solved, in terms of the remaining loops.

    `pure` are the unknowns that come from pure Vars, and `bounded` are those that were made here
    and whose ranges follow from no others. The equations hold where `tests` do.
    """

    unknowns: Mapping[Var, Interval]
    pure: frozenset[Var]
    point: Mapping[Var, Expr]
    positions: Mapping[int, Expr]
    bounded: frozenset[Var] = frozenset()
    tests: tuple[Expr, ...] = ()

    def given(self, unknown: Var, value: Expr, new: Mapping[Var, Interval] = {}) -> _System:
        """With the loops `new` in the place of one."""

        def updated(expr: Expr) -> Expr:
            return simplify.replace(expr, {unknown: value})

        unknowns: dict[Var, Interval] = {}
        for other, side in self.unknowns.items():
            unknowns |= new if other is unknown else {other: side}
        tests = tuple(map(updated, self.tests))
        if unknown in self.bounded:
            tests += tuple(index.conjuncts(self.unknowns[unknown].contains(Interval.point(value))))
        return replace(
            self,
            unknowns=unknowns,
            point={var: updated(at) for var, at in self.point.items()},
            positions={d: updated(at) for d, at in self.positions.items()},
            tests=tests,
        )

    def solved(self, dimension: int, own: Var) -> _System | None:
        position = self.positions[dimension]
        for atom in linear(position).terms:
            if isinstance(atom, (ir.Div, ir.Mod)) and not atom.vars.isdisjoint(self.unknowns):
                split = self._split(atom)
                if split is None or _divisions(split.positions[dimension]) >= _divisions(position):
                    return None
                return split.solved(dimension, own)
        total = linear(position)
        unknown = self._longest(total)
        if unknown is None:
            return None
        remaining = {d: at for d, at in self.positions.items() if d != dimension}
        gap = linear(own).plus(total.without(unknown), -1)
        return replace(self, positions=remaining)._with_multiple(unknown, total.terms[unknown], gap)

    def _length(self, unknown: Var) -> int:
        extent = index.as_int(self.unknowns[unknown].extent)
        typical = _TYPICAL_IMAGE if unknown in self.pure else _TYPICAL_WINDOW
        return typical if extent is None else extent

    def _plain_terms(self, total: Linear) -> dict[Var, int]:
        """The unknowns that occur only as terms of their own."""
        nested = {var for atom in total.terms if not isinstance(atom, Var) for var in atom.vars}
        return {u: total.terms[u] for u in self.unknowns if u in total.terms and u not in nested}

    def _longest(self, total: Linear) -> Var | None:
        """The unknown that moves a sum furthest. Another would mostly fall outside its range."""
        plain = self._plain_terms(total)
        others = (u for u in self.unknowns if u in total.expr().vars and u not in plain)
        if any(self._length(other) > _FEW for other in others):
            return None

        def reach(unknown: Var) -> int:
            return abs(plain[unknown]) * (self._length(unknown) - 1)

        return max(plain, key=reach, default=None)

    def _split(self, atom: ir.Div | ir.Mod) -> _System | None:
        """Writes the numerator as divisor * quotient + remainder, which are the new unknowns."""
        numerator, divisor = linear(atom.a), index.as_int(atom.b)
        unknown = self._longest(numerator)
        if not divisor or unknown is None or abs(numerator.terms[unknown]) != 1:
            return None
        quotient, remainder = coordinate_var("quotient"), Var("remainder", INDEX, 0, divisor - 1)
        gap = linear(quotient).times(divisor).plus(linear(remainder))
        value = gap.plus(numerator.without(unknown), -1).times(numerator.terms[unknown]).expr()
        new = {
            remainder: Interval.between(0, divisor - 1),
            quotient: IndexBounds(self.unknowns).of(ir.Div(atom.a, atom.b)),
        }
        pure = self.pure | {quotient} if unknown in self.pure else self.pure
        return replace(self, pure=pure, bounded=self.bounded | {remainder}).given(
            unknown, value, new
        )

    def _with_multiple(self, unknown: Var, coefficient: int, gap: Linear) -> _System | None:
        """Solves coefficient * unknown = gap."""
        stride, sign = abs(coefficient), 1 if coefficient > 0 else -1
        if stride == 1:
            return self.given(unknown, gap.times(sign).expr())
        plain = self._plain_terms(gap)
        windows = [u for u, k in plain.items() if abs(k) == 1 and 2 * self._length(u) >= stride]
        if not windows:
            if len(self.unknowns) - 1 > len(self.positions):
                return None  # the points between strides would each run a whole reduction
            system = self.given(unknown, index.multiply(index.divide(gap.expr(), stride), sign))
            is_hit = index.equal(index.modulo(gap.expr(), stride), 0)
            return replace(system, tests=(*system.tests, is_hit))
        # In 2*x + r, only every second r reaches a given point, so one loop steps through those.
        window = max(windows, key=self._length)
        side, direction = self.unknowns[window], -plain[window]
        start = side.low if direction > 0 else side.high
        offset = simplify.replace(gap.expr(), {window: start})
        steps = index.divide_up(side.extent, stride)
        step = Var(window.name, INDEX, 0, max(index.value_range(steps)[1] - 1, 0))
        distance = index.add(index.modulo(offset, stride), index.multiply(step, stride))
        new = {step: Interval.starting(index.ZERO, steps)}
        system = replace(self, bounded=self.bounded | {step}).given(
            window, index.add(start, index.multiply(distance, direction)), new
        )
        return system.given(
            unknown, index.multiply(index.subtract(index.divide(offset, stride), step), sign)
        )


def _divisions(position: Expr) -> int:
    return sum(isinstance(node, (ir.Div, ir.Mod)) for node in ir.postorder(position))
