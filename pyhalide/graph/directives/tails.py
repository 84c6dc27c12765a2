"""Which tail strategies a split may use, and which it uses by default."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide.graph.directives.context import Context
from pyhalide.graph.directives.lineage import ancestors, splits_above
from pyhalide.graph.schedule import OUTERMOST, Axis, Loop, Step, Tail
from pyhalide.ir import Const, Expr

SHIFTS = (Tail.SHIFT_INWARDS, Tail.SHIFT_INWARDS_AND_BLEND)
BLENDS = (Tail.ROUND_UP_AND_BLEND, Tail.SHIFT_INWARDS_AND_BLEND)
_GUARDS = (Tail.GUARD_WITH_IF, Tail.PREDICATE)
_HALF_GUARDS = (Tail.PREDICATE_LOADS, Tail.PREDICATE_STORES)
_USE_A_GUARD = "Use TailStrategy.GuardWithIf."


def spelling(tail: Tail) -> str:
    return tail.name.title().replace("_", "")


def overrun_repeats_points(steps: Sequence[Step], axis: Axis) -> bool:
    """Whether going past the end of `axis` can land on points that the stage also computes."""
    above = splits_above(steps, axis)
    return OUTERMOST in ancestors(steps, axis) or any(
        by_inner or split.tail in SHIFTS for split, by_inner in above
    )


def choose_tail(
    context: Context, steps: Sequence[Step], loop: Loop, factor: Expr, tail: Tail | None
) -> Tail:
    """The strategy for splitting `loop`: `tail` if that is legal, or for None the default."""
    name = loop.axis.name
    above = splits_above(steps, loop.axis)
    for split, by_inner in above:
        if by_inner and split.tail in _HALF_GUARDS:
            context.refuse(
                f"can't split {name}, which stems from the inner Var of a {spelling(split.tail)} "
                "split.",
                "Split the outer Var instead, or give the first split TailStrategy.GuardWithIf.",
            )
    if loop.is_reduction:
        if tail not in (None, *_GUARDS):
            context.refuse(
                f"when splitting RVar {name} the tail strategy must be GuardWithIf, Predicate, or "
                "Auto. Anything else may change the meaning of the algorithm.",
                _USE_A_GUARD,
            )
        return tail or Tail.GUARD_WITH_IF
    repeats = overrun_repeats_points(steps, loop.axis)
    if tail is None:
        if context.is_update:
            return Tail.GUARD_WITH_IF if repeats else Tail.ROUND_UP
        # Below a shifted split that is at least as wide, an overrun is already pulled back in.
        shifted = [s for s, by_inner in above if s.tail is Tail.SHIFT_INWARDS and not by_inner]
        is_covered = shifted and _at_least(shifted[-1].factor, factor)
        is_covered = is_covered and not _was_fused(steps, loop.axis, shifted[-1].outer)
        return Tail.ROUND_UP if is_covered else Tail.SHIFT_INWARDS
    if context.is_update and tail is Tail.SHIFT_INWARDS:
        context.refuse(
            f"when splitting Var {name} ShiftInwards is not a legal tail strategy for update "
            "definitions, as it may change the meaning of the algorithm.",
            "Use TailStrategy.GuardWithIf, RoundUp or ShiftInwardsAndBlend.",
        )
    if repeats and (tail is Tail.PREDICATE_LOADS or (context.is_update and tail is Tail.ROUND_UP)):
        context.refuse(
            f"can't use TailStrategy::{spelling(tail)} for splitting {name}, which stems from the "
            "inner Var of a prior split, or from a shifted one. It may redundantly recompute some "
            "values, which could change the meaning of the algorithm.",
            _USE_A_GUARD,
        )
    return tail


def _was_fused(steps: Sequence[Step], axis: Axis, since: Axis) -> bool:
    """Whether anything but `since` went into `axis`, from `since` onwards."""
    later = ancestors(steps, axis) - ancestors(steps, since)
    return any(other.path[: len(since.path)] != since.path for other in later)


def _at_least(a: Expr, b: Expr) -> bool:
    return a is b or (isinstance(a, Const) and isinstance(b, Const) and a.value >= b.value)
