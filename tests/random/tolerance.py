"""How far a program's outputs can move when its transcendental functions are a little off.

No fixed tolerance would do, since their results go on through casts, remainders and selects. So
the algorithm runs again with each result nudged, and every cell gets a range of its own.
"""

import re

import numpy as np

import pyhalide as hl
from pyhalide.strategies import Schedule
from tests.random.checks import answer_of

_PRECISE = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp log pow erf hypot"
# By how many of its last bits each may be off.
_SLACK = {
    **dict.fromkeys(_PRECISE.split(), 4),
    **dict.fromkeys(("fast_exp", "fast_log", "fast_pow", "fast_sin", "fast_cos"), 8),
    **dict.fromkeys(("fast_inverse", "fast_inverse_sqrt"), 13),
}
_RUNS = 12


def is_approximate(program):
    return not _SLACK.keys().isdisjoint(re.findall(r"hl\.(\w+)", program.definitions))


class _Nudging:
    """Stands in for pyhalide. Run 0 nudges up and run 1 down; the rest go by the result's bits."""

    def __init__(self, run):
        self._run, self._calls = run, 0

    def __getattr__(self, name):
        function = getattr(hl, name)
        if name not in _SLACK:
            return function
        return lambda *args: self._nudged(function(*args), _SLACK[name])

    def _nudged(self, value, slack):
        self._calls += 1
        step = 2.0 ** (slack - (23 if value.type().bits() == 32 else 52))
        step = (hl.abs(value) + 1) * hl.cast(value.type(), step)
        if self._run < 2:
            return value - step if self._run else value + step
        bits = hl.reinterpret(hl.UInt(32), hl.f32(value)) + self._calls * 7919
        coin = (bits * 1664525 >> 32 - self._run) & 1
        return hl.select(coin == 1, value + step, value - step)


def are_close(program, ours, theirs):
    """Whether each cell of `theirs` is at most twice as far from `ours` as nudging takes it."""
    plain = program.with_schedule(Schedule())
    nudged = [answer_of(plain.build(_Nudging(run))) for run in range(_RUNS)]
    for want, have, *others in zip(ours, theirs, *nudged, strict=True):
        reach = np.max([_distance(want, other) for other in others], axis=0)
        if want.dtype != have.dtype or not np.all(_distance(want, have) / 2 <= reach):
            return False
    return True


def _distance(a, b):
    if a.dtype.kind == "f":
        return np.abs(a.astype(float) - b)
    return (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(float)
