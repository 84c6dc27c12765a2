"""Each kind of expression, name and buffer survives being printed."""

import re
import warnings

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.oracle import as_python
from pyhalide.strategies import Schedule
from tests.source.trips import arrays_of, executed, nest_of, outputs_of

x, y = hl.Var("x"), hl.Var("y")


def defined(value):
    f = hl.Func("f")
    f[x] = value
    return f


def again(func):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # such as that a float has lost precision
        return executed(as_python(func))["pipeline"].outputs()[0]


def exact_values():
    """Halide gives the same bits for these."""
    u, s, v, test = hl.u8(x * 37), hl.i16(x * 999 - 4000), hl.f32(x) * 0.75 - 2, x % 3 == 1
    wide, half = hl.u16(x * 99), hl.cast(hl.Float(16), v)
    yield from (x - (x - 1) - -x, x / (x * 2) * (x % 3), 7 - u, -(0 - v), 0.5 / (v + 9), v % 2)
    yield from (
        hl.i32(3) + 4,
        hl.u32(2**32 - 1) * hl.u32(x),
        hl.i64(-(2**63)) + x,
        hl.u64(2**64 - 1),
    )
    yield from (v * hl.f32(0.1), hl.f64(v) + hl.f64(0.1), half * 3, hl.f32(-0.0), hl.f32(1e-45))
    yield from (hl.f32(float("-inf")), hl.f32(float("nan")), hl.Expr(True), hl.u8(hl.f32(3.5)))
    yield from (hl.Expr(3) < x, hl.Expr(3) == x, test != (x > 2), (test | (x < 2)) & ~test)
    yield from ((u & 3 | u ^ 9) + ~u, (u + 1) << 2, hl.u8(1) << hl.u8(x % 8), s >> hl.u8(x % 8))
    yield from (s << hl.i16(x % 5 - 2), hl.cast(hl.Bool(), x), hl.reinterpret(hl.UInt(32), v))
    yield from (hl.min(u, hl.u8(9)), hl.max(3, x), hl.clamp(u, 9, 99), hl.clamp(v, 0.0, 1.0))
    yield from (hl.select(test, u, 3), hl.select(test, 1, 2), hl.mux(x, [u, u + 1, hl.u8(3)]))
    yield from (hl.u8_sat(s), hl.saturating_cast(hl.Bool(), x), hl.abs(s), hl.absd(u, hl.u8(99)))
    yield from (hl.popcount(u), hl.count_leading_zeros(u), hl.count_trailing_zeros(u | 8))
    yield from (hl.sqrt(v + 2), hl.floor(v), hl.ceil(v), hl.round(v), hl.trunc(v), hl.is_nan(v))
    yield from (hl.is_inf(v), hl.is_finite(v), hl.likely(x), hl.strict_float(v * v))
    yield from (hl.lerp(u, hl.u8(9), u), hl.unsafe_promise_clamped(x, 0, 99), hl.memoize_tag(x, 1))
    yield from (hl.div_round_to_zero(s, hl.i16(7)), hl.mod_round_to_zero(s, hl.i16(7)))
    yield from (hl.extract_bits(hl.UInt(8), s, 3), hl.concat_bits([u, ~u]), hl.target_bits())
    yield from (hl.target_arch_is(hl.TargetArch.ARM), hl.target_os_is(hl.TargetOS.Windows))
    yield from (hl.target_has_feature(hl.TargetFeature.CUDA), hl.rounding_shift_left(x, hl.i32(-1)))
    for name in ("add", "sub", "mul"):
        yield getattr(hl, f"widening_{name}")(u, hl.u8(3))
        yield getattr(hl, f"widen_right_{name}")(wide, u)
    for name in ("saturating_add", "saturating_sub", "halving_add", "halving_sub"):
        yield getattr(hl, name)(u, hl.u8(200))
    yield from (hl.rounding_halving_add(u, u), hl.rounding_shift_right(s, 2))
    yield from (hl.widening_shift_left(u, 2), hl.widening_shift_right(u, 2))
    yield from (hl.mul_shift_right(s, s, 9), hl.rounding_mul_shift_right(s, s, 9))


def other_values():
    v = hl.f32(x)
    unary = """sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log erf fast_exp
        fast_log fast_sin fast_cos fast_inverse fast_inverse_sqrt"""
    yield from (getattr(hl, name)(v) for name in unary.split())
    yield from (hl.atan2(v, 2.0), hl.pow(v, 2.0), hl.fast_pow(v, v), hl.undef(hl.UInt(8)))
    yield from (hl.target_natural_vector_size(hl.Float(32)), hl.cast(hl.BFloat(16), 1.5))


def test_each_operation_comes_back_as_the_same_node():
    f = defined((*exact_values(), *other_values(), hl.random_float()))
    for before, after in zip(f.values(), again(f).values(), strict=True):
        assert after.same_as(before), (before, after)
    used = {n.op for v in f.values() for n in ir.find(v._node, ir.Intrinsic)}
    internal = {op for op in ir.Op if op.value.startswith("libm_")} | {ir.Op.RANDOM}
    assert set(ir.Op) - used - internal == {ir.Op.SCATTER_GATHER, ir.Op.SHIFT_RIGHT}


def test_halide_reads_each_operation_as_we_do(child):
    f = defined((*exact_values(), hl.random_float()))
    theirs = child.call(outputs_of, as_python(f, [9], module="halide"))
    ours = arrays_of(f.realize([9], engine="algorithm"))
    for value, a, b in zip(f.values(), ours, theirs, strict=True):
        assert a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True), value


def test_halide_takes_bare_reads_for_exprs(child):
    table, one = hl.Buffer(np.arange(256, dtype=np.int32)), hl.Buffer(np.array(5, np.int32))
    f, g, scalar, r = defined(hl.i32(hl.u8(x))), hl.Func("g"), hl.Func("scalar"), hl.RDom([(0, 2)])
    scalar[()] = f[2]
    g[x] = (
        hl.select(x > 0, f[x], f[x + 9]) + table[f[x]] + table[hl.Expr(3)] + one[hl._] + scalar[()]
    )
    g[hl.scatter([r.x, r.x + 2])] = hl.gather([g[r.x + 2], g[r.x]])
    source = as_python(g, [4], module="halide")
    assert child.call(outputs_of, source)[0].tolist() == [14, 16, 19, 12]
    assert "g[hl.scatter(" in source and "= hl.gather(" in source


def test_shared_nodes_are_printed_once():
    value = hl.u32(x)
    for _ in range(200):
        value = value * value + 3
    assert len(as_python(defined(value))) < 10_000
    assert again(defined(value)).value().same_as(value)


def test_a_node_that_many_funcs_share_is_printed_once():
    shared = sum(hl.u32(x + k) * 12345 for k in range(50))
    source = as_python(hl.Pipeline([defined(shared + k) for k in range(50)]))
    assert source.count("12345") == 50


@pytest.mark.parametrize("nest", [lambda v, k: v ^ hl.u8(k), lambda v, k: k - v, lambda v, _: ~v])
def test_an_expression_may_be_deeper_than_pythons_parser_allows(nest):
    value = hl.u8(x)
    for k in range(2000):
        value = nest(value, k % 250 + 1)
    assert max(map(len, as_python(defined(value)).splitlines())) <= 100
    assert again(defined(value)).value().same_as(value)


def test_the_argument_of_a_directive_may_be_deep_and_shared():
    f = defined(x)
    test = param = hl.Param(hl.UInt(32), "part0", 1)
    for _ in range(300):
        test = test * test + param
    f.specialize(test == 0).parallel(x)
    assert len(as_python(f)) < 30_000
    assert outputs_of(as_python(f, [2]))[0].tolist() == [0, 1]
    nest = nest_of(f)
    Schedule.of(f).apply(f)
    assert nest_of(f) == nest


HOSTILE = ['"); raise SystemExit("', "a'\"\n{}\\", "class", "hl", "np", "float", "pipeline", "é ü"]


def test_names_stay_text():
    v, value = hl.Var(HOSTILE[0]), hl.f32(float("inf"))
    for name in [*HOSTILE, "new_buffer", "outputs", "sum", "range", "t0", "__debug__"]:
        f, r = hl.Func(name), hl.RDom([(0, 2)], name)
        table = hl.Buffer(np.array([1, 2], np.float32), name)
        f[v] = hl.min(value, hl.Param(hl.Float(32), name, 3))
        f[v] += table[r.x] + hl.f32(v)
        f.compute_root().update().unroll(r.x)
        value = f[v]
    copy = executed(as_python(f, [2]))
    assert np.array(copy["outputs"]).tolist() == np.array(f.realize([2])).tolist() == [6, 8]
    assert nest_of(copy["pipeline"]) == nest_of(f)


def test_halide_keeps_apart_what_has_one_name(child):
    a, b = hl.Param(hl.Int(32), "x", 10), hl.Param(hl.Int(32), "x", 100)
    c, d = (hl.Buffer(np.array([n, n], np.int32), "a.b") for n in (1000, 10_000))
    f, v = hl.Func("a.b"), hl.Var("v0")
    f[x, v] = x + a + b + c[x] + d[x] + v
    f.vectorize(x, 2).unroll(v, 1)  # Halide would call the first new Var v0
    with type(child)() as fresh:
        (theirs,) = fresh.call(outputs_of, as_python(f, [2, 1], module="halide"))
    assert theirs.tolist() == [[11110, 11111]]


@pytest.mark.parametrize("size", [3, 400])
@pytest.mark.parametrize("dtype", ["?", "b", "Q", "q", "e", "f", "d"])
def test_an_input_keeps_its_bits_its_mins_and_its_strides(dtype, size):
    data = np.random.default_rng(size).integers(0, 2 if dtype == "?" else 256, size * 32, np.uint8)
    given = hl.Buffer(data.view(dtype)[: size * 4].reshape(size, 4).T[::-2])
    given.set_min([-1, 5])
    image, f = hl.ImageParam(given.type(), 2, "image"), hl.Func("f")
    image.set(given)
    f[x, y] = image[x - 1, y + 5]
    copy = executed(as_python(f, [1, 1]))["image"].get()
    assert np.array(copy).tobytes() == np.array(given).tobytes()
    assert re.search(r"shape:.*", repr(copy))[0] == re.search(r"shape:.*", repr(given))[0]


def test_a_buffer_of_bfloat16_is_rebuilt(child):
    table = hl.Buffer(hl.BFloat(16), [2])
    table[0], table[1] = 1.5, -3
    f = defined(hl.f32(table[x]))
    assert outputs_of(as_python(f, [2]))[0].tolist() == [1.5, -3]
    assert child.call(outputs_of, as_python(f, [2], module="halide"))[0].tolist() == [1.5, -3]


def test_what_is_not_bound_is_made_up_and_outputs_keep_their_start(child):
    image, gain = hl.ImageParam(hl.UInt(8), 1, "image"), hl.Param(hl.Int(32), "gain")
    f = defined(hl.undef(hl.Int(32)))
    f[x] += image[x + 1] * gain
    start = hl.Buffer(np.array([10, 0, 20, 0, 30], np.int32)[::2])
    start.set_min([4])
    copy = executed(as_python(f, start))
    values, factor = np.array(copy["image"].get(), int), hl.evaluate(copy["gain"])
    expected = (values * factor + [10, 20, 30]).tolist()
    assert values.any() and np.array(copy["outputs"][0]).tolist() == expected
    assert child.call(outputs_of, as_python(f, start, module="halide"))[0].tolist() == expected
    assert not image.get().defined() and np.array(start).tolist() == [10, 20, 30]
