"""The float32 functions against the C library's float64 ones."""

import math

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.ir import FLOAT32, FLOAT64, Op
from pyhalide.ir.expansions import expand
from tests.edge_values import all_edges, evaluate_arrays, same_bits

TINY = float(np.finfo(np.float32).tiny)
LIBM = {
    Op.EXP: Op.LIBM_EXP,
    Op.LOG: Op.LIBM_LOG,
    Op.POW: Op.LIBM_POW,
    Op.ERF: Op.LIBM_ERF,
    Op.FAST_EXP: Op.LIBM_EXP,
    Op.FAST_LOG: Op.LIBM_LOG,
    Op.FAST_POW: Op.LIBM_POW,
    Op.FAST_SIN: Op.SIN,
    Op.FAST_COS: Op.COS,
}


def fuse_multiply_add(node):
    """A product of float32s is exact in float64, so this all but rounds once."""
    if isinstance(node, (ir.Add, ir.Sub)) and node.type is FLOAT32:
        wide = [
            ir.Mul(ir.Cast(FLOAT64, side.a), ir.Cast(FLOAT64, side.b))
            if isinstance(side, ir.Mul)
            else ir.Cast(FLOAT64, side)
            for side in node.children
        ]
        return ir.Cast(FLOAT32, type(node)(*wide))
    return node


@pytest.fixture(params=["strict", "fused"])
def compare(request):
    """Gives our float32 results, and the C library's float64 ones."""

    def both(op, *operands):
        arrays = {ir.Var("x", FLOAT32): np.asarray(operand, np.float32) for operand in operands}
        ours = expand(ir.Intrinsic(FLOAT32, op, tuple(arrays)))
        if request.param == "fused":
            ours = ir.rewrite(ours, fuse_multiply_add)
        got, poison = evaluate_arrays(ours, arrays)
        assert not poison.any()
        libm = ir.Intrinsic(FLOAT64, LIBM[op], tuple(ir.Cast(FLOAT64, x) for x in arrays))
        return got, evaluate_arrays(libm, arrays)[0]

    return both


def ulps(got, exact):
    """The error, which is infinite if a zero, an infinity or a NaN is not as it should be."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
        unit = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 24, -149))
        error = np.where(np.isfinite(got) & (exact != 0), abs(got - exact) / unit, np.inf)
    return np.where(same_bits(got, rounded), 0, np.nan_to_num(error, nan=np.inf))


def samples(low, high, seed=0):
    """Floats of every exponent, floats from the interval, and the edges of the type."""
    rng = np.random.default_rng(seed)
    anything = rng.integers(0, 2**32, 10_000, np.uint32).view(np.float32)
    ordinary = rng.uniform(low, high, 30_000).astype(np.float32)
    return np.concatenate([anything[~np.isnan(anything)], ordinary, *all_edges(FLOAT32)])


@pytest.mark.parametrize(
    ("op", "low", "high", "limit"),
    [(Op.EXP, -110, 90, 1), (Op.EXP, -1, 1, 1), (Op.LOG, 0, 3, 2), (Op.ERF, -4.5, 4.5, 2)],
)
def test_accuracy_everywhere(compare, op, low, high, limit):
    assert ulps(*compare(op, samples(low, high))).max() <= limit


@pytest.mark.parametrize("op", [Op.EXP, Op.FAST_EXP])
def test_exp_overflows_where_it_should(compare, op):
    got, _ = compare(op, [88.72282, 88.72284])
    assert np.isinf(got).tolist() == [False, True]


def test_fast_exp_flushes_denormals_and_is_otherwise_close(compare):
    got, exact = compare(Op.FAST_EXP, samples(-100, 90))
    assert not got[exact < 0.999 * TINY].any()
    assert ulps(got, exact)[~(exact < 1.001 * TINY)].max() <= 3


def test_fast_log_raises_denormals_and_is_otherwise_close(compare):
    x = samples(0, 3)
    got, exact = compare(Op.FAST_LOG, x)
    assert ulps(got, np.where((x > 0) & (x < TINY), math.log(TINY), exact)).max() <= 4


def test_pow_has_the_special_cases_of_c(compare):
    assert ulps(*compare(Op.POW, *all_edges(FLOAT32, FLOAT32))).max() <= 0.51


def test_pow_is_accurate_up_to_overflow(compare):
    x = abs(samples(0.5, 2))
    with np.errstate(all="ignore"):
        y = np.random.default_rng(1).uniform(-155, 130, len(x)) / np.log2(x)
    assert ulps(*compare(Op.POW, x, y)).max() <= 0.51


def test_pow_of_small_integers_is_exact(compare):
    x, y = np.mgrid[-15:16, 0:7].reshape(2, -1)
    assert compare(Op.POW, x, y)[0].tolist() == (x**y).tolist()


def test_fast_pow_loses_accuracy_with_the_size_of_the_logarithm(compare):
    x, y = np.random.default_rng(2).uniform((0.01, -8), (20, 8), (30_000, 2)).T
    got, exact = compare(Op.FAST_POW, x, y)
    assert (ulps(got, exact) <= 4 * (1 + abs(np.log(exact)))).all()


def test_fast_pow_special_cases(compare):
    x = [0, 0, 0, 1, math.inf, math.inf, math.nan, 2, 2, 2]
    y = [2, 0, -2, math.nan, 2, -2, 0, math.inf, -math.inf, math.nan]
    assert not ulps(*compare(Op.FAST_POW, x, y)).any()


@pytest.mark.parametrize("op", [Op.FAST_SIN, Op.FAST_COS])
def test_fast_sin_and_cos(compare, op):
    x = np.concatenate([samples(-7, 7), samples(-10_000, 10_000, seed=1)])
    got, exact = compare(op, x)
    assert abs(got - exact)[abs(x) <= 10_000].max() <= 5e-7
    assert abs(got[np.isfinite(x)]).max() <= 1
    assert not ulps(got, exact)[~np.isfinite(x) | (x == 0)].any()


@pytest.mark.parametrize("op", LIBM)
def test_float64_is_the_c_library(op):
    args = (ir.Var("x", FLOAT64),) * (2 if LIBM[op] is Op.LIBM_POW else 1)
    assert expand(ir.Intrinsic(FLOAT64, op, args)) is ir.Intrinsic(FLOAT64, LIBM[op], args)
