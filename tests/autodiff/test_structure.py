"""The adjoints as Funcs: their loops, their cost, and what other tools make of them."""

import numpy as np
import pytest

import pyhalide as hl
from tests.autodiff.differences import at_root, funcs_in

x, y, c, n = hl.vars("x y c n")
GUARD = hl.TailStrategy.GuardWithIf


def image(rank, name):
    return hl.ImageParam(hl.Float(32), rank, name)


def loops_of(func):
    """For each update, which dimensions are pure, and how many RVars it has."""
    return [
        (
            [arg.same_as(own) for arg, own in zip(func.update_args(k), func.args(), strict=True)],
            len(func.rvars(k)),
        )
        for k in range(func.num_update_definitions())
    ]


@pytest.mark.parametrize(
    ("value", "updates"),
    [
        ("a[y, x] + a[x + 1, 3 - y]", []),
        ("hl.sum(a[x + r.x, y - r.y])", [([True, True], 2)]),
        ("hl.sum(a[2 * x + r.x, 2 * y + r.y])", [([True, True], 2)]),
        ("hl.sum(a[3 * x + r.x, 3 * y + r.y])", []),
        ("hl.maximum(a[3 * x + r.x, 3 * y + r.y])", []),
        ("hl.sum(a[x + r.x * dilation, y + 2 * r.y])", [([True, True], 2)]),
        ("a[2 * x, y]", []),
        ("a[x / 2, (y + 1) / 2]", [([True, True], 2)]),
        ("a[x / 2 - 1 + 2 * (x % 2), y]", [([True, True], 1)]),
        ("a[x % 8, x / 8]", [([True, True], 1)]),
        ("a[shifted[x], y]", []),
        ("hl.BoundaryConditions.constant_exterior(a, 0.0)[x - 1, y + 1]", []),
        ("a[x, x]", [([True, False], 1)]),
        ("a[x, 0] + a[x + 1, 0]", [([True, False], 1)]),
        ("a[hl.clamp(hl.i32(a[x, y]), 0, 3), y]", [([False, True], 1)]),
        ("a[x + y * dilation, 0]", [([False, False], 2)]),
    ],
)
def test_a_read_becomes_a_gather_where_its_index_can_be_inverted(value, updates):
    a, (f, shifted) = image(2, "a"), hl.funcs("f shifted")
    r, dilation = hl.RDom([(0, 3), (0, 3)]), hl.Param(hl.Int(32))
    shifted[x] = x + 1
    f[x, y] = eval(value, {**globals(), **locals()})
    assert loops_of(hl.propagate_adjoints(f, image(2, "seed"))[a]) == updates


def stores_in(func, sizes):
    at_root(funcs_in(func))
    return sum(counts.stores for counts in hl.count_work(func, sizes).values())


@pytest.mark.parametrize("kind", ["repeat_edge", "mirror_image", "repeat_image", "clamped taps"])
def test_a_boundary_condition_scatters_only_its_edges(kind):
    a, f, size = image(2, "a"), hl.Func("f"), 12
    a.set(np.ones((size, size), np.float32))

    def padded(u, v):
        if kind != "clamped taps":
            return edged[u, v]
        return a[hl.clamp(u, 0, a.width() - 1), hl.clamp(v, 0, a.height() - 1)]

    edged = getattr(hl.BoundaryConditions, kind, id)(a)
    f[x, y] = sum(padded(x + i, y + j) for i in (-1, 0, 1) for j in (-1, 0, 1))
    gradient = hl.propagate_adjoints(f, a)[a]
    assert gradient.num_update_definitions() == 4
    result = hl.Buffer(hl.Float(32), [size, size])
    gradient.realize(result, engine="vm")
    assert np.asarray(result).sum() == 9 * size**2
    assert hl.count_work(gradient, [size, size])[gradient].stores == (size + 2) ** 2


@pytest.mark.parametrize(
    "value",
    [
        "hl.sum(a[x + r] * a[r])",
        "hl.sum(a[2 * x + r] * a[r])",
        "hl.maximum(a[x + r])",
        "hl.product(a[x + r])",
        "hl.sum(a[hl.clamp(x + r, 0, 39)] ** 2)",
    ],
)
def test_a_gradient_does_a_few_times_the_work_of_the_forward_pass(value):
    a, r, f = hl.Buffer(np.ones(90, np.float32)), hl.RDom([(0, 6)]), hl.Func("f")
    f[x] = eval(value, {**globals(), **locals()})
    gradient = hl.propagate_adjoints(f, np.ones(40, np.float32))[a]
    extent = 84 if "2 * x" in value else 45
    assert stores_in(gradient, [extent]) < 8 * stores_in(f, [40])


def test_partials_that_share_much_are_computed_together():
    a, f = hl.Buffer(np.linspace(0, 1, 12)), hl.Func("f")
    f[x] = hl.log(sum(hl.exp(a[x + k]) for k in range(9)))
    d = hl.propagate_adjoints(f, np.ones(4))
    (shared,) = (one for one in d.funcs() if "d_reads" in one.name())
    assert shared.outputs() == 9
    windows = np.lib.stride_tricks.sliding_window_view(np.exp(np.asarray(a)), 9)
    expected = sum(np.pad(row / row.sum(), (k, 3 - k)) for k, row in enumerate(windows))
    np.testing.assert_allclose(d[a].realize([12], engine="algorithm"), expected)


def test_long_pipelines_and_deep_expressions():
    a, f = hl.Buffer(np.array([0.5])), hl.Func()
    value = a[x]
    for _ in range(1100):
        value = (value + value) / 2
    f[x] = value
    for _ in range(350):
        f, previous = hl.Func(), f
        f[x] = previous[x] + 1
    assert np.asarray(hl.propagate_adjoints(f)[a].realize([1], engine="algorithm")) == [1]


def network():
    """Two layers over a batch whose size is known only when it runs."""
    dice = np.random.default_rng(0)
    shapes = {"features": (5, 6), "first": (6, 8), "bias": (8,), "second": (8,)}
    arrays = [dice.normal(size=shape).astype(np.float32) for shape in shapes.values()]
    inputs = [image(len(shape), name) for name, shape in shapes.items()]
    for one, array in zip(inputs, arrays, strict=True):
        one.set(array)
    features, first, bias, second = inputs
    hidden, relu, prediction, loss = hl.funcs("hidden relu prediction loss")
    r, s, batch = hl.RDom([(0, 6)]), hl.RDom([(0, 8)]), hl.RDom([(0, features.height())])
    hidden[c, n] = bias[c]
    hidden[c, n] += first[c, r] * features[r, n]
    relu[c, n] = hl.max(hidden[c, n], 0.0)
    prediction[n] = hl.sum(second[s] * relu[s, n])
    loss[()] = hl.sum(prediction[batch] ** 2)
    at_root([hidden, prediction])

    data, w1, b1, w2 = arrays
    active = np.maximum(data @ w1 + b1, 0)
    expected = data.T @ (2 * (active @ w2)[:, None] * w2 * (active > 0))
    return hl.propagate_adjoints(loss), first, expected


def test_the_gradient_of_a_layer_is_one_plain_contraction():
    d, weights, _ = network()
    assert loops_of(d[weights]) == [([True, True], 1)]
    assert "is_finite" not in repr(d[weights].update_value())


def test_scheduled_gradients_pass_check_and_survive_a_file():
    d, weights, expected = network()
    gradient, (u, v) = d[weights], d[weights].args()
    at_root(d.funcs())
    gradient.vectorize(u, 4, GUARD).update().vectorize(u, 4, GUARD).parallel(v)
    gradient.update().rfactor(gradient.rvars()[0], n).compute_root().update().parallel(n)
    hl.check(gradient, [8, 6], engines=["vm"]).raise_if_failed()
    np.testing.assert_allclose(gradient.realize([8, 6], engine="vm"), expected, rtol=1e-4)

    data, parameters = hl.serialize_pipeline(hl.Pipeline(gradient), get_params=True)
    loaded = hl.deserialize_pipeline(data, parameters)
    np.testing.assert_allclose(loaded.realize([8, 6], engine="vm"), expected, rtol=1e-4)


def test_halide_runs_our_tapes_and_edges(tmp_path):
    halide = pytest.importorskip("halide")
    a, r, f = hl.Buffer(np.array([2, 3, 5], np.float32), "a"), hl.RDom([(-1, 3)]), hl.Func("f")
    f[x] = hl.product(hl.BoundaryConditions.repeat_edge(a)[x + r])
    d = hl.propagate_adjoints(f, np.ones(3, np.float32))
    at_root(d.funcs())
    path = str(tmp_path / "gradient.hlpipe")
    hl.serialize_pipeline(hl.Pipeline(d[a]), path)
    assert np.asarray(halide.deserialize_pipeline(path).realize([3])).tolist() == [27, 39, 36]


def test_the_forward_schedule_plays_no_part():
    a, r, (square, f) = hl.Buffer(np.array([1.0, 2, 3, 4])), hl.RDom([(0, 4)]), hl.funcs("square f")
    square[x] = a[x] ** 2
    f[()] = hl.f64(0)
    f[()] += square[r]
    f.update().rfactor(r, y).compute_root()
    square.in_().compute_root()
    gradient = hl.propagate_adjoints(f)[a]
    assert np.asarray(gradient.realize([4], engine="vm")).tolist() == [2, 4, 6, 8]
