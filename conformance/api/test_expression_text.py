"""How expressions and their kin print, and the small classes around them."""

import pytest

from conformance.api.support import listed

TEXTS = {
    "x > 1": "bool: (x > 1)",
    "x >= y": "bool: (x >= y)",
    "y <= x": "bool: (y <= x)",
    "x << 2": "int32: shift_left(x, (uint32)2)",
    "x >> hl.u8(y)": "int32: shift_right(x, uint32(uint8(y)))",
    "hl.sqrt(x)": "float32: (float32)sqrt_f32(float32(x))",
    "hl.is_nan(hl.f64(x))": "bool: (uint1)is_nan_f64(float64(x))",
    "hl.f32(1e-9)": "float32: 1.000000e-09f",
    "hl.halving_add(x, 1)": "int32: halving_add(x, 1)",
    "hl.rounding_shift_left(x, -3)": "int32: rounding_shift_right(x, (uint32)3)",
    "hl.widening_mul(hl.u8(x), 3)": "int64: (int64)widening_mul(uint32(uint8(x)), 3)",
    "hl.gather([x, y])": "int32: scatter_gather(x, y)",
    "hl.memoize_tag(x, y)": "int32: memoize_expr(x, y)",
    "hl.target_bits()": "int32: target_bits()",
    "hl.user_context_value()": "handle64: (void *)__user_context",
    "hl.Expr('text')": 'char64: "text"',
}


def test_expressions(hl):
    scope = {"hl": hl, "x": hl.Var("x"), "y": hl.Var("y")}
    assert {formula: str(eval(formula, scope)) for formula in TEXTS} == {
        formula: f"<halide.Expr of type {text}>" for formula, text in TEXTS.items()
    }


def test_domains(hl):
    r = hl.RDom([hl.Range(1, 3)], "r")
    r.where(r.x < 2)
    assert repr(r) == "<halide.RDom RDom(\n  r$x(1, 3)\n) where ((r$x < 2))>"
    assert repr(hl.RDom()) == "<halide.RDom RDom()>"


@pytest.mark.peer_fails("Its result has a type that Python cannot receive.")
def test_the_ranges_of_a_domain(hl):
    sides = hl.RDom([(1, 3), (4, 5)]).domain()
    assert hl.evaluate([end for side in sides for end in (side.min, side.extent)]) == (1, 3, 4, 5)


def test_a_range_can_be_changed(hl):
    side = hl.Range(1, 2)
    side.min, side.extent = 3, hl.Expr(4)
    assert [str(end) for end in (side.min, side.extent)] == [str(hl.Expr(3)), str(hl.Expr(4))]
    with pytest.raises(ValueError):
        hl.Range((1, 2, 3))


def test_the_placeholder_is_implicit(hl):
    assert [var.implicit_index() for var in (hl._, hl._3, hl.Var("x"))] == [0, 3, -1]
    with pytest.raises(hl.HalideError):
        hl.Var("")


def test_tuple_objects(hl):
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    assert g[x].size() == 0
    f[x] = hl.Tuple([x, x + 10])
    g[x] = hl.mux(x, [hl.Tuple(f[x]), hl.Tuple((hl.Expr(7), hl.Expr(8)))])
    assert repr(hl.Tuple(f[x])) == "<halide.Tuple of size 2>"
    assert listed(g.realize([2])) == ([0, 7], [10, 8])
    with pytest.raises(TypeError):
        f[x] + (1, 2)


def test_var_or_rvar_names_loops(hl):
    x, r, f = hl.Var("x"), hl.RDom([(0, 4)], "r"), hl.Func("f")
    pure, reducing = hl.VarOrRVar(x), hl.VarOrRVar(r)
    assert (pure.name(), pure.is_rvar, pure.var.name()) == ("x", False, "x")
    assert (reducing.name(), reducing.is_rvar, reducing.rvar.name()) == ("r$x", True, "r$x")
    f[x] = 0
    f[x] += x * r
    f.update().split(reducing, hl.VarOrRVar("ro", True), hl.RVar("ri"), 2).parallel(pure)
    assert listed(f.realize([3])) == [0, 6, 12]


def test_an_update_that_hides_all_before_it_is_warned_of(hl, capsys):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = 1
    f[x] += 1
    f[0] = 3
    assert not capsys.readouterr().out
    f[x] = 4
    assert "Update definition completely hides earlier definitions" in capsys.readouterr().out
