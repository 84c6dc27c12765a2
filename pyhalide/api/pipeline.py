"""Pipeline."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from pyhalide.api.context import refuse
from pyhalide.api.func import Func, func_of
from pyhalide.api.levels import state_of
from pyhalide.api.numbering import numbered
from pyhalide.api.running import Realizable, Runner
from pyhalide.api.scheduling import listed


class Pipeline(Realizable):
    """One or more Funcs that are realized together, sharing their producers."""

    def __init__(self, outputs: Func | Sequence[Func] = ()) -> None:
        states = tuple(map(state_of, listed([outputs])))
        for position, state in enumerate(states):
            if state in states[:position]:
                refuse(f"Func {state.name} is listed twice as an output.", "List it once.")
        self._held = Runner(states) if states else None

    @property
    def _runner(self) -> Runner:
        return self._held or refuse("Can't use an undefined Pipeline.", "Make it from a Func.")

    def defined(self) -> bool:
        return self._held is not None

    def outputs(self) -> list[Func]:
        return [func_of(state) for state in self._runner.outputs]

    def get_func(self, index: int) -> Func:
        """One of its Funcs, numbered with producers before their consumers, as Halide does."""
        self._runner.frozen()  # refuses undefined outputs, and further updates
        states = numbered(self._runner.outputs)
        if not 0 <= operator.index(index) < len(states):
            refuse(
                f"Index value passed is {index}; however, there are only {len(states)} functions.",
                "They are counted from 0.",
            )
        return func_of(states[index])

    def invalidate_cache(self) -> None:
        """Drops the snapshot. That is never needed, since every change takes effect by itself."""
        self._runner.latest = None

    def __repr__(self) -> str:
        names = [state.name for state in self._held.outputs] if self._held else []
        return f"<halide.Pipeline [{','.join(map(repr, names))}]>"
