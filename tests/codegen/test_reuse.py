"""Both generators reuse values and registers. Here stores and branches keep making them stale."""

import itertools
import random

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.lower.vectorize import vectorize_loops
from tests.codegen.c.harness import HOST
from tests.codegen.vm.programs import assert_same, at, loop, memory, noise, run

LANES, WORD = 24, ir.UINT32
SOURCE, OUT = memory("in", WORD), memory("out", WORD)
UPDATED = [memory(name, WORD) for name in "abc"]
FLAGS = [ir.Var(name, ir.BOOL) for name in "pq"]
ARRAYS = {m: noise(WORD, 1200 * LANES, seed) for seed, m in enumerate([SOURCE, OUT, *UPDATED])}
SETTINGS = [dict(zip(FLAGS, (n & 1, n >> 1), strict=True)) for n in range(4)]


def random_body(rng, i):
    """Statements that share a few expressions. Each lane updates cells of its own."""
    cells = [(m, place) for m in UPDATED for place in (i, at((i, 2), LANES), at((i, 2), LANES + 1))]
    cells, rows = rng.sample(cells, 3), itertools.count(0, LANES)

    def condition(pool):
        return rng.choice([*FLAGS, ir.LT(*rng.sample(pool, 2))])

    def value(pool):
        a, b = rng.sample(pool, 2)
        place = ir.Cast(ir.INDEX, ir.Mod(a, ir.const(WORD, LANES)))
        operations = [kind(a, b) for kind in (ir.Add, ir.Add, ir.Sub, ir.Mul, ir.Max)]
        return rng.choice([*operations, ir.Select(condition(pool), a, b), ir.Load(SOURCE, place)])

    def statements(pool, depth):
        for _ in range(rng.randint(2, 4)):
            kind, used = rng.random(), rng.choice([rng.choice(pool), value(pool)])
            if kind < 0.15:
                pool = [*pool, ir.Var("held", WORD)]
                yield ir.LetStmt(pool[-1], used)
            elif kind < 0.5 and depth:
                sides = [ir.block(*statements(pool, depth - 1)) for _ in range(rng.randint(1, 2))]
                yield ir.IfThenElse(condition(pool), *sides)
            else:
                mask = condition(pool) if kind > 0.9 else ir.TRUE
                yield ir.Store(*rng.choice(cells), used, mask)
            yield ir.Store(OUT, at(i, next(rows)), rng.choice(pool[-3:]))

    pool = [ir.Load(SOURCE, at(3)), *(ir.Load(*cell) for cell in cells)]
    for _ in range(3):
        pool.append(value(pool))
    return [stmt for _ in range(2) for stmt in statements(pool, 2)]


def random_loop(seed, kind):
    return loop(LANES, lambda i: random_body(random.Random(seed), i), kind, independent=True)


@pytest.mark.parametrize("seeds", [range(25)], ids=str)
def test_on_the_vm(seeds):
    """One point at a time shares no vector, and the reference would take far longer."""
    for seed in seeds:
        strip, serial = (random_loop(seed, k) for k in (ir.LoopKind.STRIP, ir.LoopKind.SERIAL))
        for flags in SETTINGS:
            assert_same(run(strip, ARRAYS, flags), run(serial, ARRAYS, flags))


@pytest.mark.parametrize("seeds", [range(3)], ids=str)
@pytest.mark.parametrize("kind", [ir.LoopKind.SERIAL, ir.LoopKind.VECTORIZED], ids=str)
def test_in_c(kind, seeds):
    for seed in seeds:
        body = vectorize_loops(random_loop(seed, kind))
        compiled = HOST.compile(body, [*ARRAYS, *FLAGS])
        for flags in SETTINGS:
            arrays = {m: np.copy(data) for m, data in ARRAYS.items()}
            compiled(arrays | flags)
            assert_same(arrays, run(body, ARRAYS, flags, "reference"))
