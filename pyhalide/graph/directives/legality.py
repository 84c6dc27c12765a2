"""What every loop nest must satisfy, whichever directives led to it."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide.graph.directives.context import Context
from pyhalide.graph.directives.lineage import descendants, splits_above
from pyhalide.graph.directives.tails import BLENDS, SHIFTS, overrun_repeats_points, spelling
from pyhalide.graph.schedule import OUTERMOST, Loop, Split, StageSchedule
from pyhalide.ir import LoopKind


def check_order(context: Context, before: Sequence[Loop], after: Sequence[Loop], verb: str) -> None:
    """Loops whose iterations meet in a cell keep their nesting, unless the update commutes."""
    old, new = ([loop.axis for loop in loops if loop.is_ordered] for loops in (before, after))
    if old != new and not context.commutes():
        first, second = next(pair for pair in zip(new, old, strict=True) if pair[0] != pair[1])
        context.refuse(
            f"can't {verb} RVars {first.name} and {second.name} because it may change the meaning "
            "of the algorithm.",
            f"Keep {second.name} inside {first.name}: the update is not known to be associative "
            "and commutative.",
        )


def checked(context: Context, schedule: StageSchedule) -> StageSchedule:
    if schedule.loops[-1].axis.path[0] != OUTERMOST.name:
        context.refuse("Var.outermost() must stay outermost.", "Leave it out of the directive.")
    if not schedule.allow_races:
        for loop in schedule.loops:
            if loop.kind.is_concurrent:
                _check_reduction(context, schedule, loop)
                _check_blends(context, schedule, loop)
    return schedule


def _check_reduction(context: Context, schedule: StageSchedule, loop: Loop) -> None:
    if not loop.is_ordered:
        return
    if not schedule.atomic:
        context.refuse(
            f"marking var {loop.axis.name} as parallel or vectorized may introduce a race "
            "condition resulting in incorrect output.",
            "Use rfactor() or atomic() if the update is associative, or allow_race_conditions() "
            "if you know that no two iterations touch one cell.",
        )
    if not (context.trusts_atomic or context.commutes()):
        context.refuse(
            f"Failed to call atomic() on {context.stage} since it can't prove associativity or "
            "commutativity of the operator.",
            f"Keep {loop.axis.name} serial, or vouch for the update with atomic(True).",
        )


def _check_blends(context: Context, schedule: StageSchedule, loop: Loop) -> None:
    """A blend writes back what it read, so it must not run beside the real store to that cell."""
    steps = schedule.steps
    for split in steps:
        if not isinstance(split, Split) or split.tail not in BLENDS:
            continue
        if split.tail not in SHIFTS and not overrun_repeats_points(steps, split.old):
            continue
        above = splits_above(steps, split.old)
        # The halves whose iterations can meet in a cell: this split's outer, and those above it.
        meeting = {split.outer, *(earlier.outer for earlier, by_inner in above if by_inner)}
        if loop.kind is LoopKind.PARALLEL:
            meeting.update(earlier.inner for earlier, _ in above if earlier.tail in SHIFTS)
        if loop.axis in descendants([step for step in steps if step is not split], meeting):
            context.refuse(
                f"tail strategy {spelling(split.tail)} may not be used to split {split.old.name} "
                f"while {loop.axis.name}, which stems from the same Var, is parallel or "
                "vectorized. This could cause a race condition.",
                f"Use TailStrategy.GuardWithIf, or keep {loop.axis.name} serial.",
            )
