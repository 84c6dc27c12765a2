"""LoopLevel."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from pyhalide.api.context import explain
from pyhalide.api.state import FuncState, LevelSource, Place
from pyhalide.api.variables import VarOrRVar, loop_name
from pyhalide.errors import ScheduleError

if TYPE_CHECKING:
    from pyhalide.api.func import Func


def state_of(func: object) -> FuncState:
    state = getattr(func, "_func", None)
    if not isinstance(state, FuncState) or not hasattr(func, "realize"):
        raise TypeError(f"Expected a Func, not {type(func).__name__}.")
    return state


class LoopLevel:
    """A loop of a Func, as a place to compute or store another. `LoopLevel()` is set later."""

    def __init__(
        self, func: Func | None = None, var: VarOrRVar | None = None, stage_index: int = -1
    ) -> None:
        if func is None and var is None:
            self._source = LevelSource(is_defined=False)
        else:
            stage = None if stage_index == -1 else operator.index(stage_index)
            self._source = LevelSource(Place(state_of(func), loop_name(var), stage))

    @staticmethod
    def _at(place: Place | None) -> LoopLevel:
        level = LoopLevel()
        level._source = LevelSource(place)
        return level

    @staticmethod
    def root() -> LoopLevel:
        """Outside all loops."""
        return LoopLevel._at(Place())

    @staticmethod
    def inlined() -> LoopLevel:
        """At each use."""
        return LoopLevel._at(None)

    def set(self, other: LoopLevel) -> None:
        """Moves this level, and with it every Func that was placed there."""
        if not isinstance(other, LoopLevel):
            raise TypeError(f"Expected a LoopLevel, not {type(other).__name__}.")
        if self._source.is_locked:
            problem = "Cannot call set() on a locked LoopLevel: compute_with has already used it."
            raise ScheduleError(explain(problem, "Set it before that call."))
        self._source.place, self._source.is_defined = other._source.place, other._source.is_defined
        self._source.touch()

    def stage_index(self) -> int:
        """Which stage its loop is in: 0 for the pure definition, or -1 for any."""
        place = self._source.place
        return -1 if place is None or place.stage is None else place.stage

    def __repr__(self) -> str:
        return "<halide.LoopLevel>"
