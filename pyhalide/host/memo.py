"""The cache behind `memoize`, which all the pipelines of a process share."""

from __future__ import annotations

import hashlib
import operator
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide._locks import Lock
from pyhalide.host.externs import exactly

_DEFAULT_LIMIT = 64 << 20
_ENTRY_BYTES = 512  # a charge for the key and the objects, so that tiny entries are bounded too


class _Entry(NamedTuple):
    cells: tuple[NDArray[Any], ...]
    eviction_key: int | None

    @property
    def bytes(self) -> int:
        return _ENTRY_BYTES + sum(component.nbytes for component in self.cells)


class _Cache:
    """Entries never change, so they are copied in and out with the lock released."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()  # least recently used first
        self.limit, self.bytes = _DEFAULT_LIMIT, 0

    def get(self, key: Hashable) -> _Entry | None:
        with self._lock.here():
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: Hashable, entry: _Entry) -> None:
        with self._lock.here():
            if self._entries.setdefault(key, entry) is entry:
                self.bytes += entry.bytes
                self._shrink()

    def resize(self, limit: int) -> int:
        with self._lock.here():
            previous, self.limit = self.limit, limit
            self._shrink()
        return previous

    def evict(self, eviction_key: int | None) -> None:
        with self._lock.here():
            for key, entry in list(self._entries.items()):
                if eviction_key in (None, entry.eviction_key):
                    self.bytes -= self._entries.pop(key).bytes

    def _shrink(self) -> None:
        while self._entries and self.bytes > self.limit:
            self.bytes -= self._entries.popitem(last=False)[1].bytes
        if not self._entries:  # Ctrl-C or a fork can come between a change and its counting
            self.bytes = 0


_cache = _Cache()


def evict_memoized(eviction_key: int | None = None) -> None:
    """Drops the memoized results that have this EvictionKey, or with no key, all of them."""
    _cache.evict(None if eviction_key is None else ir.UINT64.wrap(operator.index(eviction_key)))


def set_memoize_limit(bytes: int) -> int:
    """Bounds the memory for memoized results, at first 64 MiB, and returns the previous bound.

    The results that were used longest ago are dropped first.
    """
    if operator.index(bytes) < 0:
        raise ValueError(f"The limit is a number of bytes, so it cannot be {bytes}.")
    return _cache.resize(operator.index(bytes))


class _Token:
    """Stands for some definitions in a key, where it is far quicker to hash and compare."""


_tokens: weakref.WeakValueDictionary[Hashable, _Token] = weakref.WeakValueDictionary()


class Memoized:
    """What a `Recall` and its `Remember` share.

    `definitions` is equal for two productions of `array` only if they compute the same cells from
    the same scalars and `inputs`. If `is_evictable`, the first scalar is the eviction key.
    """

    def __init__(
        self,
        array: ir.Array,
        definitions: Hashable,
        inputs: Sequence[ir.Array] = (),
        is_evictable: bool = False,
    ) -> None:
        self.array, self.inputs, self.is_evictable = array, tuple(inputs), is_evictable
        self._token = _tokens.setdefault(definitions, _Token())

    def key(self, arguments: graph.Arguments, values: Sequence[Any]) -> Hashable:
        """`values` are a View of each component, and then the scalars."""
        view, scalars = values[0], values[len(self.array.types) :]
        contents = (_fingerprint(arguments, array) for array in self.inputs)
        return (self._token, view.mins, view.data.shape, *map(exactly, scalars), *contents)


def _fingerprint(arguments: graph.Arguments, array: ir.Array) -> Hashable:
    note = (_fingerprint, array)
    if note not in arguments.notes:
        ((data, mins),) = arguments.views[array]
        digest = hashlib.sha256(np.ascontiguousarray(data.T).data).digest()
        arguments.notes[note] = (mins, data.shape, data.strides, digest)
    fingerprint: Hashable = arguments.notes[note]
    return fingerprint


@dataclass(frozen=True)
class Recall(ir.Action):
    """Takes Views of a flag and of each component, and then the scalars of the key.

    If the cells are in the cache it fills them in, and otherwise it sets the flag.
    """

    memoized: Memoized

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        flag, *rest = values
        entry = _cache.get(self.memoized.key(arguments, rest))
        flag.data[...] = entry is None
        for view, cells in zip(rest, entry.cells if entry else (), strict=False):
            view.data[...] = cells

    def __str__(self) -> str:
        return f"recall[{self.memoized.array}]"


@dataclass(frozen=True)
class Remember(ir.Action):
    """Takes a View of each component, and then the scalars of the key. Caches the cells."""

    memoized: Memoized

    accepts_poison = True

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        count = len(self.memoized.array.types)
        if _ENTRY_BYTES + sum(view.data.nbytes for view in values[:count]) > _cache.limit:
            return  # it would push everything else out, and then not fit
        cells = tuple(view.data.copy(order="K") for view in values[:count])
        eviction_key = ir.UINT64.wrap(int(values[count])) if self.memoized.is_evictable else None
        _cache.put(self.memoized.key(arguments, values), _Entry(cells, eviction_key))

    def __str__(self) -> str:
        return f"remember[{self.memoized.array}]"
