"""Each operation at the edges of each type: one lane at a time, and in each form of a strip."""

import itertools
import math

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.ir import Op
from tests.codegen.vm.programs import SERIAL, STRIP, at, instructions, loop, memory, noise, run
from tests.edge_values import FLOATS, INTEGERS, TYPES, all_edges, edges, evaluate_arrays, same_bits

NUMBERS = (*INTEGERS, *FLOATS)
ROUNDINGS = (Op.SQRT, Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC, Op.ABS)
COUNTS = (Op.POPCOUNT, Op.COUNT_LEADING_ZEROS, Op.COUNT_TRAILING_ZEROS, Op.BITWISE_NOT)
BITWISE = (Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR, Op.SHL, Op.SHR)


def on_vm(build, types, columns, kind, uniform=()):
    """`build` over the columns. An operand in `uniform` is the same in all lanes of its strip."""
    inputs = [memory("in", type_) for type_ in types]
    out = memory("out", build(*(ir.Var("v", type_) for type_ in types)).type)
    rows = len(columns[0])
    # Enough lanes for a kernel's wide loop and its tail. With a uniform operand they are copies.
    lanes = 67 if uniform else rows

    def store(row, lane):
        here = at((row, lanes), lane)
        loads = [ir.Load(m, row if n in uniform else here) for n, m in enumerate(inputs)]
        return ir.Store(out, here, build(*loads))

    body = loop(rows if uniform else 1, lambda row: loop(lanes, lambda i: store(row, i), kind))
    repeats = lanes if uniform else 1
    arrays = {
        m: column if n in uniform else column.repeat(repeats)
        for n, (m, column) in enumerate(zip(inputs, columns, strict=True))
    }
    return run(body, arrays | {out: np.zeros(rows * repeats)})[out].reshape(rows, repeats)


def check(build, *types, columns=None):
    columns = columns or all_edges(*types)
    names = [ir.Var("v", type_) for type_ in types]
    expected, poison = evaluate_arrays(build(*names), dict(zip(names, columns, strict=True)))
    scalar = on_vm(build, types, columns, SERIAL)
    assert (same_bits(scalar[:, 0], expected) | poison).all()
    for count in range(min(len(types), 2) + 1):
        for uniform in itertools.combinations(range(len(types)), count):
            assert same_bits(on_vm(build, types, columns, STRIP, uniform), scalar).all(), uniform


def intrinsic(op):
    return lambda *args: ir.Intrinsic(args[0].type, op, args)


@pytest.mark.parametrize("type_", NUMBERS, ids=str)
def test_arithmetic(type_):
    for node in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.Max, *[ir.Mod] * type_.is_integer):
        check(node, type_, type_)


@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_comparisons_and_select(type_):
    for node in (ir.EQ, ir.NE, ir.LT, ir.LE):
        check(node, type_, type_)
    check(ir.Select, ir.BOOL, type_, type_)


def test_logic():
    check(ir.And, ir.BOOL, ir.BOOL)
    check(ir.Or, ir.BOOL, ir.BOOL)
    check(ir.Not, ir.BOOL)


@pytest.mark.parametrize("type_", INTEGERS, ids=str)
def test_integer_intrinsics(type_):
    for op in BITWISE:
        check(intrinsic(op), type_, type_)
    for op in COUNTS:
        check(intrinsic(op), type_)
    check(lambda a: ir.Intrinsic(type_.with_code(ir.TypeCode.UINT), Op.ABS, (a,)), type_)


@pytest.mark.parametrize("type_", FLOATS, ids=str)
def test_float_intrinsics(type_):
    for op in (*ROUNDINGS, *sorted(ir.LIBM_OPS, key=str)):
        check(intrinsic(op), *[type_] * (2 if op in (Op.ATAN2, Op.LIBM_POW) else 1))


@pytest.mark.parametrize("source", TYPES, ids=str)
def test_casts(source):
    for target in TYPES:
        check(lambda a, target=target: ir.Cast(target, a), source)
        if target.bits == source.bits:
            check(lambda a, target=target: ir.Reinterpret(target, a), source)


@pytest.mark.parametrize("type_", NUMBERS, ids=str)
def test_division_by_constants(type_):
    dividends = np.concatenate([*all_edges(type_), noise(type_, 200)])
    if type_.bits <= 16:
        dividends = np.arange(type_.min, type_.max + 1).astype(type_.dtype)
    for divisor in {*edges(type_), 4, 5, 6, 9, 10, 64, 100}:
        for node in (ir.Div, *[ir.Mod] * type_.is_integer):
            by, a = ir.const(type_, divisor), ir.Var("a", type_)
            expected, poison = evaluate_arrays(node(a, by), {a: dividends})
            for kind in (SERIAL, STRIP):
                got = on_vm(lambda a, f=node, b=by: f(a, b), [type_], [dividends], kind)
                assert (same_bits(got[:, 0], expected) | poison).all(), (node, divisor)


FUSED = {
    "add_add": lambda a, b, c: ir.Add(c, ir.Add(a, b)),
    "add_add_add": lambda a, b, c, d: ir.Add(ir.Add(ir.Add(a, b), c), d),
    "mul_add": lambda a, b, c: ir.Add(c, ir.Mul(a, b)),
    "mul_sub": lambda a, b, c: ir.Sub(c, ir.Mul(a, b)),
    "sub_add": lambda a, b, c: ir.Add(ir.Sub(a, b), c),
    "add_mul": lambda a, b, c: ir.Mul(c, ir.Add(a, b)),
    "sub_mul": lambda a, b, c: ir.Mul(ir.Sub(a, b), c),
    "clamp": lambda a, b, c: ir.Max(ir.Min(a, b), c),
    "dot": lambda a, b, c, d: ir.Add(ir.Mul(a, b), ir.Mul(c, d)),
    "dot_add": lambda a, b, c, d, e: ir.Add(ir.Add(ir.Mul(a, b), e), ir.Mul(c, d)),
    "dot3": lambda a, b, c, d: ir.Add(ir.Add(ir.Mul(a, b), ir.Mul(c, d)), ir.Mul(a, d)),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("type_", [*FLOATS, ir.UINT8, ir.INT16, ir.INT32, ir.INT64], ids=str)
def test_fused_operations_round_at_each_step(name, type_):
    build = FUSED[name]
    count = build.__code__.co_argcount
    rng = np.random.default_rng(1)
    pool = np.concatenate([*all_edges(type_), noise(type_, 100)])
    check(build, *[type_] * count, columns=[rng.choice(pool, 300) for _ in range(count)])


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_operation_is_one_instruction(name):
    source, out = memory("in", ir.FLOAT32), memory("out", ir.FLOAT32)

    def store(i):
        count = FUSED[name].__code__.co_argcount
        places = [at(n) if name == "clamp" and n else at(i, n) for n in range(count)]
        return ir.Store(out, i, FUSED[name](*(ir.Load(source, place) for place in places)))

    names = instructions(loop(100, store, STRIP), [source, out])
    assert [one for one in names if one != "load"] == [name, "halt"]


@pytest.mark.parametrize("kind", [SERIAL, STRIP])
@pytest.mark.parametrize(
    ("build", "type_", "operands", "expected"),
    [
        (ir.Div, ir.INT32, (-(2**31), -1), -(2**31)),
        (ir.Div, ir.INT64, (-(2**63), -1), -(2**63)),
        (ir.Mod, ir.INT64, (-(2**63), -1), 0),
        (ir.Add, ir.INT32, (2**31 - 1, 1), -(2**31)),
        (intrinsic(Op.SHL), ir.UINT8, (1, 9), 2),
        (intrinsic(Op.SHR), ir.INT32, (-64, 34), -16),
        (lambda a: ir.Cast(ir.INT32, a), ir.FLOAT32, (math.nan,), -(2**31)),
        (lambda a: ir.Cast(ir.INT32, a), ir.FLOAT64, (3e9,), -(2**31)),
        (lambda a: ir.Cast(ir.UINT8, a), ir.FLOAT32, (300.5,), 44),
        (lambda a: ir.Cast(ir.INT16, a), ir.FLOAT32, (1e20,), 0),
        (lambda a: ir.Cast(ir.UINT32, a), ir.FLOAT32, (-1.0,), 2**32 - 1),
        (lambda a: ir.Cast(ir.UINT64, a), ir.FLOAT64, (1e30,), 2**63),
        (lambda a: ir.Cast(ir.INT64, a), ir.FLOAT32, (math.inf,), -(2**63)),
    ],
)
def test_poison_has_the_documented_value(build, type_, operands, expected, kind):
    columns = [np.full(40, operand, type_.dtype) for operand in operands]
    assert set(on_vm(build, [type_] * len(operands), columns, kind).flat) == {expected}


@pytest.mark.parametrize("kind", [SERIAL, STRIP])
def test_deep_and_shared_expressions(kind):
    def deep(a):
        value = a
        for _ in range(5000):
            value = ir.Sub(a, value)
        for _ in range(200):
            value = ir.Min(ir.Add(value, value), value)
        return value

    assert on_vm(deep, [ir.INT32], [np.arange(5)], kind)[:, 0].tolist() == [0, 1, 2, 3, 4]
