"""Atomic updates in vectorized loops: what code they get, and what it gives."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import frozen
from pyhalide.engines import native, vm
from pyhalide.lower import STRIP_PASSES, lower

SIZE = 45
RNG = np.random.default_rng(7)
BYTES = RNG.integers(0, 256, SIZE).astype(np.uint8)
# Each running total fits int32, but the sum of the even lanes does not.
SWINGS = np.resize(np.array([2**31 - 9, 9 - 2**31], np.int32), SIZE)
REALS = (RNG.standard_normal(SIZE) * 10.0 ** RNG.integers(-4, 5, SIZE)).astype(np.float32)
ENGINES = ["reference", "vm", *(["native"] * native.is_available())]

x = hl.Var("x")


def reduction(data, start, update, where=None):
    """`update(f, r, value)` defines the update of a Func that starts as `start`."""
    f, r = hl.Func("f"), hl.RDom([(0, SIZE)])
    value = hl.Buffer(data)[r.x]
    if where:
        r.where(where(value))
    f[x] = start
    update(f, r.x, value)
    return f, r.x


def folding(operation):
    def update(f, _, value):
        f[1] = operation(f[1], value)

    return update


def histogram(f, _, value):
    f[hl.i32(value) % 4] += hl.cast(f.type(), value) * 3


def shifted(f, r, value):
    f[hl.clamp(hl.i32(value), 0, 3)] += hl.cast(f.type(), r) / 7


def argmax(f, r, value):
    best, at = f[2]
    f[2] = (hl.max(best, value), hl.select(best < value, r, at))


def is_large(value):
    return value > 200


def reductions():
    add = folding(lambda a, b: a + b)
    return [
        reduction(SWINGS, 0, add),
        reduction(BYTES, hl.u8(3), add, is_large),
        reduction(BYTES, hl.u8(3), add, lambda value: value == 1),
        reduction(BYTES, hl.u8(255), folding(hl.min), is_large),
        reduction(BYTES, hl.i16(-9), folding(lambda a, b: hl.max(-hl.i16(b), a)), is_large),
        reduction(BYTES, hl.u16(1), folding(lambda a, b: a * hl.u16(b | 1)), is_large),
        reduction(BYTES, 1000, folding(lambda a, b: a - hl.i32(b))),
        reduction(BYTES, hl.u8(255), folding(lambda a, b: a & (b | 0x55)), is_large),
        reduction(BYTES, hl.u8(0), folding(lambda a, b: a ^ b)),
        reduction(BYTES, hl.Expr(True), folding(lambda a, b: a & (b > 100)), is_large),
        reduction(BYTES, 0, histogram, is_large),
    ]


def ordered_reductions():
    return [
        reduction(REALS, 0.0, folding(lambda a, b: a + b)),
        reduction(REALS, 0.0, folding(lambda a, b: b + a), lambda value: value > 0),
        reduction(BYTES, 0.0, shifted),
        reduction(BYTES // 64, (hl.u8(0), -1), argmax),
    ]


def assert_as_written(funcs, sizes):
    pipeline = hl.Pipeline(funcs)

    def bits(engine):
        results = pipeline.realize(sizes, engine=engine)
        return [np.asarray(b).tobytes() for b in (results if type(results) is tuple else [results])]

    expected = bits("algorithm")
    for engine in ENGINES:
        assert bits(engine) == expected, engine


def final(func, kind):
    return ir.find(lower(frozen(func)).body, kind)


def instructions(func):
    lines = vm.disassemble(lower(frozen(func), STRIP_PASSES)).splitlines()
    return [line.split()[1].split(".")[0] for line in lines]


@pytest.mark.parametrize("lanes", [8, 7])
def test_lanes_give_what_a_serial_loop_does(lanes):
    cases = reductions() + ordered_reductions()
    for f, r in cases:
        f.update().atomic(True).vectorize(r, lanes)
        assert not final(f, ir.Atomic)
        assert "lock" not in instructions(f)
        assert any(store.value.type.lanes > 1 for store in final(f, ir.Store)) or final(
            f, ir.Shuffle
        )
    assert_as_written([f for f, _ in cases], [4])


def test_threads_and_lanes_lose_no_update(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    cases = reductions()[1:]
    for f, r in cases:
        outer, inner = hl.RVar("outer"), hl.RVar("inner")
        f.update().atomic(True).split(r, outer, inner, 8).parallel(outer).vectorize(inner, 4)
        assert final(f, ir.Atomic)
    assert_as_written([f for f, _ in cases], [4])


def test_an_integer_sum_is_a_tree_and_one_update():
    f, r = reductions()[0]
    f.update().atomic().vectorize(r, 8)
    assert {shuffle.type.lanes for shuffle in final(f, ir.Shuffle)} == {4, 2, 1}
    assert "fold_add" in instructions(f)


def test_the_vm_locks_once_for_a_strip_of_a_parallel_histogram():
    f, r = reduction(BYTES, 0, histogram)
    f.update().atomic().parallel(r)
    names = instructions(f)
    at = names.index("lock")
    assert names[at : at + 3] == ["lock", "scatter_add", "unlock"]


@pytest.mark.parametrize("vectorized", ["x", "y"])
def test_floats_keep_their_order_when_a_lane_updates_many_times(vectorized):
    image, r = hl.Buffer(REALS[:40].reshape(8, 5)), hl.RDom([(0, 5), (0, 8)])
    total, smear = hl.Func("total"), hl.Func("smear")
    total[x] = smear[x] = 0.0
    total[0] += image[r.x, r.y]
    smear[r.x + r.y] += image[r.x, r.y]
    for f in (total, smear):
        f.update().atomic().vectorize(getattr(r, vectorized))
    assert_as_written([total, smear], [12])


def test_lanes_on_different_cells_update_as_a_vector():
    image, r = hl.Buffer(REALS[:40].reshape(5, 8)), hl.RDom([(0, 8), (0, 5)])
    smear = hl.Func("smear")
    smear[x] = 0.0
    smear[r.x + r.y] += image[r.x, r.y]
    smear.update().atomic().vectorize(r.x)
    assert 8 in {s.value.type.lanes for s in final(smear, ir.Store) if s.memory.array}


def test_threads_with_cells_of_their_own_take_no_lock():
    f, r = hl.Func("f"), hl.RDom([(0, SIZE)])
    f[x] = 0
    f[x] += hl.i32(hl.Buffer(BYTES)[r.x]) * x
    f.update().atomic().vectorize(r.x, 4).parallel(x)
    assert not final(f, ir.Atomic)
    assert_as_written([f], [5])
