"""Whatever is taken for a reduction gives the same answer when it is factored or reordered."""

import contextlib
import random
from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.reference import run_algorithm

x = hl.Var("x")

# From the cell's two elements, the point's value and its position, to the new elements.
REDUCTIONS = {
    "sum and product": lambda a, b, v, at: (a + v, v * b),
    "long sum": lambda a, b, v, at: (v + a - at + 1, b),
    "hinted": lambda a, b, v, at: (hl.likely(a + v), hl.likely(b) * v),
    "extrema": lambda a, b, v, at: (hl.min(a, v), hl.max(v, b)),
    "bits": lambda a, b, v, at: (a & v, (b | v) | at),
    "conditional": lambda a, b, v, at: (hl.select(v > 1, a + v, a), b ^ v),
    "first argmin": lambda a, b, v, at: hl.select(v < a, (v, at), (a, b)),
    "first argmax": lambda a, b, v, at: (hl.max(a, v), hl.select(a >= v, b, at)),
    "last argmin": lambda a, b, v, at: (hl.min(a, v), hl.select(a < v, b, at)),
    "last argmax": lambda a, b, v, at: hl.select(v >= a, (v, at), (a, b)),
}
LOOKALIKES = {
    "horner": lambda a, b, v, at: (2 * a + v, b),
    "doubling": lambda a, b, v, at: (a + v + a, b),
    "alternating": lambda a, b, v, at: (v - a + 1, b),
    "coupled": lambda a, b, v, at: (a + v, b + a),
    "swapped": lambda a, b, v, at: (b + v, a + v),
    "overwrite": lambda a, b, v, at: (v, at),
    "reset": lambda a, b, v, at: (hl.select(v > 1, a + v, v), b),
    "saturating": lambda a, b, v, at: (hl.select(a > 255 - v, hl.u8(255), v), b),
    "mixed": lambda a, b, v, at: (hl.select(v > 1, a + v, a * v), b),
    "wrong key": lambda a, b, v, at: (hl.max(a, v), hl.select(v < a, at, b)),
    "other key": lambda a, b, v, at: hl.select(v < a, (at, at), (a, b)),
}


def build(step, rng):
    """A histogram or a fold over an input that is only just large enough."""
    width, height = rng.randint(1, 7), rng.randint(1, 4)
    pool = rng.choice([[0, 1, 2, 3], [255], [0], [0, 255, 7]])
    image = hl.ImageParam(hl.UInt(8), 2)
    table = hl.Buffer(
        np.array(rng.choices(pool, k=width * height), np.uint8).reshape(height, width)
    )
    table.set_min([-2, 1])
    image.set(table)
    r = hl.RDom(rng.choice([image, table]))
    value = image[r.x, r.y]
    for condition in (value != 1, r.x < 2, r.y != 2):
        if rng.random() < 0.3:
            r.where(condition)
    f = hl.Func()
    f[x] = (hl.u8(rng.choice(pool)), hl.u8(x + 9))
    site = rng.choice([x, hl.i32(value) % 3])
    f[site] = step(*f[site], value, hl.u8(r.x + 10 * r.y))
    return f


def shuffle_loops(func, rng, names):
    update = func.update()

    def rvars():
        stage = internals.plan_of(func).stages[1]
        return [hl.RVar(loop.axis.name) for loop in stage.schedule.loops if loop.is_reduction]

    for _ in range(rng.randrange(4)):
        loops, fresh = rvars(), (hl.RVar(next(names)), hl.RVar(next(names)))
        rng.shuffle(loops)
        with contextlib.suppress(hl.ScheduleError):
            if len(loops) == 1 or (loops and rng.random() < 0.5):
                update.split(loops[0], *fresh, rng.randint(1, 4))
            elif loops and rng.random() < 0.5:
                update.fuse(loops[0], loops[1], fresh[0])
            else:
                update.reorder(loops)
    return rvars()


def as_scheduled(f):
    """What the factored definitions give, with no lowering involved."""
    pipeline, arguments = internals.bound(f, [3])
    funcs = tuple(
        replace(func, stages=tuple(replace(s, written=s.definition) for s in func.stages))
        for func in pipeline.funcs
    )
    run_algorithm(replace(pipeline, funcs=funcs), arguments)
    return [view.data.tolist() for view in arguments.views[pipeline.outputs[0]]]


def realized(f, engine):
    return [np.asarray(buffer).tolist() for buffer in f.realize([3], engine=engine)]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_factoring_keeps_the_answer(name):
    factored = 0
    for seed in range(8):
        rng = random.Random(f"{name} {seed}")
        names = (f"n{i}" for i in range(100))
        f = latest = build(REDUCTIONS[name], rng)
        expected = realized(f, "algorithm")
        for _ in range(2):
            func = rng.choice([f, latest])
            loops = shuffle_loops(func, rng, names)
            kept = rng.choice([loops[-1:], rng.sample(loops, min(2, len(loops)))])
            pairs = [(rvar, hl.Var(next(names))) for rvar in kept]
            with contextlib.suppress(hl.ScheduleError):
                latest = func.update().rfactor(pairs).compute_root()
                factored += 1
                for _, var in pairs[: seed % 2]:
                    latest.update().unroll(var, 3)  # rounds up past the RVar's range
        assert as_scheduled(f) == expected, seed
        assert realized(f, "reference") == expected, seed
    assert factored >= 4


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_refused(name):
    f = build(LOOKALIKES[name], random.Random(0))
    with pytest.raises(hl.ScheduleError, match="can't prove associativity"):
        f.update().rfactor(f.rvars()[1], hl.Var("u"))


def test_a_factored_float_sum_keeps_the_sign_of_zero():
    r, f = hl.RDom([(0, 2)]), hl.Func()
    f[x] = -0.0
    f[x] += hl.Buffer(np.array([-0.0, -0.0], np.float32))[r.x]
    f.update().rfactor(r.x, hl.Var("u"))
    assert np.signbit(np.asarray(f.realize([1], engine="reference"))).all()


def scatter(value):
    r, f = hl.RDom([(0, 4), (0, 2)]), hl.Func()
    f[x] = (0, 0)
    f[(r.x + r.y) % 3] = (value(f, r), 7)
    return f, r


@pytest.mark.parametrize("engine", ["reference", "vm"])
def test_stores_of_one_value_may_run_in_any_order(engine):
    f, r = scatter(lambda f, r: hl.Param(hl.Int(32), "mark", 5))
    f.update().reorder(r.y, r.x).atomic().parallel(r.x).vectorize(r.y)
    assert realized(f, engine) == [[5, 5, 5], [7, 7, 7]]


@pytest.mark.parametrize("value", [lambda f, r: r.y, lambda f, r: f[0][0] + 1])
def test_stores_of_different_values_keep_their_order(value):
    f, r = scatter(value)
    with pytest.raises(hl.ScheduleError, match="can't reorder"):
        f.update().reorder(r.y, r.x)
