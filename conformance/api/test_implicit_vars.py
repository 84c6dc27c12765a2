"""The placeholder, lambda_func, and the less usual ways to make and use an RDom."""

import numpy as np
import pytest

from conformance.api.support import buffer, i32, listed, over, u8

ROWS = [[0, 1, 2], [3, 4, 5]]


def names(func):
    return [var.name() for var in func.args()]


def test_the_placeholder_stands_for_as_many_vars_as_the_value_has(hl):
    x, image = hl.Var("x"), buffer(hl, ROWS)
    f, g, scalar = hl.Func("f"), hl.Func("g"), hl.Func("scalar")
    f[hl._] = image[0, hl._] + image[hl._]
    g[hl._, x] = f[hl._] * x
    scalar[hl._] = 3
    assert (names(f), names(g), names(scalar)) == (["_0", "_1"], ["_0", "_1", "x"], [])
    g.vectorize(hl._0, 2).parallel(hl._1)
    assert listed(g.realize([2, 2, 2])) == [[[0, 0], [0, 0]], [[0, 4], [3, 7]]]


def test_implicit_vars_in_updates_and_inline_reductions(hl):
    image, r = buffer(hl, ROWS), hl.RDom([(0, 2)], "r")
    f, total = hl.Func("f"), hl.Func("total")
    f[hl._] = image[hl._]
    f[hl._, 0] = 7
    f[hl._, r.x] = f[hl._, r.x] * 2
    total[hl._] += f[hl._, r]
    total[hl._] += hl.maximum(image[hl._, r]) * 100
    assert listed(total.realize([2])) == [320, 422]


def test_all_ten_implicit_vars(hl):
    implicit = (hl._0, hl._1, hl._2, hl._3, hl._4, hl._5, hl._6, hl._7, hl._8, hl._9)
    assert all(var.same_as(hl.Var.implicit(k)) for k, var in enumerate(implicit))
    assert all(var.is_implicit() and not var.is_placeholder() for var in implicit)
    assert hl._.is_placeholder() and not hl.Var("_x").is_implicit()


def test_lambda_func(hl):
    x, y = hl.vars("x y")
    assert listed(hl.lambda_func(x, y, x + 10 * y).realize([2, 2])) == [[0, 1], [10, 11]]
    assert listed(hl.lambda_func(3).realize()) == 3
    assert names(hl.lambda_func(x, hl._, buffer(hl, ROWS)[x, hl._])) == ["x", "_0"]
    with pytest.raises(ValueError):
        hl.lambda_func()


@pytest.mark.peer_fails("It takes the RVar for a pure Var, and updates every point.")
def test_an_update_with_no_pure_definition_keeps_to_its_domain(hl):
    r, f = hl.RDom([(0, 3)], "r"), hl.Func("f")
    f[r.x] += r.x + 5
    assert listed(f.realize([5])) == [5, 6, 7, 0, 0]


def test_a_domain_takes_the_name_of_an_image_param_but_not_of_a_buffer(hl):
    pixels = hl.Buffer(hl.Int(32), [2], "pixels")
    assert hl.RDom(hl.ImageParam(hl.Int(32), 1, "photo")).x.name().startswith("photo")
    assert hl.RDom(pixels).x.name().startswith("r")


def test_the_bounds_of_a_domain_may_read_a_buffer(hl):
    lengths, row = np.array([2, 4], u8), hl.Param(hl.Int(32), "row", 0)
    table = over(hl, lengths, [5])
    r, f = hl.RDom([(1, table[row + 5])], "r"), hl.Func("f")
    f[()] = hl.sum(r.x) * 100 + r.x.extent()
    assert listed(f.realize()) == 302
    row.set(1)
    assert listed(f.realize()) == 1004
    lengths[1] = 3
    assert listed(f.realize()) == 603
    assert [argument.name for argument in f.infer_arguments()] == [row.name()]
    result = hl.Buffer(np.zeros((), i32))
    f.compile_to_callable([row])(0, result)
    assert listed(result) == 302


@pytest.mark.ours_only("It reads beyond the buffer.")
def test_the_bounds_of_a_domain_may_not_read_outside_a_buffer(hl):
    r = hl.RDom([(0, buffer(hl, [1, 2])[hl.Expr(-1)])])
    with pytest.raises(hl.HalideError, match=r"is accessed at \[-1\]"):
        hl.evaluate(hl.sum(r.x))


def test_the_bounds_of_a_domain_may_not_read_an_image_param(hl):
    with pytest.raises(hl.HalideError, match="may not depend on a call to a Func"):
        hl.RDom([(0, hl.ImageParam(hl.Int(32), 1, "image")[0])])


def test_a_domain_of_four_dimensions(hl):
    r = hl.RDom([(0, 1), (0, 1), (0, 2), (3, 2)], "r")
    assert (r.w.name(), r.dimensions()) == ("r$w", 4)
    assert hl.evaluate(hl.sum(r.x + r.y + 100 * r.z + r.w)) == 214
