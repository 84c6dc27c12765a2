"""Compares arrays, and says by coordinate how they differ."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide.api.buffer import Buffer

Mask = NDArray[np.bool_]

_CELLS_SHOWN = 4


def differing(actual: NDArray[Any], expected: NDArray[Any]) -> Mask:
    """Where two arrays of one type differ in their bits. Any NaN is as good as another."""
    bits = f"u{expected.itemsize}"
    wrong = actual.view(bits) != expected.view(bits)
    if expected.dtype.kind == "f":
        wrong = wrong & ~(np.isnan(actual) & np.isnan(expected))
    return np.asarray(wrong)


def first_cell(mask: Mask, mins: tuple[int, ...]) -> tuple[int, ...]:
    """The coordinates of the first true cell of a mask whose axes are x first."""
    offsets = np.unravel_index(np.argmax(mask.T), mask.T.shape)[::-1]
    return tuple(low + int(at) for low, at in zip(mins, offsets, strict=True))


def describe(
    name: str, actual: NDArray[Any], expected: NDArray[Any], wrong: Mask, mins: tuple[int, ...]
) -> str:
    """The first wrong cells, and any pattern in where they are. The axes are x first."""
    cells = np.argwhere(wrong.T)[:, ::-1]
    lines = [f"{name} is wrong in {len(cells)} of its {wrong.size} cells."]
    for dimension, low in enumerate(mins):
        if pattern := _pattern(np.unique(cells[:, dimension]), low, wrong.shape[dimension]):
            lines[0] += f" In dimension {dimension}, only {pattern}."
    for offsets in map(tuple, cells[:_CELLS_SHOWN]):
        cell = [low + int(at) for low, at in zip(mins, offsets, strict=True)]
        lines.append(f"    {name}{cell} is {actual[offsets]!s}, not {expected[offsets]!s}")
    return "\n".join(lines)


def _pattern(offsets: NDArray[Any], low: int, extent: int) -> str:
    """Tails spoil one end, and a bad lane or tile edge recurs with a period."""
    first, last = low + int(offsets[0]), low + int(offsets[-1])
    if len(offsets) == extent:
        return ""
    if last - first + 1 == len(offsets):
        span = f"from {first} to {last}" if first < last else f"at {first}"
        return f"{span}, out of {low} to {low + extent - 1}"
    period = int(np.gcd.reduce(np.diff(offsets)))
    if period > 1 and len(offsets) > 2:
        return f"at {first} plus a multiple of {period}"
    return f"at {', '.join(str(low + at) for at in offsets)}" if len(offsets) <= 4 else ""


def explain_mismatch(
    actual: Any, expected: Any, *, rtol: float = 0, atol: float = 0, name: str = "result"
) -> str | None:
    """How two Buffers or arrays differ in value, by coordinates with x first, or else None."""
    buffers = [one for one in (actual, expected) if isinstance(one, Buffer)]
    origins = [tuple(one.dim(d).min() for d in range(one.dimensions())) for one in buffers]
    got, wanted = np.asarray(actual).T, np.asarray(expected).T
    if got.shape != wanted.shape:
        return f"The sizes of {name}, x first, are {list(got.shape)}, not {list(wanted.shape)}."
    if len(set(origins)) > 1:
        return f"The mins of {name} are {list(origins[0])}, not {list(origins[1])}."
    same = (got == wanted) | ((got != got) & (wanted != wanted))
    if rtol or atol:
        same = same | np.isclose(got, wanted, rtol, atol)
    if same.all():
        return None
    return describe(
        name, got, wanted, np.asarray(~same), origins[0] if origins else (0,) * got.ndim
    )


def assert_same(actual: Any, expected: Any, *, rtol: float = 0, atol: float = 0) -> None:
    """Raises an AssertionError with what `explain_mismatch` says, if it says anything."""
    __tracebackhide__ = True
    if problem := explain_mismatch(actual, expected, rtol=rtol, atol=atol):
        raise AssertionError(problem)
