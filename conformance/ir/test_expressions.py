"""Each operation on literal operands, as a scalar and as a vector."""

from functools import cache
from math import e, inf, nan, pi

import numpy as np
import pytest

from conformance.ir.support import evaluated
from pyhalide import ir
from pyhalide.ir import BOOL, FLOAT32, FLOAT64, INDEX, INT8, INT16, INT32, INT64, UINT8, UINT32, Op


def op(which, result=None):
    def build(*args):
        return ir.Intrinsic((result or args[0].type).with_lanes(args[0].type.lanes), which, args)

    return build


def to(type_, node=ir.Cast):
    return lambda value: node(type_.with_lanes(value.type.lanes), value)


def mux(which, *choices):
    return ir.Intrinsic(choices[0].type, Op.MUX, (which, *choices))


def case(build, answer, *operands):
    """Operands follow their type, which holds until another is named."""
    typed = []
    for operand in operands:
        if isinstance(operand, ir.Type):
            type_ = operand
        else:
            typed.append((type_, operand))
    return build, typed, answer


HALVES = [-2.5, -0.5, 0.5, 1.5, 2.5]
ODD_FLOATS = [1.0, inf, -inf, nan]
LEFT, RIGHT = [1.0, 2.0, 2.0, nan, 0.0], [2.0, 1.0, 2.0, 1.0, -0.0]

# Floats must match bit for bit, once the answer is rounded to their type.
EXACT = {
    "Add wraps": case(ir.Add, [-128, 3], INT8, [127, 1], [1, 2]),
    "Add rounds once": case(ir.Add, [2**24, 2**24 + 4], FLOAT32, [2**24, 2**24 + 2], [1, 1]),
    "Sub": case(ir.Sub, [2**32 - 1, 3], UINT32, [0, 5], [1, 2]),
    "Mul": case(ir.Mul, [24464, -6], INT16, [300, 2], [300, -3]),
    "Div": case(ir.Div, [3, -4, -3, 4, 0], INT32, [7, -7, 7, -7, 7], [2, 2, -2, -2, 0]),
    "Div wraps": case(ir.Div, [-128, -64], INT8, [-128, -128], [-1, 2]),
    "Div of floats": case(ir.Div, [0.25, -inf, nan], FLOAT32, [1, 1, 0], [4, -0.0, 0]),
    "Mod": case(ir.Mod, [1, 1, 1, 1, 0], INT64, [7, -7, 7, -7, 7], [2, 2, -2, -2, 0]),
    "Mod of floats": case(ir.Mod, [1.5, 0.5, -0.5], FLOAT32, [5.5, -5.5, 5.5], [2, 2, -2]),
    "Min": case(ir.Min, [1.0, 1.0, 2.0, 1.0, -0.0], FLOAT32, LEFT, RIGHT),
    "Min with NaN second": case(ir.Min, [nan, 0.0], FLOAT64, [1.0, -0.0], [nan, 0.0]),
    "Max": case(ir.Max, [2.0, 2.0, 2.0, 1.0, -0.0], FLOAT32, LEFT, RIGHT),
    "Max of unsigned": case(ir.Max, [200, 9], UINT8, [200, 1], [100, 9]),
    "Max of indices": case(ir.Max, [2**40, -1], INDEX, [2**40, -5], [3, -1]),
    "EQ": case(ir.EQ, [0, 0, 1, 0, 1], FLOAT32, LEFT, RIGHT),
    "NE": case(ir.NE, [1, 1, 0, 1, 0], FLOAT32, LEFT, RIGHT),
    "LT": case(ir.LT, [1, 0, 0, 0, 0], FLOAT32, LEFT, RIGHT),
    "LT of unsigned": case(ir.LT, [0, 1], UINT32, [2**31, 1], [1, 2**31]),
    "LE": case(ir.LE, [1, 0, 1, 0, 1], FLOAT32, LEFT, RIGHT),
    "And": case(ir.And, [0, 0, 0, 1], BOOL, [0, 0, 1, 1], [0, 1, 0, 1]),
    "Or": case(ir.Or, [0, 1, 1, 1], BOOL, [0, 0, 1, 1], [0, 1, 0, 1]),
    "Not": case(ir.Not, [1, 0], BOOL, [0, 1]),
    "Select": case(ir.Select, [1, 20], BOOL, [1, 0], INT16, [1, 2], [10, 20]),
    "Cast keeps the low bits": case(to(UINT8), [44, 255], INT32, [300, -1]),
    "Cast extends the sign": case(to(UINT32), [2**32 - 1, 5], INT8, [-1, 5]),
    "Cast to bool": case(to(BOOL), [0, 1], INT32, [2, 3]),
    "Cast truncates": case(to(INT32), [-2, 0, 0, 1, 2], FLOAT32, HALVES),
    "Cast rounds to even": case(to(FLOAT32), [2**24, 2**24 + 4], INT32, [2**24 + 1, 2**24 + 3]),
    "Reinterpret": case(to(UINT32, ir.Reinterpret), [0x3F800000, 2**31], FLOAT32, [1.0, -0.0]),
    Op.BITWISE_AND: case(op(Op.BITWISE_AND), [8, 5], INT8, [12, -1], [10, 5]),
    Op.BITWISE_OR: case(op(Op.BITWISE_OR), [14, -1], INT8, [12, -1], [10, 5]),
    Op.BITWISE_XOR: case(op(Op.BITWISE_XOR), [6, -6], INT8, [12, -1], [10, 5]),
    Op.BITWISE_NOT: case(op(Op.BITWISE_NOT), [255, 15], UINT8, [0, 240]),
    Op.SHL: case(op(Op.SHL), [-(2**31), 12], INT32, [3, 3], [31, 2]),
    Op.SHR: case(op(Op.SHR), [-4, 3], INT16, [-7, 7], [1, 1]),
    Op.ABS: case(op(Op.ABS, UINT8), [128, 3], INT8, [-128, 3]),
    "abs of floats": case(op(Op.ABS), [0.0, 1.5], FLOAT64, [-0.0, -1.5]),
    Op.POPCOUNT: case(op(Op.POPCOUNT), [16, 2], INT16, [-1, 5]),
    Op.COUNT_LEADING_ZEROS: case(op(Op.COUNT_LEADING_ZEROS), [8, 5], UINT8, [0, 5]),
    Op.COUNT_TRAILING_ZEROS: case(op(Op.COUNT_TRAILING_ZEROS), [32, 2], UINT32, [0, 12]),
    Op.SQRT: case(op(Op.SQRT), [1.5, -0.0, nan], FLOAT32, [2.25, -0.0, -1]),
    Op.FLOOR: case(op(Op.FLOOR), [-3, -1, 0, 1, 2], FLOAT32, HALVES),
    Op.CEIL: case(op(Op.CEIL), [-2, -0.0, 1, 2, 3], FLOAT32, HALVES),
    Op.ROUND: case(op(Op.ROUND), [-2, -0.0, 0, 2, 2], FLOAT32, HALVES),
    Op.TRUNC: case(op(Op.TRUNC), [-2, -0.0, 0, 1, 2], FLOAT32, HALVES),
    Op.LIKELY: case(op(Op.LIKELY), [1, 0], BOOL, [1, 0]),
    Op.UNSAFE_PROMISE_CLAMPED: case(
        op(Op.UNSAFE_PROMISE_CLAMPED), [2, 5], INT32, [2, 5], [2, 0], [3, 5]
    ),
    Op.IS_NAN: case(op(Op.IS_NAN, BOOL), [0, 0, 0, 1], FLOAT32, ODD_FLOATS),
    Op.IS_INF: case(op(Op.IS_INF, BOOL), [0, 1, 1, 0], FLOAT32, ODD_FLOATS),
    Op.IS_FINITE: case(op(Op.IS_FINITE, BOOL), [1, 0, 0, 0], FLOAT32, ODD_FLOATS),
    Op.SHIFT_LEFT: case(op(Op.SHIFT_LEFT), [48, 3], UINT8, [12, 12], INT8, [2, -2]),
    Op.SHIFT_RIGHT: case(op(Op.SHIFT_RIGHT), [3, 48], UINT8, [12, 12], INT8, [2, -2]),
    Op.ABSD: case(op(Op.ABSD, UINT8), [255, 2], INT8, [-128, 5], [127, 3]),
    Op.LERP: case(op(Op.LERP), [10, 20, 15], UINT8, [10] * 3, [20] * 3, [0, 255, 128]),
    Op.MUX: case(mux, [1, 20, 30, 40], INT32, [0, 1, 2, -1], [1, 2, 3, 4], [10, 20, 30, 40]),
    Op.SATURATING_CAST: case(op(Op.SATURATING_CAST, UINT8), [1, 255, 0, 0], FLOAT32, ODD_FLOATS),
    Op.DIV_ROUND_TO_ZERO: case(op(Op.DIV_ROUND_TO_ZERO), [-3, 3, 0], INT32, [-7] * 3, [2, -2, 0]),
    Op.MOD_ROUND_TO_ZERO: case(op(Op.MOD_ROUND_TO_ZERO), [-1, -1, 0], INT32, [-7] * 3, [2, -2, 0]),
    Op.MEMOIZE_TAG: case(op(Op.MEMOIZE_TAG), [3, 4], INT32, [3, 4], [9, 9]),
    Op.STRICT_FLOAT: case(op(Op.STRICT_FLOAT), [0.5, -0.0], FLOAT32, [0.5, -0.0]),
    Op.EXTRACT_BITS: case(op(Op.EXTRACT_BITS, UINT8), [0x23, 0x01], UINT32, [0x1234] * 2, [4, 12]),
    Op.CONCAT_BITS: case(op(Op.CONCAT_BITS, INT16), [0x0201, -256], INT8, [1, 0], [2, -1]),
    **{
        which: case(op(which, INT16), answer, INT8, [127, -128], [3, 2])
        for which, answer in [
            (Op.WIDENING_ADD, [130, -126]),
            (Op.WIDENING_SUB, [124, -130]),
            (Op.WIDENING_MUL, [381, -256]),
            (Op.WIDENING_SHIFT_LEFT, [1016, -512]),
            (Op.WIDENING_SHIFT_RIGHT, [15, -32]),
        ]
    },
    **{
        which: case(op(which), answer, INT16, [1000, -300], INT8, [3, -2])
        for which, answer in [
            (Op.WIDEN_RIGHT_ADD, [1003, -302]),
            (Op.WIDEN_RIGHT_SUB, [997, -298]),
            (Op.WIDEN_RIGHT_MUL, [3000, 600]),
        ]
    },
    **{
        which: case(op(which), answer, INT8, [127, -128, -5], [2, 1, -2])
        for which, answer in [
            (Op.SATURATING_ADD, [127, -127, -7]),
            (Op.SATURATING_SUB, [125, -128, -3]),
            (Op.HALVING_ADD, [64, -64, -4]),
            (Op.HALVING_SUB, [62, -65, -2]),
            (Op.ROUNDING_HALVING_ADD, [65, -63, -3]),
            (Op.ROUNDING_SHIFT_LEFT, [-4, 0, -1]),
            (Op.ROUNDING_SHIFT_RIGHT, [32, -64, -20]),
        ]
    },
    **{
        which: case(op(which), answer, UINT8, [200, 255], [3, 255], [4, 1])
        for which, answer in [
            (Op.MUL_SHIFT_RIGHT, [37, 255]),
            (Op.ROUNDING_MUL_SHIFT_RIGHT, [38, 255]),
        ]
    },
    Op.FAST_INVERSE: case(op(Op.FAST_INVERSE), [0.25, -2], FLOAT32, [4, -0.5]),
    Op.FAST_INVERSE_SQRT: case(op(Op.FAST_INVERSE_SQRT), [0.5, 2], FLOAT32, [4, 0.25]),
    **{
        which: case(op(which), answer, FLOAT32, *operands)
        for which, answer, *operands in [
            (Op.SIN, [0, 0.8414709848], [0, 1]),
            (Op.COS, [1, 0.5403023059], [0, 1]),
            (Op.TAN, [0, 1.5574077247], [0, 1]),
            (Op.ASIN, [pi / 2, nan], [1, 2]),
            (Op.ACOS, [0, pi], [1, -1]),
            (Op.ATAN, [pi / 4, pi / 2], [1, inf]),
            (Op.ATAN2, [3 * pi / 4, -pi], [1, -0.0], [-1, -1]),
            (Op.SINH, [0, 1.1752011936], [0, 1]),
            (Op.COSH, [1, 1.5430806348], [0, 1]),
            (Op.TANH, [1, 0.7615941560], [inf, 1]),
            (Op.ASINH, [0, 0.8813735870], [0, 1]),
            (Op.ACOSH, [0, 1.3169578969], [1, 2]),
            (Op.ATANH, [inf, 0.5493061443], [1, 0.5]),
            (Op.LIBM_ERF, [0, 0.8427007929], [0, 1]),
            (Op.LIBM_EXP, [1, e], [0, 1]),
            (Op.LIBM_LOG, [-inf, 0.6931471806], [0, 2]),
            (Op.LIBM_POW, [-8, 3], [-2, 9], [3, 0.5]),
        ]
    },
}

# Polynomials, which must be within a part in ten thousand.
APPROXIMATE = {
    which: case(op(which), answer, FLOAT32, *operands)
    for which, answer, *operands in [
        (Op.EXP, [0, e], [-inf, 1]),
        (Op.LOG, [-inf, 0.693147], [0, 2]),
        (Op.POW, [-8, 3], [-2, 9], [3, 0.5]),
        (Op.ERF, [-1, 0.842701], [-inf, 1]),
        (Op.FAST_EXP, [1, e], [0, 1]),
        (Op.FAST_LOG, [2.302585, 0.693147], [10, 2]),
        (Op.FAST_POW, [8, 3], [2, 9], [3, 0.5]),
        (Op.FAST_SIN, [-0.909297, 0.841471], [-2, 1]),
        (Op.FAST_COS, [1, 0.540302], [0, 1]),
    ]
}
CASES = EXACT | APPROXIMATE


@cache
def results(engine):
    return dict(zip(CASES, evaluated([one[:2] for one in CASES.values()], engine), strict=True))


@pytest.mark.parametrize("name", EXACT, ids=str)
def test_exact(name, engine):
    scalars, vector = results(engine)[name]
    answer = repr(np.array(EXACT[name][2]).astype(scalars.dtype).tolist())
    assert (repr(scalars.tolist()), repr(vector.tolist())) == (answer, answer)


@pytest.mark.parametrize("name", APPROXIMATE, ids=str)
def test_approximate(name, engine):
    for got in results(engine)[name]:
        assert got.tolist() == pytest.approx(APPROXIMATE[name][2], rel=1e-4)


def test_every_operation_has_a_case():
    # These never reach a statement, so conformance/api has them.
    replaced = {one for one in Op if one.name.startswith(("TARGET_", "RANDOM", "SCATTER_"))}
    assert set(Op) - set(CASES) == {Op.UNDEF, *replaced}  # test_statements has UNDEF
