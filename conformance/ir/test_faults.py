"""Statements that have no meaning, and what the reference says of each."""

import pytest

from conformance.ir.support import (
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
from pyhalide import ir
from pyhalide.ir import LoopKind, Op
from pyhalide.reference.faults import Fault

F, M = ir.Array("f", (ir.INT32,), 1), ir.Memory("m", ir.INT32)
GARBAGE, ONE = ir.Load(M, index(1)), i32(1)
UNSURE = ir.LT(GARBAGE, ONE)


def store(at, value=ONE):
    return ir.Store(OUT, index(at), value)


def with_m(*stmts):
    return ir.block(ir.Allocate(M, index(2)), *stmts, ir.Free(M))


def with_f(*stmts, fold=None):
    return ir.block(realize(F, 5, 3, fold), *stmts)


def apply(op, *args):
    return ir.Intrinsic(ir.INT32, op, args)


def increment(_):
    return store(2, ir.Add(ir.Load(OUT, index(2)), ONE))


def zero_of_alternate_sign(i):
    signed = ir.Mul(ir.Cast(ir.FLOAT32, plus(i, -1, times=2)), ir.const(ir.FLOAT32, 0))
    return ir.Store(FLOATS, index(0), signed)


FLOATS, SMALL = ir.Memory("floats", ir.FLOAT32), ir.Var("small", ir.INT32, 0, 3)

# `out` has four elements. Each case gives its statement, and the fault's name and coordinates.
CASES = {
    "out_of_bounds": {
        "a store past the end": (store(4), "out", (4,)),
        "a load before the start": (store(0, ir.Load(OUT, index(-1))), "out", (-1,)),
        "one lane": (store(ramp(2, 1, 3), ir.Broadcast(ONE, 3)), "out", (4,)),
        "a Provide outside its Realize": (with_f(provide(F, 8, ONE)), "f", (8,)),
        "the side that a Select drops": (
            with_f(store(0, ir.Select(ir.TRUE, ONE, call(F, 4)))),
            "f",
            (4,),
        ),
    },
    "uninitialized": {
        "an unwritten element": (with_m(store(0, ir.Add(GARBAGE, ONE))), "m", (1,)),
        "an unwritten cell": (with_f(store(0, call(F, 6))), "f", (6,)),
        "a new production": (
            with_f(
                provide(F, 6, ONE),
                ir.ProducerConsumer(F, indices(6), indices(1), ir.NOTHING),
                store(0, call(F, 6)),
            ),
            "f",
            (6,),
        ),
        "undef": (with_f(provide(F, 6, apply(Op.UNDEF)), store(0, call(F, 6))), "f", (6,)),
        "a masked load": (store(3, ir.Load(OUT, index(0), ir.FALSE)), "out", (3,)),
        "a store under a poison condition": (with_m(ir.IfThenElse(UNSURE, store(0))), "m", (1,)),
        "a store at a poison index": (with_m(store(ir.Mod(GARBAGE, i32(4)))), "m", (1,)),
        "an index that could be anything": (
            with_m(ir.Evaluate(ir.Load(OUT, GARBAGE))),
            "out",
            (-(2**31),),
        ),
        "a loop bound": (with_m(loop(0, ir.Cast(ir.INDEX, GARBAGE), store)), "m", (1,)),
        "an assertion": (with_m(ir.AssertStmt(UNSURE, ir.Message("no"))), "m", (1,)),
    },
    "overflow": {
        "a sum": (store(1, ir.Add(i32(2**31 - 1), ONE)), "out", (1,)),
        "a quotient": (store(1, ir.Div(i32(-(2**31)), i32(-1))), "out", (1,)),
        "an index as int32": (store(1, i32(index(2**31))), "out", (1,)),
        "a cast from a float": (store(1, i32(ir.const(ir.FLOAT32, 3e9))), "out", (1,)),
        "a wide shift": (store(1, apply(Op.SHL, ONE, i32(32))), "out", (1,)),
        "by way of a Func": (
            with_f(provide(F, 7, ir.Mul(i32(2**16), i32(2**16))), store(0, call(F, 7))),
            "f",
            (7,),
        ),
    },
    "race": {
        "unequal stores": (loop(0, 2, lambda i: store(2, i32(i)), LoopKind.PARALLEL), "out", (2,)),
        "two increments": (loop(0, 2, increment, LoopKind.VECTORIZED), "out", (2,)),
        "a read of a neighbour": (
            loop(0, 2, lambda i: store(i, ir.Load(OUT, plus(i, 1))), LoopKind.STRIP),
            "out",
            (1,),
        ),
        "an atomic beside a plain update": (
            loop(
                0,
                2,
                lambda i: ir.IfThenElse(ir.EQ(i, index(0)), ir.Atomic(increment(i)), increment(i)),
                LoopKind.PARALLEL,
            ),
            "out",
            (2,),
        ),
        "0.0 and -0.0": (
            ir.block(
                ir.Allocate(FLOATS, index(1)),
                loop(0, 2, zero_of_alternate_sign, LoopKind.PARALLEL),
                ir.Free(FLOATS),
            ),
            "floats",
            (0,),
        ),
        "one slot of a fold": (
            with_f(loop(5, 3, lambda i: provide(F, i, i32(i)), LoopKind.PARALLEL), fold=2),
            "f",
            (7,),
        ),
    },
    "fold": {
        "a cell that has been displaced": (
            with_f(provide(F, 5, ONE), provide(F, 7, ONE), store(0, call(F, 5)), fold=2),
            "f",
            (5,),
        ),
    },
    "lifetime": {
        "use after Free": (
            ir.block(with_m(ir.Store(M, index(1), ONE)), store(0, GARBAGE)),
            "m",
            (1,),
        ),
        "double Free": (with_m(ir.Free(M)), "m", ()),
        "a leak": (ir.Allocate(M, index(2)), "m", ()),
        "Free of a caller's buffer": (ir.Free(OUT), "out", ()),
    },
    "false_promise": {
        "unsafe_promise_clamped": (
            with_f(provide(F, 6, apply(Op.UNSAFE_PROMISE_CLAMPED, i32(9), i32(0), i32(8)))),
            "f",
            (6,),
        ),
        "the range of a Var": (ir.block(ir.LetStmt(SMALL, i32(4)), store(0, SMALL)), "out", ()),
    },
}


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in CASES for name in CASES[kind]])
def test_fault(kind, name):
    body, func, coordinates = CASES[kind][name]
    with pytest.raises(Fault) as raised:
        stored(ir.block(store(0), body), 4)
    assert (raised.value.kind, raised.value.func, raised.value.coordinates) == (
        kind,
        func,
        coordinates,
    )
