"""Finds two iterations of a concurrent loop that touch one cell, one of them writing."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.reference.poison import Poison

READ = object()  # stands in the place of the value that an access writes


class Access(NamedTuple):
    iteration: int
    value: Any
    is_atomic: bool

    def __str__(self) -> str:
        return "reads" if self.value is READ else "writes"


@dataclass
class ConcurrentLoop:
    """One run of a loop whose iterations may overlap in time, with what they have touched."""

    loop: ir.For
    iteration: int = 0
    accesses: dict[Hashable, list[Access]] = field(default_factory=dict)

    def clash(self, cell: Hashable, value: Any, is_atomic: bool) -> str | None:
        """Records an access. If it races with an earlier one, says how."""
        new = Access(self.iteration, value, is_atomic)
        earlier = self.accesses.setdefault(cell, [])
        for old in earlier:
            if _race(old, new):
                loop = f"the {self.loop.kind.value} loop over {self.loop.var.name}"
                return f"Iteration {old.iteration} of {loop} {old} it, and iteration {new.iteration} {new} it."
        # Iterations run in order here, so the first read, and the first two values written,
        # stand for all the later ones.
        kin = [old for old in earlier if old.is_atomic == is_atomic and str(old) == str(new)]
        if len(kin) < 2 and not any(_alike(old.value, value) for old in kin):
            earlier.append(new)
        return None


def _race(a: Access, b: Access) -> bool:
    is_protected = a.iteration == b.iteration or (a.is_atomic and b.is_atomic)
    return not is_protected and not _alike(a.value, b.value)


def _alike(a: Any, b: Any) -> bool:
    """Whether the order of two accesses cannot matter: both read, or both write the same."""
    if isinstance(a, Poison) or isinstance(b, Poison):
        return isinstance(a, Poison) and isinstance(b, Poison)
    return a is b or repr(a) == repr(b)  # which tells 0.0 from -0.0, and finds NaN like NaN
