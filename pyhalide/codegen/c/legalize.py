"""Puts a statement's expressions in the form that the emitter takes.

Arithmetic on vectors is narrowed, and each vector Load and Store gets an `Address`.
"""

from __future__ import annotations

from typing import Any

from pyhalide.analysis import index
from pyhalide.codegen.c import offsets
from pyhalide.codegen.c.bit_counts import counted
from pyhalide.codegen.c.guesses import guessed
from pyhalide.codegen.c.narrowing import Narrower
from pyhalide.codegen.c.nodes import Pairs, Scattered, Strided
from pyhalide.codegen.c.offsets import Offsets
from pyhalide.codegen.c.scalars import BIT_COUNTS
from pyhalide.codegen.c.strided import as_shuffles, dense
from pyhalide.codegen.c.target import Target
from pyhalide.ir import (
    INDEX,
    LIBM_OPS,
    TRUE,
    Add,
    Broadcast,
    Cast,
    Comparison,
    Div,
    Expr,
    Extremum,
    Has,
    Intrinsic,
    Load,
    Memory,
    Mod,
    Mul,
    Ramp,
    Select,
    Shuffle,
    Sub,
    find,
    rebuild,
    transform,
)

_MOST_PHASES = 4  # loads that may be merged to repeat lanes


class Legalizer:
    """Remembers its results, since statements share many of their nodes."""

    def __init__(self, target: Target) -> None:
        self._target, self._narrower = target, Narrower(target)
        self._memo: dict[Expr, Expr | Offsets] = {}
        self._shuffles: dict[Expr, Expr] = {}

    def value(self, node: Expr) -> Expr:
        return self._finished(_whole(self._visit(node)))

    def address(self, node: Expr) -> Expr:
        """For the index of a Store."""
        found = self._visit(node)
        return self._finished(
            _whole(found) if node.type.lanes == 1 else _address(_as_offsets(found))
        )

    def forget_neighbours(self) -> None:
        """A strided load may lean on another only in code where both run."""
        self._shuffles.clear()

    def _finished(self, root: Expr) -> Expr:
        return self._narrower.rewritten(_with_paired_gathers(self._with_shuffles(root)))

    def _with_shuffles(self, root: Expr) -> Expr:
        loads, known = find(root, Load, Has.LOAD), self._shuffles
        used = {load: known[load] for load in loads if load in known}
        used.update(as_shuffles([load for load in loads if load not in known], self._target))
        # A store may move an address that is read from memory, and then it has other neighbours.
        known.update(pair for pair in used.items() if not pair[0].index.has & Has.LOAD)
        result: Expr = transform(root, rebuild, lambda x: x.has & Has.LOAD, used) if used else root
        return result

    def _visit(self, node: Expr) -> Expr | Offsets:
        found: Expr | Offsets = transform(node, _combine, _may_change, self._memo)
        return found


def _may_change(node: Expr) -> bool:
    return node.type.lanes > 1 or bool(node.has & Has.LOAD)


def _whole(value: Expr | Offsets) -> Expr:
    return value.cast(INDEX) if isinstance(value, Offsets) else value


def _as_offsets(value: Expr | Offsets) -> Offsets:
    if isinstance(value, Offsets):
        return value
    if isinstance(value, Ramp):
        base, stride = (offsets.convert(scalar, INDEX) for scalar in value.children)
        return offsets.ramp(base, stride, value.lanes)
    return offsets.opaque(value)


def _combine(node: Expr, children: list[Any]) -> Expr | Offsets:
    is_vector = node.type.lanes > 1
    if is_vector and node.type.is_index and (found := _of_indices(node, children)):
        return found
    match node:
        case Load(memory) if is_vector:
            result = _load(memory, _as_offsets(children[0]), children[1])
        case Cast() if isinstance(children[0], Offsets):
            result = children[0].cast(node.type.element)
        case Comparison() if isinstance(children[0], Offsets):
            result = offsets.compare(type(node), *children)
        case Select() if isinstance(children[0], Broadcast):
            result = Select(children[0].value, *map(_whole, children[1:]))
        case Intrinsic(op=op) if is_vector and op in BIT_COUNTS:
            result = counted(op, _whole(children[0]))
        case Intrinsic(op=op) if is_vector and op in LIBM_OPS:
            result = guessed(rebuild(node, children))
        case Ramp() | Broadcast() if not is_vector:
            result = children[0]
        case _:
            result = rebuild(node, [_whole(child) for child in children])
    return offsets.opaque(result) if is_vector and node.type.is_index else result


def _of_indices(node: Expr, children: list[Any]) -> Offsets | None:
    match node:
        case Ramp():
            return offsets.ramp(children[0], children[1], node.lanes)
        case Broadcast():
            return offsets.ramp(children[0], index.ZERO, node.lanes)
        case Cast() if node.value.type.is_integer and node.value.type.max <= INDEX.max:
            return offsets.opaque(_whole(children[0]))
        case Add():
            return offsets.add(*children)
        case Sub():
            return offsets.add(children[0], offsets.scale(children[1], index.constant(-1)))
        case Mul():
            return offsets.multiply(*children)
        case Div() | Mod():
            return offsets.divide(type(node), *children)
        case Extremum():
            return offsets.extremum(type(node), *children)
        case Select():
            return offsets.select(*children)
    return None


def _address(place: Offsets) -> Expr:
    if place.step is not None:
        return Strided(place.base, place.step, place.length)
    return Scattered(place.base, place.lanes, place.direction, place.has_clamp)


def _load(memory: Memory, place: Offsets, mask: Expr) -> Expr:
    if mask is not TRUE and mask.type.lanes == 1:
        mask = Broadcast(mask, place.length)
    if mask is TRUE and place.repeat and (repeated := _repeated(memory, place, *place.repeat)):
        return repeated
    return Load(memory, _address(place), mask)


def _repeated(memory: Memory, place: Offsets, phase: Expr, count: int) -> Expr | None:
    """Lane i is at base + (phase + i) / count, so every `count`-th lane makes a dense run."""
    lanes, known = place.length, index.as_int(phase)
    if lanes % count == 0:
        run = lanes // count
        starts = [
            index.add(place.base, index.divide(index.add(phase, k), count)) for k in range(count)
        ]
        distinct = list(dict.fromkeys(starts))
        if len(distinct) <= _MOST_PHASES:
            picks = tuple(
                distinct.index(starts[i % count]) * run + i // count for i in range(lanes)
            )
            return Shuffle(tuple(dense(memory, start, run) for start in distinct), picks)
    if known is None:
        return None
    picks = tuple((known + i) // count for i in range(lanes))
    return Shuffle((dense(memory, place.base, picks[-1] + 1),), picks)


def _with_paired_gathers(root: Expr) -> Expr:
    """Interpolating in a table gathers each cell and its neighbour, which one load can fetch."""
    if root.type.lanes == 1:
        return root
    gathers = {
        load: load.index
        for load in find(root, Load, Has.LOAD)
        if isinstance(load.index, Scattered) and not load.index.direction
        if load.mask is TRUE and load.type.bits in (8, 16, 32)
    }
    halves: dict[Expr, tuple[Scattered, int]] = {}
    for load, at in gathers.items():
        after = Load(load.memory, at.with_children((index.add(at.base, 1), at.offsets)))
        if after in gathers and load not in halves and after not in halves:
            halves[load], halves[after] = (at, 0), (at, 1)

    def pair(node: Any, children: list[Any]) -> Any:
        if node not in halves:
            return rebuild(node, children)
        first, half = halves[node]
        both = Load(node.memory, Pairs(first.base, children[0].offsets))
        return Shuffle((both,), tuple(range(half, both.type.lanes, 2)))

    result: Expr = transform(root, pair, lambda node: node.has & Has.LOAD) if halves else root
    return result
