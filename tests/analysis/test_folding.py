"""Constant folding against the engine that evaluates definitions, at the edges of each type."""

import math
from functools import partial

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis.folding import fold_constants
from pyhalide.ir import Op
from tests.edge_values import FLOATS, INTEGERS, SIGNED, TYPES, all_edges, evaluate_arrays, same_bits


def check(build, *types, may_decline=lambda value: False):
    arrays = all_edges(*types)
    bound = {ir.Var("v", type_): array for type_, array in zip(types, arrays, strict=True)}
    values, poison = evaluate_arrays(build(*bound), bound)
    for at, operands in enumerate(zip(*(array.tolist() for array in arrays), strict=True)):
        node = build(*map(ir.Const, types, operands))
        folded = fold_constants(node)
        if folded is node:
            assert poison[at] or may_decline([*operands, values[at]]), node
        else:
            assert not poison[at] and folded.type is node.type, node
            assert same_bits(np.array(folded.value, values.dtype), values[at]), node


def intrinsic(op, type_=None):
    return lambda *args: ir.Intrinsic(type_ or args[0].type, op, args)


@pytest.mark.parametrize("type_", [*INTEGERS, *FLOATS])
def test_operators(type_):
    for kind in (
        ir.Add,
        ir.Sub,
        ir.Mul,
        ir.Div,
        ir.Mod,
        ir.Min,
        ir.Max,
        ir.EQ,
        ir.NE,
        ir.LT,
        ir.LE,
    ):
        check(kind, type_, type_)


def test_logic():
    for kind, arity in ((ir.Not, 1), (ir.And, 2), (ir.Or, 2), (ir.NE, 2), (ir.Select, 3)):
        check(kind, *[ir.BOOL] * arity)


@pytest.mark.parametrize("source", TYPES)
def test_casts(source):
    def has_nan(values):
        return any(map(math.isnan, values))

    for to in TYPES:
        check(partial(ir.Cast, to), source)
        if to.bits == source.bits:
            check(partial(ir.Reinterpret, to), source, may_decline=has_nan)


@pytest.mark.parametrize("type_", INTEGERS)
def test_bits(type_):
    for op in (Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR, Op.SHL, Op.SHR):
        check(intrinsic(op), type_, type_)
    for op in (Op.BITWISE_NOT, Op.POPCOUNT, Op.COUNT_LEADING_ZEROS, Op.COUNT_TRAILING_ZEROS):
        check(intrinsic(op), type_)
    if type_ in SIGNED:
        check(intrinsic(Op.ABS, type_.with_code(ir.TypeCode.UINT)), type_)


@pytest.mark.parametrize("type_", FLOATS)
def test_float_functions(type_):
    for op in (Op.ABS, Op.SQRT, Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC):
        check(intrinsic(op), type_)
    for op in ir.LIBM_OPS:
        types = [type_] * (2 if op in (Op.ATAN2, Op.LIBM_POW) else 1)
        check(intrinsic(op), *types, may_decline=lambda values: not math.isfinite(values[-1]))


def test_only_primitives_fold():
    one = ir.const(ir.FLOAT32, 1)
    for node in (one, ir.Var("x"), intrinsic(Op.EXP)(one), intrinsic(Op.LIKELY)(one)):
        assert fold_constants(node) is node
