"""The nodes that call Python, and those that change no value."""

from dataclasses import dataclass, field

import numpy as np
import pytest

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
    realize,
    stored,
)
from conformance.ir.support import UNTOUCHED as U
from pyhalide import ir
from pyhalide.reference.faults import Fault

F, G = ir.Array("f", (ir.INT32,), 1), ir.Array("g", (ir.INT32,), 1)


@dataclass(frozen=True, eq=False)
class Calls(ir.Action):
    function: object
    seen: list = field(default_factory=list)

    def __call__(self, arguments, *values):
        self.seen.append(values)
        return self.function(*values)


def store(at, value):
    return ir.Store(OUT, index(at), value)


def doubled(source, result):
    result.data[...] = source.data * 2 + source.mins[0]


def test_invoke_gets_scalars_in_order(engine):
    action, half = Calls(lambda *_: None), ir.Const(ir.FLOAT32, 0.5)
    body = loop(3, 2, lambda i: ir.Invoke(action, (i, half)), ir.LoopKind.VECTORIZED)
    assert stored(ir.block(body, store(0, i32(1))), 1, engine) == [1]
    assert action.seen == [(3, 0.5), (4, 0.5)]


def test_an_exception_from_invoke_stops_the_run(engine):
    action = Calls(lambda i: 1 // (i - 1))
    with pytest.raises(ZeroDivisionError):
        stored(loop(0, 5, lambda i: ir.block(ir.Invoke(action, (i,)), store(i, i32(0)))), 5, engine)
    assert action.seen == [(0,), (1,)]


def test_query(engine):
    square = Calls(lambda n: n * n)
    body = loop(0, 3, lambda i: store(i, i32(ir.Query(square, (plus(i, -5),)))))
    assert stored(body, 3, engine) == [25, 16, 9]


def crop(array, start, extent, writes=False):
    return ir.Crop(array, 0, indices(start), indices(extent), writes)


def test_crop(engine):
    body = ir.block(
        realize(F, 10, 4),
        realize(G, 0, 2),
        loop(10, 4, lambda i: provide(F, i, i32(i))),
        ir.Invoke(Calls(doubled), (crop(F, 11, 2), crop(G, 0, 2, writes=True))),
        loop(0, 2, lambda i: store(i, call(G, i))),
    )
    assert stored(body, 2, engine) == [33, 35]


def test_span(engine):
    source = ir.Span(DATA, index(4), indices(100), indices(2), indices(-3))
    result = ir.Span(OUT, index(0), indices(0), indices(2), indices(2), True)
    body = ir.Invoke(Calls(doubled), (source, result))
    assert stored(body, 3, engine, data=[0, 1, 2, 3, 4]) == [108, U, 102]


def test_effect_belongs_only_in_definitions(engine):
    effect = ir.Effect(i32(1), ir.TRUE, ir.Message("no"), ())
    with pytest.raises(ir.InvalidIR, match="Effect"):
        stored(store(0, effect), 1, engine)


def in_turn(turn):
    return realize(F, 7, 2).replace(turn=index(turn))


def test_reserve(engine):
    def step(i):
        return ir.block(in_turn(i), provide(F, 8, i32(plus(i, 5))), store(i, call(F, 8)))

    assert stored(ir.block(ir.Reserve(F, indices(2), index(3)), loop(0, 3, step)), 3, engine) == [
        5,
        6,
        7,
    ]


def test_async_prefetch_and_probe_change_nothing(engine):
    body = ir.block(
        ir.Prefetch(ir.Load(DATA, index(1 << 30))),
        ir.Async(ir.FALSE, store(0, ir.Load(DATA, index(0)))),
        store(1, i32(2)),
        *[ir.Probe(None)] * (engine == "reference"),  # the others need a profiler to tell
    )
    assert stored(body, 2, engine, data=[1]) == [1, 2]


@pytest.mark.parametrize(
    ("stmts", "kind", "coordinates"),
    [
        ([realize(F, 0, 2), provide(F, 0, i32(1))], "uninitialized", (1,)),
        ([realize(F, 0, 1), provide(F, 0, i32(1))], "out_of_bounds", (1,)),
        ([ir.Reserve(F, indices(2), index(2)), in_turn(2)], "out_of_bounds", ()),
    ],
)
def test_faults(stmts, kind, coordinates):
    body = ir.block(*stmts, ir.Invoke(Calls(np.size), (crop(F, 0, 2),)), store(0, i32(0)))
    with pytest.raises(Fault) as caught:
        stored(body, 1)
    assert (caught.value.kind, caught.value.func, caught.value.coordinates) == (
        kind,
        "f",
        coordinates,
    )
