"""With relaxed floats 41 / 41 is below 1, and all that is inferred from it must agree."""

from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import frozen
from pyhalide.lower import lower

x = hl.Var("x")
ENGINES = ("reference", "vm", "native")


@pytest.fixture(autouse=True)
def relaxed(monkeypatch):
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")


def forty_firsts(value):
    return hl.i32(hl.f32(value) / 41)


@pytest.mark.parametrize(("dtype", "left"), [(np.float16, 0), (np.float32, 1), (np.float64, 1)])
def test_only_relaxed_floats_multiply_by_a_reciprocal(dtype, left):
    image, out = hl.Buffer(np.array([4, 9], dtype)), hl.Func()
    huge = 0 if dtype is np.float16 else image[x] / (3 * 2.0**110)
    out[x] = image[x] / 3 + image[x] % 7 + huge
    for is_relaxed in (False, True):
        program = lower(replace(frozen(out), relaxed_floats=is_relaxed))
        divisions = sum(node.type.is_float for node in ir.find(program.body, ir.Div))
        assert divisions == left + 2 * (not is_relaxed)
    np.testing.assert_allclose(out.realize([2], engine="reference"), [16 / 3, 5], rtol=1e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_input_of_the_inferred_size_is_enough(engine):
    image, out = hl.ImageParam(hl.Int(32), 1), hl.Func()
    out[x] = image[forty_firsts(x + 41)]
    out.infer_input_bounds([10])
    image.get().fill(7)
    assert np.asarray(out.realize([10], engine=engine)).tolist() == [7] * 10


@pytest.mark.parametrize("engine", ENGINES)
def test_a_producer_is_computed_where_its_consumer_reads(engine):
    source, out = hl.Func(), hl.Func()
    source[x] = x
    out[x] = source[forty_firsts(x + 41)] - forty_firsts(x + 41)
    source.compute_root()
    assert not np.asarray(out.bound(x, 0, 10).realize([10], engine=engine)).any()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_quotient_of_params_is_exact(engine):
    count, out = hl.Param(hl.Int(32), "count", 41), hl.Func()
    out[x] = (hl.sum(hl.RDom([(0, forty_firsts(count))]).x + 1), forty_firsts(count))
    assert [result[0] for result in out.realize([1], engine=engine)] == [1, 1]
