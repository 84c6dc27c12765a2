"""Each statement, and each expression that has to do with memory or lanes."""

import numpy as np
import pytest

import pyhalide as hl
from conformance.ir.support import (
    DATA,
    OUT,
    call,
    i32,
    index,
    indices,
    loop,
    plus,
    provide,
    ramp,
    realize,
    stored,
)
from conformance.ir.support import UNTOUCHED as U
from pyhalide import ir
from pyhalide.oracle import run

F, PAIR = ir.Array("f", (ir.INT32,), 1), ir.Array("pair", (ir.INT32, ir.INT32), 1)
N = ir.Var("n", ir.INDEX)


def load(at, mask=ir.TRUE):
    return ir.Load(DATA, index(at), mask)


def store(at, value, mask=ir.TRUE):
    return ir.Store(OUT, index(at), value, mask)


def test_const_var_and_sum(engine):
    total = ir.Sum((N, ir.Cast(ir.INDEX, load(0))), (3, -2), 100)
    body = ir.block(store(0, i32(-5)), store(1, i32(N)), store(2, i32(total)))
    assert stored(body, 3, engine, data=[4], n=7) == [-5, 7, 113]


def test_ramp_and_broadcast(engine):
    value = ir.Add(ir.Ramp(load(0), i32(-3), 4), ir.Broadcast(load(1), 4))
    assert stored(store(ramp(0, 1, 4), value), 4, engine, data=[10, 100]) == [110, 107, 104, 101]


def test_a_ramp_wraps(engine):
    value = ir.Cast(
        ir.INT32.with_lanes(3), ir.Ramp(ir.Cast(ir.UINT8, load(0)), ir.const(ir.UINT8, 4), 3)
    )
    assert stored(store(ramp(0, 1, 3), value), 3, engine, data=[250]) == [250, 254, 2]


def test_shuffle(engine):
    value = ir.Shuffle((load(ramp(0, 1, 2)), load(ramp(2, 1, 2))), (3, 0, 0, 2))
    assert stored(store(ramp(0, 1, 4), value), 4, engine, data=[1, 2, 3, 4]) == [4, 1, 1, 3]


def test_a_scalar_condition_serves_all_lanes(engine):
    value = ir.Select(ir.LT(N, index(0)), load(ramp(0, 1, 2)), load(ramp(2, 1, 2)))
    assert stored(store(ramp(0, 1, 2), value), 2, engine, data=[1, 2, 3, 4], n=0) == [3, 4]


def test_strided_and_gathered_loads(engine):
    body = ir.block(
        store(ramp(0, 1, 2), load(ramp(3, -2, 2))), store(ramp(2, 1, 2), load(load(ramp(0, 1, 2))))
    )
    assert stored(body, 4, engine, data=[2, 3, 20, 30]) == [30, 3, 20, 30]


def test_masked_lanes_touch_nothing(engine):
    lanes = ramp(0, 1, 4)
    mask = ir.LT(lanes, ir.Broadcast(N, 4))
    assert stored(store(lanes, load(lanes, mask), mask), 3, engine, data=[5, 6], n=2) == [5, 6, U]


def test_the_last_lane_stored_wins(engine):
    body = store(load(ramp(0, 1, 4)), ir.Ramp(i32(10), i32(1), 4))
    assert stored(body, 2, engine, data=[1, 0, 1, 0]) == [13, 12]


def test_a_store_evaluates_all_its_lanes_first(engine):
    body = ir.block(
        store(ramp(0, 1, 4), ir.Ramp(i32(1), i32(1), 4)),
        store(ramp(1, 1, 4), ir.Load(OUT, ramp(0, 1, 4))),
    )
    assert stored(body, 5, engine) == [1, 1, 2, 3, 4]


def test_let_evaluates_at_once(engine):
    old = ir.Var("old")
    body = ir.block(ir.LetStmt(old, ir.Load(OUT, index(0))), store(0, i32(1)), store(1, old))
    assert stored(body, 2, engine) == [1, U]


def test_evaluate_stores_nothing(engine):
    assert stored(ir.block(ir.Evaluate(load(0)), store(1, i32(2))), 2, engine, data=[1]) == [U, 2]


@pytest.mark.parametrize("kind", ir.LoopKind, ids=lambda kind: kind.value)
def test_for(kind, engine):
    body = loop(-1, 3, lambda i: store(plus(i, 2), i32(plus(i, 0, times=10))), kind)
    assert stored(body, 5, engine) == [U, -10, 0, 10, U]


@pytest.mark.parametrize(
    "kind", [ir.LoopKind.SERIAL, ir.LoopKind.UNROLLED], ids=["for", "unrolled"]
)
def test_an_ordered_loop_sees_its_earlier_iterations(kind, engine):
    body = loop(1, 3, lambda i: store(i, ir.Add(ir.Load(OUT, plus(i, -1)), i32(1))), kind)
    assert stored(body, 4, engine) == [77, 78, 79, 80]


@pytest.mark.parametrize("extent", [0, -3])
def test_a_loop_with_no_iterations(extent, engine):
    assert stored(loop(0, N, lambda i: store(i, i32(1))), 1, engine, n=extent) == [U]


def test_if_then_else(engine):
    def body(i):
        return ir.IfThenElse(ir.LT(load(i), i32(0)), store(i, i32(-1)), store(i, i32(1)))

    assert stored(loop(0, 3, body), 3, engine, data=[5, -5, 0]) == [1, -1, 1]


def test_assert(engine):
    message = ir.Message("{0} is {1}, not below {2}.", ("n",))
    body = ir.block(ir.AssertStmt(ir.LT(N, index(3)), message, (N, index(3))), store(0, i32(1)))
    assert stored(body, 1, engine, n=2) == [1]
    with pytest.raises(hl.RunError, match=r"^n is 9, not below 3\.$"):
        stored(body, 1, engine, n=9)


def test_atomic(engine):
    def body(i):
        return ir.Atomic(store(0, ir.Add(ir.Load(OUT, index(0)), i32(i))))

    assert stored(loop(0, 100, body, ir.LoopKind.PARALLEL), 1, engine) == [U + 4950]


def test_each_iteration_has_its_own_allocation(engine):
    scratch = ir.Memory("scratch", ir.INT32)

    def body(i):
        return ir.block(
            ir.Allocate(scratch, N),
            ir.Store(scratch, index(1), i32(i)),
            store(i, ir.Load(scratch, index(1))),
            ir.Free(scratch),
        )

    assert stored(loop(0, 3, body, ir.LoopKind.PARALLEL), 3, engine, n=2) == [0, 1, 2]


def test_realize_provide_and_call(engine):
    fill = loop(-2, 3, lambda i: provide(F, i, i32(plus(i, 0, times=5))))
    body = ir.block(
        realize(F, -2, 3),
        ir.ProducerConsumer(F, indices(-2), indices(3), fill),
        provide(F, 0, i32(9), mask=ir.LT(N, index(0))),
        loop(0, 3, lambda i: store(i, call(F, plus(i, 0, times=-1)))),
    )
    assert stored(body, 3, engine, n=1) == [0, -5, -10]


def test_a_tuple_is_stored_all_at_once_and_undef_leaves_a_component(engine):
    undef = ir.Intrinsic(ir.INT32, ir.Op.UNDEF, ())
    body = ir.block(
        realize(PAIR, 0, 1),
        provide(PAIR, 0, i32(1), i32(2)),
        provide(PAIR, 0, call(PAIR, 0, 1), call(PAIR, 0, 0)),
        provide(PAIR, 0, undef, ir.Add(call(PAIR, 0, 1), i32(10))),
        *(store(component, call(PAIR, 0, component)) for component in (0, 1)),
    )
    assert stored(body, 2, engine) == [2, 11]


def test_a_window_slides_through_a_fold(engine):
    def step(i):
        produce = ir.ProducerConsumer(F, (i,), indices(1), provide(F, i, i32(ir.Mul(i, i))))
        return ir.block(produce, store(i, ir.Sub(call(F, i), call(F, plus(i, -1)))))

    body = ir.block(realize(F, -1, 5, fold=2), provide(F, -1, i32(1)), loop(0, 4, step))
    assert stored(body, 4, engine) == [-1, 1, 3, 5]


def test_a_callers_buffer_is_addressed_by_its_mins_and_strides(engine):
    grid = ir.Array("grid", (ir.INT32,), 2)
    data = np.zeros((2, 4), np.int32)
    buffer = hl.Buffer(data[::-1, ::2])
    buffer.set_min([10, -1])
    run(ir.Provide(grid, indices(11, -1), (i32(5),)), {grid: buffer}, engine)
    assert data.tolist() == [[0, 0, 0, 0], [0, 0, 5, 0]]


def test_shape_belongs_only_in_definitions(engine):
    with pytest.raises(ir.InvalidIR, match="Shape"):
        stored(store(0, ir.Shape(F, "extent", 0)), 1, engine)


def test_poison_that_is_not_observed_is_harmless(engine):
    scratch = ir.Memory("scratch", ir.INT32)
    garbage = ir.Load(scratch, index(0))
    unsure, no = ir.LT(garbage, i32(0)), ir.LT(N, index(0))
    confined = load(ir.Max(ir.Min(garbage, i32(1)), i32(0)))
    body = ir.block(
        ir.Allocate(scratch, index(2)),
        ir.IfThenElse(unsure, ir.Store(scratch, index(1), i32(1))),
        store(0, ir.Select(no, ir.Add(confined, ir.Mul(load(0), load(0))), i32(3))),
        store(1, i32(ir.And(no, unsure))),
        store(2, i32(ir.Or(unsure, ir.Not(no)))),
        ir.Free(scratch),
    )
    assert stored(body, 3, engine, data=[2**30, 1], n=1) == [3, 0, 1]


def test_iterations_may_overwrite_a_cell_with_the_same_bits(engine):
    body = loop(
        0, 4, lambda i: store(ir.Min(i, index(1)), i32(ir.Min(i, index(1)))), ir.LoopKind.PARALLEL
    )
    assert stored(body, 2, engine) == [0, 1]
