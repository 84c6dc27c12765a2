"""Loops, closures, storage, atomics and failures."""

import re
import signal

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis.index import add, modulo
from pyhalide.engines import native
from pyhalide.errors import RunError
from tests.codegen.c.harness import HOST, Toolchain, dense, index, loop

PARALLEL = ir.LoopKind.PARALLEL
ZERO = index(0)


@pytest.fixture(params=["gcc", "clang"])
def toolchain(request):
    return Toolchain(request.param, HOST.target)


def increment(memory, at, amount=1):
    return ir.Store(memory, at, ir.Add(ir.Load(memory, at), ir.const(memory.type, amount)))


def text_of(stmt, *symbols):
    return native.source_of(ir.Program(stmt, params=symbols)).text


def test_nested_closures_capture_scalars_vectors_and_storage(toolchain):
    out, scratch = ir.Memory("out", ir.FLOAT32), ir.Memory("scratch", ir.FLOAT32)
    gain, row = ir.Var("gain", ir.FLOAT32), ir.Var("row", ir.FLOAT32.with_lanes(20))
    mask, three = ir.Var("mask", ir.BOOL.with_lanes(20)), ir.Var("three", ir.INDEX)
    steps = dense(ZERO, 20)

    def cell(y, z):
        value = ir.Mul(
            ir.Add(row, ir.Broadcast(ir.Load(scratch, ZERO), 20)), ir.Broadcast(gain, 20)
        )
        return ir.Store(out, dense(ir.Sum((y, z), (60, 20), 0), 20), value, mask)

    stmt = ir.block(
        ir.LetStmt(three, index(3)),
        ir.LetStmt(row, ir.Cast(row.type, steps)),
        ir.LetStmt(mask, ir.LT(steps, ir.Broadcast(index(19), 20))),
        ir.Allocate(scratch, index(1)),
        ir.Store(scratch, ZERO, ir.const(ir.FLOAT32, 100)),
        loop(4, lambda y: loop(three, lambda z: cell(y, z), PARALLEL), PARALLEL),
        loop(-1, lambda _: increment(out, ZERO), PARALLEL),
        ir.Free(scratch),
    )
    values = {out: np.zeros((12, 20), np.float32), gain: 0.5}
    toolchain.run(stmt, values)
    assert (values[out] == [*(np.arange(100, 119) / 2), 0]).all()


def test_a_load_is_not_reused_once_memory_may_have_changed(toolchain):
    cells, seen = ir.Memory("cells", ir.INT32), ir.Var("seen")
    is_odd = ir.Cast(ir.BOOL, ir.Load(cells, ZERO))
    step = ir.IfThenElse(is_odd, increment(cells, index(1)), increment(cells, index(2), 10))
    stmt = ir.block(
        ir.LetStmt(seen, ir.Load(cells, ZERO)),
        loop(5, lambda _: ir.block(step, increment(cells, ZERO))),
        increment(cells, ZERO),
        ir.Store(cells, index(3), seen),
    )
    values = {cells: np.array([2, 0, 0, 0], np.int32)}
    toolchain.run(stmt, values)
    assert values[cells].tolist() == [8, 2, 30, 2]


def test_atomics_lose_no_updates(toolchain, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "4")
    added, swapped = ir.Memory("added", ir.INT32), ir.Memory("swapped", ir.FLOAT32)
    pair = ir.Memory("pair", ir.INT64)

    def updates(i):
        at = modulo(i, 2)
        return ir.block(
            ir.Atomic(increment(added, at)),
            ir.Atomic(increment(swapped, at)),
            ir.Atomic(ir.block(increment(pair, ZERO), increment(pair, index(1)))),
            ir.Atomic(increment(pair, ZERO)),
        )

    values = {memory: np.zeros(2, memory.type.dtype) for memory in (added, swapped, pair)}
    toolchain.run(loop(400_000, updates, PARALLEL), values)
    assert [x.tolist() for x in values.values()] == [[200_000] * 2] * 2 + [[800_000, 400_000]]


def test_a_failure_inside_an_atomic_gives_back_the_lock(toolchain):
    cells, fine = ir.Memory("cells", ir.INT32), ir.Var("fine", ir.BOOL)
    body = ir.block(ir.AssertStmt(fine, ir.Message("No.")), increment(cells, ZERO))
    run, data = toolchain.compile(ir.Atomic(body), [cells, fine]), np.zeros(1, np.int32)
    with pytest.raises(RunError, match="No"):
        run({cells: data, fine: 0})
    run({cells: data, fine: 1})
    assert data[0] == 1


def test_an_assertion_in_a_task_reports_its_values(toolchain):
    real, big = ir.Var("real", ir.FLOAT32), ir.Var("big", ir.UINT64)
    message = ir.Message("{0}: {1} {2} {3}", ("name",))

    def body(i):
        return ir.AssertStmt(ir.NE(i, index(7)), message, (add(i, -9), real, big))

    with pytest.raises(RunError, match=rf"^name: -2 0\.25 {2**64 - 1}$"):
        toolchain.run(loop(20, body, PARALLEL), {real: 0.25, big: 2**64 - 1})


def test_heap_storage_is_released_and_its_failure_reported(toolchain):
    scratch, size = ir.Memory("scratch", ir.INT32), ir.Var("size", ir.INDEX, 0)
    body = ir.block(ir.Allocate(scratch, size), increment(scratch, ZERO), ir.Free(scratch))
    run = toolchain.compile(loop(100, lambda _: body), [size])
    assert 40_000 <= run({size: 10_000}) < 80_000
    with pytest.raises(RunError, match=f"could not allocate {2**62} bytes"):
        run({size: 2**60})


def test_small_storage_is_on_the_stack_until_that_is_full():
    def heap_bytes(count):
        scratch = [ir.Memory("scratch", ir.UINT8) for _ in range(count)]
        allocations = [ir.Allocate(memory, index(8000)) for memory in scratch]
        return HOST.run(ir.block(*allocations, *map(ir.Free, scratch)), {})

    assert heap_bytes(3) == 0
    assert heap_bytes(100) >= 92 * 8000


@pytest.mark.parametrize("is_indexed", [False, True])
def test_unwritten_storage_holds_one_value(toolchain, is_indexed):
    """Or else what a clamp compares need not be what it lets through."""
    scratch, out = ir.Memory("scratch", ir.INDEX), ir.Memory("out", ir.INDEX)
    at = ir.Var("at", ir.INDEX, 0, 3)
    garbage = ir.Load(scratch, at if is_indexed else ZERO)
    stmt = ir.block(
        ir.Allocate(scratch, index(4)),
        *(ir.Store(out, index(n), ir.Add(garbage, index(n))) for n in range(2)),
        ir.Free(scratch),
    )
    values = {out: np.zeros(2, np.int64), at: 1}
    toolchain.run(stmt, values)
    assert np.diff(values[out]) == 1


@pytest.mark.parametrize("is_a_sum", [False, True])
def test_a_long_serial_loop_can_be_interrupted(is_a_sum):
    cells, total = ir.Memory("cells", ir.FLOAT32), ir.Memory("total", ir.FLOAT32)

    def step(i):
        return increment(total, ZERO) if is_a_sum else increment(cells, i)

    stmt = ir.block(
        ir.Allocate(total, index(1)),
        loop(2**40, lambda _: loop(50, step)),
        ir.Store(cells, ZERO, ir.Load(total, ZERO)),
        ir.Free(total),
    )
    run = HOST.compile(stmt, [cells])
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            run({cells: np.zeros(50, np.float32)})
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_the_text_is_linear_in_a_deep_and_shared_expression():
    out = ir.Memory("out", ir.UINT32)
    value, answer = ir.Load(out, ZERO), 3
    for _ in range(1500):
        value, answer = ir.Add(ir.Mul(value, value), value), (answer * answer + answer) % 2**32
    stmt, values = ir.Store(out, ZERO, value), {out: np.array([3], np.uint32)}
    assert text_of(stmt, out).count("\n") < 3100
    HOST.run(stmt, values)
    assert values[out][0] == answer


def test_no_variable_takes_the_name_of_a_type():
    cells = ir.Memory("cells", ir.INT16)
    stmt = ir.block(*(loop(2, lambda i: increment(cells, i)) for _ in range(4)))
    for extra in range(6):  # each shifts the numbers of the variables after it
        unused = [ir.Var("unused") for _ in range(extra)]
        assert not re.search(r"\w [iuf]\d+ =", text_of(stmt, cells, *unused))


def test_long_programs_are_split_into_functions_that_share_storage(toolchain):
    cells, count = ir.Memory("cells", ir.INT32), ir.Var("count", ir.INDEX, 0, 2**31)
    nests = [
        loop(
            count,
            lambda _, n=n: loop(
                count, lambda i: ir.Atomic(ir.block(*[increment(cells, i, n)] * 2))
            ),
        )
        for n in range(60)
    ]
    assert len(native.source_of(ir.Program(ir.block(*nests), params=(cells, count))).functions) > 9
    values = {cells: np.zeros(3, np.int32), count: 3}
    toolchain.run(ir.block(*nests), values)
    assert values[cells].tolist() == [6 * sum(range(60))] * 3


def test_names_never_reach_the_text():
    name = '*/ "quoted"; %s'
    out, scratch, var = ir.Memory(name, ir.INT32), ir.Memory(name, ir.INT32), ir.Var(name)
    stmt = ir.block(
        ir.Allocate(scratch, ir.Cast(ir.INDEX, var), ir.Message("{0}", (name,))),
        loop(2, lambda i: ir.Store(out, i, var), PARALLEL),
        ir.Free(scratch),
    )
    assert "quoted" not in text_of(stmt, out, var)


def test_half_arithmetic_that_was_not_spelled_out_is_refused():
    out = ir.Memory("out", ir.FLOAT16)
    cell = ir.Load(out, index(0))
    with pytest.raises(RunError, match="uses float16, which"):
        text_of(ir.Store(out, index(0), ir.Add(cell, cell)), out)
