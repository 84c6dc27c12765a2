"""Pickling and deep copying, for graphs that are too deep for either to recurse through.

Expressions nest, Funcs read one another, and schedules point back at consumers. So the first Flat
object that a pickler meets writes all that it reaches as three lists: the nodes from the leaves up,
a blank for each Flat object, and then the state of each blank. By then whatever a state refers to
is in the pickler's memo. That takes only `__reduce_ex__`, so it works inside anyone's pickle.
"""

from __future__ import annotations

import io
import pickle
import threading
import weakref
from typing import Any, SupportsIndex, TypeVar

from pyhalide import ir
from pyhalide.api.printing import is_mirrored, note_direction
from pyhalide.api.series import catch_up, positions

_Self = TypeVar("_Self", bound="Flat")
_CONTAINERS = (tuple, list, dict, set, frozenset)
_thread = threading.local()


class Flat:
    """A subclass may have `__getstate__`, but what that gives must be its attributes."""

    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _blank, (type(self),), (_Ledger.current(), _Reach(self))

    def __setstate__(self, state: object) -> None:
        """Nothing is left to do, since loading a _Reach fills in the blanks."""

    def __copy__(self: _Self) -> _Self:
        copy = object.__new__(type(self))
        _set_state(copy, _state_of(self))
        return copy


class _Ledger:
    """The nodes, and the ids of Flat objects, that one pickler has written. Its memo holds this.

    A pickler reduces an object only once. So if a Ledger is reduced again, another pickler has
    met it, and that one gets a new Ledger.
    """

    def __init__(self) -> None:
        self.written: dict[Any, Any] = {}
        self.is_taken = False
        _thread.ledger = weakref.ref(self)

    @staticmethod
    def current() -> _Ledger:
        latest = _thread.ledger() if hasattr(_thread, "ledger") else None
        return latest or _Ledger()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_taken:
            return id, (_Ledger(),)  # any function would do, to get it into the memo
        self.is_taken = True
        return catch_up, (positions(),)


class _Reach:
    """`start` and all that it reaches, less what is in the Ledger, which is pickled just before."""

    def __init__(self, start: Flat) -> None:
        self._start = start

    def __reduce__(self) -> tuple[Any, ...]:
        written = _Ledger.current().written
        if id(self._start) in written:
            return tuple, ()
        scout = _Scout(written)
        scout.persistent_id(self._start)
        states = []
        for flat in scout.flats:  # it grows
            states.append(_state_of(flat))
            scout.dump(states[-1])
        nodes = list(ir.postorder(*scout.nodes, done=written))
        written.update(dict.fromkeys(nodes))
        mirrored = [node for node in nodes if is_mirrored(node)]
        return _fill, (nodes, mirrored, scout.flats, states)


class _Scout(pickle.Pickler):
    """Finds the nodes and new Flat objects that pickling a value would meet, and enters none."""

    def __init__(self, written: dict[Any, Any]) -> None:
        super().__init__(io.BytesIO())
        self._written = written
        self.nodes: list[ir.Node] = []
        self.flats: list[Flat] = []

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, ir.Node):
            self.nodes.append(value)
        elif isinstance(value, Flat):
            if id(value) not in self._written:
                self._written[id(value)] = value
                self.flats.append(value)
        elif type(value) in _CONTAINERS or type(value).__module__.startswith("pyhalide."):
            return None
        return 0  # users' objects are left to the real pickler, which may know more kinds


def _blank(kind: type[Flat]) -> Flat:
    return object.__new__(kind)


def _state_of(flat: Flat) -> Any:
    return object.__reduce_ex__(flat, 2)[2]


def _set_state(flat: Flat, state: Any) -> None:
    for attributes in state if isinstance(state, tuple) else (state,):  # its dict, and its slots
        for name, value in (attributes or {}).items():
            object.__setattr__(flat, name, value)


def _fill(nodes: object, mirrored: list[ir.Expr], flats: list[Flat], states: list[Any]) -> None:
    for comparison in mirrored:
        note_direction(comparison, True)
    for flat, state in zip(flats, states, strict=True):
        _set_state(flat, state)
