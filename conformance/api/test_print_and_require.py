"""print, print_when, require and evaluate."""

import pytest

from conformance.api.support import buffer, f32, f64, i8, listed, u64


def test_evaluate(hl):
    assert hl.evaluate(hl.u8(250) + 10) == 4
    results = hl.evaluate_may_gpu((hl.Expr(1) < 2, hl.f64(0.1), 3))
    assert results == (True, 0.1, 3) and list(map(type, results)) == [bool, float, int]
    with pytest.raises(hl.HalideError, match='Undefined variable "x"'):
        hl.evaluate(hl.Var("x"))
    with pytest.raises(ValueError, match="Expected an Expr or tuple-of-Expr"):
        hl.evaluate("x")
    with pytest.raises(ValueError):
        hl.evaluate(())


def test_print_gives_its_first_argument_and_writes_a_line_for_each_point(hl, capsys):
    x, f = hl.Var("x"), hl.Func("f")
    single, double = buffer(hl, [0.1, -1e10], f32)[x], buffer(hl, [1.5, -2.5e-300], f64)[x]
    small, large = buffer(hl, [-128, 0], i8)[x], buffer(hl, [2**64 - 1, 1], u64)[x]
    f[x] = hl.print(x + 5, "{0} %d é", single, double, small, large, x > 0, hl.f64(2.5)) * 2
    assert listed(f.realize([2])) == [10, 12]
    assert capsys.readouterr().out.splitlines() == [
        "5 {0} %d é 0.100000 1.500000e+00 -128 18446744073709551615 false 2.500000",
        "6 {0} %d é -10000000000.000000 -2.500000e-300 0 1 true 2.500000",
    ]


def test_print_when_in_vectors_updates_and_both_sides_of_a_select(hl, capsys):
    x, r, f = hl.Var("x"), hl.RDom([(0, 3)], "r"), hl.Func("f")
    f[x] = hl.select(x < 100, x, hl.print_when(x % 4 == 1, -x, "unchosen"))
    f[0] = hl.print_when(r > 0, f[0] + r, "so far")
    f.vectorize(x, 4).update().unscheduled()
    assert listed(f.realize([8])) == [3, 1, 2, 3, 4, 5, 6, 7]
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["-1 unchosen", "-5 unchosen", "1 so far", "3 so far"]


def test_pipelines_that_differ_only_in_their_text_print_their_own(hl, capsys):
    for text in ("one", "two"):
        assert hl.evaluate(hl.print(1, text)) == 1
    assert capsys.readouterr().out == "1 one\n1 two\n"


def test_print_in_an_index_keeps_its_bounds(hl, capsys):
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = buffer(hl, [7, 8, 9])[x]
    g[x] = f[hl.print(2 - x, "read")]
    f.compute_root()
    assert listed(g.realize([3])) == [9, 8, 7]
    assert {"2 read", "1 read", "0 read"} == set(capsys.readouterr().out.splitlines())


def test_require_passes_its_value_on_or_stops_the_run(hl):
    x, f, limit = hl.Var("x"), hl.Func("f"), hl.Param(hl.Int(32), "limit", 8)
    f[x] = hl.require(x != limit, x * 2, hl.Expr("at {}"), hl.f32(x), x > 0)
    f.vectorize(x, 4)
    assert listed(f.realize([8])) == [0, 2, 4, 6, 8, 10, 12, 14]
    limit.set(5)
    with pytest.raises(
        hl.HalideError, match=r"Requirement Failed: \(false\) 10 at \{\} 5.000000 true"
    ):
        f.realize([8])


@pytest.mark.parametrize("inside", [False, True])
def test_a_store_that_undef_skips_prints_nothing(hl, capsys, inside):
    x, f, nothing = hl.Var("x"), hl.Func("f"), hl.undef(hl.Int(32))
    f[x] = x
    if inside:
        f[x] = hl.select(x == 1, hl.print(x + 8), nothing)
    else:
        f[x] = hl.print(hl.select(x == 1, x + 8, nothing))
    capsys.readouterr()  # Halide warns that the update hides the pure definition
    assert listed(f.realize([3])) == [0, 9, 2]
    assert capsys.readouterr().out == "9\n"


def test_a_require_is_not_tested_where_a_predicate_fails(hl):
    x, r, f, g = hl.Var("x"), hl.RDom([(0, 4)], "r"), hl.Func("f"), hl.Func("g")
    g[x] = hl.require(x < 2, x + 5)
    r.where(r.x < 2)
    r.where(g[r.x] > 5)
    f[x] = 0
    f[r.x] = g[r.x]
    assert listed(f.realize([4])) == [0, 6, 0, 0]


def test_a_require_stops_a_parallel_loop(hl):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.require(x != 37, x, hl.cast(hl.Float(16), x) / 2, hl.u64(x) - 38)
    with pytest.raises(hl.HalideError, match=r"\(false\) 37 18.500000 18446744073709551615"):
        f.parallel(x).realize([64])
