"""The primitives over NumPy arrays, against unbounded Python arithmetic and the C library."""

import ctypes
import ctypes.util
import math
import operator

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.ir import Op
from tests.edge_values import FLOATS, INTEGERS, TYPES, all_edges, evaluate_arrays, same_bits


def check(build, types, model, arrays=None):
    """`model` gives the value for Python numbers, or None for poison."""
    arrays = arrays or all_edges(*types)
    bound = {ir.Var("v", type_): array for type_, array in zip(types, arrays, strict=True)}
    got, poison = evaluate_arrays(build(*bound), bound)
    expected = list(map(model, *(array.tolist() for array in arrays)))
    assert poison.tolist() == [value is None for value in expected]
    defined = np.array([value for value in expected if value is not None], got.dtype)
    assert same_bits(got[~poison], defined).all()


def intrinsic(op):
    return lambda *args: ir.Intrinsic(args[0].type, op, args)


@pytest.mark.parametrize(
    ("kind", "exact"),
    [
        (ir.Add, operator.add),
        (ir.Sub, operator.sub),
        (ir.Mul, operator.mul),
        (ir.Div, lambda a, b: b and (a // b if b > 0 else -(a // -b))),
        (ir.Mod, lambda a, b: b and a % abs(b)),
        (ir.Min, min),
        (ir.Max, max),
    ],
)
@pytest.mark.parametrize("type_", INTEGERS)
def test_integer_arithmetic_wraps_or_overflows(type_, kind, exact):
    def model(a, b):
        wrapped = type_.wrap(exact(a, b))
        return wrapped if type_.wraps or wrapped == exact(a, b) else None

    check(kind, [type_] * 2, model)


@pytest.mark.parametrize("type_", FLOATS)
def test_min_and_max_give_the_second_operand_unless_the_first_wins(type_):
    check(ir.Min, [type_] * 2, lambda a, b: a if a < b else b)
    check(ir.Max, [type_] * 2, lambda a, b: a if a > b else b)


@pytest.mark.parametrize("to", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_casts(source, to):
    def model(x):
        if to.is_float:
            return to.round(x)
        if source.is_integer:
            return to.wrap(int(x))
        return int(x) if to.min - 1 < x < to.max + 1 else None

    check(lambda x: ir.Cast(to, x), [source], model)


@pytest.mark.parametrize("source", [ir.INT64, ir.UINT64])
def test_64_bit_integers_round_once_to_float32(source):
    # Each is just above a tie, which a detour through float64 would make exact.
    values = [np.array([2**bit + 2 ** (bit - 24) + 1 for bit in range(54, 63)] * 9, source.dtype)]
    check(lambda x: ir.Cast(ir.FLOAT32, x), [source], ir.FLOAT32.round, values)


@pytest.mark.parametrize("type_", INTEGERS)
def test_bit_counts(type_):
    def digits(x):
        return f"{x % 2**type_.bits:0{type_.bits}b}"

    width = type_.bits
    check(intrinsic(Op.POPCOUNT), [type_], lambda x: digits(x).count("1"))
    check(intrinsic(Op.COUNT_LEADING_ZEROS), [type_], lambda x: width - len(digits(x).lstrip("0")))
    check(intrinsic(Op.COUNT_TRAILING_ZEROS), [type_], lambda x: width - len(digits(x).rstrip("0")))


@pytest.mark.parametrize("op", sorted(ir.LIBM_OPS, key=str))
@pytest.mark.parametrize("type_", FLOATS)
def test_libm_ops_are_the_c_library(type_, op):
    arity = 2 if op in (Op.ATAN2, Op.LIBM_POW) else 1
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), op.value.removeprefix("libm_"))
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * arity
    check(intrinsic(op), [type_] * arity, lambda *args: type_.round(function(*args)))


def test_what_hides_poison():
    p, x = ir.Var("p", ir.BOOL), ir.Var("x", ir.FLOAT32)
    arrays = {p: np.array([False, True]), x: np.array([math.nan], np.float32)}
    bad = ir.Cast(ir.BOOL, x)

    def poison(expr):
        return evaluate_arrays(expr, arrays)[1].tolist()

    assert poison(ir.And(p, bad)) == poison(ir.And(bad, p)) == [False, True]
    assert poison(ir.Or(p, bad)) == poison(ir.Or(bad, p)) == [True, False]
    assert poison(ir.Select(p, bad, p)) == [False, True]
    assert poison(ir.Select(bad, p, p)) == poison(ir.And(bad, bad)) == [True, True]
