"""Walks any piece of a graph, definitions and schedules alike, for the IR that it holds."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pyhalide.ir import Array, Expr

T = TypeVar("T")


def expressions_in(part: Any) -> Iterator[Expr]:
    """`part` is one of graph's dataclasses, or a tuple of them."""
    if isinstance(part, Expr):
        yield part
    for inner in _parts(part):
        yield from expressions_in(inner)


def rewrite_parts(whole: T, change: Callable[[Any], Any]) -> T:
    """With `change` applied to each Expr and Array that a field holds."""
    copies: dict[int, Any] = {}  # by identity: what was one object stays one

    def rewritten(part: Any) -> Any:
        if isinstance(part, (Expr, Array)):
            return change(part)
        if id(part) not in copies:
            copies[id(part)] = _rebuilt(part, list(map(rewritten, _parts(part))))
        return copies[id(part)]

    result: T = rewritten(whole)
    return result


def _field_names(part: Any) -> list[str]:
    """Those of one of graph's dataclasses. Anything else is a leaf."""
    is_ours = type(part).__module__.startswith("pyhalide.graph") and dataclasses.is_dataclass(part)
    return [field.name for field in dataclasses.fields(part)] if is_ours else []


def _parts(part: Any) -> tuple[Any, ...]:
    return part if isinstance(part, tuple) else tuple(getattr(part, n) for n in _field_names(part))


def _rebuilt(part: Any, parts: list[Any]) -> Any:
    if all(map(operator.is_, parts, _parts(part))):
        return part
    if isinstance(part, tuple):
        return getattr(part, "_make", tuple)(parts)
    return dataclasses.replace(part, **dict(zip(_field_names(part), parts, strict=True)))
