"""Gradients against central differences."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.autodiff import rules, scans
from tests.autodiff.differences import at_root, check_gradients, check_random_case, funcs_in

x, y = hl.vars("x y")


def random_buffer(*shape, low=-1.0, dtype=np.float64, seed=0):
    return hl.Buffer(np.random.default_rng(seed).uniform(low, 1, shape).astype(dtype))


def loss_of(func, *extents):
    r, loss = hl.RDom([(0, extent) for extent in extents]), hl.Func("loss")
    loss[()] = hl.sum(hl.sin(func[list(r)] + hl.f64(r.x)))
    at_root(funcs_in(loss))
    return loss


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5, 6, 7, 10, 12, 13])
def test_random_pipelines(seed):
    assert check_random_case(seed)


@pytest.mark.parametrize(("seed", "engine"), [(14, "algorithm"), (18, "reference")])
def test_random_pipelines_use_no_undefined_value(seed, engine):
    assert check_random_case(seed, engine)


def test_second_derivatives_of_a_random_pipeline():
    assert check_random_case(21, twice=True)


def test_a_wrong_rule_is_noticed(monkeypatch):
    monkeypatch.setitem(rules._UNARY, ir.Op.SIN, lambda x, y: y)
    with pytest.raises(AssertionError, match="the differences give"):
        check_random_case(4)


def test_a_scan_in_the_wrong_order_is_noticed(monkeypatch):
    monkeypatch.setattr(scans, "_lags", lambda stage: {})
    with pytest.raises(AssertionError, match="the differences give"):
        test_updates("f[r.x + 1, y] = hl.sin(f[r.x, y]) * a[r.x, y]", {"d_scan"})


FUNCTIONS = "sqrt sin cos tan asin acos atan sinh cosh tanh asinh atanh exp log abs fract likely"
FORMULAS = [
    *(f"hl.{name}(u)" for name in (*FUNCTIONS.split(), "strict_float", "memoize_tag")),
    *(f"hl.{name}(u, v)" for name in ("atan2", "hypot", "pow", "absd", "min", "max")),
    *("hl.acosh(u + 1)", "u ** 5", "v ** -3", "(5 * u) % v", "u // v + u / v", "hl.lerp(u, v, u)"),
    *("hl.lerp(u, v, hl.u8(51))", "hl.mux(x, [u, v, u * v])", "hl.round(9 * u) * hl.ceil(v) * v"),
    *("hl.require(u > 0, u * v)", "hl.print_when(u < 0, u * v)", "hl.random_float() * u"),
    "hl.saturating_cast(hl.Float(64), u)",
]
NARROW_FORMULAS = {
    **{f"hl.fast_{name}(u)": f"hl.{name}(u)" for name in ("exp", "log", "sin", "cos")},
    "hl.fast_pow(u, v)": "hl.pow(u, v)",
    "hl.fast_inverse(u)": "1 / u",
    "hl.fast_inverse_sqrt(u)": "1 / hl.sqrt(u)",
    "hl.f32(hl.widening_mul(u, v) + hl.widening_sub(u, v))": "u * v + u - v",
    "hl.f32(hl.cast(hl.Float(16), u) * hl.cast(hl.Float(16), v))": "u * v",
    "hl.f32(hl.sqrt(hl.cast(hl.BFloat(16), u) * 4))": "hl.sqrt(u * 4)",
}


def applied(formula, data):
    f = hl.Func("f")
    f[x] = eval(formula, {"hl": hl, "x": x, "u": data[x, 0], "v": data[x, 1]})
    return f


def slopes_of(formula, data):
    ones = np.ones(4, np.float32)
    gradient = hl.propagate_adjoints(applied(formula, data), ones)[data]
    return np.asarray(gradient.realize([4, 2], engine="algorithm"))


@pytest.mark.parametrize("formula", FORMULAS)
def test_each_operation(formula):
    data, step = random_buffer(2, 4, low=0.2), 1e-6
    f, expected = applied(formula, data), []
    for row in np.asarray(data):
        start, ends = row.copy(), []
        for shift in (step, -step, 0):
            row[:] = start + shift
            ends.append(np.asarray(f.realize([4], engine="algorithm")))
        expected.append((ends[0] - ends[1]) / (2 * step))
    found = hl.propagate_adjoints(f, np.ones(4))[data].realize([4, 2], engine="algorithm")
    assert np.any(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(("narrow", "exact"), NARROW_FORMULAS.items())
def test_each_operation_that_float64_lacks(narrow, exact):
    data = random_buffer(2, 4, low=0.2, dtype=np.float32)
    expected = slopes_of(exact, hl.Buffer(np.asarray(data).astype(np.float64)))
    np.testing.assert_allclose(slopes_of(narrow, data), expected, rtol=1e-2)


def test_erf():
    data = random_buffer(2, 4, dtype=np.float32)
    bell = 2 / np.sqrt(np.pi) * np.exp(-(np.asarray(data)[0] ** 2))
    np.testing.assert_allclose(slopes_of("hl.erf(u)", data)[0], bell, rtol=1e-5)


BIN = "hl.clamp(hl.i32(a[r.x, 5] * 2 + 2), 0, 3)"


@pytest.mark.parametrize(
    ("update", "helpers"),
    [
        ("f[x, y] += a[x + r.x, y] * a[r.x, y]", set()),
        ("f[x, y] = hl.select(a[r.x, y] > 0, f[x, y] + a[x, r.x], f[x, y])", set()),
        (f"f[{BIN}, y] -= a[r.x, y] ** 2", set()),
        ("f[x, y] = hl.select(a[x, y] > 0, f[x, y] ** 2, hl.undef(hl.Float(64)))", {"value"}),
        ("f[x, 1] = f[x, 1] * f[x, 2]; f[x, 2] = f[x, 1] * f[x, 2]", {"value"}),
        ("f[r.x, r.x] = f[r.x, r.x] * a[r.x, 0]", {"value"}),
        ("f[r.x + 1, y] += f[r.x, y]", {"d_scan"}),
        ("f[2 - r.x, y] = hl.sin(f[3 - r.x, y]) * f[1 - r.x + 1, y]", {"d_scan", "value"}),
        ("f[s.x, s.y] += f[s.x - 1, s.y] * f[s.x + 1, s.y - 1]", {"d_scan"}),
        ("f[x, y] = hl.max(f[x, y], a[x + r.x, y])", {"winner", "value"}),
        (f"f[{BIN}, y] = a[r.x, y] ** 2", {"winner"}),
        ("f[x, y] = f[x, y] / 2 + a[x, r.x]", {"d_tape"}),
        (f"f[{BIN}, y] *= a[r.x, y]", {"d_tape", "tape", "value"}),
        ("f[r.x, y] = f[r.x, y] * f[1, y]", {"d_tape", "tape", "value"}),
        ("f[hl.scatter([r.x, 1]), y] = hl.gather([f[1, y], 2 * f[r.x, y]])", {"d_tape"}),
    ],
)
def test_updates(update, helpers):
    """Each kind is right, and takes no more Funcs than it needs."""
    a, f = random_buffer(7, 7), hl.Func("f")
    r, s = hl.RDom([(0, 3)]), hl.RDom([(1, 3), (1, 3)])
    f[x, y] = hl.cos(a[x, y] * 3)
    exec(update, {"hl": hl, "a": a, "f": f, "r": r, "s": s, "x": x, "y": y})
    derivative, moving = check_gradients(loss_of(f, 4, 4), [(a, a)])
    own = (one.name() for one in derivative.funcs() if one.name().startswith(f"{f.name()}_"))
    roles = {name.partition("__")[0].split("_", 2)[2] for name in own}
    assert moving and roles == {"d_def", *helpers}


def test_coordinates_that_come_from_formulas_and_tables():
    a, table, shift = random_buffer(12), random_buffer(6, seed=1), hl.Param(hl.Float(64), 0.3)
    position, level, curve, source, f = hl.funcs("position level curve source f")
    source[x], curve[x] = hl.sin(a[x]), table[x] ** 2
    position[x] = hl.f64(x) * 1.25 + shift
    level[x] = hl.min(hl.u8(hl.abs(a[x]) * 9), hl.u8(5))
    left = hl.i32(hl.floor(position[x]))
    f[x] = hl.lerp(source[left], source[left + 1], hl.fract(position[x])) * curve[level[x]]
    r, loss = hl.RDom([(0, 8)]), hl.Func("loss")
    loss[()] = hl.sum(hl.sin(f[r]))
    assert check_gradients(loss, [(a, a), (table, table), (shift, 0.3)])[1] == 3


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("x == 2", [0, 0, 100, 0, 1011]),
        ("x != 2", [1, 10, 0, 1000, 100]),
        ("(x > 0) & (x < 3)", [0, 10, 100, 0, 1001]),
    ],
)
def test_each_point_counts_once_on_either_side_of_a_likely_coordinate(condition, expected):
    a, f = random_buffer(5), hl.Func("f")
    f[x] = a[hl.select(hl.likely(eval(condition)), x, 4)]
    gradient = hl.propagate_adjoints(f, np.array([1.0, 10, 100, 1000]))[a]
    assert np.asarray(gradient.realize([5], engine="vm")).tolist() == expected


def test_a_two_way_recursive_filter_that_starts_as_undef():
    a, alpha, r, f = random_buffer(3, 6), hl.Param(hl.Float(64), 0.3), hl.RDom([(1, 5)]), hl.Func()
    f[x, y] = hl.undef(hl.Float(64))
    f[0, y] = a[0, y]
    f[r, y] = hl.lerp(f[r - 1, y], a[r, y], alpha)
    f[5 - r, y] = hl.lerp(f[6 - r, y], f[5 - r, y], alpha)
    assert check_gradients(loss_of(f, 6, 3), [(a, a), (alpha, 0.3)], "reference")[1] == 2


@pytest.mark.parametrize(
    "offset",
    [
        "hl.Param(hl.UInt(8), 2)",
        "hl.i32(hl.Param(hl.UInt(32), 2))",
        "hl.i32(hl.Param(hl.Int(64), 4) / 2)",
        "hl.i32(hl.Param(hl.Float(32), 0.5) * 4)",
        "hl.target_bits() / 32",
    ],
)
def test_coordinates_and_extents_from_all_kinds_of_invariants(offset):
    a, (square, f), k = random_buffer(9), hl.funcs("square f"), eval(offset)
    square[x] = a[x] ** 2
    r = hl.RDom([(0, k)])
    f[x] = hl.sum(square[x + k + r]) * square[hl.clamp(x * k, 0, 8)]
    assert check_gradients(loss_of(f, 4), [(a, a)])[1]


@pytest.mark.parametrize("engine", ["algorithm", "vm"])
def test_data_that_a_select_hides_may_be_nan(engine):
    samples = hl.Buffer(np.array([1, 2, 3, np.nan, np.inf, 4]))
    taps, r = hl.Buffer(np.array([1.0, 1.0])), hl.RDom([(0, 2)])
    smooth, square, kept = hl.funcs("smooth square kept")
    smooth[x] = hl.sum(samples[x + r] * taps[r])
    square[x] = smooth[x] ** 2
    kept[x] = hl.select(hl.is_finite(smooth[x]), square[x], 0)
    d = hl.propagate_adjoints(kept, np.ones(5))
    assert np.asarray(d[taps].realize([2], engine=engine)).tolist() == [26, 42]
    assert np.asarray(d[samples].realize([6], engine=engine)).tolist() == [6, 16, 10, 0, 0, 0]


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ("hl.max(v, hl.f64(0))", "hl.sqrt(f[x])", [0, np.inf, 0.25]),
        ("hl.log(v)", "hl.max(f[x], hl.f64(-9))", [0, 0, 0.25]),
        ("hl.sqrt(v)", "f[2]", [0, 0, 0.75]),
        ("hl.sqrt(v)", "f[x]", [np.nan, np.inf, 0.25]),
        ("v * 1000", "1 / (1 + hl.exp(-f[x]))", [0, 250, 0]),
        ("v", "hl.pow(f[x], hl.f64(0)) + hl.pow(hl.f64(0), f[x] + 2)", [0, 0, 0]),
    ],
)
def test_only_a_singularity_that_reaches_the_output_shows(inner, outer, expected):
    data, (f, g) = hl.Buffer(np.array([-1.0, 0, 4])), hl.funcs("f g")
    f[x] = eval(inner, {"hl": hl, "v": data[x]})
    g[x] = eval(outer, {"hl": hl, "f": f, "x": x})
    gradient = hl.propagate_adjoints(g, np.ones(3))[data]
    np.testing.assert_array_equal(gradient.realize([3], engine="algorithm"), expected)


def test_curvature_at_an_optimum_where_every_adjoint_is_zero():
    weight, data = hl.Param(hl.Float(64), 2.0), hl.Buffer(np.array([1.0, 2, 3]))
    r, (model, loss) = hl.RDom(data), hl.funcs("model loss")
    model[x] = weight**2 * data[x]
    loss[()] = hl.sum((model[r] - 4 * data[r]) ** 2)
    derivatives = []
    for _ in range(3):
        loss = hl.propagate_adjoints(loss)[weight]
        derivatives.append(float(np.asarray(loss.realize(engine="algorithm"))))
    assert derivatives == [0, 14 * 32, 14 * 48]


def test_an_update_that_never_runs_reads_nothing():
    a, r, f = random_buffer(4), hl.RDom([(0, 3)]), hl.Func("f")
    r.where(r.x < r.x)
    f[x] = a[x] ** 2
    f[r] *= f[r * 9 % 20]
    assert check_gradients(loss_of(f, 4), [(a, a)])[1]


def test_a_side_that_no_point_chooses_reads_nothing_new():
    image, (square, f) = hl.ImageParam(hl.Float(64), 1), hl.funcs("square f")
    square[x] = image[x] ** 2
    f[x] = hl.select(x >= 5, square[x], image[x])
    image.set(np.ones(3))
    gradient = hl.propagate_adjoints(f, image)[image]
    assert np.asarray(gradient.realize([3], engine="vm")).tolist() == [1, 1, 1]


def test_a_side_that_a_param_turns_off_needs_its_input_and_sends_it_nothing():
    image, is_on = hl.ImageParam(hl.Float(64), 1), hl.Param(hl.Bool(), "is_on", False)
    r, (pairs, loss) = hl.RDom([(0, 3)]), hl.funcs("pairs loss")
    pairs[x] = image[x] * image[x + 1]
    loss[()] = hl.sum(hl.select(is_on, pairs[r], 2 * image[r]))
    gradient = hl.propagate_adjoints(loss)[image]
    image.set(np.ones(3))
    with pytest.raises(hl.HalideError, match="reads 0 to 3 there, and the buffer holds 0 to 2"):
        gradient.realize([3], engine="vm")
    image.reset()
    gradient.infer_input_bounds([3])
    assert image.get().width() == 4
    assert np.asarray(gradient.realize([3], engine="vm")).tolist() == [2, 2, 2]
