"""Conversions between types."""

from math import inf, nan

import numpy as np
import pytest

from conformance.api.support import (
    Operation,
    boolean,
    check_operations,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)

INTEGERS = (i8, i16, i32, i64, u8, u16, u32, u64)


def conversion(function, source, to, *rows):
    family = {"i": "Int", "u": "UInt", "f": "Float"}.get(to.kind)
    type_ = f"hl.{family}({8 * to.itemsize})" if family else "hl.Bool()"
    return Operation(f"hl.{function}({type_}, a)", (source, to), list(rows))


def cast(source, to, *rows):
    return conversion("cast", source, to, *rows)


def saturate(source, to, *rows):
    return conversion("saturating_cast", source, to, *rows)


def test_integer_casts_keep_the_low_bits(hl):
    pattern = 0x8182838485868788
    low_bits = {u8: 0x88, u16: 0x8788, u32: 0x85868788, u64: pattern}
    low_bits |= {i8: -0x78, i16: -0x7878, i32: -0x7A797878, i64: pattern - 2**64}
    check_operations(
        hl,
        [
            *(cast(u64, to, (pattern, answer)) for to, answer in low_bits.items()),
            *(cast(i8, to, (-1, np.iinfo(to).max), (127, 127)) for to in (u8, u16, u32, u64)),
            *(cast(i8, to, (-128, -128)) for to in (i16, i32, i64)),
            *(cast(u8, to, (255, 255)) for to in (i16, i32, i64, u16, u32, u64)),
            *(cast(boolean, to, (0, 0), (1, 1)) for to in (i8, u16, i32, u64, f32, f64)),
            *(cast(source, boolean, (0, 0), (1, 1), (2, 0), (127, 1)) for source in (u8, i32, i64)),
            cast(i16, u8, (-1, 255), (256, 0)),
            cast(u16, i32, (65535, 65535)),
            cast(i32, i16, (32768, -32768), (-32769, 32767)),
            cast(i32, u64, (-1, 2**64 - 1)),
            cast(u32, i64, (2**32 - 1, 2**32 - 1)),
            Operation("hl.i32(hl.u8(a))", (i32, i32), [(-1, 255), (256, 0)]),
            Operation("hl.u32(hl.i8(a))", (u8, u32), [(255, 2**32 - 1)]),
        ],
    )


def test_casts_to_floats_round_once_and_from_them_truncate(hl):
    small = [(0.9, 0), (-0.9, 0), (127.9, 127)]
    check_operations(
        hl,
        [
            *(cast(source, to, *small) for source in (f32, f64) for to in INTEGERS),
            cast(f32, i8, (-128.9, -128)),
            cast(f32, u8, (255.9, 255)),
            cast(f32, u16, (65535.5, 65535)),
            cast(f32, i32, (-(2**31), -(2**31)), (2**31 - 128, 2**31 - 128)),
            cast(f64, i32, (2**31 - 0.5, 2**31 - 1), (-(2**31) - 0.5, -(2**31))),
            cast(f32, u32, (2**31, 2**31), (2**32 - 256, 2**32 - 256)),
            cast(f64, u32, (2**32 - 0.5, 2**32 - 1)),
            cast(f64, i64, (-(2**63), -(2**63)), (2**63 - 1024, 2**63 - 1024)),
            cast(f32, u64, (2**63, 2**63), (2**64 - 2**40, 2**64 - 2**40)),
            cast(f64, u64, (2**63, 2**63), (2**64 - 2048, 2**64 - 2048)),
            cast(i8, f32, (-128, -128)),
            cast(u16, f64, (65535, 65535)),
            cast(i32, f32, (2**24 + 1, 2**24), (2**24 + 3, 2**24 + 4), (2**31 - 1, 2**31)),
            cast(u32, f32, (2**32 - 1, 2**32), (2**31 + 129, 2**31 + 256)),
            cast(u32, f64, (2**32 - 1, 2**32 - 1)),
            cast(i64, f32, (2**60 + 2**36 + 1, 2**60 + 2**37), (-(2**63), -(2**63))),
            cast(u64, f32, (2**63 + 2**39 + 1, 2**63 + 2**40), (2**64 - 1, 2**64)),
            cast(i64, f64, (2**53 + 1, 2**53), (2**53 + 3, 2**53 + 4)),
            cast(u64, f64, (2**63 + 1025, 2**63 + 2048), (2**64 - 1, 2**64)),
            cast(f64, f32, (1 + 2**-24, 1), (1e300, inf), (-1e-300, -0.0), (nan, nan)),
            cast(f32, f64, (0.1, 0.10000000149011612), (2**-149, 2**-149), (-inf, -inf)),
        ],
    )


def test_saturating_casts(hl):
    def from_float(source, to):
        low, high = np.iinfo(to).min, np.iinfo(to).max
        rows = [(-inf, low), (-1e30, low), (5.9, 5), (high + 1, high), (1e30, high), (inf, high)]
        return saturate(source, to, *rows)

    check_operations(
        hl,
        [
            *(from_float(source, to) for source in (f32, f64) for to in INTEGERS),
            saturate(i16, u8, (-1, 0), (255, 255), (256, 255)),
            saturate(i16, i8, (-129, -128), (-5, -5), (128, 127)),
            saturate(u8, i8, (127, 127), (255, 127)),
            saturate(i8, u8, (-128, 0), (127, 127)),
            saturate(i8, u64, (-1, 0), (127, 127)),
            saturate(i32, u16, (-1, 0), (65536, 65535)),
            saturate(u32, i16, (2**32 - 1, 32767)),
            saturate(u32, i32, (2**31, 2**31 - 1)),
            saturate(i64, i32, (-(2**63), -(2**31)), (2**63 - 1, 2**31 - 1)),
            saturate(i64, u64, (-1, 0), (2**63 - 1, 2**63 - 1)),
            saturate(u64, i64, (2**64 - 1, 2**63 - 1)),
            saturate(i32, boolean, (-1, 0), (0, 0), (2, 1)),
            saturate(f64, f32, (0.5, 0.5), (1e300, inf)),
        ],
    )


@pytest.mark.ours_only("the result depends on the type and the machine")
def test_a_saturating_cast_of_nan_is_zero(hl):
    check_operations(
        hl, [saturate(source, to, (nan, 0)) for source in (f32, f64) for to in INTEGERS]
    )


def test_reinterpret(hl):
    check_operations(
        hl,
        [
            conversion("reinterpret", f32, u32, (1, 0x3F800000), (-0.0, 0x80000000)),
            conversion("reinterpret", i32, f32, (1, 2**-149), (-0x800000, -inf)),
            conversion("reinterpret", f64, i64, (-2, -0x4000000000000000)),
            conversion("reinterpret", u64, f64, (0x3FF8000000000000, 1.5)),
            conversion("reinterpret", i8, u8, (-1, 255)),
        ],
    )
