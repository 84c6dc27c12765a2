"""Extern stages that are Python functions."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.host.externs import Signature
from pyhalide.host.symbols import _mangled

x, y, yi = hl.Var("x"), hl.Var("y"), hl.Var("yi")
every_engine = pytest.mark.parametrize("engine", ["algorithm", "reference", "vm", "native"])


def ramp():
    f = hl.Func("ramp")
    f[x, y] = x + 10 * y
    return f.compute_root()


def stage(function, params, types=None, **keywords):
    f = hl.Func("stage")
    f.define_extern(function, params, types or hl.Int(32), [x, y], **keywords)
    return f


@every_engine
def test_rows_are_sorted(engine):
    def sort_rows(region, image, width):
        image.sort(axis=1)
        return image[:, region[0].start : region[0].stop]

    array = np.random.default_rng(0).integers(0, 99, (5, 7), np.int32)
    before, image, g = array.copy(), hl.ImageParam(hl.Int(32), 2), hl.Func("g")
    image.set(hl.Buffer(array))
    f = stage(
        sort_rows, [image, image.width()], reads=lambda region, width: [(range(width), region[1])]
    )
    g[x, y] = f[x + 2, y]
    f.compute_at(g.split(y, y, yi, 2).parallel(y), y)
    assert np.array_equal(g.realize([3, 5], engine=engine), np.sort(before)[:, 2:5])
    assert np.array_equal(array, before)
    assert f.extern_function_name() == "sort_rows"


@every_engine
def test_tuples_scalars_and_coordinates(engine):
    seen, pair, g = [], hl.Func("pair"), hl.Func("g")

    def mix(region, pair, *scalars):
        seen.append((region, scalars, list(map(type, scalars))))
        return pair[1] * scalars[0], pair[0] > 9

    pair[x, y] = (ramp()[x, y], hl.f32(x))
    params = [pair.compute_root(), hl.Param(hl.Float(32), 0.5), hl.u8(200), True]
    f = stage(mix, params, [hl.Float(32), hl.Bool()]).compute_root()
    g[x, y] = hl.select(f[x - 1, y + 1][1], f[x - 1, y + 1][0], 7.0)
    assert np.asarray(g.realize([3, 1], engine=engine)).tolist() == [[7, 0, 0.5]]
    assert seen == [((range(-1, 2), range(1, 2)), (0.5, 200, True), [float, int, bool])]


@every_engine
def test_no_dimensions_and_nothing_read(engine):
    f, g = hl.Func("f"), hl.Func("g")
    f.define_extern(
        lambda region, a: np.int32(a.size + 4),
        [ramp()],
        hl.Int(32),
        0,
        reads=lambda region: [(range(0), range(3))],
    )
    g[x] = f[()] + x
    f.compute_root()
    assert np.asarray(g.realize([2], engine=engine)).tolist() == [4, 5]


def test_an_array_that_is_kept_stays_as_it_was(engine):
    kept, g = [], hl.Func("g")
    source = ramp()
    f = stage(lambda region, a: kept.append(a) or a, [source])
    g[x, y] = f[x, y]
    f.compute_at(g, y)
    source.compute_at(g, y)
    g.realize([2, 3])
    assert [a.tolist() for a in kept] == [[[0, 1]], [[10, 11]], [[20, 21]]]


@pytest.mark.parametrize(
    ("function", "reads", "phrase"),
    [
        (lambda region, a: a.T, None, r"shape \(2, 3\), but <lambda> returned \(3, 2\)"),
        (lambda region, a: a / 2, None, "of int32, but <lambda> returned float64"),
        (lambda region, a: None, None, "returned object"),
        (lambda region, a: a, lambda region: region, "2 for ramp"),
        (lambda region, a: a, lambda region: [(range(3),)], "2 for ramp"),
        (lambda region, a: a, lambda region: [(range(0, 4, 2), range(2))], "step of 1"),
        (lambda region, a: a, lambda region: [(range(1 << 40), range(2))], "within int32"),
    ],
)
def test_a_wrong_answer_is_explained(function, reads, phrase):
    with pytest.raises(hl.RunError, match=f"(?s)test_python_stages.py.*{phrase}"):
        stage(function, [ramp()], reads=reads).realize([3, 2], engine="vm")


def test_a_tuple_needs_an_array_for_each_value():
    with pytest.raises(hl.RunError, match="Tuple of 2 values"):
        stage(lambda region, a: a, [ramp()], [hl.Int(32)] * 2).realize([2, 2], engine="vm")


@pytest.mark.parametrize(
    ("function", "param", "keywords", "error", "phrase"),
    [
        (len, x + 1, {}, hl.DefinitionError, "free variable"),
        (len, hl.Func(), {}, hl.DefinitionError, "not yet been defined"),
        (len, hl.ExternFuncArgument(), {}, hl.DefinitionError, "undefined"),
        (len, hl.ImageParam(hl.Int(8), 3), {}, hl.DefinitionError, "reads="),
        (len, "text", {}, TypeError, "not str"),
        (3, 1, {}, TypeError, "name or a function"),
        ("name", 1, {"reads": len}, TypeError, "for Python functions"),
        ("name", hl.cast(hl.Float(16), 1), {}, hl.DefinitionError, "no float16"),
    ],
)
def test_a_refused_definition_leaves_the_func_undefined(function, param, keywords, error, phrase):
    f = hl.Func("f")
    with pytest.raises(error, match=phrase):
        f.define_extern(function, [param], hl.Int(32), 2, **keywords)
    assert not f.defined()
    assert not f.is_extern()


def test_a_stage_takes_no_updates():
    f = stage(len, [])
    with pytest.raises(hl.DefinitionError, match="update definition"):
        f[x, y] += 1


def test_cplusplus_names_refer_back_to_repeated_types():
    pair = ir.Array("pair", (ir.INT8, ir.INT8), 1)
    signature = Signature(pair, (ir.HANDLE, ir.FLOAT32, ir.HANDLE, ir.BOOL))
    assert _mangled("f", signature) == "_Z1fPvfS_bP15halide_buffer_tS1_"
    assert _mangled("a::bc::f", signature) == "_ZN1a2bc1fEPvfS1_bP15halide_buffer_tS3_"


@every_engine
def test_a_consumers_tail_never_gives_it_garbage(engine):
    def copy(region, values):
        assert region[1].stop <= 5
        return values

    f, g, out = stage(copy, [ramp()]), hl.Func("g"), hl.Func("out")
    g[x, y] = f[x, y]
    out[x, y] = g[x, y]
    f.compute_at(g.compute_root().split(y, y, yi, 4, hl.TailStrategy.RoundUp), y)
    assert np.asarray(out.realize([2, 5], engine=engine))[:, 1].tolist() == [1, 11, 21, 31, 41]
