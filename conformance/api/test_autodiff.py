"""propagate_adjoints and Derivative. The numbers are small integers, so the answers are exact."""

import re

import numpy as np
import pytest

from conformance.api.support import buffer, f32, f64, listed, u8


def total(hl, func, count):
    r, loss = hl.RDom([(0, count)]), hl.Func("loss")
    loss[()] = hl.sum(func[r.x])
    return loss


def weighted(hl, func, weights):
    """The Derivative of the sum of func[x] * weights[x]."""
    x, product = hl.Var("x"), hl.Func("product")
    product[x] = func[x] * buffer(hl, weights, f32)[x]
    return hl.propagate_adjoints(total(hl, product, len(weights)))


def test_each_stage_each_buffer_and_each_param_has_a_gradient(hl):
    data, scale = buffer(hl, [1, 2, 3], f32), hl.Param(hl.Float(32), "scale", 2.0)
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = data[x]
    f[1] = 7.0
    g[x] = f[x] * f[x] * scale
    d = hl.propagate_adjoints(total(hl, g, 3))
    assert isinstance(d, hl.Derivative)
    assert listed(d[g].realize([3])) == [1, 1, 1]
    assert listed(d[f, 0].realize([3])) == [4, 28, 12]
    assert listed(d[f].realize([3])) == listed(d[f, -1].realize([3])) == [4, 0, 12]
    assert listed(d[data].realize([3])) == [4, 0, 12]
    assert listed(d[scale].realize()) == 59


def test_what_has_no_gradient_gives_an_undefined_func(hl):
    pixels, unused = buffer(hl, [1, 2], u8), buffer(hl, [1, 2], f32)
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.f32(pixels[x]) * hl.Param(hl.Float(32), "gain", 2.0)
    d = hl.propagate_adjoints(total(hl, f, 2))
    assert [d[key].defined() for key in (f, pixels, unused, (f, 0))] == [True, False, False, False]


def test_a_convolution_has_the_names_and_updates_that_schedules_expect(hl):
    signal, taps = hl.ImageParam(hl.Float(32), 1, "signal"), buffer(hl, [1, 10, 100], f32)
    samples = buffer(hl, [1, 2, 3, 4, 5], f32)
    signal.set(samples)
    x, r, smooth = hl.Var("x"), hl.RDom([(0, 3)]), hl.Func("smooth")
    smooth[x] = 0.0
    smooth[x] += signal[x + r.x] * taps[r.x]
    d = weighted(hl, smooth, [1, 2, 3])
    assert re.match(r"smooth([$_]\d+)?_1_d_def__", d[smooth, 0].name())  # counted, if it is taken
    assert d[taps].name().startswith(f"{taps.name()}_d__")
    for gradient in d[hl.Func(signal)], d[taps]:
        (v,) = gradient.args()
        assert gradient.num_update_definitions() == len(gradient.rvars(0)) == 1
        gradient.vectorize(v, 2, hl.TailStrategy.GuardWithIf)
        gradient.update().vectorize(v, 2, hl.TailStrategy.GuardWithIf).parallel(v)
    assert listed(d[hl.Func(signal)].realize([5])) == [1, 12, 123, 230, 300]
    assert listed(d[taps].realize([3])) == [14, 20, 26]


def test_an_adjoint_func_weights_the_output(hl):
    data = buffer(hl, [[1, 2], [3, 4]], f64)
    x, y, f, seed = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.Func("seed")
    f[x, y] = data[y, x] * data[y, x]
    seed[x, y] = hl.f64(x + 10 * y)
    d = hl.propagate_adjoints(f, seed, [(0, 2), (0, 2)])
    assert listed(d[data].realize([2, 2])) == [[0, 40], [6, 88]]


@pytest.mark.peer_fails("it ignores the bounds where no partial reads anything")
def test_the_adjoint_counts_only_within_the_bounds(hl):
    data = buffer(hl, [1, 2, 3, 4], f32)
    x, f, seed = hl.Var("x"), hl.Func("f"), hl.Func("seed")
    f[x], seed[x] = data[x] * 2, hl.f32(x)
    assert listed(hl.propagate_adjoints(f, seed, [(1, 2)])[data].realize([4])) == [0, 2, 4, 0]


@pytest.mark.peer_fails("its bindings accept no Buffer as an adjoint")
def test_an_adjoint_buffer_gives_the_bounds(hl):
    data, x, f = buffer(hl, [1, 2, 3, 4], f32), hl.Var("x"), hl.Func("f")
    f[x] = data[x] * data[x]
    d = hl.propagate_adjoints(f, buffer(hl, [1, 10], f32, mins=[1]))
    assert listed(d[data].realize([4])) == [0, 4, 60, 0]


@pytest.mark.parametrize(
    ("formula", "slopes"),
    [
        ("hl.max(v, 0.0)", [0, 1, 1, 1]),
        ("hl.max(0.0, v)", [0, 1, 1, 1]),
        ("hl.clamp(v, 0.0, 1.0)", [0, 1, 1, 0]),
        ("hl.abs(v)", [-1, -1, 1, 1]),
        ("hl.select(v > 0, v * v, 3 * v)", [3, 3, 2, 4]),
        ("hl.floor(v) + hl.f32(hl.i32(v)) + v % 4.0", [1, 1, 1, 1]),
        ("hl.lerp(v, 3 * v, 0.5) / 4", [0.5, 0.5, 0.5, 0.5]),
    ],
)
def test_kinks_and_steps(hl, formula, slopes):
    data, x, f = buffer(hl, [-1, 0, 1, 2], f32), hl.Var("x"), hl.Func("f")
    f[x] = eval(formula, {"hl": hl, "v": data[x]})
    assert listed(hl.propagate_adjoints(total(hl, f, 4))[data].realize([4])) == slopes


@pytest.mark.peer_fails("both operands take the gradient at a tie")
def test_a_tie_counts_once(hl):
    data, x, f = buffer(hl, [1, 2], f32), hl.Var("x"), hl.Func("f")
    f[x] = hl.max(data[x], data[x] * 1.0)
    assert listed(hl.propagate_adjoints(total(hl, f, 2))[data].realize([2])) == [1, 1]


@pytest.mark.parametrize(
    ("index", "gradient"),
    [
        ("x / 2", [11, 1100, 0, 0, 0, 0, 0]),
        ("2 * x", [1, 0, 10, 0, 100, 0, 1000]),
        ("hl.clamp(x - 1, 0, 1)", [11, 1100, 0, 0, 0, 0, 0]),
        ("3 - x", [1000, 100, 10, 1, 0, 0, 0]),
        ("hl.clamp(hl.i32(data[x]), 0, 6)", [100, 0, 1001, 0, 0, 10, 0]),
    ],
)
def test_resampling(hl, index, gradient):
    data, x, f = buffer(hl, [2, 5, 0, 2, 0, 0, 0], f32), hl.Var("x"), hl.Func("f")
    f[x] = data[eval(index, {"hl": hl, "x": x, "data": data})]
    assert listed(weighted(hl, f, [1, 10, 100, 1000])[data].realize([7])) == gradient


@pytest.mark.parametrize(
    ("kind", "gradient"),
    [
        ("repeat_edge", [7, 8, 112]),
        ("repeat_image", [36, 73, 18]),
        ("mirror_image", [6, 73, 48]),
        ("mirror_interior", [68, 42, 17]),
    ],
)
def test_boundary_conditions(hl, kind, gradient):
    data, x, f = buffer(hl, [1, 2, 3], f32), hl.Var("x"), hl.Func("f")
    f[x] = getattr(hl.BoundaryConditions, kind)(data)[x - 2]
    assert listed(weighted(hl, f, [1, 2, 4, 8, 16, 32, 64])[data].realize([3])) == gradient


def test_tuples(hl):
    data, x, pair, f = buffer(hl, [1, 2], f32), hl.Var("x"), hl.Func("pair"), hl.Func("f")
    pair[x] = (data[x] * 2, data[x] + 1)
    f[x] = pair[x][0] * pair[x][1]
    d = hl.propagate_adjoints(total(hl, f, 2))
    assert listed(d[pair].realize([2])) == ([2, 3], [2, 4])
    assert listed(d[data].realize([2])) == [6, 10]


def test_a_weighted_histogram(hl):
    bins, weights = buffer(hl, [2, 0, 2, 1]), buffer(hl, [1, 2, 3, 4], f32)
    x, r, histogram = hl.Var("x"), hl.RDom([(0, 4)]), hl.Func("histogram")
    histogram[x] = 0.0
    histogram[hl.clamp(bins[r.x], 0, 2)] += weights[r.x]
    assert listed(weighted(hl, histogram, [1, 10, 100])[weights].realize([4])) == [100, 1, 100, 10]


def test_a_reduction_with_a_predicate(hl):
    data, r, loss = buffer(hl, [1, 2, 3, 4], f32), hl.RDom([(0, 4)]), hl.Func("loss")
    r.where(r.x % 2 == 1)
    loss[()] = 0.0
    loss[()] += data[r.x] * data[r.x]
    assert listed(hl.propagate_adjoints(loss)[data].realize([4])) == [0, 4, 0, 8]


@pytest.mark.peer_fails("it gives [10, 10, 100]")
def test_a_running_sum(hl):
    data, x, r, f = buffer(hl, [1, 2, 3], f32), hl.Var("x"), hl.RDom([(1, 2)]), hl.Func("f")
    f[x] = data[x]
    f[r.x] += f[r.x - 1]
    assert listed(weighted(hl, f, [1, 10, 100])[data].realize([3])) == [111, 110, 100]


@pytest.mark.peer_fails("it gives [40, 10, 0]")
def test_a_recursive_filter(hl):
    data, x, r, f = buffer(hl, [1, 2, 3], f32), hl.Var("x"), hl.RDom([(1, 2)]), hl.Func("f")
    f[x] = 0.0
    f[0] = data[hl.Expr(0)]
    f[r.x] = 2 * f[r.x - 1] + data[r.x]
    assert listed(weighted(hl, f, [1, 10, 100])[data].realize([3])) == [421, 210, 100]


@pytest.mark.peer_fails("it refuses an update that overwrites what the gradient needs")
@pytest.mark.parametrize(
    ("reduction", "gradient"),
    [("maximum", [0, 1, 0, 0]), ("minimum", [0, 0, 1, 0]), ("product", [0, 0, 50, 0])],
)
def test_reductions_that_are_not_sums(hl, reduction, gradient):
    data, r, loss = buffer(hl, [2, 5, 0, 5], f32), hl.RDom([(0, 4)]), hl.Func("loss")
    loss[()] = getattr(hl, reduction)(data[r.x])
    assert listed(hl.propagate_adjoints(loss)[data].realize([4])) == gradient


@pytest.mark.peer_fails("it gives every row the gradient of the diagonal")
def test_one_var_for_two_coordinates(hl):
    data, x, diagonal = buffer(hl, [[1, 2], [3, 4]], f32), hl.Var("x"), hl.Func("diagonal")
    diagonal[x] = data[x, x] * data[x, x]
    assert listed(weighted(hl, diagonal, [1, 10])[data].realize([2, 2])) == [[2, 0], [0, 80]]


@pytest.mark.peer_fails("the slope of the unchosen side is multiplied by zero")
def test_the_unchosen_side_of_a_select_gives_no_nan(hl):
    data, x, root, f = buffer(hl, [-1, 0, 4], f32), hl.Var("x"), hl.Func("root"), hl.Func("f")
    root[x] = hl.sqrt(data[x])
    f[x] = hl.select(data[x] > 0, root[x], data[x])
    assert listed(hl.propagate_adjoints(total(hl, f, 3))[data].realize([3])) == [1, 1, 0.25]


def test_a_gradient_can_be_differentiated(hl):
    data, x, f = buffer(hl, [0, 1, 2], f32), hl.Var("x"), hl.Func("f")
    f[x] = data[x] * data[x] * data[x]
    slope = hl.propagate_adjoints(total(hl, f, 3))[data]
    curvature = hl.propagate_adjoints(total(hl, slope, 3))[data]
    assert np.asarray(curvature.realize([3])).tolist() == [0, 6, 12]
