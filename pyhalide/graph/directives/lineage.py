"""Which axes of a stage were made from which."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyhalide.graph.schedule import Axis, Fuse, Split, Step


def inputs(step: Step) -> tuple[Axis, ...]:
    return (step.inner, step.outer) if isinstance(step, Fuse) else (step.old,)


def outputs(step: Step) -> tuple[Axis, ...]:
    if isinstance(step, Split):
        return step.inner, step.outer
    return (step.fused,) if isinstance(step, Fuse) else (step.new,)


def ancestors(steps: Sequence[Step], axis: Axis) -> set[Axis]:
    """`axis` and all that went into it."""
    found = {axis}
    for step in reversed(steps):
        if not found.isdisjoint(outputs(step)):
            found.update(inputs(step))
    return found


def descendants(steps: Sequence[Step], axes: Iterable[Axis]) -> set[Axis]:
    """`axes` and all that were made from any of them."""
    found = set(axes)
    for step in steps:
        if not found.isdisjoint(inputs(step)):
            found.update(outputs(step))
    return found


def splits_above(steps: Sequence[Step], axis: Axis) -> list[tuple[Split, bool]]:
    """The splits that `axis` descends from, each with whether it does so by the inner half."""
    lineage = ancestors(steps, axis)
    return [
        (step, step.inner in lineage)
        for step in steps
        if isinstance(step, Split) and not lineage.isdisjoint(outputs(step))
    ]
