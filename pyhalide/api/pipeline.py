"""Pipeline."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyhalide import graph
from pyhalide.api import tools
from pyhalide.api.arithmetic import describe
from pyhalide.api.context import caller, refuse
from pyhalide.api.effects import requirement_message
from pyhalide.api.expr import ExprLike, invariant, sources_of, wrap
from pyhalide.api.func import Func, func_of
from pyhalide.api.levels import state_of
from pyhalide.api.numbering import numbered
from pyhalide.api.realizing import Realizable
from pyhalide.api.running import Runner
from pyhalide.api.scheduling import listed
from pyhalide.api.sources import RequirementSource
from pyhalide.api.target import Target

if TYPE_CHECKING:
    from pyhalide.api.generator_context import AutoschedulerParams
    from pyhalide.api.tools import AutoSchedulerResults


def requirement(condition: ExprLike, *args: ExprLike | str) -> RequirementSource:
    test = invariant(condition, "A requirement")
    if not test.type.is_bool:
        refuse(f"A requirement must be a bool, but {describe(test)}.", "Write a comparison.")
    message, values = requirement_message(args)
    sources = sources_of(condition, *args)
    for value in values:
        invariant(wrap(value, sources=sources), "The message of a requirement")
    return RequirementSource(graph.Requirement(test, message, values, location=caller()), sources)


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
        """False only if it was made with no outputs."""
        return self._held is not None

    def outputs(self) -> list[Func]:
        """The Funcs that it was made from."""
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

    def apply_autoscheduler(
        self, target: Target, autoscheduler_params: AutoschedulerParams
    ) -> AutoSchedulerResults:
        """Schedules it with "Adams2019", or greedily with "Mullapudi2016" or "Li2018".

        It must have no schedule yet. If this raises, it still has none.
        """
        return tools.apply_autoscheduler(self, target, autoscheduler_params)

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes each run first test `condition`, and if it is false raise an error showing `args`.

        All of them are built from constants, Params and the shapes of inputs and outputs.
        """
        self._runner.requirements.append(requirement(condition, *args))
        self._runner.latest = None

    def invalidate_cache(self) -> None:
        """Drops the snapshot. That is never needed, since every change takes effect by itself."""
        self._runner.latest = None

    def __repr__(self) -> str:
        if self._held is None:
            return "<halide.Pipeline Pipeline()>"
        names = [state.name for state in self._held.outputs]
        return f"<halide.Pipeline [{','.join(map(repr, names))}]>"
