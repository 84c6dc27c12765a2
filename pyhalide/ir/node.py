"""What all nodes share: interning, children, and a summary of what lies beneath."""

from __future__ import annotations

import weakref
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform as declares_fields
else:

    def declares_fields(**_):
        return lambda cls: cls


__all__ = ["Has", "Node", "declares_fields", "intern", "interned"]

N = TypeVar("N", bound="Node")


class Has:
    """The bits of `Node.has`. Each says that a node, or one beneath it, is of some kind."""

    CALL = 1 << 0
    LOAD = 1 << 1
    READ = CALL | LOAD
    COMPOSITE = 1 << 2  # an intrinsic that engines run by its expansion
    UNDEF = 1 << 3
    CHOICE = 1 << 4  # a min, max or comparison of indices
    LOOP = 1 << 5
    UNROLLED_LOOP = 1 << 6
    VECTORIZED_LOOP = 1 << 7
    PARALLEL_LOOP = 1 << 8
    ALLOCATION = 1 << 9
    ASSERTION = 1 << 10
    ATOMIC = 1 << 11
    BRANCH = 1 << 12
    HINT = 1 << 13
    PROMISE = 1 << 14
    EFFECT = 1 << 15
    INVOKE = 1 << 16
    QUERY = 1 << 17
    ASYNC = 1 << 18
    PREFETCH = 1 << 19
    PROBE = 1 << 20
    HALF = 1 << 21  # a float of 16 bits
    GPU_LOOP = 1 << 22
    KERNEL = 1 << 23
    BARRIER = 1 << 24


class _NodeClass(type):
    """Makes a class's annotations its fields. Those of type Expr or Stmt hold its children.

    As for a dataclass, the methods that list the fields are written out as source, for speed.
    """

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> _NodeClass:
        if "__slots__" not in body:
            own = body.get("__annotations__", {})
            parent: Any = bases[0]
            body["__slots__"] = tuple(field for field in own if not hasattr(parent, field))
            body["__match_args__"] = (*parent.__match_args__, *own)
            if own:
                defaults = {field: body.pop(field) for field in own if field in body}
                body = {**_methods(own, defaults), **body}
        return super().__new__(cls, name, bases, body)


_METHODS = """
def __new__(cls, {parameters}):
    key = (cls, {fields})
    entry = table.get(key)
    return (entry and entry()) or intern(cls, key[1:], key)

def _fill(self, fields):
    {attributes} = {fields} = self.fields = fields
    self.children = ({children})

def with_children(self, children):
    return self.__class__({rebuilt})
"""


def _methods(annotations: dict[str, str], defaults: dict[str, Any]) -> dict[str, Any]:
    children, rebuilt, at = "", "", "0"
    for field, annotation in annotations.items():
        if annotation in ("Expr", "Stmt"):
            children += f"{field}, "
            rebuilt += f"children[{at}], "
            at += " + 1"
        elif annotation in ("tuple[Expr, ...]", "tuple[Stmt, ...]"):
            children += f"*{field}, "
            rebuilt += f"tuple(children[{at} : {at} + len(self.{field})]), "
            at += f" + len(self.{field})"
        else:
            rebuilt += f"self.{field}, "
    source = _METHODS.format(
        parameters=", ".join(f"{f}=defaults['{f}']" if f in defaults else f for f in annotations),
        fields="".join(f"{field}, " for field in annotations),
        attributes="".join(f"self.{field}, " for field in annotations),
        children=children,
        rebuilt=rebuilt,
    )
    methods: dict[str, Any] = {}
    exec(source, {"table": _table, "intern": intern, "defaults": defaults}, methods)
    return methods


class Node(metaclass=_NodeClass):
    """An immutable node. Equal nodes are one object, so they compare with `is`."""

    __slots__ = ("__weakref__", "children", "fields", "has")
    if not TYPE_CHECKING:
        __match_args__ = ()

    fields: tuple[Any, ...]
    children: tuple[Any, ...]
    has: int

    if TYPE_CHECKING:

        def _fill(self, fields: tuple[Any, ...]) -> None: ...

        def with_children(self: N, children: Sequence[Any]) -> N:
            """The same node over other children."""

    def replace(self: N, **changes: Any) -> N:
        """The same node with other values in some of its fields."""
        names: tuple[str, ...] = self.__match_args__  # type: ignore[attr-defined]
        make: Any = type(self)
        changed: N = make(**{**dict(zip(names, self.fields, strict=True)), **changes})
        return changed

    def _derive(self) -> None:
        """Set the attributes that follow from the fields."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.fields

    def __repr__(self) -> str:
        from pyhalide.ir.printer import show

        return show(self)


class _Entry(weakref.ref):  # type: ignore[type-arg]
    __slots__ = ("key",)
    key: Hashable


_table: dict[Hashable, _Entry] = {}


def _forget(entry: _Entry, table: Any = _table, remove: Any = _remove_dead_weakref) -> None:
    remove(table, entry.key)  # the defaults outlive the module's globals, as Python exits


def interned(key: Hashable) -> Node | None:
    entry = _table.get(key)
    return entry() if entry else None


def intern(cls: type[N], fields: tuple[Any, ...], key: Hashable) -> N:
    """The one living node with this `key`, made from `fields` if need be."""
    node = object.__new__(cls)
    node._fill(fields)
    has = 0
    for child in node.children:
        has |= child.has
    node.has = has
    node._derive()
    entry = _Entry(node, _forget)
    entry.key = key
    # Each step on the table is atomic, so threads that race here agree on a winner.
    while (winner := _table.setdefault(key, entry)()) is None:
        _remove_dead_weakref(_table, key)
    return winner  # type: ignore[no-any-return]
