"""Each composite against its definition in unbounded arithmetic, at the edges of each type."""

import math

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.errors import DefinitionError
from pyhalide.ir import Op
from pyhalide.ir.expansions import expand
from tests.edge_values import (
    FLOATS,
    INTEGERS,
    TYPES,
    UNSIGNED,
    all_edges,
    evaluate_arrays,
    same_bits,
)

NARROW_INTEGERS = [type_ for type_ in INTEGERS if type_.bits < 64]


def run(op, result, types, arrays):
    bound = {ir.Var("v", type_): array for type_, array in zip(types, arrays, strict=True)}
    expansion = expand(ir.Intrinsic(result, op, tuple(bound)))
    assert expansion.type is result
    assert not expansion.has & ir.Has.COMPOSITE
    for node in ir.postorder(expansion):
        if isinstance(node, (ir.Binary, ir.Comparison, ir.Select)):
            assert node.a.type is node.b.type
    return evaluate_arrays(expansion, bound)


def check(op, result, types, model, arrays=None):
    """`model` gives the value for Python numbers, or None for poison."""
    arrays = arrays or all_edges(*types)
    got, poison = run(op, result, types, arrays)
    expected = list(map(model, *(array.tolist() for array in arrays)))
    assert poison.tolist() == [value is None for value in expected]
    defined = np.array([value for value in expected if value is not None], result.dtype)
    assert same_bits(got[~poison], defined).all()


def unsigned(type_):
    return type_.with_code(ir.TypeCode.UINT)


@pytest.mark.parametrize("type_", FLOATS)
def test_float_classes(type_):
    check(Op.IS_NAN, ir.BOOL, [type_], math.isnan)
    check(Op.IS_INF, ir.BOOL, [type_], math.isinf)
    check(Op.IS_FINITE, ir.BOOL, [type_], math.isfinite)


def test_fast_inverses_are_exact():
    x = [np.array([4, 0.25, 0, math.inf], np.float32)]
    assert run(Op.FAST_INVERSE, ir.FLOAT32, [ir.FLOAT32], x)[0].tolist() == [0.25, 4, math.inf, 0]
    roots, _ = run(Op.FAST_INVERSE_SQRT, ir.FLOAT32, [ir.FLOAT32], x)
    assert roots.tolist() == [0.5, 2, math.inf, 0]


@pytest.mark.parametrize("code", [ir.TypeCode.INT, ir.TypeCode.UINT])
@pytest.mark.parametrize("type_", INTEGERS)
@pytest.mark.parametrize(("op", "direction"), [(Op.SHIFT_LEFT, 1), (Op.SHIFT_RIGHT, -1)])
def test_shifts(op, direction, type_, code):
    def model(x, amount):
        left = amount * direction
        if abs(left) < type_.bits:
            return type_.wrap(x << left if left >= 0 else x >> -left)

    amount_type, x = type_.with_code(code), ir.Var("x", type_)
    check(op, type_, [type_, amount_type], model)
    (values,), (amounts,) = all_edges(type_), all_edges(amount_type)
    for amount in amounts.tolist():
        by_constant = ir.Intrinsic(type_, op, (x, ir.Const(amount_type, amount)))
        got, poison = evaluate_arrays(by_constant, {x: values})
        assert np.where(poison, None, got).tolist() == [model(v, amount) for v in values.tolist()]


@pytest.mark.parametrize("type_", TYPES)
def test_absd(type_):
    if type_.is_float:
        check(Op.ABSD, type_, [type_] * 2, lambda a, b: type_.round(abs(a - b)))
    else:
        check(Op.ABSD, unsigned(type_), [type_] * 2, lambda a, b: abs(a - b))


@pytest.mark.parametrize("weight_type", [ir.BOOL, *UNSIGNED, *FLOATS])
@pytest.mark.parametrize("type_", NARROW_INTEGERS)
def test_lerp_of_integers(type_, weight_type):
    top = unsigned(type_).max

    def model(a, b, weight):
        if weight_type.is_float:
            product = min(weight, 1) * top if weight > 0 else 0
            w = int(product if type_.bits == 32 else weight_type.round(product))
        else:
            w = weight * top // weight_type.max
        return (a * (top - w) + b * w + top // 2) // top

    check(Op.LERP, type_, [type_, type_, weight_type], model)


@pytest.mark.parametrize("type_", UNSIGNED[:3])
def test_lerp_rounds_to_nearest(type_):
    top = type_.max
    arrays = list(np.random.default_rng(0).integers(0, top, (3, 20_000), type_.dtype, True))
    check(
        Op.LERP,
        type_,
        [type_] * 3,
        lambda a, b, w: (a * (top - w) + b * w + top // 2) // top,
        arrays,
    )


@pytest.mark.parametrize("weight_type", [ir.BOOL, *UNSIGNED, *FLOATS])
def test_lerp_of_bools_takes_the_nearer(weight_type):
    top = 1 if weight_type.is_float else weight_type.max
    types = [ir.BOOL, ir.BOOL, weight_type]
    check(Op.LERP, ir.BOOL, types, lambda a, b, weight: b if 2 * weight > top else a)


@pytest.mark.parametrize(
    ("weight_type", "weights", "expected"),
    [
        (ir.FLOAT32, [0, 0.25, 1, 2], [10, 12.5, 20, 30]),
        (ir.FLOAT64, [0, 0.25, 1, -1], [10, 12.5, 20, 0]),
        (ir.UINT8, [0, 51, 255], [10, 12, 20]),
        (ir.UINT64, [0, 2**62, 2**64 - 1], [10, 12.5, 20]),
    ],
)
@pytest.mark.parametrize("type_", FLOATS)
def test_lerp_of_floats(type_, weight_type, weights, expected):
    arrays = [*np.array([[10], [20]], type_.dtype), np.array(weights, weight_type.dtype)]
    assert run(Op.LERP, type_, [type_, type_, weight_type], arrays)[0].tolist() == expected


def test_lerp_of_64_bit_integers_is_refused():
    a = ir.Var("a", ir.UINT64)
    with pytest.raises(DefinitionError, match="64-bit"):
        expand(ir.Intrinsic(ir.UINT64, Op.LERP, (a, a, a)))


@pytest.mark.parametrize("count", [1, 3, 300])
@pytest.mark.parametrize("type_", [ir.BOOL, *INTEGERS])
def test_mux(type_, count):
    index, (indices,) = ir.Var("index", type_), all_edges(type_)
    values = [ir.Const(ir.INT32, 10 * at) for at in range(count)]
    got, _ = evaluate_arrays(ir.Intrinsic(ir.INT32, Op.MUX, (index, *values)), {index: indices})
    assert got.tolist() == [10 * (i if 0 <= i < count else count - 1) for i in indices.tolist()]


@pytest.mark.parametrize("to", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_saturating_cast(source, to):
    def model(x):
        if to.is_float:
            return to.round(x)
        return 0 if math.isnan(x) else int(max(to.min, min(x, to.max)))

    check(Op.SATURATING_CAST, to, [source], model)


@pytest.mark.parametrize("type_", INTEGERS)
def test_division_towards_zero(type_):
    def quotient(a, b):
        return b and abs(a) // abs(b) * (-1 if a * b < 0 else 1)

    check(Op.DIV_ROUND_TO_ZERO, type_, [type_] * 2, lambda a, b: type_.wrap(quotient(a, b)))
    check(Op.MOD_ROUND_TO_ZERO, type_, [type_] * 2, lambda a, b: b and a - b * quotient(a, b))
