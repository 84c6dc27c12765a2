"""Turns loads with a small constant stride into dense loads and a shuffle.

Those that are a few cells apart, such as a pixel's channels, share the dense ones.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pyhalide.analysis import index
from pyhalide.analysis.linear import linear
from pyhalide.codegen.c.nodes import Strided
from pyhalide.codegen.c.target import Target
from pyhalide.ir import TRUE, Const, Expr, Load, Memory, Shuffle


def dense(memory: Memory, start: Expr, lanes: int) -> Expr:
    return Load(memory, start if lanes == 1 else Strided(start, index.ONE, lanes))


def as_shuffles(loads: Iterable[Load], target: Target) -> Iterator[tuple[Load, Expr]]:
    """The `loads` must all run, since what lies between two of them may be read."""
    groups: dict[tuple[Memory, Expr, int, int], dict[int, Load]] = defaultdict(dict)
    for load in loads:
        match load:
            case Load(memory, Strided(base, Const(value=stride), lanes), mask) if mask is TRUE:
                if stride != 1 and abs(stride) <= max(2, _width(memory, lanes, target) // 2):
                    shift = linear(base).constant
                    groups[memory, index.subtract(base, shift), stride, lanes][shift] = load
    for (memory, base, stride, lanes), members in groups.items():
        shifts = sorted(members)
        while shifts:
            near = [shift for shift in shifts if shift - shifts[0] < 2 * max(abs(stride), 1)]
            shifts = shifts[len(near) :]
            cells = {shift: [shift + stride * i for i in range(lanes)] for shift in near}
            first, last = min(cells[near[0]]), max(cells[near[-1]])
            # The last register ends exactly at the last cell.
            size = min(_width(memory, lanes, target), 1 << (last - first + 1).bit_length() - 1)
            starts = [min(start, last + 1 - size) for start in range(first, last + 1, size)]
            parts = tuple(dense(memory, index.add(base, start), size) for start in starts)
            for shift, wanted in cells.items():
                owners = [(cell - first) // size for cell in wanted]
                picks = (
                    n * size + cell - starts[n] for n, cell in zip(owners, wanted, strict=True)
                )
                yield members[shift], Shuffle(parts, tuple(picks))


def _width(memory: Memory, lanes: int, target: Target) -> int:
    return target.width(memory.type, lanes)
