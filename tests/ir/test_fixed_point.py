"""The fixed-point composites against Python's integers, and their bounds against their values."""

import itertools
import random

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.fixed_point_intervals import narrowed_interval
from pyhalide.analysis.intervals import Interval
from pyhalide.ir import Op
from pyhalide.ir.expansions import expand
from pyhalide.ir.ops import NARROWING_OPS
from tests.edge_values import INTEGERS, edges, evaluate_arrays
from tests.ir.test_expansions import NARROW_INTEGERS, check, unsigned


def saturated(type_, value):
    return max(type_.min, min(value, type_.max))


def rounded_shift(value, amount):
    return (value + (1 << amount >> 1)) >> amount


def shifted(type_, value, amount, right=int.__rshift__, most_right=None):
    """None, for poison, if the amount is too large."""
    if not -type_.bits < amount <= (most_right or type_.bits - 1):
        return None
    return type_.wrap(right(value, amount) if amount >= 0 else value << -amount)


def product_shifted(right):
    return lambda t, a, b, q: saturated(t, right(a * b, q)) if q < 2 * t.bits else None


MODELS = {
    Op.SATURATING_ADD: lambda t, a, b: saturated(t, a + b),
    Op.SATURATING_SUB: lambda t, a, b: saturated(t, a - b),
    Op.HALVING_ADD: lambda t, a, b: (a + b) >> 1,
    Op.HALVING_SUB: lambda t, a, b: t.wrap((a - b) >> 1),
    Op.ROUNDING_HALVING_ADD: lambda t, a, b: (a + b + 1) >> 1,
    Op.ROUNDING_SHIFT_RIGHT: lambda t, a, b: shifted(t, a, b, rounded_shift, t.bits),
    Op.ROUNDING_SHIFT_LEFT: lambda t, a, b: shifted(t, a, -b, rounded_shift, t.bits),
    Op.MUL_SHIFT_RIGHT: product_shifted(int.__rshift__),
    Op.ROUNDING_MUL_SHIFT_RIGHT: product_shifted(rounded_shift),
}
PRODUCTS = (Op.MUL_SHIFT_RIGHT, Op.ROUNDING_MUL_SHIFT_RIGHT)
SHIFTS = (Op.ROUNDING_SHIFT_LEFT, Op.ROUNDING_SHIFT_RIGHT)


def samples(type_, count=6):
    rng = random.Random(type_.bits)
    return edges(type_) + [rng.randint(type_.min, type_.max) for _ in range(count)]


def combinations(*columns):
    axes = (np.array(values, type_.dtype) for type_, values in columns)
    return [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]


def amounts_for(type_):
    bits = type_.bits
    return [0, 1, 2, bits // 2, bits - 2, bits - 1, bits, bits + 1, 2 * bits - 1]


def test_every_narrowing_operation_has_a_model():
    assert set(MODELS) == NARROWING_OPS


@pytest.mark.parametrize("type_", INTEGERS)
@pytest.mark.parametrize("op", [op for op in MODELS if op not in PRODUCTS])
def test_operations_on_two_integers(op, type_):
    others = {type_, unsigned(type_), type_.with_code(ir.TypeCode.INT)} if op in SHIFTS else {type_}
    for other in others:
        near = range(max(other.min, -type_.bits - 2), type_.bits + 3) if op in SHIFTS else ()
        arrays = combinations((type_, samples(type_)), (other, [*samples(other), *near]))
        check(op, type_, (type_, other), lambda a, b: MODELS[op](type_, a, b), arrays)


@pytest.mark.parametrize("type_", INTEGERS)
@pytest.mark.parametrize("op", PRODUCTS)
def test_shifted_products(op, type_):
    ends = [value for value in samples(type_) if not 3 < abs(value) < type_.max >> 33]
    arrays = combinations((type_, ends), (type_, ends), (unsigned(type_), amounts_for(type_)))
    types = (type_, type_, unsigned(type_))
    check(op, type_, types, lambda *args: MODELS[op](type_, *args), arrays)


@pytest.mark.parametrize("type_", INTEGERS)
@pytest.mark.parametrize("op", [*SHIFTS, *PRODUCTS])
def test_constant_amounts(op, type_):
    ends = [type_.min, type_.min + 1, 0, 3, type_.max // 3, type_.max - 1, type_.max]
    operands = [ir.Var("v", type_) for _ in range(1 + (op in PRODUCTS))]
    arrays = combinations(*[(type_, ends)] * len(operands))
    for amount in amounts_for(type_):
        node = ir.Intrinsic(type_, op, (*operands, ir.const(unsigned(type_), amount)))
        got, poison = evaluate_arrays(node, dict(zip(operands, arrays, strict=True)))
        rows = zip(*(array.tolist() for array in arrays), strict=True)
        expected = [MODELS[op](type_, *row, amount) for row in rows]
        assert np.where(poison, None, got.astype(object)).tolist() == expected


@pytest.mark.parametrize("type_", INTEGERS)
@pytest.mark.parametrize("op", [op for op in MODELS if op not in PRODUCTS])
def test_only_products_are_widened(op, type_):
    expansion = expand(ir.Intrinsic(type_, op, (ir.Var("a", type_), ir.Var("b", type_))))
    assert max(node.type.bits for node in ir.postorder(expansion)) == type_.bits


@pytest.mark.parametrize("type_", NARROW_INTEGERS)
def test_widening(type_):
    wide, signed = type_.with_bits(2 * type_.bits), type_.with_code(ir.TypeCode.INT)
    signed_wide = signed.with_bits(wide.bits)
    check(Op.WIDENING_ADD, wide, (type_, type_), int.__add__)
    check(Op.WIDENING_SUB, signed_wide, (type_, type_), int.__sub__)
    check(Op.WIDENING_MUL, wide, (type_, type_), int.__mul__)
    check(Op.WIDENING_MUL, signed_wide, (type_, signed), int.__mul__)
    check(Op.WIDENING_SHIFT_LEFT, wide, (type_, signed), lambda a, b: shifted(wide, a, -b))
    check(Op.WIDENING_SHIFT_RIGHT, wide, (type_, signed), lambda a, b: shifted(wide, a, b))

    def held(exact):
        return wide.wrap(exact) if wide.wraps or wide.wrap(exact) == exact else None

    check(Op.WIDEN_RIGHT_ADD, wide, (wide, type_), lambda a, b: held(a + b))
    check(Op.WIDEN_RIGHT_SUB, wide, (wide, type_), lambda a, b: held(a - b))
    check(Op.WIDEN_RIGHT_MUL, wide, (wide, type_), lambda a, b: held(a * b))


@pytest.mark.parametrize("source", [ir.BOOL, *INTEGERS])
@pytest.mark.parametrize("result", [ir.BOOL, ir.INT8, ir.UINT16, ir.INT32, ir.UINT64])
def test_extract_bits(source, result):
    def model(value, lowest):
        bits = value % (1 << source.bits)
        return result.wrap(bits >> lowest if lowest >= 0 else bits << min(-lowest, 64))

    check(Op.EXTRACT_BITS, result, (source, ir.INT32), model)
    check(Op.EXTRACT_BITS, result, (source, ir.UINT8), model)


@pytest.mark.parametrize("type_", NARROW_INTEGERS)
def test_concat_bits(type_):
    wide, size = type_.with_bits(2 * type_.bits), 1 << type_.bits
    check(Op.CONCAT_BITS, wide, (type_, type_), lambda low, high: high * size + low % size)


@pytest.mark.parametrize("type_", [ir.INT8, ir.UINT8, ir.INT32, ir.UINT64])
@pytest.mark.parametrize("op", MODELS)
def test_bounds_hold_and_are_reached(op, type_):
    rng, compared = random.Random(0), 0

    def span(low, high):
        first = rng.choice([low, high - 3, 0, max(low, -2), rng.randint(low, min(high - 3, 120))])
        return range(first, first + rng.randint(1, 4))

    for _ in range(60):
        spans = [span(type_.min, type_.max) for _ in range(2 - (op in SHIFTS))]
        if op in SHIFTS:
            spans.append(span(max(type_.min, 1 - type_.bits), type_.bits - 1))
        if op in PRODUCTS:
            spans.append(span(0, 2 * type_.bits - 1))
        bounds = narrowed_interval(op, type_, *(Interval.between(s[0], s[-1]) for s in spans))
        low, high = map(index.as_int, bounds) if bounds else (type_.min - 1, type_.max + 1)
        if type_.min <= low and high <= type_.max:
            values = [MODELS[op](type_, *point) for point in itertools.product(*spans)]
            assert min(values) - (type_.bits > 8) <= low <= min(values)
            assert max(values) <= high <= max(values) + (type_.bits > 8)
            compared += 1
    assert compared >= 5
