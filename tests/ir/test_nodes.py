import gc
import math
import struct
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyhalide import ir
from pyhalide.analysis.linear import forget_results
from pyhalide.analysis.simplify import simplify
from pyhalide.reference import evaluate


def test_equal_nodes_are_one_object_and_vars_are_not():
    x = ir.Var("x")
    assert ir.Add(x, ir.const(ir.INT32, 1)) is ir.Add(a=x, b=ir.const(ir.INT32, 1))
    assert ir.Var("x") is not x


def test_floats_are_keyed_by_their_bits():
    assert ir.const(ir.FLOAT32, 0.0) is not ir.const(ir.FLOAT32, -0.0)
    assert ir.const(ir.FLOAT32, math.nan) is ir.const(ir.FLOAT32, float("nan"))


def test_dropped_nodes_are_freed_even_after_analysis():
    x = ir.Var("x", ir.INDEX)
    node = simplify(ir.Min(ir.Add(x, x), ir.Mul(x, x)))
    alive = weakref.ref(x)
    del x, node
    forget_results()
    gc.collect()
    assert alive() is None


def test_depth_and_sharing_cost_only_the_distinct_nodes():
    x = ir.Var("x", ir.UINT32)
    deep = shared = x
    for _ in range(10_000):
        deep = ir.Add(ir.Mul(deep, x), x)
    for _ in range(200):
        shared = ir.Add(ir.Mul(shared, shared), x)
    assert evaluate(simplify(deep), {x: 1}) == 10_001
    assert evaluate(simplify(shared), {x: 0}) == 0
    assert len(repr(deep)) < 200_000
    assert len(repr(shared)) < 20_000


def test_a_copy_binds_fresh_symbols():
    i, scratch = ir.Var("i", ir.INDEX), ir.Memory("scratch", ir.INT32)
    zero, four = (ir.const(ir.INDEX, n) for n in (0, 4))
    loop = ir.For(i, zero, four, ir.LoopKind.SERIAL, ir.Store(scratch, i, ir.Load(scratch, i)))
    body = ir.block(ir.Allocate(scratch, four), loop, ir.Free(scratch))
    ir.validate(ir.Program(ir.block(body, ir.instantiate(body, {}))))
    with pytest.raises(ir.InvalidIR, match="scratch is bound in more than one place"):
        ir.validate(ir.Program(ir.block(body, body)))
    with pytest.raises(ir.InvalidIR, match="scratch is not in scope"):
        ir.validate(ir.Program(loop))


def test_mixed_types_are_invalid():
    mixed = ir.Add(ir.const(ir.INT32, 1), ir.const(ir.UINT8, 1))
    with pytest.raises(ir.InvalidIR, match=r"Add cannot take \(int32, uint8\)"):
        ir.validate(ir.Program(ir.Evaluate(mixed)))


@pytest.mark.parametrize("type_", [ir.FLOAT16, ir.FLOAT32, ir.FLOAT64], ids=str)
@given(value=st.floats(allow_nan=False) | st.floats(-7e4, 7e4) | st.floats(-1e-6, 1e-6))
def test_rounding_agrees_with_numpy(type_, value):
    with np.errstate(over="ignore"):
        expected = float(np.float64(value).astype(type_.dtype))
    assert struct.pack("d", type_.round(value)) == struct.pack("d", expected)


def test_an_integer_is_rounded_once():
    assert ir.FLOAT32.round(2**60 + 2**36 + 1) == 2.0**60 + 2.0**37
