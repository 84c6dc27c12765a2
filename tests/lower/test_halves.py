"""The emulation of float16 and bfloat16, against each type's own rounding of exact results."""

import math
import random

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.ir import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, UINT16, Op
from pyhalide.lower.halves import emulate_halves
from pyhalide.reference.expressions import evaluate
from pyhalide.reference.scalars import from_bits, to_bits
from tests.edge_values import INTEGERS, edges, evaluate_arrays, same_bits

HALVES = pytest.mark.parametrize("half", [FLOAT16, BFLOAT16], ids=str)
EVERY_PATTERN = np.arange(1 << 16, dtype=np.uint16)


def emulated(expr, arrays):
    lowered = emulate_halves(ir.Evaluate(expr)).children[0]
    for node in ir.postorder(lowered):
        if any(one.type in (FLOAT16, BFLOAT16) for one in (node, *node.children)):
            assert isinstance(node, (ir.Var, ir.Const, ir.Reinterpret, ir.Select))
    values, poison = evaluate_arrays(lowered, arrays)
    assert not poison.any()
    return values


def as_float32(half, bits):
    if half is FLOAT16:
        return bits.view(np.float16).astype(np.float32)
    return (bits.astype(np.uint32) << 16).view(np.float32)


def agrees(expr, arrays):
    """With the scalar reference, which rounds exact Python numbers. Halves are given as bits."""
    got = emulated(expr, arrays)
    rows = zip(*(array.tolist() for array in arrays.values()), strict=True)
    expected = [evaluate(expr, dict(zip(arrays, row, strict=True))) for row in rows]
    if expr.type.is_bool:
        return got.tolist() == expected
    got = as_float32(expr.type, got.view(np.uint16))
    return same_bits(got, np.array(expected, np.float32)).all()


def special_patterns(half):
    top = to_bits(half, math.inf)
    one, normal = to_bits(half, 1.0), top & -top
    sizes = [0, 1, 2, 3, normal - 1, normal, one - normal, one, one + 1, top - 1, top, top + 1]
    return [size | sign for size in sizes for sign in (0, 0x8000)]


@HALVES
def test_every_half_widens_exactly_and_comes_back(half):
    bits, wide = ir.Var("bits", UINT16), ir.Var("wide", FLOAT32)
    with np.errstate(invalid="ignore"):
        values = as_float32(half, EVERY_PATTERN)
        widened = emulated(ir.Cast(FLOAT32, ir.Reinterpret(half, bits)), {bits: EVERY_PATTERN})
        back = emulated(ir.Reinterpret(UINT16, ir.Cast(half, wide)), {wide: values})
        assert same_bits(widened, values).all()
        assert same_bits(as_float32(half, back), values).all()


@HALVES
@pytest.mark.parametrize("source", [FLOAT32, FLOAT64], ids=str)
def test_floats_at_and_beside_every_tie_are_rounded_once(half, source):
    below = np.arange(to_bits(half, math.inf), dtype=np.uint16)
    lows = as_float32(half, below).astype(np.float64)
    ties = (lows + np.diff(lows, append=2 * lows[-1] - lows[-2]) / 2).astype(source.dtype)
    x = ir.Var("x", source)
    cases = [(np.nextafter(ties, 0), 0), (ties, below & 1), (np.nextafter(ties, np.inf), 1)]
    for values, step in cases:
        for sign, sign_bit in ((1, 0), (-1, 0x8000)):
            got = emulated(ir.Reinterpret(UINT16, ir.Cast(half, x)), {x: sign * values})
            assert (got == (below + step | sign_bit)).all()
    assert agrees(ir.Cast(half, x), {x: np.array(edges(source), source.dtype)})


@HALVES
@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_integers_are_rounded_once(half, source):
    ties = [odd << shift for odd in (257, 259, 511, 2049, 2051, 4095) for shift in range(56)]
    near = [sign * tie + step for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
    values = [value for value in near + edges(source) if source.min <= value <= source.max]
    x = ir.Var("x", source)
    got = emulated(ir.Reinterpret(UINT16, ir.Cast(half, x)), {x: np.array(values, source.dtype)})
    assert [from_bits(half, bits) for bits in got.tolist()] == list(map(half.round, values))


def function(op):
    return lambda a, b: ir.Intrinsic(a.type, op, (a, b) if op is Op.ATAN2 else (a,))


OPERATIONS = {
    **{kind.__name__: kind for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.Max)},
    **{kind.__name__: kind for kind in (ir.LT, ir.LE, ir.EQ, ir.NE)},
    **{op.value: function(op) for op in (Op.SQRT, Op.ABS, Op.ROUND, Op.FLOOR, Op.SIN, Op.ATAN2)},
    "chain": lambda a, b: ir.Select(ir.LT(a, b), ir.Add(ir.Mul(a, b), ir.const(a.type, 0.1)), b),
    "other half": lambda a, b: ir.Cast(BFLOAT16 if a.type is FLOAT16 else FLOAT16, a),
}


@HALVES
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_rounds_once(half, name):
    rng, special = random.Random(0), special_patterns(half)
    pairs = [(a, b) for a in special for b in special[::3]]
    firsts = [rng.randrange(1 << 16) for _ in range(60)]
    pairs += [(first, first ^ rng.randrange(1 << 11)) for first in firsts]
    variables = [ir.Var("v", UINT16) for _ in range(2)]
    expr = OPERATIONS[name](*(ir.Reinterpret(half, var) for var in variables))
    assert agrees(expr, dict(zip(variables, np.array(pairs, np.uint16).T, strict=True)))


def test_a_program_without_halves_is_left_alone():
    program = ir.Evaluate(ir.Cast(FLOAT64, ir.Var("x", FLOAT32)))
    assert emulate_halves(program) is program
