"""Short ways to build statements node by node, and to run them."""

import numpy as np

from pyhalide import ir
from pyhalide.oracle import run

UNTOUCHED = 77


def index(value):
    return value if isinstance(value, ir.Expr) else ir.Const(ir.INDEX, value)


def indices(*values):
    return tuple(map(index, values))


def i32(value):
    return ir.Cast(ir.INT32, value) if isinstance(value, ir.Expr) else ir.Const(ir.INT32, value)


def plus(counter, constant, times=1):
    return ir.Sum((counter,), (times,), constant)


def ramp(base, stride, lanes):
    return ir.Ramp(index(base), index(stride), lanes)


def loop(start, extent, body, kind=ir.LoopKind.SERIAL):
    """A For around `body(counter)`."""
    counter = ir.Var("i", ir.INDEX, -1000, 1000)
    return ir.For(counter, index(start), index(extent), kind, body(counter))


def realize(array, start, extent, fold=None):
    """Of one dimension."""
    slots = indices(fold or extent)
    return ir.Realize(array, indices(start), indices(extent), slots, (bool(fold),), (0,))


def provide(array, at, *values, mask=ir.TRUE):
    return ir.Provide(array, indices(at), values, mask)


def call(array, at, component=0):
    return ir.Call(array, indices(at), component)


OUT, DATA = ir.Memory("out", ir.INT32), ir.Memory("data", ir.INT32)


def stored(body, size, engine="reference", data=None, **numbers):
    """What `body` leaves in OUT, given `data` in DATA."""
    out = np.full(size, UNTOUCHED, np.int32)
    inputs = {} if data is None else {DATA: np.array(data, np.int32)}
    run(body, {OUT: out, **inputs, **numbers}, engine)
    return out.tolist()


def evaluated(cases, engine):
    """For each (build, operands), `build` of each row of the operands, in a loop and as a vector.

    An operand is a type and its values. They are read from memory, so that nothing is folded. All
    the cases go in one statement, which is compiled once. Composites take only scalars, so their
    vector is a vectorized loop's.
    """
    stmts, values, results = [], {}, []
    for build, operands in cases:
        memories = [ir.Memory("operand", type_) for type_, _ in operands]
        for memory, (type_, numbers) in zip(memories, operands, strict=True):
            values[memory] = np.array(numbers, type_.dtype)
        count = len(operands[0][1])

        def value_at(at, build=build, memories=memories):
            return build(*(ir.Load(memory, at) for memory in memories))

        sample = value_at(index(0))
        out = ir.Memory("result", sample.type)
        stmts.append(loop(0, count, lambda i, out=out: ir.Store(out, i, value_at(i))))
        if sample.has & ir.Has.COMPOSITE:
            second = loop(
                0,
                count,
                lambda i, out=out, count=count: ir.Store(out, plus(i, count), value_at(i)),
                ir.LoopKind.VECTORIZED,
            )
        else:
            second = ir.Store(out, ramp(count, 1, count), value_at(ramp(0, 1, count)))
        stmts.append(second)
        values[out] = np.zeros((2, count), out.type.dtype)
        results.append(values[out])
    run(ir.block(*stmts), values, engine)
    return results
