"""Which points the `algorithm` engine needs, and so which prints and requires take effect.

It computes whole boxes, which hold more. A point is needed if it is requested, or if a needed point
reads it, on either side of a select. For each needed pure point an update runs all of its RDom,
less the points at which it stores nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from pyhalide.ir import Array, Call, Effect, Expr, Message
from pyhalide.reference.algorithm_stages import Stage, Store
from pyhalide.reference.array_ops import UNDEF, Data, Values, numbers_in, spread
from pyhalide.reference.array_tables import Box


class Event(NamedTuple):
    """An Effect whose condition holds at a needed point, and the values of its args there."""

    effect: Effect
    values: tuple[Any, ...]


class Needed:
    """The cells that are needed of each stage's result, as a mask over the box that it filled."""

    def __init__(self) -> None:
        self.masks: dict[Stage, Data] = {}

    def add(self, stage: Stage, coordinates: Sequence[Data], where: Data | bool = True) -> None:
        chosen, *coordinates = np.broadcast_arrays(where, *coordinates)
        if chosen.any():
            box = stage.tables[0].box
            mask = self.masks.setdefault(stage, np.zeros(tuple(map(len, box)), bool))
            pairs = zip(coordinates, box, strict=True)
            mask[tuple(at[chosen].astype(np.int64) - span.start for at, span in pairs)] = True

    def add_box(self, stage: Stage, box: Box) -> None:
        self.add(stage, np.ix_(*box))

    def cells(self, stage: Stage) -> list[Data]:
        """Their coordinates, as an array for each dimension."""
        offsets = np.argwhere(self.masks[stage]).T
        return [at + span.start for at, span in zip(offsets, stage.tables[0].box, strict=True)]


class Witness:
    """Watches a stage run, marks what its needed points read, and keeps their Events."""

    def __init__(
        self, stage: Stage, needed: Needed, source_of: Callable[[Array], Stage | None]
    ) -> None:
        self._needed, self._source_of = needed, source_of
        pairs = enumerate(zip(stage.func.args, stage.definition.args, strict=True))
        impure = tuple(dimension for dimension, (var, arg) in pairs if arg is not var)
        self._points = np.atleast_1d(needed.masks[stage].any(axis=impure))
        self._events: dict[tuple[int, ...], list[Event]] = {}

    def watch(self, predicate: Values, stores: Sequence[Store]) -> Callable[..., None]:
        """What to show each Call and Effect to, at the point of the RDom that gave these."""
        is_stored = (
            spread(value.poison, *(at.poison for at in site)) != UNDEF
            for site, components in stores
            for value in components
        )
        holds = predicate.data & (predicate.poison == 0)
        return partial(self._see, self._points & holds & reduce(np.logical_or, is_stored))

    def _see(self, runs: Data, node: Expr, operands: Sequence[Values]) -> None:
        if isinstance(node, Call) and (source := self._source_of(node.array)):
            site = operands[: node.array.dimensions]
            is_known = spread(*(at.poison for at in site)) == 0
            self._needed.add(source, [at.data for at in site], runs & is_known)
        elif isinstance(node, Effect):
            _, condition, *args = operands
            fires = runs & condition.data & (condition.poison == 0)
            fires = fires & (spread(*(operand.poison for operand in operands)) != UNDEF)
            pairs = zip(node.args, args, strict=True)
            fires, *columns = np.broadcast_arrays(
                fires, *(numbers_in(expr.type, arg.data) for expr, arg in pairs)
            )
            # No point after the first failure can matter.
            for point in np.argwhere(fires.T)[: 1 if isinstance(node.action, Message) else None]:
                values = tuple(column.T[tuple(point)].item() for column in columns)
                self._events.setdefault(tuple(point), []).append(Event(node, values))

    def events(self) -> list[Event]:
        """In the order of loops with no schedule: x fastest, and the RVars inside it."""
        return [event for point in sorted(self._events) for event in self._events[point]]
