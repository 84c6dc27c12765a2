"""What may be given to propagate_adjoints and asked of a Derivative, and what is refused."""

import re
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals

x = hl.Var("x")


@pytest.fixture(autouse=True)
def quickest_engine(monkeypatch):
    monkeypatch.setenv("PYHALIDE_ENGINE", "vm")


def listed(func, *sizes):
    return np.asarray(func.realize(list(sizes))).tolist()


def scaled():
    signal, gain = hl.ImageParam(hl.Float(32), 1, "signal"), hl.Param(hl.Float(32), "gain", 3.0)
    signal.set(np.array([1, 2], np.float32))
    f = hl.Func("f")
    f[x] = signal[x] * gain + hl.Func(signal)[x]
    return f, signal, gain


def test_all_the_ways_to_name_an_input_agree():
    f, signal, gain = scaled()
    d = hl.propagate_adjoints(f, np.ones(2))
    for key in signal, hl.Func(signal), signal.parameter(), "signal":
        assert listed(d[key], 2) == [4, 4]
    for key in gain, gain.parameter(), "gain":
        assert listed(d[key]) == 3
    assert not d["nothing"].defined()
    with pytest.raises(TypeError, match="not ndarray"):
        d[np.ones(2)]


def test_an_ambiguous_name_is_refused():
    f = hl.Func("f")
    f[()] = hl.Param(hl.Float(32), "twin") * hl.Param(hl.Float(32), "twin")
    with pytest.raises(hl.DefinitionError, match='2 things in this pipeline are called "twin"'):
        hl.propagate_adjoints(f)["twin"]


def test_an_input_that_only_steers_has_a_gradient_of_zero():
    limit, f = hl.Param(hl.Float(32), 1.0), hl.Func("f")
    f[()] = hl.select(limit > 0, 1.0, hl.floor(limit))
    assert listed(hl.propagate_adjoints(f)[limit]) == 0


def test_the_bounds_may_be_params():
    f, signal, _ = scaled()
    count, seed = hl.Param(hl.Int(32), 1), hl.lambda_func(x, 1.0)
    gradient = hl.propagate_adjoints(f, seed, [hl.Range(0, count)])[signal]
    assert listed(gradient, 2) == [4, 0]
    count.set(2)
    assert listed(gradient, 2) == [4, 4]


def test_the_integers_of_a_tuple_have_zeros_for_adjoints():
    p, f = hl.Param(hl.Float(32), 3.0), hl.Func("f")
    f[()] = (p * p, 7, hl.f64(p))
    d = hl.propagate_adjoints(f)
    assert [float(np.asarray(one)) for one in d[f].realize()] == [1, 0, 1]
    assert listed(d[p]) == 7


def test_every_adjoint_belongs_to_the_line_that_asked_for_it():
    f, *_ = scaled()
    g, r = hl.Func("g"), hl.RDom([(0, 2)])
    g[()] = hl.product(f[r]) + hl.maximum(f[r])
    made = hl.propagate_adjoints(g).funcs()
    places = {stage.written.location for one in made for stage in internals.plan_of(one).stages}
    assert [place.source for place in places] == ["made = hl.propagate_adjoints(g).funcs()"]


def test_gradients_print_nothing_of_their_own(capsys):
    p, f = hl.Param(hl.Float(32), 3.0), hl.Func("f")
    f[()] = hl.print(p) ** 2
    assert listed(hl.propagate_adjoints(f)[p]) == 6
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ("hl.Func('empty')", hl.DefinitionError, "has not yet been defined"),
        ("hl.lambda_func(x, x)", hl.DefinitionError, "holds no floats"),
        ("f[x]", TypeError, "Expected Func"),
        ("f, 1.0", TypeError, "not float"),
        ("f, f", TypeError, "needs output_bounds"),
        ("f, np.ones((2, 2))", hl.DefinitionError, "has 2 dimensions and 1 values"),
        ("f, hl.lambda_func(x, (1.0, 1.0)), [(0, 1)]", hl.DefinitionError, "and 2 values"),
        ("f, f, [(0, 1), (0, 1)]", hl.DefinitionError, "output_bounds has 2"),
        ("f, f, [(0, x)]", hl.DefinitionError, "free variable, x"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        eval(f"hl.propagate_adjoints({arguments})", {**globals(), "f": scaled()[0]})


def refusal(action):
    with pytest.raises(hl.DefinitionError) as caught:
        action()
    assert str(caught.value).startswith(f"{__file__}:")
    return str(caught.value)


def test_only_what_lies_before_an_extern_stage_is_refused():
    f, signal, gain = scaled()
    opaque, g, scale = hl.Func("opaque"), hl.Func("g"), hl.Param(hl.Float(32), 2.0)
    opaque.define_extern("some_function", [f], hl.Float(32), 1)
    g[x] = opaque[x] * scale + gain
    d = hl.propagate_adjoints(g, np.ones(2))
    assert listed(d[opaque], 2) == [2, 2] and d[scale].defined()
    for key in f, signal, gain:
        message = refusal(lambda key=key: d[key])
        assert f"the extern stage {opaque.name()}" in message and "define_extern" in message


def test_a_gradient_through_the_bits_of_a_float_is_refused():
    f, signal, _ = scaled()
    bits, size = hl.funcs("bits size")
    bits[x] = hl.reinterpret(hl.Int(32), f[x])
    size[x] = hl.reinterpret(hl.Float(32), bits[x] & 0x7FFFFFFF)
    message = refusal(lambda: hl.propagate_adjoints(size)[signal])
    assert f"bits that {size.name()} takes as a float" in message and "0x7FFFFFFF" in message


def test_a_func_that_is_read_anywhere_at_all_is_refused():
    slope, line, f = hl.Param(hl.Float(32), 2.0), hl.Func("line"), hl.Func("f")
    line[x] = slope * x
    f[x] = line[hl.Buffer(np.array([5], np.int32))[x]]
    assert "Clamp the coordinates" in refusal(lambda: hl.propagate_adjoints(f)[slope])


@pytest.mark.parametrize("is_output", [True, False])
def test_a_func_that_overwrites_its_own_buffer_is_refused(is_output):
    p, f = hl.Param(hl.Float(32), 2.0), hl.Func("f")
    f[x] = hl.undef(hl.Float(32))
    f[x] *= p
    output = f if is_output else hl.lambda_func(x, f[x] + 1)
    message = refusal(lambda: hl.propagate_adjoints(output))
    assert f"Can't differentiate {f.name()}" in message and "Start it from an input" in message


def test_the_code_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "autodiff.md").read_text()
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)), names)
    assert np.asarray(names["gradient"]).tolist() == [-112, -144, -176]
