"""Finds two iterations of a concurrent loop that touch one cell, one of them writing."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.reference.poison import Poison

READ = object()  # stands in the place of the value that an access writes


class Access(NamedTuple):
    iteration: int
    value: Any
    is_atomic: bool

    def __str__(self) -> str:
        if self.value is READ:
            return "reads it"
        return f"writes {'garbage' if isinstance(self.value, Poison) else self.value} to it"


class ConcurrentLoop:
    """One run of a loop whose iterations may overlap in time, with what they have touched.

    `stored` has the names of all that its body stores to.
    """

    def __init__(self, loop: ir.For, stored: set[str]) -> None:
        self.loop, self.stored, self.iteration = loop, stored, 0
        self._accesses: dict[Hashable, list[Access]] = {}

    def clash(self, cell: Hashable, value: Any, is_atomic: bool) -> str | None:
        """Records an access. If it races with an earlier one, says how."""
        new = Access(self.iteration, value, is_atomic)
        earlier = self._accesses.setdefault(cell, [])
        kin = []
        for old in earlier:
            if _race(old, new):
                name = self.loop.var.name
                return (
                    f"In the {self.loop.kind.value} loop over {name}, iteration {old.iteration} "
                    f"{old}, and iteration {new.iteration} {new}."
                )
            if old.is_atomic == is_atomic and (old.value is READ) == (value is READ):
                kin.append(old.value)
        # Iterations run one by one here, so the first read, and the first two values written,
        # stand for all the later ones.
        if not kin or (len(kin) == 1 and not _alike(kin[0], value)):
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
