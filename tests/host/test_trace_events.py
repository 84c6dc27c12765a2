"""Trace events as data."""

import numpy as np
import pytest

import pyhalide as hl

x, y, xi = hl.Var("x"), hl.Var("y"), hl.Var("xi")


def events_of(func, sizes, kind=None):
    events = []
    func.set_trace_handler(events.append)
    result = np.asarray(func.realize(sizes)).tolist()
    return result, [event for event in events if kind in (None, event.kind)]


def test_a_handler_takes_the_place_of_printing(engine, capsys):
    f = hl.Func("f")
    f[x, y] = hl.f32(x) / 2 + y
    f.vectorize(x, 2).trace_stores()
    _, events = events_of(f, [2, 1])
    assert capsys.readouterr().out == ""
    assert events[2] == hl.TraceEvent(
        hl.TraceKind.Store, f.name(), ((0, 0), (1, 0)), (0.0, 0.5), type="float32"
    )
    f.set_trace_handler(None)
    f.realize([2, 1])
    assert capsys.readouterr().out.splitlines() == list(map(str, events))


def test_a_pipeline_with_the_same_code_has_its_own_names_and_handler(engine):
    for name in ("first_twin", "second_twin"):
        f = hl.Func(name)
        f[x] = x
        _, events = events_of(f.trace_stores().add_trace_tag(name), [1])
        assert {event.func for event in events[1:-1]} == {f.name()}
        assert events[2].tag == name


def test_a_handler_may_run_another_pipeline(engine):
    f, other, seen = hl.Func("f"), hl.Func("other"), []
    f[x] = x
    other[x] = x + 5
    other.vectorize(x, 2).trace_stores().set_trace_handler(lambda event: None)
    f.parallel(x).trace_stores().set_trace_handler(lambda _: seen.append(other.realize([2])[1]))
    f.realize([3])
    assert seen == [6] * 6


def test_a_traced_atomic_update_loses_nothing(engine):
    f, r = hl.Func("f"), hl.RDom([(0, 32)])
    f[x] = 0
    f[r % 2] += 1
    f.trace_stores().update().atomic().split(r.x, r.x, ri := hl.RVar("ri"), 4)
    f.update().parallel(r.x).vectorize(ri)
    result, stores = events_of(f, [2], hl.TraceKind.Store)
    assert result == [16, 16]
    assert sorted(value for event in stores for value in event.values) == sorted([*range(17)] * 2)


def test_each_cell_of_a_scatter_is_reported(engine):
    f = hl.Func("f")
    f[x] = x + 1
    f[hl.scatter([0, 1])] = f[hl.gather([1, 0])]
    result, stores = events_of(f.trace_stores(), [2], hl.TraceKind.Store)
    assert result == [2, 1]
    assert [(*event.coordinates[0], *event.values) for event in stores[2:]] == [(0, 2), (1, 1)]


def test_a_handler_must_be_callable():
    with pytest.raises(TypeError, match="function of one TraceEvent"):
        hl.Func().set_trace_handler("file.txt")
