"""`bound`, `align_bounds` and their kin: how they widen a region, and when they are too small."""

from __future__ import annotations

from collections.abc import Iterator

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval, box_is_empty
from pyhalide.lower.interface import Interface
from pyhalide.lower.plan import Production


def widened(interface: Interface, side: Interval, bound: graph.Bound) -> Interval:
    if bound.extent is not None:
        start = side.low if bound.min is None else interface.index(bound.min)
        side = Interval.starting(start, interface.index(bound.extent))
    if bound.modulus is None:
        return side
    modulus = index.maximum(interface.index(bound.modulus), 1)
    if bound.remainder is None:
        return Interval.starting(side.low, index.round_up(side.extent, modulus))
    remainder = interface.index(bound.remainder)
    first, last = (
        index.multiply(index.divide(index.subtract(end, remainder), modulus), modulus)
        for end in side
    )
    return Interval(index.add(first, remainder), index.add(last, remainder, modulus, -1))


def bounds_checks(interface: Interface, production: Production) -> Iterator[ir.Stmt]:
    func, sides = production.func, list(production.required)
    for bound in func.schedule.bounds:
        required = sides[bound.dimension]
        given = sides[bound.dimension] = widened(interface, required, bound)
        if bound.extent is not None:
            message = ir.Message(
                "{0}: Bounds given for {1} in {2} (from {3} to {4}) do not cover required region "
                "(from {5} to {6}).\nWiden the bound, or ask for less.",
                (bound.location, func.array, func.args[bound.dimension].name),
            )
            covers = index.any_of((given.contains(required), box_is_empty(production.required)))
            yield ir.AssertStmt(covers, message, (*given, *required))
