"""Files that Halide writes become ordinary Funcs."""

import re
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.formats.calls import FUNCTIONS
from pyhalide.formats.decoding import decode
from pyhalide.formats.schema import Record
from pyhalide.formats.write_expressions import call
from pyhalide.strategies import Schedule
from tests.formats import trips
from tests.formats.samples import bound, busy, busy_answer, edited, func_in, records_in

FIXTURE = Path(__file__).parent / "busy.hlpipe"  # what serialize_pipeline made of samples.busy
x = hl.Var("x")


@pytest.fixture(scope="module")
def halide():
    return pytest.importorskip("halide")


def from_halide(halide, func, **options):
    return hl.deserialize_pipeline(halide.serialize_pipeline(halide.Pipeline(func)), **options)


def values(subject, sizes, engine="vm"):
    return np.asarray(subject.realize(sizes, engine=engine)).tolist()


@pytest.mark.parametrize("gain", [1, 3])
def test_a_file_that_was_written_earlier_still_runs(gain):
    assert values(bound(hl, FIXTURE, gain), [8, 6]) == busy_answer(gain)


def test_halides_file_gives_the_loops_of_its_script(halide):
    loaded = bound(hl, halide.serialize_pipeline(busy(halide)), 2)
    nests = (re.sub(r"\bv\d+", "v", trips.loop_nest(one)) for one in (loaded, busy(hl)))
    assert next(nests) == next(nests)
    assert values(loaded, [8, 6]) == busy_answer(2)


def test_the_schedule_prints_as_directives_and_can_be_changed():
    loaded = bound(hl, FIXTURE, 2)
    text = str(Schedule.of(loaded))
    for line in (
        "curve.clone_in(out)",
        "out.fuse(y, x, t)",
        "curve.rename(x, u)",
        "out.specialize(",
    ):
        assert line in text
    Schedule.reset(loaded)
    assert "parallel" not in trips.loop_nest(loaded)
    loaded.outputs()[0].parallel(hl.Var("y"))
    assert "parallel y" in trips.loop_nest(loaded)
    assert values(loaded, [8, 6]) == busy_answer(2)


def test_a_check_says_that_the_file_is_already_factored():
    report = hl.check(bound(hl, FIXTURE, 2), [3, 2], engines=["vm"])
    assert report.ok
    assert "sums_intm came from a file, already factored" in str(report)


def test_a_race_in_a_file_is_blamed_on_its_directives(halide):
    f, r, v = halide.Func("racy"), halide.RDom([(0, 4)], "r"), halide.Var("x")
    f[v] = 0
    f[v] += r
    f.unroll(v, 2).update().allow_race_conditions().parallel(r.x)
    (fault,) = hl.check(from_halide(halide, f), [2], engines=["vm"]).faults
    assert fault.kind == "race"
    assert [one.method for one in fault.blame.schedule.directives] == [
        "allow_race_conditions",
        "parallel",
    ]


def every_call(m):
    """A Func that calls each function that the module can name."""
    v = m.Var("x")
    a, b, n, u = m.i16(v * 7 - 20), m.i16(3 - v), m.u16(v % 4), m.f32(v) / 8 + 0.125
    unary = "sqrt sin cos tan asin acos atan sinh cosh tanh asinh atanh exp log floor ceil trunc"
    binary = """absd div_round_to_zero mod_round_to_zero widening_add widening_sub widening_mul
        saturating_add saturating_sub halving_add halving_sub rounding_halving_add"""
    shifts = "widening_shift_left widening_shift_right rounding_shift_left rounding_shift_right"
    results = [getattr(m, name)(u) for name in f"{unary} round is_nan is_inf is_finite".split()]
    results += [
        m.acosh(u + 1),
        m.atan2(u, u + 1),
        m.pow(u, u),
        m.fast_inverse(u),
        m.fast_inverse_sqrt(u),
    ]
    results += [getattr(m, name)(a, b) for name in binary.split()]
    results += [getattr(m, name)(a, n) for name in shifts.split()]
    results += [getattr(m, f"widen_right_{name}")(v, a) for name in ("add", "sub", "mul")]
    results += [m.mul_shift_right(a, b, n), m.rounding_mul_shift_right(a, b, n), m.abs(a)]
    results += [m.popcount(a), m.count_leading_zeros(a), m.count_trailing_zeros(a), m.lerp(a, b, u)]
    results += [
        a & b,
        a | b,
        a ^ b,
        ~a,
        a << n,
        a >> n,
        a << b,
        a >> b,
        m.mux(v, [a, b]),
        m.u8_sat(a),
    ]
    results += [m.likely(a), m.likely_if_innermost(a), m.memoize_tag(a, v), m.target_bits()]
    results += [
        m.extract_bits(m.UInt(8), a, 4),
        m.concat_bits([a, b]),
        m.unsafe_promise_clamped(v, 0, 9),
    ]
    results += [m.target_arch_is(m.TargetArch.X86), m.target_os_is(m.TargetOS.Linux)]
    results += [m.target_has_feature(m.TargetFeature.CUDA), m.target_natural_vector_size(m.Int(8))]
    w = m.min(u + u * u, m.max(u - 1, 1 / u))
    results += [m.strict_float(one) for one in (w, u < 0.5, u <= 0.5, u != 0.5)]
    f = m.Func("calls")
    f[v] = tuple(results)
    return f


def test_each_call_means_what_it_does_in_the_api(halide):
    theirs = halide.serialize_pipeline(halide.Pipeline(every_call(halide)))
    ours = hl.serialize_pipeline(hl.Pipeline(every_call(hl)))
    wanted = [np.asarray(one) for one in every_call(hl).realize([6], engine="algorithm")]
    for data in (theirs, ours):
        found = hl.deserialize_pipeline(data).realize([6], engine="algorithm")
        assert trips.same_bits(wanted, map(np.asarray, found))
    called = [{r.name for r in records_in(decode(d)) if r.table == "Call"} for d in (theirs, ours)]
    assert called[0] ^ called[1] == {"likely_if_innermost"}
    others = {name for name in FUNCTIONS.keys() - called[0] if name[-4:] not in ("_f16", "_f64")}
    assert others == {"promise_clamped", "scatter_gather", "strict_float", "undef"}


def test_prints_and_requires_keep_their_words(halide, capsys):
    f, v = halide.Func("f"), halide.Var("x")
    f[v] = (
        halide.print(v, "is x") + halide.print_when(v == 1, v * 5, v) + halide.require(v < 2, v * 7)
    )
    loaded = from_halide(halide, f)
    for pipeline in (loaded, hl.deserialize_pipeline(hl.serialize_pipeline(loaded))):
        assert values(pipeline, [2]) == [0, 13]
        assert capsys.readouterr().out == "0 is x\n1 is x\n5 1\n"
        with pytest.raises(hl.HalideError, match=r"Requirement Failed: \(false\) 14"):
            pipeline.realize([3])
        capsys.readouterr()


@pytest.mark.parametrize("engine", ["reference", "vm"])
def test_the_tail_of_a_factored_split_is_left_out(halide, engine):
    """Halide's guard for it tests a value that is promised to pass."""
    f, r, v = halide.Func("f"), halide.RDom([(0, 10)], "r"), halide.Var("x")
    f[v] = 0
    f[v] += r + v
    outer = halide.RVar("outer")
    f.update().split(r.x, outer, halide.RVar("inner"), 4).rfactor(outer, halide.Var("u"))
    assert values(from_halide(halide, f), [2], engine) == [45, 55]


def test_a_transposed_buffer_is_read_in_the_order_of_its_strides(halide):
    array = np.arange(6, dtype=np.int32).reshape(2, 3).T
    f, table, (v, w) = halide.Func("f"), halide.Buffer(array), map(halide.Var, "xy")
    f[v, w] = table[v, w]
    assert values(from_halide(halide, f), [2, 3]) == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("width", [1, 2])
def test_a_constraint_may_name_its_own_buffer(halide, width):
    def aligned(m):
        f, v = m.Func("aligned"), m.Var("x")
        f[v] = (v,) * width
        buffer = f.output_buffers()[0]
        buffer.dim(0).set_extent(buffer.width() / 4 * 4)
        return m.Pipeline(f)

    theirs, ours = (m.serialize_pipeline(aligned(m)) for m in (halide, hl))
    for m, data in ((hl, theirs), (hl, ours), (halide, ours)):
        assert not m.deserialize_parameters(data)
        loaded = m.deserialize_pipeline(data)
        loaded.realize([m.Buffer(m.Int(32), [8]) for _ in range(width)])
        with pytest.raises(m.HalideError, match="Constraint violated"):
            loaded.realize([m.Buffer(m.Int(32), [6]) for _ in range(width)])


def test_device_directives_and_copies_run_on_the_cpu(halide):
    f, g, h, v = *map(halide.Func, "fgh"), halide.Var("x")
    f[v] = v
    f[v] += 1
    g[v] = f[v]
    h[v] = g[v] * 2
    f.compute_root().gpu_single_thread().update().gpu_single_thread()
    g.compute_root().copy_to_host()
    h.gpu_tile(v, halide.Var("thread"), 2)
    loaded = from_halide(halide, h)
    assert "gpu_thread x.thread in [0, 1]<Default_GPU>" in trips.loop_nest(loaded)
    assert values(loaded, [3]) == [2, 4, 6]


def test_an_eviction_key_is_the_one_that_was_given(halide):
    f, g, v = halide.Func("cached"), halide.Func("g"), halide.Var("x")
    f[v] = v
    g[v] = f[v]
    f.compute_root().memoize(halide.EvictionKey(halide.Param(halide.Int(32), "key")))
    assert "cached.memoize(hl.EvictionKey(key))" in str(Schedule.of(from_halide(halide, g)))


def test_what_only_halide_19_writes():
    """The trace that rfactor leaves among the splits, and strict_float as one marker."""
    f, r = hl.Func("old"), hl.RDom([(0, 3)])
    f[x] = hl.f32(x)
    f[x] += hl.f32(r)

    def age(record):
        record.halide_version, update = "19.0.0", func_in(record, "old").updates[0]
        update.stage_schedule.splits = [
            Record("Split", old_var="r$y", outer="x", split_type="PurifyRVar")
        ]
        update.values = [call("strict_float", hl.Float(32)._type, update.values)]

    loaded = hl.deserialize_pipeline(edited(hl.Pipeline(f), age))
    assert "strict_float" in repr(loaded.outputs()[0].update_value())
    assert values(loaded, [2]) == [3, 4]


def test_a_parameter_of_another_type_is_refused():
    wrong = {"gain": hl.Param(hl.Float(32), "gain").parameter()}
    with pytest.raises(
        hl.HalideError, match="gain is a scalar of int32, but user_params gives a s"
    ):
        hl.deserialize_pipeline(FIXTURE, wrong)
