"""The IR as a public tool."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.oracle import lower_to, pass_names, run
from tests.oracle.pipelines import chain


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        *((name, "reference") for name in dict.fromkeys(pass_names() + pass_names("vm"))),
        *((name, "vm") for name in ("build_loop_nest", "vectorize_loops", "form_strips")),
        *((name, "native") for name in ("build_loop_nest", "form_strips")),
    ],
)
def test_a_program_runs_as_it_stands_after_any_pass(name, engine):
    p, data = chain(), np.arange(30, dtype=np.uint16).reshape(3, 10)
    result = np.zeros_like(data)
    run(lower_to(p.third, name), {p.source: data, p.third: result}, engine)
    p.source.set(data)
    assert result.tolist() == np.asarray(p.third.realize([10, 3], engine="algorithm")).tolist()


def test_lowering_stops_at_the_pass():
    third = chain().third
    assert ir.find(lower_to(third).body, ir.Provide)
    assert not ir.find(lower_to(third, "flatten_storage").body, ir.Provide)
    assert not ir.find(lower_to(third, "unroll_loops").body, ir.Ramp)
    assert ir.find(lower_to(third, "vectorize_loops").body, ir.Ramp)
    with pytest.raises(ValueError, match="form_strips"):
        lower_to(third, "flatten")


OUT, N = ir.Memory("out", ir.INT32), ir.Var("n", ir.INT32)
STORE = ir.Store(OUT, ir.const(ir.INDEX, 0), N)
ZEROS = np.zeros(4, np.int32)


@pytest.mark.parametrize("engine", ["reference", "vm"])
@pytest.mark.parametrize(
    ("values", "error", "words"),
    [
        ({OUT: ZEROS}, ValueError, "uses n, but no value"),
        ({OUT: ZEROS, N: 1, "m": 2}, ValueError, "given for m"),
        ({OUT: ZEROS, N: 2**31}, ValueError, "whole number from"),
        ({OUT: ZEROS, N: "1"}, TypeError, "cannot take"),
        ({OUT: [0, 0], N: 1}, TypeError, "NumPy array"),
        ({OUT: ZEROS.astype(np.int64), N: 1}, TypeError, "holds int32"),
        ({OUT: ZEROS[::2], N: 1}, ValueError, "contiguous"),
        ({OUT: np.frombuffer(bytes(8), np.int32), N: 1}, ValueError, "read-only"),
    ],
)
def test_bad_values(values, error, words, engine):
    with pytest.raises(error, match=words):
        run(STORE, values, engine)


def test_a_statement_is_validated_before_it_runs():
    with pytest.raises(hl.HalideError, match="Store cannot take"):
        run(ir.Store(OUT, N, ir.const(ir.FLOAT32, 1)), {OUT: ZEROS, N: 0}, "native")
