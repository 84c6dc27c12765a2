"""The profiler's counts, and where `store_in` puts storage, which the counts show."""

import time

import numpy as np
import pytest

import pyhalide as hl

PROFILED = hl.Target("host-profile")
x, y = hl.Var("x"), hl.Var("y")


def chain():
    first, second, out = hl.Func("first"), hl.Func("second"), hl.Func("out")
    first[x, y] = (x + y, hl.u8(x))
    second[x, y] = hl.i16(first[x, y][0] + first[x, y][1])
    out[x, y] = second[x, y] + second[x + 1, y]
    return first, second, out


def profile_of(func, sizes, engine):
    with hl.collect_profiles() as profiles:
        result = func.realize(sizes, PROFILED, engine=engine)
    np.testing.assert_array_equal(result, func.realize(sizes, engine="algorithm"))
    (profile,) = profiles
    return profile


def memory(func):
    return func.allocations, func.allocated_bytes, func.peak_heap_bytes, func.peak_stack_bytes


def test_heap_is_counted_for_each_func(fast_engine):
    first, second, out = chain()
    first.compute_root()
    second.compute_at(out, y)
    for _ in range(2):  # each run starts from nothing
        profile = profile_of(out, [299, 10], fast_engine)
        assert (profile.name, profile.engine) == (out.name(), fast_engine)
        assert [func.name for func in profile.funcs] == [f.name() for f in (first, second, out)]
        assert list(map(memory, profile.funcs)) == [
            (2, 15000, 15000, 0),
            (10, 6000, 600, 0),
            (0,) * 4,
        ]
        assert (profile.allocations, profile.peak_heap_bytes) == (12, 15600)
        assert 0 < sum(func.seconds for func in profile.funcs) <= profile.seconds
    with pytest.raises(KeyError, match="inlined"):
        profile["absent"]


def test_threads_and_lanes_are_counted(fast_engine, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    first, second, out = chain()
    out.vectorize(x, 8).parallel(y)
    second.compute_at(out, y)
    first.compute_at(second, x)
    func = profile_of(out, [64, 30], fast_engine)[second.name()]
    assert (func.allocations, func.allocated_bytes) == (30, 30 * 130)
    assert func.peak_heap_bytes in (130, 260, 390)


@pytest.mark.parametrize("where", ["root", "loop"])
def test_time_goes_to_the_func_that_takes_it(fast_engine, where):
    """Only a lower bound is tested, which no load on the machine can break."""
    first, second, out = chain()
    first.compute_root()
    second.compute_root() if where == "root" else second.compute_at(out, y)
    second.trace_stores()
    out.set_trace_handler(lambda event: time.sleep(0.1 * (event.kind is hl.TraceKind.Store)))
    with hl.collect_profiles() as profiles:
        out.realize([1, 1 if where == "root" else 2], PROFILED, engine=fast_engine)
    assert profiles[0][second.name()].seconds > (0.199 if where == "root" else 0.02)


@pytest.mark.parametrize(
    ("kind", "width", "on_stack"),
    [
        ("Auto", 100, True),
        ("Heap", 100, False),
        ("Auto", 20_000, False),
        ("Stack", 20_000, True),
        ("Register", 20_000, True),
        ("Stack", 200_000, False),
    ],
)
def test_store_in_picks_the_stack_or_the_heap(fast_engine, kind, width, on_stack):
    _, second, out = chain()
    out.bound(x, 0, width - 1)
    second.compute_at(out, y).store_in(getattr(hl.MemoryType, kind))
    func = profile_of(out, [width - 1, 1], fast_engine)[second.name()]
    expected = (0, 2 * width) if on_stack and fast_engine == "native" else (2 * width, 0)
    assert (func.peak_heap_bytes, func.peak_stack_bytes) == expected


def test_a_table_is_printed_unless_it_is_collected(fast_engine, capsys):
    _, second, out = chain()
    second.compute_root()
    out.realize([9, 2], engine=fast_engine)
    profile_of(out, [9, 2], fast_engine)
    assert capsys.readouterr().out == ""
    out.realize([9, 2], PROFILED, engine=fast_engine)
    title, *_, heap, producer, consumer = capsys.readouterr().out.splitlines()
    assert title == out.name()
    assert heap == " heap allocations: 1  peak heap usage: 40 bytes"
    assert producer.split()[0] == f"{second.name()}:" and "peak: 40 " in producer
    assert consumer.split()[0] == f"{out.name()}:"


def test_a_run_that_fails_reports_nothing_and_spoils_no_other(fast_engine):
    image, f = hl.ImageParam(hl.Int(32), 1), hl.Func()
    f[x] = image[x]
    image.set(hl.Buffer(np.arange(4, dtype=np.int32)))
    with hl.collect_profiles() as profiles, pytest.raises(hl.HalideError):
        f.realize([5], PROFILED, engine=fast_engine)
    assert not profiles
    assert profile_of(f, [4], fast_engine).allocations == 0
