"""The index algebra never changes a value, and what it claims of one is true."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.monotonic import Motion
from pyhalide.analysis.ranges import upper_bound, value_range
from pyhalide.analysis.simplify import assuming, simplify
from tests.analysis.indices import POINTS, X, Y, Z, conditions_on, indices, values_of


@given(indices | conditions_on(indices))
def test_normal_form_keeps_the_value(expr):
    assert values_of(simplify(expr)) == values_of(expr)


@given(indices)
def test_constant_bounds_hold(expr):
    simple, values = simplify(expr), values_of(expr)
    low, high = value_range(simple)
    assert low <= min(values)
    assert max(values) <= min(high, upper_bound(simple))


@given(indices, st.integers(-6, 2), st.integers(0, 3))
def test_symbolic_bounds_hold_and_leave_the_scope_out(expr, first, extra):
    scope = Interval(index.constant(first), index.add(Y, first, min(extra, 2 - first)))
    low, high = IndexBounds({X: scope}).of(simplify(expr))
    assert X not in low.vars | high.vars
    inside = [
        at for at, last in zip(POINTS, values_of(scope.high), strict=True) if first <= at[X] <= last
    ]
    for least, value, most in zip(
        *(values_of(one, inside) for one in (low, expr, high)), strict=True
    ):
        assert least <= value <= most


@given(indices)
def test_a_proved_direction_is_real(expr):
    simple, motion = simplify(expr), Motion(X)
    points = [at for at in POINTS if at[X] < X.high]
    following = values_of(expr, [{**at, X: at[X] + 1} for at in points])
    steps = [b - a for a, b in zip(values_of(expr, points), following, strict=True)]
    assert min(steps) >= 0 or not motion.never_falls(simple)
    assert max(steps) <= 0 or not motion.never_rises(simple)
    if stride := index.stride_in(simple, X):
        assert steps == values_of(stride, points)


@given(indices, indices, st.integers(-2, 2))
def test_an_assumption_keeps_the_value_where_it_holds(a, b, offset):
    fact = simplify(ir.LE(a, b))
    expr = index.add(
        index.minimum(simplify(a), index.add(simplify(b), offset)),
        index.maximum(simplify(a), simplify(b)),
    )
    where = [at for at, holds in zip(POINTS, values_of(fact), strict=True) if holds]
    assert values_of(assuming(fact, expr), where) == values_of(expr, where)


W = ir.Var("w", ir.INDEX, 0, 2**31)
TILE = index.add(index.multiply(Z, 8), Y)


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (index.divide(TILE, 8), "z"),
        (index.modulo(TILE, 8), "y"),
        (index.divide(TILE, 16), "(z / 2)"),
        (index.divide(index.add(index.multiply(Z, 2), 3), 2), "(z + 1)"),
        (index.modulo(index.minimum(index.multiply(Z, 4), index.multiply(W, 2)), 2), "0"),
        (index.subtract(index.minimum(index.add(Z, 3), index.add(W, 3)), index.minimum(Z, W)), "3"),
        (index.minimum(index.minimum(index.add(Z, 1), W), Z), "min(w, z)"),
        (index.select(index.less(Z, 0), 0, Z), "max(z, 0)"),
        (
            index.less_equal(
                index.subtract(W, 8), index.multiply(index.divide(index.add(W, -1), 8), 8)
            ),
            "true",
        ),
    ],
)
def test_what_tiling_needs_cancels(built, text):
    assert repr(built) == text


def test_a_clamped_window_has_a_constant_bound():
    low, high = (index.clamp(index.add(Z, n), 0, W) for n in (-1, 1))
    assert upper_bound(index.subtract(high, low)) == 2
