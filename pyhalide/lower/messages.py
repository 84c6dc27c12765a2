"""The run-time errors that tools tell apart, as `check` does to find what is behind them."""

from __future__ import annotations

from dataclasses import dataclass

from pyhalide.ir import Array, Location, Message


@dataclass(frozen=True, kw_only=True)
class OutsideBuffer(Message):
    """Its values are the first and last coordinate touched, and then those of the buffer."""

    template: str = (
        "{role} buffer {array} is accessed at {where} in dimension {dimension}.\n"
        "{location}: Func {reader}{within} {verb} {0} to {1} there, "
        "and the buffer holds {2} to {3}.\n"
        "Pass a larger buffer, or {remedy}."
    )
    array: Array
    dimension: int
    is_output: bool
    reader: Array
    location: Location
    stage: Array  # the Func whose loops make the access, if `reader` is inlined

    def render(self, *values: int) -> str:
        low, high, first, last = values
        before = f"{low}, which is before the min ({first})"
        beyond = f"{high}, which is beyond the max ({last})"
        return self.template.format(
            *values,
            **vars(self),
            role="Output" if self.is_output else "Input",
            verb="accesses" if self.is_output else "reads",
            remedy="guard the tails" if self.is_output else "use a boundary condition or a guard",
            where=before if low < first else beyond,
            within="" if self.reader is self.stage else f", inlined into {self.stage},",
        )


class FoldTooSmall(Message):
    """A sliding window needs more slots than `fold_storage` gave it."""
