"""Where Halide may differ from the algorithm, it is excused; and only there."""

import numpy as np
import pytest

import pyhalide as hl
from benchmarks.workloads import WORKLOADS
from tests.formats.samples import bound, busy
from tests.random.peer import are_close

halide = pytest.importorskip("halide")
pytestmark = pytest.mark.usefixtures("one_halide")
x, y = hl.Var("x"), hl.Var("y")


def passes(subject, sizes=None):
    report = hl.check(subject, sizes, reference=False, engines=[], blame=False, against="halide")
    assert report.ok and not report.refused, str(report)
    return report


def defined(value):
    f = hl.Func("f")
    f[x] = value
    return f


@pytest.mark.parametrize("name", ["unsharp", "bilateral_grid"])
def test_workloads(name):
    data = WORKLOADS[name].data("tiny")
    passes(WORKLOADS[name].build(hl, data), hl.Buffer(data.new_output()))


def test_approximations_and_corners_over_all_kinds_of_float():
    rng = np.random.default_rng(0)
    edges = [0, -0.0, 1, -1, 2, -0.5, 88.5, -100, 1e-40, 1e-30, 3e38, np.inf, -np.inf, np.nan]
    anything = rng.integers(0, 2**32, (2, 3000), np.uint32).view("f")
    usual = rng.uniform(-1, 1, (2, 3000)) * rng.choice([1, 2, 10, 100, 1000], (2, 3000))
    pairs = np.reshape(np.meshgrid(edges, edges), (2, -1))
    data = hl.Buffer(np.hstack([anything, usual.astype("f"), pairs.astype("f")]))
    a, b = data[x, 0], data[x, 1]
    unary = """sin tan asin sinh tanh exp log erf fast_exp fast_log fast_sin fast_cos fast_inverse
        fast_inverse_sqrt u8_sat i32_sat"""
    values = [getattr(hl, name)(a) for name in unary.split()]
    values += [function(a, b) for function in (hl.pow, hl.fast_pow, hl.atan2, hl.min, hl.max)]
    values += [
        a <= b,
        a % b,
        a % 7,
        1 / -a,
        hl.reinterpret(hl.UInt(32), -a),
        hl.lerp(hl.u8(9), hl.u8(x), a),
    ]
    values += [hl.lerp(a, b, hl.u8(x)), hl.cast(hl.BFloat(16), hl.f64(a) + b) > 0]
    values += [hl.u8_sat(hl.pow(hl.abs(a), 0.5) * 255), hl.floor(hl.exp(a) * 1000) % 7]
    assert "within a tolerance" in str(passes(defined(values), [data.width()]))


@pytest.mark.parametrize(
    ("value", "slight", "gross"),
    [
        (lambda v: hl.sin(v), 1e-7, 1e-5),
        (lambda v: hl.sin(v) * 1000, 1e-4, 1e-2),
        (lambda v: hl.fast_inverse(v), 1e-4, 1e-2),
        (lambda v: hl.pow(v, 2.5), 1e-6, 1e-2),
        (lambda v: hl.floor(hl.sin(v)), 0, 1e-6),
        (lambda v: hl.max(hl.sqrt(v) / 3 + v, 1.5), 0, 1e-6),
    ],
)
def test_the_tolerance_follows_an_approximation_through_what_uses_it(value, slight, gross):
    f = defined(value(hl.f32(x + 1)))
    ours = np.array(f.realize([4], engine="algorithm"))
    assert are_close(f, [4], [ours + np.float32(slight)])
    assert not are_close(f, [4], [ours + np.float32(gross)])


def test_only_the_cells_that_depend_on_a_nan_are_excused():
    f = defined(hl.i32(hl.Buffer(np.array([1, np.nan], "f"))[x] <= 0.0))
    assert are_close(f, [2], [np.array([0, 1], "i")]) and not are_close(f, [2], [np.ones(2, "i")])


def test_a_cast_to_16_bits_is_exact_unless_float32_would_round_first():
    def total(type_):
        return defined(hl.f32(hl.cast(hl.Float(16), hl.cast(type_, hl.u8(x * 7))) + 1))

    for type_, is_excused in ((hl.Int(16), False), (hl.BFloat(16), False), (hl.Int(32), True)):
        ours = np.array(total(type_).realize([30], engine="algorithm"))
        assert are_close(total(type_), [30], [ours * np.float32(1.001)]) == is_excused
    passes(defined([total(hl.Int(16))[x], total(hl.BFloat(16))[x]]), [30])


def test_what_was_excused_is_counted_over_all_the_runs():
    f = defined(hl.exp(hl.Buffer(np.array([0, np.nan, 0], "f"))[x]))
    assert "Halide differs" not in str(passes(f, [1]))
    (note,) = (one for one in passes(f, [[2], [3]]).notes if "Halide differs" in one)
    assert "in 2 of 5 cells" in note and note.endswith("[1] is 0.0, not nan.")


def test_params_may_share_a_value_or_have_the_name_of_a_scripts_own_variable():
    f = defined(sum(hl.Param(hl.Int(32), name, 3) for name in ("pipeline", "outputs", "data")))
    passes(f, [1])
    one = hl.Param(hl.Int(32), "one", 3).parameter()
    data = hl.serialize_pipeline(hl.Pipeline(f))
    passes(hl.deserialize_pipeline(data, {"pipeline": one, "outputs": one}), [1])


def test_reordered_sums_random_numbers_and_float64_params():
    r, scale, f = hl.RDom([(0, 50)]), hl.Param(hl.Float(64), "scale", 0.1), hl.Func("f")
    f[x] = hl.f64(0)
    f[x] += hl.random_float() * scale
    f[x] += hl.f64(hl.random_float(r.x) - 0.5) / 3
    f.update(1).atomic().vectorize(r.x, 8)
    assert "rounds float64 Params" in str(passes(f, [9]))


def test_questions_about_the_target_get_our_answers():
    f = defined(hl.i32(hl.target_has_feature(hl.TargetFeature.StrictFloat)))
    passes(f, [1])
    passes(hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(f))), [1])


def test_inputs_that_halide_needs_larger_tails_odd_mins_and_strides():
    image = hl.ImageParam(hl.UInt(8), 1, "image")
    f = defined(image[x] + 1).vectorize(x, 4, hl.TailStrategy.PredicateLoads)
    assert len(passes(f).runs) > 5
    image.set(np.arange(16, dtype=np.uint8)[::-2])
    strided = hl.Buffer(np.zeros(16, np.uint8)[::2])
    passes(f, strided)
    passes(
        hl.deserialize_pipeline(*hl.serialize_pipeline(hl.Pipeline(f), get_params=True)), strided
    )


def test_an_output_that_starts_from_its_buffer_and_uses_its_own_shape():
    f = defined(hl.undef(hl.Int(32)))
    f[x] += f.output_buffer().width()
    passes(f, hl.Buffer(np.array([5, 6, 7], np.int32)))
    g = defined(0)
    g[x] += g.output_buffer().width()
    g.update().vectorize(x, 4)
    report = hl.check(g, [[3], [4]], engines=[], against="halide")
    assert report.ok and [one.sizes for one in report.refused] == [(3,)]


def test_a_memoized_func_does_not_keep_the_last_sizes_values():
    image = hl.ImageParam(hl.UInt(8), 1, "image")
    kept = defined(hl.memoize_tag(image[x] + hl.u8(image.width()), 0)).compute_root().memoize()
    passes(defined(kept[0] + image[x]), [[2], [3]])


def test_files():
    assert "would trust its promises" in str(
        passes(bound(hl, hl.serialize_pipeline(busy(hl)), 3), [8, 6])
    )
    table, f, at = (
        halide.Buffer(np.arange(6, dtype="i").reshape(2, 3).T),
        halide.Func(),
        halide.Var(),
    )
    f[at] = table[at % 2, at]
    transposed = hl.deserialize_pipeline(halide.serialize_pipeline(halide.Pipeline(f)))
    assert "would scramble" in str(passes(transposed, [3]))
