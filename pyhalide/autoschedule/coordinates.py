"""Where a stage reads and writes, with numbers in place of Params and shapes.

A stage's loops are its *axes*, numbered from 0. A coordinate is an index in the Vars of those axes,
in which whatever comes from data is opaque but for its range. Inlining composes coordinates, and
equal ones are one object, so stacked stencils share their points here as they do in lowering.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import coordinate_var, is_coordinate
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.linear import linear
from pyhalide.analysis.monotonic import Motion
from pyhalide.analysis.ranges import value_range
from pyhalide.analysis.simplify import replace, resimplify
from pyhalide.analysis.values import Contents, ValueBounds
from pyhalide.autoschedule.estimates import Estimates
from pyhalide.autoschedule.survey import Box, Span
from pyhalide.lower.footprints import base_of
from pyhalide.lower.runs import steps_by_one

_ARITHMETIC = (ir.Sum, ir.Mul, ir.Div, ir.Mod, ir.Extremum)


@cache
def axis_var(axis: int) -> ir.Var:
    return coordinate_var(str(axis))


class Base:
    """A coordinate less its constant offset.

    `slopes` has its gain per step of each axis that it follows, away from any clamp. Along its
    other `axes` it jumps about. Along the `uneven` ones it has a slope, but its steps differ.
    """

    def __init__(self, expr: ir.Expr, table: Coordinates) -> None:
        self.expr, self._table = expr, table
        self.axes = tuple(sorted(int(var.name) for var in expr.vars))
        motions = {axis: Motion(axis_var(axis)) for axis in self.axes}
        self.slopes = {
            axis: float(slope)
            for axis, motion in motions.items()
            if motion.is_steady(expr) and (slope := motion.typical_slope(expr))
        }
        quotients = ir.find(expr, ir.Div)
        self.uneven = {
            axis
            for axis in self.slopes
            if any(axis_var(axis) in quotient.vars for quotient in quotients)
            if not steps_by_one(expr, axis_var(axis))
        }
        self.is_clamped = bool(expr.has & ir.Has.CHOICE)
        self.has_data = bool(expr.has & ir.Has.CALL)
        self._spans: dict[Box, Span] = {}
        self._composed: dict[tuple[Coordinate, ...], Coordinate] = {}

    def span(self, box: Box) -> Span:
        """Its least and greatest value while the axes range over `box`."""
        sides = tuple([box[axis] for axis in self.axes])
        if sides not in self._spans:
            self._spans[sides] = self._span(dict(zip(self.axes, sides, strict=True)))
        return self._spans[sides]

    def _span(self, sides: Mapping[int, Span]) -> Span:
        scope = {axis_var(axis): Interval.between(*side) for axis, side in sides.items()}
        low, high = ValueBounds(scope, self._table.range_of).of(self.expr)
        return value_range(low)[0], value_range(high)[1]

    def composed(self, point: Sequence[Coordinate]) -> Coordinate:
        """What it is at `point`, which has a coordinate for each axis."""
        given = tuple([point[axis] for axis in self.axes])
        if given not in self._composed:
            values = {
                axis_var(axis): index.add(base.expr, offset)
                for axis, (base, offset) in zip(self.axes, given, strict=True)
            }
            self._composed[given] = self._table.coordinate(replace(self.expr, values))
        return self._composed[given]


Coordinate = tuple[Base, int]
Access = tuple[Coordinate, ...]  # one for each dimension of what is read or written


def moved(access: Access, point: Sequence[Coordinate]) -> Access:
    """`access` with the coordinates of `point` in place of its axes."""
    composed = [(base.composed(point), offset) for base, offset in access]
    return tuple([(base, first + second) for (base, first), second in composed])


class Coordinates:
    """Makes the coordinates of one pipeline."""

    def __init__(self, estimates: Estimates) -> None:
        self._estimates = estimates
        self._bases: dict[ir.Expr, Base] = {}
        self._ranges: dict[ir.Array, Interval] = {}

    def coordinate(self, expr: ir.Expr) -> Coordinate:
        base = base_of(expr)
        if base not in self._bases:
            self._bases[base] = Base(base, self)
        return self._bases[base], linear(expr).constant

    def identity(self, rank: int) -> Access:
        return tuple(self.coordinate(axis_var(axis)) for axis in range(rank))

    def range_of(self, data: ir.Call) -> Interval:
        return self._ranges[data.array]

    def convert(
        self, sites: Sequence[Sequence[ir.Expr]], domain: Mapping[ir.Var, Span], contents: Contents
    ) -> list[Access]:
        """The accesses at some of lowering's `sites`. `domain` lists the stage's axes in order."""
        axes = {var: axis_var(axis) for axis, var in enumerate(domain)}
        bounds = ValueBounds({v: Interval.between(*span) for v, span in domain.items()}, contents)
        results = dict[ir.Expr, ir.Expr](axes.items())
        for node in ir.postorder(*(at for site in sites for at in site), beneath=_operands):
            operands = [results[operand] for operand in _operands(node)]
            if isinstance(node, _ARITHMETIC):
                results[node] = resimplify(node, operands)
            elif operands:
                results[node] = operands[0]
            elif not (node.has & ir.Has.READ or any(map(is_coordinate, node.vars))):
                results[node] = index.constant(self._estimates.number(node))
            elif node not in axes:
                along = tuple(axis for var, axis in axes.items() if var in node.vars)
                results[node] = self._data(along, bounds.of(node))
        return [tuple(self.coordinate(results[at]) for at in site) for site in sites]

    def _data(self, along: tuple[ir.Var, ...], values: Interval) -> ir.Expr:
        array = ir.Array("data", (ir.INT32,), len(along))
        ends = (min(max(self._estimates.number(end), ir.INT32.min), ir.INT32.max) for end in values)
        self._ranges[array] = Interval.between(*ends)
        return ir.Cast(ir.INDEX, ir.Call(array, along))


def wraps(coordinate: ir.Expr) -> bool:
    """Whether it mirrors or repeats beyond an edge, so that any tile may need all of its source."""
    return any(index.is_likely(one.condition) for one in ir.find(coordinate, ir.Select))


def _operands(node: Any) -> tuple[ir.Expr, ...]:
    """A promise counts as its value, and a boundary condition as its interior."""
    if isinstance(node, ir.Select) and index.is_likely(node.condition):
        return (node.a,)
    if isinstance(node, ir.Intrinsic) and node.op is ir.Op.UNSAFE_PROMISE_CLAMPED:
        return node.args[:1]
    return node.children if isinstance(node, _ARITHMETIC) else ()
