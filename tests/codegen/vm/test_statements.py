"""Control flow, memory, failures and vector IR on the vm."""

import _thread
import threading

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.codegen.vm import generate
from pyhalide.codegen.vm.code import VECTOR_PITCH
from pyhalide.engines import vm
from pyhalide.errors import RunError
from tests.codegen.vm.programs import SERIAL, STRIP, at, check, loop, memory, noise, run

PARALLEL = ir.LoopKind.PARALLEL
SOURCE, OUT = memory("in"), memory("out")


def i32(value):
    return ir.const(ir.INT32, value) if isinstance(value, int) else ir.Cast(ir.INT32, value)


def arrays(count=100):
    return {SOURCE: noise(ir.INT32, count), OUT: np.zeros(count)}


@pytest.mark.parametrize("kind", list(ir.LoopKind))
@pytest.mark.parametrize("extent", [-2, 0, 1, 7, 1500])
def test_loops_of_every_kind(kind, extent):
    def body(i):
        return ir.Store(OUT, at(i, 3), ir.Add(ir.Load(SOURCE, at(i, 4)), i32(i)))

    check(loop(extent, body, kind, first=-3), arrays(1600))


@pytest.mark.parametrize("outer", list(ir.LoopKind))
@pytest.mark.parametrize("inner", list(ir.LoopKind))
def test_any_loop_may_hold_storage_and_any_other(outer, inner):
    scratch = ir.Memory("scratch", ir.INT32)

    def row(y):
        return [
            ir.Allocate(scratch, at(5)),
            loop(5, lambda x: ir.Store(scratch, x, ir.Load(SOURCE, at((y, 5), x))), inner),
            loop(
                5, lambda x: ir.Store(OUT, at((y, 5), x), ir.Load(scratch, at(4, (x, -1)))), inner
            ),
            ir.Free(scratch),
        ]

    check(loop(20, row, outer), arrays())


def test_a_load_is_repeated_after_a_store():
    bump = ir.Store(OUT, at(0), ir.Add(ir.Load(OUT, at(0)), i32(1)))
    before = ir.Var("before")
    body = ir.block(
        ir.LetStmt(before, ir.Load(OUT, at(0))),
        bump,
        loop(3, lambda _: [bump, bump]),
        ir.IfThenElse(ir.LT(ir.Load(OUT, at(0)), i32(7)), ir.NOTHING, bump),
        ir.Store(OUT, at(1), before),
    )
    assert run(body, {OUT: [0, 9]})[OUT].tolist() == [8, 0]


def test_a_value_from_one_branch_is_not_used_in_the_other():
    n = ir.Var("n")
    square = ir.Mul(n, n)

    def body(i):
        then = ir.Store(OUT, i, ir.Add(square, i32(i)))
        otherwise = ir.Store(OUT, i, ir.Sub(square, ir.Add(square, i32(i))))
        return ir.IfThenElse(ir.LT(ir.Load(SOURCE, i), i32(0)), then, otherwise)

    check(ir.block(loop(100, body), ir.Store(OUT, at(0), square)), arrays(), {n: 7})


@pytest.mark.parametrize("type_", [ir.BOOL, ir.INT8, ir.UINT64, ir.FLOAT32, ir.FLOAT64], ids=str)
def test_params(type_):
    out, param = memory("out", type_), ir.Var("p", type_)
    value = type_.round(0.1) if type_.is_float else type_.min or type_.max
    body = loop(9, lambda i: ir.Store(out, i, param), STRIP)
    assert run(body, {out: np.zeros(9)}, {param: value})[out].tolist() == [value] * 9


@pytest.mark.parametrize("kind", [SERIAL, STRIP])
def test_masked_lanes_touch_nothing(kind):
    def body(i):
        wanted = ir.LT(i, at(3))
        far = ir.Select(wanted, i, at(1 << 45))
        return [
            ir.Store(OUT, far, i32(5), wanted),
            ir.Store(OUT, at(i, 10), ir.Load(SOURCE, far, wanted)),
            ir.Store(OUT, at(1 << 45), i32(1), ir.LT(i, at(0))),
            ir.Store(OUT, at(i, 20), ir.Load(SOURCE, at(1 << 45), ir.FALSE)),
        ]

    got = run(loop(6, body, kind), {SOURCE: [7, 8, 9], OUT: [-1] * 26})[OUT].tolist()
    assert (got[:4], got[10:16], got[20:]) == ([5, 5, 5, -1], [7, 8, 9, 0, 0, 0], [0] * 6)


@pytest.mark.parametrize("kind", [SERIAL, STRIP])
def test_any_nonzero_byte_is_true(kind):
    flags = memory("flags", ir.BOOL)
    body = loop(4, lambda i: ir.Store(OUT, i, i32(ir.Load(flags, i))), kind)
    data = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert run(body, {flags: data, OUT: [9] * 4})[OUT].tolist() == [0, 1, 1, 1]


def test_vector_ir():
    lanes = ir.Var("lanes", ir.INT32.with_lanes(4))
    run_of_four = ir.Ramp(at(0), at(1), 4)
    backwards = ir.Ramp(i32(3), i32(-1), 4)
    positive = ir.LT(ir.const(lanes.type, 0), lanes)
    halves = ir.Cast(lanes.type, ir.Mul(*[ir.Cast(ir.FLOAT32.with_lanes(4), lanes)] * 2))
    body = ir.block(
        ir.LetStmt(lanes, ir.Load(SOURCE, ir.Ramp(at(1), at(3), 4))),
        ir.Store(OUT, run_of_four, ir.Select(positive, halves, backwards)),
        ir.Store(OUT, run_of_four, ir.Load(OUT, backwards)),  # reads all before it writes
        ir.Store(OUT, ir.Ramp(at(4), at(1), 3), ir.Shuffle((lanes, backwards), (6, 0, 3))),
        ir.Store(OUT, ir.Broadcast(at(8), 4), lanes),  # the last lane wins
        ir.Store(OUT, ir.Ramp(at(10), at(2), 4), lanes, positive),
        ir.Store(OUT, at(20), ir.Add(ir.Shuffle((lanes,), (2,)), i32(1))),
    )
    check(body, arrays())


def test_atomic_updates_from_many_threads():
    bump = ir.Atomic(ir.Store(OUT, at(0), ir.Add(ir.Load(OUT, at(0)), i32(1))))
    body = loop(64, lambda _: loop(2000, lambda _: bump), PARALLEL)
    assert run(body, {OUT: [0]})[OUT][0] == 128_000


@pytest.mark.parametrize("kind", [SERIAL, STRIP, PARALLEL])
def test_a_failed_assertion_reports_its_values(kind):
    message = ir.Message("{0} at {1}: {2} {3} {4}", ("Stopped",))
    values = (ir.const(ir.INT8, -3), ir.const(ir.FLOAT32, 0.5), ir.const(ir.UINT64, 2**63))
    scratch = ir.Memory("scratch", ir.INT32)

    def body(i):
        stop = ir.AssertStmt(ir.NE(i, at(41)), message, (i, *values))
        return [ir.Allocate(scratch, at(9)), ir.Atomic(stop), ir.Free(scratch)]

    with pytest.raises(RunError, match=f"^Stopped at 41: -3 0.5 {2**63}$"):
        run(loop(100, body, kind), {})


def test_a_failed_allocation_is_an_error():
    scratch = ir.Memory("scratch", ir.INT32)
    with pytest.raises(RunError, match=f"could not allocate {1 << 60} bytes"):
        run(ir.block(ir.Allocate(scratch, at(1 << 58)), ir.Free(scratch)), {})


def test_an_endless_loop_can_be_interrupted():
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run(loop(1 << 60, lambda i: ir.Store(OUT, at(0), i32(1))), {OUT: [0]})


def test_what_is_not_flat_or_is_float16_is_refused():
    with pytest.raises(RunError, match="has no Call"):
        run(ir.Store(OUT, at(0), ir.Call(SOURCE.array, (at(0),))), arrays())
    with pytest.raises(RunError, match="uses float16, which"):
        run(ir.Store(OUT, at(0), i32(ir.Cast(ir.FLOAT16, ir.Load(SOURCE, at(0))))), arrays())
    half = ir.Reinterpret(ir.FLOAT16, ir.Cast(ir.UINT16, ir.Load(SOURCE, at(0))))
    bits = ir.Reinterpret(ir.UINT16, ir.Cast(ir.BFLOAT16, half))
    with pytest.raises(RunError, match="uses bfloat16, which"):
        run(ir.Store(OUT, at(0), i32(bits)), arrays())


@pytest.mark.parametrize("kind", [SERIAL, STRIP])
def test_registers_are_reused(kind):
    def chain(i):
        value = ir.Load(SOURCE, i)
        for _ in range(300):
            value = ir.Sub(value, ir.Load(SOURCE, i))
        return ir.Store(OUT, i, value)

    code = generate(loop(5000, chain, kind), [SOURCE, OUT], vm.KERNELS)
    assert code.vector_bytes <= 2 * VECTOR_PITCH
    assert code.slots < 20
