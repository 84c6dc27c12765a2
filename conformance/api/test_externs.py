"""Extern stages that are native functions."""

import ctypes
import subprocess
from pathlib import Path

import pytest

from conformance.api.support import buffer, listed


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("externs") / "externs.so"
    source = Path(__file__).with_name("externs.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", path], check=True)
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def extern(hl, name, *params):
    f = hl.Func("f")
    f.define_extern(name, list(map(hl.ExternFuncArgument, params)), hl.Int(32), [hl.Var("x")])
    return f


def squares(hl):
    x, f = hl.Var("x"), hl.Func("squares")
    f[x] = x * x
    return f.compute_root()


def test_a_stage_says_what_it_reads(hl):
    gap = hl.Param(hl.Int(32), "gap", 1)
    f = extern(hl, "case_difference", squares(hl), gap)
    assert listed(f.realize([4])) == [1, 3, 5, 7]
    gap.set(10)
    assert listed(f.realize([2])) == [100, 120]


@pytest.mark.parametrize("place", ["root", "tile", "both in the tile", "parallel", "default"])
def test_between_two_funcs(hl, place):
    x, xi, g, source = hl.Var("x"), hl.Var("xi"), hl.Func("g"), squares(hl)
    f = extern(hl, "case_difference", source, 1)
    g[x] = f[x - 1] + f[x + 1]
    g.split(x, x, xi, 2)
    if place == "root":
        f.compute_root()
    elif place != "default":
        f.compute_at(g, x)
    if place in ("both in the tile", "parallel"):
        source.compute_at(g, x)
    if place == "parallel":
        g.parallel(x)
    assert listed(g.realize([5])) == [2, 6, 10, 14, 18]


def test_one_stage_feeds_another(hl):
    first = extern(hl, "case_difference", squares(hl), 1).compute_root()
    assert listed(extern(hl, "case_difference", first, 3).realize([2])) == [6, 6]


def test_an_input_is_passed_whole(hl):
    image = hl.ImageParam(hl.Int(32), 1)
    image.set(buffer(hl, [1, 2, 3, 4]))
    assert listed(extern(hl, "case_reverse", image).realize([2])) == [4, 3]
    assert listed(extern(hl, "case_reverse", buffer(hl, [5, 6, 7])).realize([2])) == [7, 6]


def test_an_input_must_cover_what_is_asked_of_it(hl):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    image.set(buffer(hl, [1, 2, 4]))
    f = extern(hl, "case_difference", image, 1)
    assert listed(f.realize([2])) == [1, 2]
    with pytest.raises(hl.HalideError, match="image"):
        f.realize([3])


def test_the_bounds_of_an_input_are_inferred(hl):
    image = hl.ImageParam(hl.Int(32), 1)
    extern(hl, "case_difference", image, 2).infer_input_bounds([5])
    assert (image.get().dim(0).min(), image.get().dim(0).extent()) == (0, 7)


def test_a_stage_may_widen_its_output(hl):
    x, g, f = hl.Var("x"), hl.Func("g"), extern(hl, "case_groups").compute_root()
    g[x] = f[x + 3]
    assert listed(g.realize([3])) == [0, 1, 1]


def test_tuples_and_scalars(hl):
    x, pair, f = hl.Var("x"), hl.Func("pair"), hl.Func("f")
    pair[x] = (x, hl.f32(x) + 0.5)
    params = [pair.compute_root(), hl.f32(3), hl.i8(-7), hl.cast(hl.Bool(), 1)]
    f.define_extern("case_tuples", params, [hl.Float(64), hl.Int(32)], 1)
    assert listed(f.realize([2])) == ([1.5, 4.5], [-6, -5])


@pytest.mark.ours_only("Halide calls C++ only from code that is compiled to a file")
def test_a_name_in_cplusplus(hl):
    f, params = hl.Func("f"), [squares(hl), hl.Expr(1)]
    f.define_extern("cases::twice", params, hl.Int(32), 1, hl.NameMangling.CPlusPlus)
    assert listed(f.realize([2])) == [4, 8]


def test_a_result_other_than_zero_is_an_error(hl):
    with pytest.raises(hl.HalideError, match="case_status returned non-zero value: 5"):
        extern(hl, "case_status", 0, 5).realize([1])
    with pytest.raises(hl.HalideError, match=r"Bounds inference call .* non-zero value: 3"):
        extern(hl, "case_status", 3, 0).realize([1])


def test_a_missing_symbol(hl):
    with pytest.raises(hl.HalideError, match="Failed to materialize symbols"):
        extern(hl, "case_that_is_missing").realize([1])


@pytest.mark.scheduled
def test_an_argument_cannot_be_inlined(hl):
    with pytest.raises(hl.HalideError, match="cannot be scheduled to be computed inline"):
        extern(hl, "case_difference", squares(hl).compute_inline(), 1).realize([1])


def test_what_a_stage_says_of_itself(hl):
    f, plain = hl.Func("f"), squares(hl)
    f.define_extern("name", [], hl.UInt(8), 2)
    assert (f.is_extern(), f.extern_function_name(), f.defined()) == (True, "name", True)
    assert ([arg.name() for arg in f.args()], f.type()) == (["_0", "_1"], hl.UInt(8))
    assert (plain.is_extern(), plain.extern_function_name()) == (False, "")
    with pytest.raises(hl.HalideError, match="cannot have an extern definition"):
        plain.define_extern("name", [], hl.Int(32), 1)
    with pytest.raises(hl.HalideError, match="constrained to only hold values of type int8"):
        hl.Func(hl.Int(8), 1, "narrow").define_extern("name", [], hl.Int(32), 1)


def test_kinds_of_argument(hl):
    values = [squares(hl), hl.ImageParam(hl.Int(8), 1), buffer(hl, [1]), 1.5]
    for position, argument in enumerate(map(hl.ExternFuncArgument, values)):
        kinds = argument.is_func, argument.is_image_param, argument.is_buffer, argument.is_expr
        assert [kind() for kind in kinds] == [n == position for n in range(4)]
        assert argument.defined()
    assert not hl.ExternFuncArgument().defined()
