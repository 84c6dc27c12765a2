"""Each operation at the edges of each type, against the reference."""

from functools import cache

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis.index import multiply
from pyhalide.codegen.c.target import AVX2, AVX512, BASELINE, SSE2, SSE4
from pyhalide.ir import Op
from tests.codegen.c.harness import HOST, WIDE, case, dense, loop, vectorized
from tests.edge_values import TYPES, all_edges, evaluate_arrays, same_bits

ROUNDINGS = (Op.SQRT, Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC)
BIT_COUNTS = (Op.POPCOUNT, Op.COUNT_LEADING_ZEROS, Op.COUNT_TRAILING_ZEROS)


def call(op, *args):
    return ir.Intrinsic(args[0].type, op, args)


def operations(a, b):
    type_ = a.type
    less = ir.LT(a, b)
    yield from (kind(a, b) for kind in (ir.EQ, ir.NE, ir.LT, ir.LE))
    yield ir.Select(less, b, a)
    yield from (ir.Cast(other, a) for other in TYPES)
    if type_.is_bool:
        yield from (ir.And(a, b), ir.Or(a, b), ir.Not(a))
        return
    yield from (ir.Reinterpret(other, a) for other in TYPES if other.bits == type_.bits)
    yield from (kind(a, b) for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.Max))
    # Masks that come from types of different sizes.
    small = ir.LT(ir.Cast(ir.INT8, less), ir.Cast(ir.INT8, ir.EQ(a, b)))
    yield from (ir.Select(ir.Or(small, less), a, b), ir.Select(less, small, ir.NE(a, b)))
    yield ir.Cast(ir.FLOAT32, less)
    if type_.is_float:
        yield ir.Add(ir.Mul(a, b), a)
        # The upper halves of the unsigned types, which no signed conversion reaches.
        upper = ir.Mul(ir.Min(call(Op.ABS, a), ir.const(type_, 2.0**63)), ir.const(type_, 1.5))
        yield from (ir.Cast(other, upper) for other in (ir.UINT32, ir.UINT64))
        yield from (ir.Mul(a, ir.const(type_, value)) for value in (-0.0, 0.1, -np.inf, np.nan))
        yield from (call(op, a) for op in (Op.ABS, *ROUNDINGS))
        for op in sorted(ir.LIBM_OPS, key=str):
            yield call(op, a, b) if op in (Op.ATAN2, Op.LIBM_POW) else call(op, a)
        return
    yield ir.Mod(a, b)
    yield ir.Mul(a, ir.const(type_, 107))
    yield from (ir.Mul(ir.Cast(wide, a), ir.Cast(wide, b)) for wide in (ir.INT64, ir.UINT64))
    for divisor in (0, 3, 4, -1, -7, type_.min, type_.max):
        yield from (kind(a, ir.const(type_, divisor)) for kind in (ir.Div, ir.Mod))
    yield from (call(op, a, b) for op in (Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR))
    yield from (call(op, a, by) for op in (Op.SHL, Op.SHR) for by in (b, ir.const(type_, 3)))
    yield from (call(op, a) for op in (Op.BITWISE_NOT, *BIT_COUNTS))
    yield ir.Intrinsic(type_.with_code(ir.TypeCode.UINT), Op.ABS, (a,))


def truncated(floats, type_):
    """What the fast engines make of a Cast, whether or not it fits."""
    through = ir.INT64 if type_.bits == 64 or type_ is ir.UINT32 else ir.INT32
    values = [int(x) if abs(x) < 2.0 ** (through.bits - 1) else through.min for x in floats]
    return np.array([type_.wrap(value) for value in values], type_.dtype)


def expected(expr, arrays):
    """The reference's answer, and what the fast engines promise where that is poison."""
    data, poison = evaluate_arrays(expr, arrays)
    if not poison.any():
        return data
    match expr:
        case ir.Cast():
            promised = truncated(evaluate_arrays(expr.value, arrays)[0], expr.type)
        case ir.Add() | ir.Sub() | ir.Mul():
            wrapping = {ir.Add: np.add, ir.Sub: np.subtract, ir.Mul: np.multiply}[type(expr)]
            promised = wrapping(*(evaluate_arrays(x, arrays)[0] for x in expr.children))
        case ir.Div():
            promised = evaluate_arrays(expr.a, arrays)[0]  # the minimum over -1
        case ir.Intrinsic(op=Op.SHL | Op.SHR, args=(value, amount)):
            low_bits = call(Op.BITWISE_AND, amount, ir.const(expr.type, expr.type.bits - 1))
            promised, _ = evaluate_arrays(call(expr.op, value, low_bits), arrays)
    return np.where(poison, promised, data)


@cache
def table(type_):
    """The operands, and the answer for each operation on them."""
    operands = ir.Var("a", type_), ir.Var("b", type_)
    arrays = dict(zip(operands, all_edges(type_, type_), strict=True))
    return arrays, {expr: expected(expr, arrays) for expr in operations(*operands)}


def check_operations(toolchain, lanes, types):
    values, loops, checks = {}, [], []
    for type_ in types:
        arrays, answers = table(type_)
        count = -(-len(next(iter(arrays.values()))) // lanes)
        inputs = {var: ir.Memory(var.name, type_) for var in arrays}
        outputs = {expr: ir.Memory("out", expr.type) for expr in answers}
        values |= {inputs[var]: np.resize(data, count * lanes) for var, data in arrays.items()}
        values |= {out: np.zeros(count * lanes, out.type.dtype) for out in outputs.values()}
        checks += [(expr, values[outputs[expr]], answers[expr], arrays) for expr in answers]

        def body(i, inputs=inputs, outputs=outputs):
            at = dense(multiply(i, lanes), lanes)
            loads = {var: ir.Load(memory, at) for var, memory in inputs.items()}
            return ir.block(
                *(ir.Store(out, at, vectorized(e, lanes, loads)) for e, out in outputs.items())
            )

        loops.append(loop(count, body))
    toolchain.run(ir.block(*loops), values)
    faults = []
    for expr, got, answer, arrays in checks:
        for at in np.flatnonzero(~same_bits(got[: len(answer)], answer))[:1]:
            operands = [repr(data[at]) for data in arrays.values()]
            faults.append(f"{expr} of {operands} gave {got[at]}, not {answer[at]}")
    assert not faults


NARROW = (ir.BOOL, ir.INT8, ir.UINT8, ir.INT16, ir.FLOAT32)


@pytest.mark.parametrize(
    ("toolchain", "lanes"),
    [
        case("gcc", BASELINE, 1),
        case("gcc", BASELINE, 2),
        case("gcc", SSE2, 4),
        case("clang", SSE4, 16),
        case("gcc", AVX2, 1),
        case("gcc", AVX2, 8),
        case("gcc", AVX512, 16),
        case("clang", BASELINE, 4),
        case("clang", AVX2, 1),
        case("clang", AVX2, 3),
        case("clang", AVX512, 5),
    ],
)
def test_every_type(toolchain, lanes):
    check_operations(toolchain, lanes, TYPES)


@pytest.mark.parametrize(
    ("toolchain", "lanes"),
    [case("gcc", AVX2, 64), case("gcc", AVX2, 5), case("gcc", AVX512, 64), case("clang", WIDE, 19)],
)
def test_vectors_of_several_registers_and_of_part_of_one(toolchain, lanes):
    check_operations(toolchain, lanes, NARROW)


@pytest.mark.parametrize("lanes", [1, 8])
def test_relaxed_floats_keep_an_integer_clamp(lanes):
    floats = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2.5, 100, -100], np.float32)
    source, out, x = (
        ir.Memory("in", ir.FLOAT32),
        ir.Memory("out", ir.INT32),
        ir.Var("x", ir.FLOAT32),
    )
    level = ir.Cast(ir.INT32, ir.Mul(x, ir.const(ir.FLOAT32, 2)))
    clamped = ir.Max(ir.Min(level, ir.const(ir.INT32, 9)), ir.const(ir.INT32, 1))

    def body(i):
        at = dense(multiply(i, lanes), lanes)
        return ir.Store(out, at, vectorized(clamped, lanes, {x: ir.Load(source, at)}))

    values = {source: floats, out: np.zeros(8, np.int32)}
    HOST.run(loop(8 // lanes, body), values, relaxed=True)
    assert values[out].tolist() == [1, 1, 1, 1, 1, 5, 9, 1]
