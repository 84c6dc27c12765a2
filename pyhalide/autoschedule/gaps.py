"""Funcs that must not be computed at points that nothing reads.

Storing a Func computes the whole box around what is read of it. A promise or a `require` may hold
at the points that are read, and fail in the gaps between them.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide import ir
from pyhalide.analysis.coordinates import is_coordinate
from pyhalide.analysis.linear import linear
from pyhalide.analysis.monotonic import Motion
from pyhalide.lower.footprints import base_of
from pyhalide.lower.plan import Plan


def delicate_with_gaps(plan: Plan) -> set[ir.Array]:
    """Those that are read with gaps, and hold a promise or an effect or read a Func that does."""
    delicate: set[ir.Array] = set()
    for func in plan.pipeline.funcs:
        for definition in (stage.definition for stage in func.stages):
            holds_one = any(
                e.has & (ir.Has.PROMISE | ir.Has.EFFECT) for e in definition.expressions
            )
            if holds_one or any(call.array in delicate for call in definition.calls):
                delicate.add(func.array)
    found: set[ir.Array] = set()
    for production in plan.productions:  # consumers first
        for body in (nest.body for nest in production.stages):
            is_patchy = production.array in found or body.predicate is not ir.TRUE
            found.update(
                array
                for array in delicate & body.calls.keys() - {production.array}
                if is_patchy or not _fill_a_box([call.coordinates for call in body.calls[array]])
            )
    return found


def _fill_a_box(sites: Sequence[Sequence[ir.Expr]]) -> bool:
    """Whether they do but for its edges, as the loops around them run."""
    for site in sites:
        axes = [var for coordinate in site for var in coordinate.vars if is_coordinate(var)]
        if len(axes) > len(set(axes)):  # a diagonal
            return False
    return all(_fill_a_line(coordinates) for coordinates in zip(*sites, strict=True))


def _fill_a_line(coordinates: Sequence[ir.Expr]) -> bool:
    offsets: dict[ir.Expr, list[int]] = {}
    for coordinate in coordinates:
        offsets.setdefault(base_of(coordinate), []).append(linear(coordinate).constant)
    for base, some in offsets.items():
        slopes = [abs(Motion(var).typical_slope(base)) for var in base.vars if is_coordinate(var)]
        step = min(slopes, default=1)
        if not step or base.has & ir.Has.READ or len({offset % step for offset in some}) < step:
            return False
    return True
