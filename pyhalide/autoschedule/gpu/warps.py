"""The transactions that one load or store takes, made by every warp of a block.

Moving all its addresses by a whole segment, or in shared memory by a whole bank, changes nothing.
So a loop of any length comes down to how often it starts at each of a few *phases*.
"""

from __future__ import annotations

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide.autoschedule.gpu.machine import BANK_BYTES, BANKS, CACHE_LINE, SEGMENT, WARP, warps_of
from pyhalide.autoschedule.gpu.stencils import Vector
from pyhalide.lower.gpu.grid import MOST_THREADS

Integers = NDArray[np.int64]
Threads = tuple[range, ...]  # some ids along each dimension of a block
Phases = tuple[tuple[int, int], ...]  # each with how often it comes up

_IDLE = np.iinfo(np.int64).max
_DATA = np.arange(MOST_THREADS) ** 3 % 1_000_003 * 7919 % 65_521  # stands in for any


class Traffic(NamedTuple):
    """Sums over requests, as docs/gpu-checking.md defines them.

    `cells` and cache `lines` are the distinct ones. Where a line starts is only a guess.
    """

    requests: int = 0
    transactions: int = 0
    least_transactions: int = 0
    lanes: int = 0
    cells: int = 0
    lines: int = 0


class Stride(NamedTuple):
    """One dimension of an array, with how far each thread id moves along it, or data does."""

    bytes: int
    slopes: Vector
    choices: int


class Pattern(NamedTuple):
    """Where the threads of a `group` go. Each of `squads` has the offset of its first thread."""

    group: tuple[int, ...]
    squads: tuple[tuple[Threads, int], ...]
    strides: tuple[Stride, ...]
    cell_bytes: int
    is_shared: bool


def period_of(is_shared: bool) -> int:
    return BANK_BYTES if is_shared else SEGMENT


@lru_cache(maxsize=1 << 14)
def swept(phases: Phases, count: int, step: int, period: int) -> Phases:
    """Those of a loop that starts at each of `phases`."""
    cycle, result = period // math.gcd(step, period), Counter[int]()
    for phase, times in phases:
        for turn in range(min(count, cycle)):
            result[(phase + turn * step) % period] += times * len(range(turn, count, cycle))
    return tuple(sorted(result.items()))


@lru_cache(maxsize=1 << 15)
def traffic_of(pattern: Pattern, phases: Phases) -> Traffic:
    counts = ([times * n for n in _traffic_at(pattern, phase)] for phase, times in phases)
    return Traffic(*map(sum, zip(*counts, strict=True)))


@lru_cache(maxsize=1 << 15)
def _traffic_at(pattern: Pattern, phase: int) -> Traffic:
    addresses, is_first, size = *_addresses(pattern), pattern.cell_bytes
    is_active = addresses != _IDLE
    unit = max(size, BANK_BYTES) if pattern.is_shared else SEGMENT
    units = (addresses + phase * is_active) // unit
    is_new = _starts_a_run(units) & is_active
    if pattern.is_shared:
        banks = BANKS * BANK_BYTES // unit
        places = (units % banks + banks * np.arange(len(units))[:, None])[is_new]
        taken = np.bincount(places, minlength=banks * len(units)).reshape(-1, banks).max(axis=1)
        least = -(-is_new.sum(axis=1) // banks)
    else:
        taken, least = is_new, -(-is_first.sum(axis=1) * size // SEGMENT)
    lines = _starts_a_run(units // (CACHE_LINE // unit)) & is_active
    sums = (int(one.sum()) for one in (taken, least, is_active, is_first, lines))
    return Traffic(len(addresses), *sums)


@lru_cache(maxsize=1 << 10)
def _addresses(pattern: Pattern) -> tuple[Integers, NDArray[np.bool_]]:
    """A sorted row for each warp that has an active lane, and the first of each address in it."""
    addresses = np.full(WARP * warps_of(math.prod(pattern.group)), _IDLE)
    for threads, offset in pattern.squads:
        numbers, steps = _members(pattern.group, threads)
        own = np.full(len(numbers), offset)
        for stride in pattern.strides:
            places = np.floor(stride.slopes @ steps).astype(np.int64)
            own += stride.bytes * (places + _DATA[numbers] % stride.choices)
        addresses[numbers] = own
    rows = np.sort(addresses.reshape(-1, WARP))
    rows = rows[rows[:, 0] != _IDLE]
    return rows, _starts_a_run(rows) & (rows != _IDLE)


@lru_cache(maxsize=1 << 10)
def _members(group: tuple[int, ...], threads: Threads) -> tuple[Integers, Integers]:
    """The number of each in its block, and along each dimension its distance from the first."""
    steps = np.indices([len(ids) for ids in threads]).reshape(len(group), -1)
    ids = steps + np.array([ids.start for ids in threads])[:, None]
    return np.cumprod((1, *group[:-1])) @ ids, steps


def _starts_a_run(rows: Integers) -> NDArray[np.bool_]:
    differs = np.ones(rows.shape, np.bool_)
    differs[:, 1:] = rows[:, 1:] != rows[:, :-1]
    return differs
