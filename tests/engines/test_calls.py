"""Invoke, Query and Span on the fast engines: what Python is given, when, and if it raises."""

import gc
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide._fast import runtime
from pyhalide.analysis import index
from pyhalide.api.internals import bound
from pyhalide.engines import Executable, native, vm
from pyhalide.engines.binding import Binding
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.graph import Arguments, Region, View
from pyhalide.lower.strips import form_strips
from pyhalide.lower.vectorize import vectorize_loops
from tests.codegen.vm.programs import at, loop, memory, program

VECTORIZED, PARALLEL = ir.LoopKind.VECTORIZED, ir.LoopKind.PARALLEL
OUT, SOURCE = memory("out"), memory("source")


class Calls(ir.Action):
    def __init__(self, function):
        self.function = function

    def __call__(self, arguments, *values):
        return self.function(*values)


def invoke(function, *args):
    return ir.Invoke(Calls(function), args)


def span(of, offset, *sides, writes=False):
    """Each side is a min, an extent and a stride."""
    mins, extents, strides = (tuple(map(at, column)) for column in zip(*sides, strict=True))
    return ir.Span(of, at(offset), mins, extents, strides, writes)


def int32(value):
    return ir.Cast(ir.INT32, value)


@pytest.fixture
def run(fast_engine):
    """Runs a statement in place on some arrays, after the engine's own way to vectorize."""
    engine, prepare = (vm, form_strips) if fast_engine == "vm" else (native, vectorize_loops)

    def run(body, arrays, params=None):
        flat = program(prepare(body), arrays, params or ())
        views = {m.array: (View(data, (0,)),) for m, data in arrays.items()}
        requests = {r.array: Region((0,), views[r.array][0].data.shape) for r in flat.requests}
        Binding(flat, engine.compile_program(flat)).run(Arguments(views, requests, params or {}))

    return run


def test_scalars_arrive_as_python_numbers(run):
    types = (ir.INT8, ir.UINT8, ir.INT32, ir.UINT32, ir.INT64, ir.UINT64, ir.BOOL)
    values = (-128, 255, -(2**31), 2**32 - 1, -(2**63), 2**64 - 1, 1, 0.375, -1e300)
    params = dict(
        zip((ir.Var("p", t) for t in (*types, ir.FLOAT32, ir.FLOAT64)), values, strict=True)
    )
    seen = []
    run(invoke(lambda *got: seen.append(got), *params), {}, params)
    assert seen == [values]
    assert list(map(type, seen[0])) == list(map(type, values))


def test_a_vectorized_loop_calls_in_order_between_its_stores(run):
    out, seen = np.zeros(24, np.int32), []

    def note(position, view):
        seen.append((position, int(np.count_nonzero(view.data))))

    def point(position):
        store = ir.Store(OUT, position, int32(at(position, 1)))
        return [store, invoke(note, position, span(OUT, 0, (0, 24, 1)))]

    def row(y):
        return loop(8, lambda x: point(at((y, 8), x)), VECTORIZED, independent=True)

    run(loop(3, row, independent=True), {OUT: out})
    assert seen == [(n, n + 1) for n in range(24)]


def test_a_view_is_the_real_storage_and_outlives_the_run(run):
    scratch, kept = ir.Memory("scratch", ir.INT32), []
    source, out = np.arange(6, dtype=np.int32), np.zeros(6, np.int32)

    def compute(given, result):
        kept.extend((given, result))
        result.data[...] = 10 * given.data

    body = ir.block(
        ir.Allocate(scratch, at(6)),
        ir.Store(scratch, at(0), ir.const(ir.INT32, -1)),
        invoke(
            compute,
            span(SOURCE, 5, (7, 3, -1), (-2, 2, -3)),
            span(scratch, 0, (7, 3, 1), (-2, 2, 3), writes=True),
        ),
        loop(6, lambda i: ir.Store(OUT, i, ir.Load(scratch, i))),
        ir.Free(scratch),
    )
    run(body, {SOURCE: source, OUT: out})
    assert out.tolist() == [50, 40, 30, 20, 10, 0]
    given, result = kept
    assert given.mins == result.mins == (7, -2)
    assert np.shares_memory(given.data, source) and not given.data.flags.writeable
    run(body, {SOURCE: source + 100, OUT: out})
    assert result.data.tolist() == [[50, 20], [40, 10], [30, 0]]


@pytest.mark.parametrize("type_", [ir.FLOAT16, ir.BFLOAT16, ir.BOOL, ir.FLOAT64], ids=str)
def test_a_view_has_the_type_of_its_memory(run, type_):
    scratch, seen = ir.Memory("scratch", type_), []
    whole, empty = span(scratch, 0, (0, 1, 1)), span(scratch, 99, (0, -3, 1))
    body = ir.block(
        ir.Allocate(scratch, at(1)),
        ir.Store(scratch, at(0), ir.const(type_, 1)),
        invoke(lambda *views: seen.extend(view.data for view in views), whole, empty),
        ir.Free(scratch),
    )
    run(body, {})
    assert [data.dtype for data in seen] == [type_.dtype] * 2
    assert [data.tolist() for data in seen] == [[0x3F80 if type_ is ir.BFLOAT16 else 1], []]


class Stop(BaseException):
    pass


@pytest.mark.parametrize("kind", [ir.LoopKind.SERIAL, PARALLEL])
def test_an_exception_stops_the_run_and_arrives_unchanged(run, kind, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    scratch, error, seen = ir.Memory("scratch", ir.INT32), Stop(), []

    def step(i):
        seen.append(i)
        if len(seen) == 5:
            raise error

    body = ir.block(
        ir.Allocate(scratch, at(1 << 20)),
        loop(100_000, lambda i: ir.Atomic(invoke(step, i)), kind),
        ir.Free(scratch),
    )
    with pytest.raises(Stop) as caught:
        run(body, {})
    assert caught.value is error and error.__context__ is None
    assert len(seen) == 5
    assert runtime.spare_bytes() == 0


def test_a_failed_run_keeps_no_exception_alive(run):
    def fail():
        raise Stop

    with pytest.raises(Stop) as caught:
        run(invoke(fail), {})
    reference = weakref.ref(caught.value)
    del caught
    gc.collect()
    assert reference() is None


def test_threads_call_and_may_run_other_code(run, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "2")
    both, totals = threading.Barrier(2, timeout=60), []

    def nested():
        both.wait()
        cells = np.zeros(5, np.int32)
        run(loop(5, lambda i: ir.Store(OUT, i, int32(i)), PARALLEL), {OUT: cells})
        totals.append(cells.sum())

    run(loop(2, lambda _: invoke(nested), PARALLEL), {})
    assert totals == [10, 10]


def test_lanes_share_a_query_that_does_not_vary(run):
    size, asked, out = ir.Var("size"), [], np.zeros(8, np.int32)
    query = ir.Query(Calls(lambda *got: asked.append(got) or 3), (size, ir.const(ir.FLOAT32, 0.5)))

    def point(x):
        doubled = ir.Mul(ir.Load(SOURCE, x), ir.const(ir.INT32, 2))
        return ir.Store(OUT, x, ir.Add(doubled, ir.Load(SOURCE, at(x, query))))

    arrays = {SOURCE: np.arange(11, dtype=np.int32), OUT: out}
    run(loop(8, point, VECTORIZED, independent=True), arrays, {size: 9})
    assert out.tolist() == [3 * x + 3 for x in range(8)]
    assert asked == [(9, 0.5)]


@pytest.mark.parametrize("kind", [VECTORIZED, PARALLEL])
def test_each_lane_gets_its_own_answer(run, kind):
    out, square = np.zeros(8, np.int32), Calls(lambda x: -x * x)
    body = loop(8, lambda x: ir.Store(OUT, x, int32(ir.Query(square, (x,)))), kind, 0, True)
    run(body, {OUT: out})
    assert out.tolist() == [-x * x for x in range(8)]


def test_a_query_that_raises_comes_before_the_next_invoke(run):
    seen = []
    with pytest.raises(ZeroDivisionError):
        run(invoke(seen.append, ir.Query(Calls(lambda: 1 // 0), ())), {})
    assert not seen


def test_a_bounds_query_asks_each_query_once():
    asked = []
    double = Calls(lambda value: asked.append(value) or 2 * value)
    flat = program(ir.Store(OUT, at(0), ir.Load(SOURCE, at(0))), [SOURCE, OUT])
    inner = ir.Query(double, flat.requests[0].extents)
    outer = ir.Query(double, (index.add(inner, 1),))
    query = BoundsQuery(replace(flat, touched={SOURCE.array: ((inner, outer),)}), [SOURCE.array])
    arguments = Arguments({}, {OUT.array: Region((0,), (5,))}, {})
    assert query(arguments) == {SOURCE.array: Region((10,), (13,))}
    assert asked == [5, 11]


def test_a_handle_moves_as_its_bits(fast_engine):
    x, f, handle = hl.Var("x"), hl.Func(), hl.user_context_value()
    f[x] = hl.reinterpret(hl.UInt(64), hl.select(x > 0, handle, handle)) + hl.u64(x)
    assert np.asarray(f.vectorize(x, 2).realize([2], engine=fast_engine)).tolist() == [0, 1]


def test_each_run_has_fresh_notes(scheduled_engine):
    counts = []

    class Count(ir.Action):
        def __call__(self, arguments):
            arguments.notes[self] = arguments.notes.get(self, 0) + 1
            counts.append(arguments.notes[self])

    x, f = hl.Var("x"), hl.Func()
    f[x] = x
    pipeline, arguments = bound(f, [2])
    (func,) = pipeline.funcs
    (stage,) = func.stages
    counted = ir.Effect(stage.definition.values[0], ir.TRUE, Count(), ())
    stage = replace(stage, definition=replace(stage.definition, values=(counted,)))
    executable = Executable(replace(pipeline, funcs=(replace(func, stages=(stage,)),)))
    for _ in range(2):
        executable.run(arguments, scheduled_engine)
    assert counts == [1, 2, 1, 2]
