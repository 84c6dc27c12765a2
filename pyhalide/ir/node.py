"""What all nodes share: interning, children, and a summary of what lies beneath."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform as declares_fields
else:

    def declares_fields(**_):
        return lambda cls: cls


__all__ = ["Has", "Node", "declares_fields", "intern"]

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


class _NodeClass(type):
    """Makes a class's annotations its fields. Those of type Expr or Stmt hold its children."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> _NodeClass:
        if "__slots__" not in body:
            fields = body.get("__annotations__", {})
            parent: Any = bases[0]
            body["_defaults"] = {field: body.pop(field) for field in fields if field in body}
            body["__slots__"] = tuple(field for field in fields if not hasattr(parent, field))
            body["__match_args__"] = (*parent.__match_args__, *fields)
            body["_roles"] = (*parent._roles, *map(_ROLES.get, fields.values()))
            body["_all_children"] = all(role == "child" for role in body["_roles"])
        return super().__new__(cls, name, bases, body)


_ROLES = {
    "Expr": "child",
    "Stmt": "child",
    "tuple[Expr, ...]": "children",
    "tuple[Stmt, ...]": "children",
}


class Node(metaclass=_NodeClass):
    """An immutable node. Equal nodes are one object, so they compare with `is`."""

    __slots__ = ("__weakref__", "children", "fields", "has")
    if not TYPE_CHECKING:
        __match_args__ = ()
    _roles: ClassVar[tuple[str | None, ...]] = ()
    _defaults: ClassVar[dict[str, Any]] = {}
    _all_children: ClassVar[bool]

    fields: tuple[Any, ...]
    children: tuple[Any, ...]
    has: int

    if not TYPE_CHECKING:  # checkers see the constructors that `declares_fields` implies

        def __new__(cls, *fields, **named):
            if named or len(fields) != len(cls._roles):
                rest = {**cls._defaults, **named}
                fields += tuple(rest[name] for name in cls.__match_args__[len(fields) :])
            entry = _table.get((cls, fields))
            return (entry and entry()) or intern(cls, fields, fields)

    def _derive(self) -> None:
        """Set the attributes that follow from the fields."""

    def with_children(self: N, children: Sequence[Any]) -> N:
        """The same node over other children."""
        make: Any = type(self)
        node: N
        if self._all_children:
            node = make(*children)
            return node
        fields, at = [], 0
        for role, field in zip(self._roles, self.fields, strict=True):
            if role == "child":
                field = children[at]
                at += 1
            elif role:
                field = tuple(children[at : at + len(field)])
                at += len(field)
            fields.append(field)
        node = make(*fields)
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.fields

    def __repr__(self) -> str:
        from pyhalide.ir.printer import show

        return show(self)


class _Entry(weakref.ref):  # type: ignore[type-arg]
    __slots__ = ("key",)
    key: Hashable


_table: dict[Hashable, _Entry] = {}
_table_lock = threading.RLock()


def _forget(entry: _Entry, table: dict[Hashable, _Entry] = _table, lock: Any = _table_lock) -> None:
    # The defaults outlive the module's globals, for the nodes that die as Python exits.
    with lock:
        if table.get(entry.key) is entry:
            del table[entry.key]


def intern(cls: type[N], fields: tuple[Any, ...], identity: Hashable) -> N:
    """The one living node of class `cls` with this `identity`, made from `fields` if need be."""
    key = (cls, identity)
    with _table_lock:
        entry = _table.get(key)
        node: N | None = entry() if entry else None
        if node is None:
            node = _build(cls, fields)
            entry = _table[key] = _Entry(node, _forget)
            entry.key = key
    return node


def _build(cls: type[N], fields: tuple[Any, ...]) -> N:
    node = object.__new__(cls)
    node.fields = children = fields
    for name, field in zip(cls.__match_args__, fields, strict=True):  # type: ignore[attr-defined]
        setattr(node, name, field)
    if not cls._all_children:
        children = ()
        for role, field in zip(cls._roles, fields, strict=True):
            if role:
                children += (field,) if role == "child" else field
    has = 0
    for child in children:
        has |= child.has
    node.children, node.has = children, has
    node._derive()
    return node
