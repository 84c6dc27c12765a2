"""GeneratorContext: what a Generator is being built for."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from copy import deepcopy

from pyhalide.api.context import checked_name, expect, refuse
from pyhalide.api.target import Target

# The contexts that this thread or task has entered, innermost last.
_entered: ContextVar[tuple[GeneratorContext, ...]] = ContextVar("entered", default=())


class AutoschedulerParams:
    """The name of an autoscheduler, empty for none, and its settings as text."""

    def __init__(
        self,
        name: str = "",
        autoscheduler_params: Mapping[str, object] | None = None,
        *,
        target: str | None = None,  # Halide's keyword for the name, when there are settings
    ) -> None:
        self.name = checked_name(name if target is None else target)
        self.extra = {key: str(value) for key, value in (autoscheduler_params or {}).items()}

    def __repr__(self) -> str:
        return f"<halide.AutoschedulerParams {self.name!r} {self.extra}>"


class GeneratorContext:
    """A target and an autoscheduler, for the Generators that are made in a `with` block."""

    def __init__(
        self, target: Target, autoscheduler_params: AutoschedulerParams | None = None
    ) -> None:
        given = expect(AutoschedulerParams, autoscheduler_params or AutoschedulerParams())
        self._target = deepcopy(expect(Target, target))
        self._autoscheduler = deepcopy(given)

    def target(self) -> Target:
        """A copy of its Target."""
        return deepcopy(self._target)

    def autoscheduler_params(self) -> AutoschedulerParams:
        """A copy of its AutoschedulerParams."""
        return deepcopy(self._autoscheduler)

    def __enter__(self) -> GeneratorContext:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __repr__(self) -> str:
        return f"<halide.GeneratorContext target({self._target})>"


def active_generator_context() -> GeneratorContext:
    """The innermost GeneratorContext that this thread has entered."""
    entered = _entered.get()
    if not entered:
        refuse(
            "There is no active GeneratorContext.",
            "Put this inside `with hl.GeneratorContext(hl.get_jit_target_from_environment()):`.",
        )
    return entered[-1]
