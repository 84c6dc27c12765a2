"""What a file is refused for, and the limits that keep a bad one from costing much."""

from __future__ import annotations

from collections.abc import Generator, Sized
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")
Nested = Generator[Any, Any, T]

MOST_DEPTH = 20_000  # of tables inside one another
MOST_DIMENSIONS = 32
MOST_STEPS = 200  # splits, fuses and renames of one stage
MOST_NESTED_SPECIALIZATIONS = 32
LONGEST_VAR = 1000  # characters
MOST_MESSAGE_PARTS = 256  # since a Let can lend one message to any number of calls


class Unfit(Exception):
    """Why a file cannot be read, or a pipeline written. The entry points add which one it is."""


def damaged(cause: str) -> NoReturn:
    raise Unfit(f"it is corrupt: {cause}.")


def unsupported(what: str) -> NoReturn:
    raise Unfit(f"it holds {what}, which pyhalide does not support.")


def check_count(items: Sized | int, most: int, owner: str, what: str) -> None:
    count = items if isinstance(items, int) else len(items)
    if not 0 <= count <= most:
        raise Unfit(f"{owner} has {count} {what}, and the limit is {most}.")


def most_expanded(size: int) -> int:
    """How many tables a file of `size` bytes may amount to, with a shared one counted each time."""
    return 100_000 + size


def unnested(root: Nested[T]) -> T:
    """Runs a recursion off Python's stack: to call itself, a generator yields another."""
    stack: list[Nested[Any]] = [root]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
        if len(stack) > MOST_DEPTH:
            raise Unfit(f"it is nested more than {MOST_DEPTH} levels deep.")
    return result  # type: ignore[no-any-return]
