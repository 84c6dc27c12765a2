"""Fixed-point arithmetic, bit fields, and the intrinsics that only mark or ask."""

import numpy as np
import pytest

from conformance.api.support import (
    Operation,
    buffer,
    check_operations,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    listed,
    u8,
    u16,
    u32,
    u64,
)

MIN32, MAX32, MIN64, MAX64 = -(2**31), 2**31 - 1, -(2**63), 2**63 - 1

WIDENING = [
    Operation("hl.widening_add(a, b)", (u8, u8, u16), [(255, 255, 510), (1, 2, 3)]),
    Operation("hl.widening_add(a, b)", (i32, i32, i64), [(MIN32, MIN32, -(2**32))]),
    Operation("hl.widening_sub(a, b)", (u8, u8, i16), [(0, 255, -255), (255, 0, 255)]),
    Operation("hl.widening_mul(a, b)", (u8, i8, i16), [(255, -128, -32640), (255, 127, 32385)]),
    Operation("hl.widening_mul(a, b)", (u32, u32, u64), [(2**32 - 1, 2**31, 2**63 - 2**31)]),
    Operation("hl.widening_mul(a, b)", (f32, f32, f64), [(4097, 4097, 16785409)]),
    Operation("hl.widening_shift_left(a, 7)", (u8, u16), [(255, 32640)]),
    Operation("hl.widening_shift_left(a, b)", (i8, i8, i16), [(-128, 3, -1024), (-7, -1, -4)]),
    Operation("hl.widening_shift_right(a, -1)", (i8, i16), [(100, 200)]),
    Operation("hl.widening_shift_right(a, b)", (u16, u16, u32), [(65535, 15, 1)]),
    Operation("hl.widen_right_add(a, b)", (u16, u8, u16), [(65535, 255, 254), (1, 255, 256)]),
    Operation("hl.widen_right_sub(a, b)", (i16, i8, i16), [(1000, -128, 1128)]),
    Operation("hl.widen_right_mul(a, b)", (i32, i16, i32), [(65536, -32768, MIN32)]),
]
NARROWING = [
    Operation("hl.saturating_add(a, b)", (u8, u8, u8), [(200, 100, 255), (100, 100, 200)]),
    Operation("hl.saturating_add(a, b)", (i32, i32, i32), [(MAX32, 1, MAX32), (MIN32, -1, MIN32)]),
    Operation("hl.saturating_add(a, 1)", (u8, i32), [(255, 256)]),
    Operation("hl.saturating_sub(a, b)", (u16, u16, u16), [(1, 2, 0), (2, 1, 1)]),
    Operation("hl.saturating_sub(a, b)", (i64, i64, i64), [(0, MIN64, MAX64), (-2, MAX64, MIN64)]),
    Operation("hl.halving_add(a, b)", (u8, u8, u8), [(255, 254, 254), (0, 1, 0)]),
    Operation("hl.halving_add(a, b)", (i32, i32, i32), [(MAX32, MAX32, MAX32), (-1, 0, -1)]),
    Operation("hl.halving_sub(a, b)", (i8, i8, i8), [(-128, 127, -128), (127, -128, 127)]),
    Operation("hl.halving_sub(a, b)", (u8, u8, u8), [(0, 255, 128), (9, 2, 3)]),
    Operation("hl.rounding_halving_add(a, b)", (u8, u8, u8), [(255, 254, 255), (0, 1, 1)]),
    Operation("hl.rounding_halving_add(a, b)", (i16, i16, i16), [(-1, 0, 0), (-2, -1, -1)]),
    Operation("hl.rounding_shift_right(a, 2)", (i8, i8), [(127, 32), (-6, -1), (6, 2), (5, 1)]),
    Operation("hl.rounding_shift_right(a, b)", (u8, u8, u8), [(255, 0, 255), (255, 1, 128)]),
    Operation("hl.rounding_shift_left(a, b)", (i16, i16, i16), [(100, 2, 400), (100, -3, 13)]),
    Operation("hl.mul_shift_right(a, b, 4)", (u8, u8, u8), [(255, 255, 255), (9, 7, 3)]),
    Operation("hl.mul_shift_right(a, b, c)", (i16, i16, u16, i16), [(-300, 300, 1, -32768)]),
    Operation(
        "hl.rounding_mul_shift_right(a, b, 15)",
        (i16, i16, i16),
        [(-32768, -32768, 32767), (16384, 1, 1), (16384, -1, 0)],
    ),
    Operation("hl.rounding_mul_shift_right(a, b, 31)", (i32, i32, i32), [(MIN32, MIN32, MAX32)]),
]
BITS = [
    Operation("hl.extract_bits(hl.UInt(8), a, 8)", (u32, u8), [(0x11223344, 0x33)]),
    Operation("hl.extract_bits(hl.UInt(8), a, b)", (i16, i32, u8), [(-3, 12, 15), (-1, -3, 248)]),
    Operation("hl.extract_bits(hl.Int(16), a, 0)", (i8, i16), [(-3, 253)]),
    Operation("hl.extract_bits(hl.UInt(8), a, 23)", (f32, u8), [(1.0, 127)]),
    Operation("hl.concat_bits([a, b])", (i8, i8, i16), [(-1, 1, 511), (0, -1, -256)]),
    Operation("hl.concat_bits([a, b, c, a])", (u8, u8, u8, u32), [(1, 2, 3, 0x01030201)]),
]
MARKERS = [
    Operation("hl.strict_float((a + b) - b)", (f32, f32, f32), [(1, 1e10, 0)]),
    Operation("hl.memoize_tag(a + 1, 7)", (i32, i32), [(1, 2)]),
]


def test_values(hl):
    check_operations(hl, WIDENING + NARROWING + BITS + MARKERS)


@pytest.mark.peer_fails("It asks itself for a type of 128 bits.")
def test_the_high_half_of_a_64_bit_product(hl):
    rows = [(2**64 - 1, 2**63, 2**63 - 1)]
    check_operations(hl, [Operation("hl.mul_shift_right(a, b, 64)", (u64, u64, u64), rows)])


def test_intrinsics_bound_the_indices_that_they_compute(hl):
    """Each table is no longer than what can be read of it."""
    data, x = buffer(hl, [0, 255], u8), hl.Var("x")
    a = data[x]
    indices = [
        (hl.halving_add(a, hl.u8(1)), 129),
        (hl.rounding_halving_add(a & 15, hl.u8(2)), 10),
        (hl.saturating_add(a >> 4, a >> 5), 23),
        (hl.rounding_shift_right(a, 4), 17),
        (hl.mul_shift_right(a, hl.u8(10), 8), 10),
        (hl.rounding_mul_shift_right(a, hl.u8(10), 8), 11),
        (hl.widening_add(a, a), 511),
        (hl.widening_mul(a, hl.u8(3)), 766),
    ]
    f = hl.Func("f")
    f[x] = tuple(buffer(hl, range(size))[at] for at, size in indices)
    assert [values[1] for values in listed(f.realize([2]))] == [size - 1 for _, size in indices]


def test_intrinsics_of_coordinates_need_only_what_they_read(hl):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = buffer(hl, [5, 6, 7, 8])[hl.halving_add(x, hl.saturating_add(x, 1))]
    assert listed(f.realize([4])) == [5, 6, 7, 8]


def test_strict_float_stops_fusing_where_floats_are_relaxed(hl, monkeypatch):
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    monkeypatch.setenv("HL_JIT_TARGET", "host")
    a, c = buffer(hl, [4097] * 8, f32), buffer(hl, [-16785408] * 8, f32)
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.strict_float(a[x] * a[x] + c[x])
    assert listed(f.vectorize(x, 8).realize([8])) == [0] * 8  # fused, it is 1


def test_target_queries_follow_the_target_of_each_run(hl):
    host = hl.get_host_target()
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = (
        hl.target_arch_is(host.arch),
        hl.target_arch_is(hl.TargetArch.Hexagon),
        hl.target_os_is(host.os),
        hl.target_os_is(hl.TargetOS.QuRT),
        hl.target_bits(),
        hl.target_natural_vector_size(hl.Float(32)),
        hl.target_has_feature(hl.TargetFeature.LargeBuffers),
    )
    f.split(x, x, hl.Var("xi"), hl.target_bits() // 32, hl.TailStrategy.GuardWithIf)
    common = [True, False, True, False, host.bits, host.natural_vector_size(hl.Float(32))]
    for target in (host, host.with_feature(hl.TargetFeature.LargeBuffers)):
        got = [values[0] for values in listed(f.realize([1], target))]
        assert got == [*common, target.has_feature(hl.TargetFeature.LargeBuffers)]


def test_the_user_context_is_a_handle(hl):
    assert hl.user_context_value().type().is_handle()
    assert hl.reinterpret(hl.UInt(64), hl.user_context_value()).type() == hl.UInt(64)


@pytest.mark.parametrize(
    ("formula", "phrase"),
    [
        ("hl.widen_right_add(a, a)", "type mismatch"),
        ("hl.widen_right_mul(hl.f32(a), a)", "only defined for integer types"),
        ("hl.widen_right_sub(hl.u64(a), hl.u64(a))", "of large Expr"),
        ("hl.mul_shift_right(a, a, hl.i8(a))", "shift must be unsigned"),
        ("hl.rounding_shift_right(a, 300)", "implicitly coerced"),
        ("hl.concat_bits([])", "at least one argument"),
        ("hl.concat_bits([a, a, a])", "not a power of two"),
        ("hl.concat_bits([a, hl.i8(a)])", "must have the same type"),
        ("hl.random_float(a)", r"must have type Int\(32\)"),
        ("hl.random_uint(a)", r"Int\(32\) or UInt\(32\)"),
        ("hl.require(a, a)", "must be a boolean"),
        ("hl.Tuple([])", "at least one element"),
    ],
)
def test_refusals(hl, formula, phrase):
    with pytest.raises(hl.HalideError, match=phrase):
        eval(formula, {"hl": hl, "a": hl.u8(hl.Var("x"))})


def test_scatter_and_gather_store_simultaneously(hl):
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 3)], "r")
    rotated, pairs, last = hl.Func("rotated"), hl.Func("pairs"), hl.Func("last")
    rotated[x] = x
    rotated[hl.scatter([0, 1, 2])] = hl.gather([rotated[1], rotated[2], rotated[0]]) * 10
    pairs[x] = (x, -x)
    ends = hl.gather([5 - r, r.x])
    pairs[hl.scatter([r.x, 5 - r])] = (pairs[ends][0], pairs[ends][1] + 100)
    last[x, y] = y
    last[hl.scatter([1, 1, 0]), y] = last[1, y] + hl.gather([10, 20, 30])
    assert listed(rotated.realize([4])) == [10, 20, 0, 3]
    assert listed(pairs.realize([6])) == ([5, 4, 3, 2, 1, 0], [95, 96, 97, 98, 99, 100])
    assert listed(last.realize([2, 2])) == [[30, 20], [31, 21]]


@pytest.mark.parametrize(
    ("value", "phrase"),
    [("hl.gather([1, 2, 3])", "mismatched sizes"), ("hl.gather([hl.gather([1, 2]), 3])", "nest")],
)
def test_scatters_must_agree(hl, value, phrase):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    with pytest.raises(hl.HalideError, match=phrase):
        f[hl.scatter([0, 1])] = eval(value)
        f.realize([2])


def test_random_numbers_depend_on_the_call_the_func_and_the_point_alone(hl):
    x, y = hl.Var("x"), hl.Var("y")
    seed, r = hl.Param(hl.Int(32), "seed", 1), hl.RDom([(0, 8)], "r")
    shared = hl.random_uint()
    f, g, total, out = (hl.Func(name) for name in ("f", "g", "total", "out"))
    f[x, y] = (shared, shared, hl.random_int(seed), hl.random_int(seed), hl.random_float())
    g[x, y] = shared
    total[x, y] = 0
    total[x, y] += hl.i32(hl.random_uint(hl.u32(r) * 0) & 1)
    out[x, y] = (*(f[x, y][i] for i in range(5)), g[x, y], total[x, y])

    def run():
        return [np.array(values) for values in hl.Pipeline(out).realize([16, 8])]

    first, again, seeded, alike, floats, elsewhere, sums = before = run()
    assert (first == again).all()
    assert len({*first.ravel(), *elsewhere.ravel()}) == 256
    assert (seeded != alike).all() and seeded.min() < 0
    assert 0 <= floats.min() < 0.1 and 0.9 < floats.max() < 1
    assert ((sums > 0) & (sums < 8)).mean() > 0.9

    f.compute_root().vectorize(x, 8)
    assert all((old == new).all() for old, new in zip(before, run(), strict=True))
    seed.set(2)
    assert [(old == new).all() for old, new in zip(before, run(), strict=True)] == [
        *(True, True, False, False, True, True, True)
    ]


def test_the_short_names_of_unsigned_saturating_casts(hl):
    rows = {u8: 255, u16: 65535, u32: 2**32 - 1, u64: 2**40}
    check_operations(
        hl,
        [
            Operation(f"hl.u{8 * to.itemsize}_sat(a)", (i64, to), [(-1, 0), (7, 7), (2**40, most)])
            for to, most in rows.items()
        ],
    )
