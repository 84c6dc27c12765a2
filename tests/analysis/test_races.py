"""An RVar is called unordered only if brute force finds no two iterations that meet."""

import itertools
import random

import pytest

import pyhalide as hl
from pyhalide.api import internals

x, y = hl.vars("x y")


def unordered(write, read, extents=(4, 3), where=None):
    """Which of two RVars may run at once in f[write(i, j)] = f[read(i, j)] + 1."""
    r, f = hl.RDom([(0, extent) for extent in extents]), hl.Func()
    if where:
        r.where(where(r.x, r.y))
    f[x, y] = 0
    f[write(r.x, r.y)] = f[read(r.x, r.y)] + r.x + r.y
    loops = internals.frozen(f).funcs[-1].stages[1].schedule.loops
    return [not loop.is_ordered for loop in loops[:2]]


def clamp(value, low, high):
    return max(min(value, high), low) if isinstance(value, int) else hl.clamp(value, low, high)


BENDS = [
    lambda e: e // 2,
    lambda e: e % 3,
    lambda e: e % 2 + e // 2,
    lambda e: clamp(e, 0, 3),
    lambda e: clamp(e, -9, 1),
]


def test_what_is_proved_holds():
    rng, proved = random.Random(1), 0

    def affine():
        rows = [[rng.choice([-2, -1, 0, 0, 1, 1, 2, 4]) for _ in range(3)] for _ in range(2)]
        bends = [rng.choice(BENDS) if rng.random() < 0.4 else lambda e: e for _ in rows]
        return lambda i, j: tuple(
            bend(a * i + b * j + c) for bend, (a, b, c) in zip(bends, rows, strict=True)
        )

    for _ in range(400):
        write, limit = affine(), rng.randrange(8)
        read = rng.choice([write, affine()])
        claims = unordered(write, read, where=lambda i, j, limit=limit: i + j < limit)
        points = [p for p in itertools.product(range(4), range(3)) if sum(p) < limit]
        for axis in itertools.compress(range(2), claims):
            proved += 1
            for p, q in itertools.product(points, points):
                assert p[axis] == q[axis] or write(*p) not in (write(*q), read(*q))
    assert proved > 150


@pytest.mark.parametrize(
    ("write", "read", "expected"),
    [
        (lambda i, j: (i, j), lambda i, j: (i, j), [True, True]),
        (lambda i, j: (i, j), lambda i, j: (i - 1, j), [False, True]),
        (lambda i, j: (i + 4 * j, 0), lambda i, j: (i + 4 * j, 0), [True, True]),
        (lambda i, j: (i + 3 * j, 0), lambda i, j: (i + 3 * j, 0), [False, False]),
        (lambda i, j: (2 * i, j), lambda i, j: (2 * i + 3, j), [True, True]),
        (lambda i, j: (i, j), lambda i, j: (j, i), [False, False]),
        (lambda i, j: (clamp(i, 0, 3), j), lambda i, j: (i, j), [True, True]),
        (lambda i, j: (clamp(i, 0, 2), j), lambda i, j: (i, j), [False, True]),
        (lambda i, j: (i % 2 + 2 * j, i // 2), lambda i, j: (-1, -1), [True, True]),
        (lambda i, j: (i % 2, j), lambda i, j: (-1, -1), [False, True]),
    ],
)
def test_common_patterns_are_decided_exactly(write, read, expected):
    assert unordered(write, read) == expected


def test_symbolic_bounds_and_predicates_help():
    n = hl.Param(hl.Int(32))
    assert unordered(lambda i, j: (i, j), lambda i, j: (i + n, j), (n, n)) == [True, True]
    assert unordered(lambda i, j: (i, j), lambda i, j: (j, i), (n, n), lambda i, j: i < j) == [
        True,
        True,
    ]
