"""Finds two iterations, blocks or threads that touch one cell at once, one of them writing."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from pyhalide.reference.poison import Poison

Member = int | tuple[int, ...]  # an iteration's counter, or the id of a block or thread

READ = object()  # stands in the place of the value that an access writes


class Access(NamedTuple):
    member: Member
    value: Any
    is_atomic: bool

    def __str__(self) -> str:
        if self.value is READ:
            return "reads it"
        return f"writes {'garbage' if isinstance(self.value, Poison) else self.value} to it"


class Concurrent:
    """Members that may overlap in time, with what they have touched. `member` is running now.

    `stored` has the names of all that they store to. `where` and `noun` are for explanations.
    """

    def __init__(self, kind: str, where: str, noun: str, stored: set[str]) -> None:
        self.kind, self._where, self._noun, self.stored = kind, where, noun, stored
        self.member: Member = 0
        self._accesses: dict[Hashable, list[Access]] = {}

    def clash(self, cell: Hashable, value: Any, is_atomic: bool) -> str | None:
        """Records an access. If it races with an earlier one, says how."""
        new = Access(self.member, value, is_atomic)
        earlier = self._accesses.setdefault(cell, [])
        kin = []
        for old in earlier:
            if _race(old, new):
                return f"{self._where}, {self._told(old)}, and {self._told(new)}."
            if old.is_atomic == is_atomic and (old.value is READ) == (value is READ):
                kin.append(old.value)
        # Members run one by one here, so the first read, and the first two values written,
        # stand for all the later ones.
        if not kin or (len(kin) == 1 and not _alike(kin[0], value)):
            earlier.append(new)
        return None

    def _told(self, access: Access) -> str:
        who = access.member
        return f"{self._noun} {list(who) if isinstance(who, tuple) else who} {access}"


def _race(a: Access, b: Access) -> bool:
    is_protected = a.member == b.member or (a.is_atomic and b.is_atomic)
    return not is_protected and not _alike(a.value, b.value)


def _alike(a: Any, b: Any) -> bool:
    """Whether the order of two accesses cannot matter: both read, or both write the same."""
    if isinstance(a, Poison) or isinstance(b, Poison):
        return isinstance(a, Poison) and isinstance(b, Poison)
    return a is b or repr(a) == repr(b)  # which tells 0.0 from -0.0, and finds NaN like NaN
