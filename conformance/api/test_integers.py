"""Operations on integers and bools, at the edges of each type."""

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

UNSIGNED_OF = {i8: u8, i16: u16, i32: u32, i64: u64}


def any_integer(t):
    low, high, bits = np.iinfo(t).min, np.iinfo(t).max, 8 * t.itemsize
    unary, binary, test = (t, t), (t, t, t), (t, t, boolean)

    def compare(operator, less, equal, more):
        rows = [(low, high, less), (high - 1, high, less), (low, low, equal), (high, low, more)]
        return Operation(f"a {operator} b", test, rows)

    return [
        Operation("a + b", binary, [(3, 4, 7), (high - 1, 1, high), (low, high, low + high)]),
        Operation("a - b", binary, [(7, 4, 3), (low + 1, 1, low), (high, high, 0)]),
        Operation("a * b", binary, [(11, 11, 121), (high, 1, high), (low, 0, 0)]),
        Operation("a / b", binary, [(7, 2, 3), (7, 0, 0), (high, high, 1), (high - 1, high, 0)]),
        Operation("a % b", binary, [(7, 2, 1), (7, 0, 0), (high, high, 0), (5, high, 5)]),
        Operation("a // 7", unary, [(6, 0), (7, 1), (127, 18), (high, high // 7), (low, low // 7)]),
        Operation("a % 7", unary, [(6, 6), (7, 0), (127, 1), (high, high % 7), (low, low % 7)]),
        Operation("a / 4", unary, [(3, 0), (4, 1), (high, high >> 2), (low, low >> 2)]),
        Operation("a % 4", unary, [(3, 3), (4, 0), (high, 3), (low + 1, 1)]),
        Operation("a ** 3", unary, [(0, 0), (5, 125)]),
        Operation("hl.min(a, b)", binary, [(low, high, low), (high, 1, 1)]),
        Operation("hl.max(a, b)", binary, [(low, high, high), (1, low, 1)]),
        Operation("hl.clamp(a, 3, 9)", unary, [(low, 3), (5, 5), (high, 9)]),
        Operation("hl.clamp(a, b, c)", (t, t, t, t), [(5, 9, 3, 9), (high, low, 3, 3)]),
        compare("<", True, False, False),
        compare("<=", True, True, False),
        compare(">", False, False, True),
        compare(">=", False, True, True),
        compare("==", False, True, False),
        compare("!=", True, False, True),
        Operation("a & b", binary, [(12, 10, 8), (low, high, 0), (high, high, high)]),
        Operation("a | b", binary, [(12, 10, 14), (low, high, low + high)]),
        Operation("a ^ b", binary, [(12, 10, 6), (high, high, 0), (high, 1, high - 1)]),
        Operation("~a", unary, [(low, high), (high - 5, low + 5)]),
        Operation("a << b", binary, [(3, 0, 3), (3, 5, 96), (1, bits - 2, 2 ** (bits - 2))]),
        Operation("a >> b", binary, [(96, 5, 3), (high, 0, high), (127, bits - 1, 0)]),
        Operation("a << -2", unary, [(13, 3), (high, high >> 2), (low, low >> 2)]),
        Operation("a >> -2", unary, [(13, 52)]),
        Operation("hl.popcount(a)", unary, [(0, 0), (0b1011, 3), (low + high, bits)]),
        Operation("hl.count_leading_zeros(a)", unary, [(0, bits), (5, bits - 3), (low + high, 0)]),
        Operation("hl.count_trailing_zeros(a)", unary, [(0, bits), (40, 3), (high, 0)]),
        Operation(
            "hl.absd(a, b)",
            (t, t, UNSIGNED_OF.get(t, t)),
            [(3, 9, 6), (9, 3, 6), (low, high, 2**bits - 1), (high, low, 2**bits - 1)],
        ),
        Operation("hl.select(a, b, c)", (boolean, t, t, t), [(1, low, 1, low), (0, 1, high, high)]),
        Operation("hl.mux(a, [10, 20, 30])", (t, i32), [(0, 10), (1, 20), (2, 30), (high, 30)]),
    ]


def signed(t):
    low, high, bits = np.iinfo(t).min, np.iinfo(t).max, 8 * t.itemsize
    unary, binary = (t, t), (t, t, t)
    signs = [(7, 2), (-7, 2), (7, -2), (-7, -2)]

    def by_sign(formula, answers, *more):
        rows = [(*pair, answer) for pair, answer in zip(signs, answers, strict=True)]
        return Operation(formula, binary, [*rows, *more])

    return [
        by_sign("a / b", [3, -4, -3, 4], (low, low, 1), (-1, low, 1), (low, high, -2), (-7, 0, 0)),
        by_sign("a % b", [1, 1, 1, 1], (low, -1, 0), (-1, low, high), (-7, 0, 0)),
        by_sign("hl.div_round_to_zero(a, b)", [3, -3, -3, 3], (low, high, -1)),
        by_sign("hl.mod_round_to_zero(a, b)", [1, -1, 1, -1], (low, high, -1)),
        Operation("a / -3", unary, [(7, -2), (-7, 3), (-6, 2)]),
        Operation("a % -3", unary, [(7, 1), (-7, 2), (-6, 0)]),
        Operation("-a", unary, [(5, -5), (high, low + 1), (low + 1, high)]),
        Operation("hl.abs(a)", (t, UNSIGNED_OF[t]), [(-5, 5), (high, high), (low, high + 1)]),
        Operation("a >> b", binary, [(-7, 1, -4), (low, bits - 1, -1), (-7, -2, -28)]),
        Operation("a << b", binary, [(-7, 2, -28), (-7, -1, -4), (low, 1 - bits, -1)]),
        Operation("hl.mux(a, [10, 20, 30])", (t, i32), [(-1, 30), (low, 30)]),
    ]


def wrapping(t):
    low, high, bits = np.iinfo(t).min, np.iinfo(t).max, 8 * t.itemsize
    unary, binary = (t, t), (t, t, t)
    return [
        Operation("a + b", binary, [(high, 1, low), (high, 5, low + 4)]),
        Operation("a - b", binary, [(low, 1, high), (low, high, 1)]),
        Operation("a * b", binary, [(high, high, 1), (2 ** (bits // 2), 2 ** (bits // 2), 0)]),
        Operation("-a", unary, [(low, low), (1, low + high)]),
        Operation("a + 1 > a", (t, boolean), [(5, True), (high, False)]),
        Operation("a * 4 / 4", unary, [(5, 5), (2 ** (bits - 2) + 5, 5)]),
        Operation("a << b", binary, [(2, bits - 1, 0), (high, bits - 1, low or 2 ** (bits - 1))]),
    ]


@pytest.mark.parametrize("t", [i8, i16, i32, i64, u8, u16, u32, u64], ids=str)
def test_operations_of_one_type(hl, t):
    operations = any_integer(t)
    if t in UNSIGNED_OF:
        operations += signed(t)
    if t not in (i32, i64):
        operations += wrapping(t)
    check_operations(hl, operations)


def test_bools(hl):
    def truth(formula, answers):
        rows = [(at // 2, at % 2, answer) for at, answer in enumerate(answers)]
        return Operation(formula, (boolean,) * 3, rows)

    check_operations(
        hl,
        [
            truth("a & b", [0, 0, 0, 1]),
            truth("a | b", [0, 1, 1, 1]),
            truth("a ^ b", [0, 1, 1, 0]),
            truth("a + b", [0, 1, 1, 0]),
            truth("a == b", [1, 0, 0, 1]),
            truth("a != b", [0, 1, 1, 0]),
            truth("hl.logical_not(a)", [1, 1, 0, 0]),
            truth("~a", [1, 1, 0, 0]),
            truth("hl.select(a, b, ~b)", [1, 0, 0, 1]),
        ],
    )


def test_mixed_types_and_literals(hl):
    check_operations(
        hl,
        [
            Operation("a + b", (u8, i8, i8), [(200, 1, -55)]),
            Operation("a + b", (u8, u16, u16), [(200, 100, 300)]),
            Operation("a + b", (u16, i8, i16), [(65535, -1, -2)]),
            Operation("a * b", (u8, i64, i64), [(255, -(2**40), -255 * 2**40)]),
            Operation("a < b", (u32, i32, boolean), [(2**32 - 1, 0, True)]),
            Operation("a + b", (i64, f32, f32), [(2**24 + 1, 0, 2**24)]),
            Operation("a + b", (f32, f64, f64), [(0.5, 0.1, 0.6)]),
            Operation("a + 100", (u8, u8), [(200, 44)]),
            Operation("100 - a", (u8, u8), [(200, 156)]),
            Operation("a + hl.i32(100)", (u8, i32), [(200, 300)]),
            Operation("a + True", (u8, u8), [(255, 0)]),
            Operation("a * 0.5", (u8, f32), [(255, 127.5)]),
            Operation("a * 2654435761", (u32, i64), [(3, 7963307283)]),
            Operation("hl.min(a, 3)", (u8, i32), [(200, 3), (2, 2)]),
            Operation("hl.max(a, b, 3)", (u8, i8, i32), [(2, 1, 3), (2, 9, 9)]),
            Operation("hl.select(a < 5, a, 300)", (u8, u8), [(4, 4), (5, 44)]),
            Operation("hl.select(a < 5, 1, a < 9, 2, 3)", (u8, i32), [(4, 1), (5, 2), (9, 3)]),
            Operation("hl.absd(a, 3)", (u8, u32), [(1, 2), (255, 252)]),
            Operation("a << b", (u8, i32, u32), [(255, 8, 65280), (255, -4, 15)]),
            Operation("a >> b", (i8, u8, i8), [(-128, 7, -1)]),
            Operation("a & b", (u8, u16, u16), [(0xF0, 0xFF3C, 0x30)]),
            Operation("a ** 2", (u8, u8), [(200, 64)]),
            Operation("hl.sqrt(a)", (i64, f32), [(49, 7)]),
            Operation("hl.floor(a)", (u8, f32), [(255, 255)]),
        ],
    )


def test_lerp(hl):
    lerp = "hl.lerp(a, b, c)"
    check_operations(
        hl,
        [
            Operation(lerp, (u8,) * 4, [(9, 200, 0, 9), (9, 200, 255, 200), (200, 9, 128, 104)]),
            Operation(lerp, (u8,) * 4, [(0, 1, 127, 0), (0, 1, 128, 1), (255, 255, 77, 255)]),
            Operation(lerp, (i8, i8, u8, i8), [(-128, 127, 1, -127), (127, -128, 255, -128)]),
            Operation(lerp, (u8, u8, f32, u8), [(0, 255, 0.5, 127), (0, 255, 1, 255)]),
            Operation(lerp, (u8, u8, u16, u8), [(0, 255, 256, 0), (0, 255, 257, 1)]),
            Operation(lerp, (u16, u16, u8, u16), [(0, 65535, 1, 257), (1000, 0, 51, 800)]),
            Operation(lerp, (i16, i16, u16, i16), [(-32768, 32767, 32768, 0), (5, -5, 65535, -5)]),
            Operation(lerp, (u32,) * 4, [(0, 2**32 - 1, 12345, 12345), (10, 20, 2**31, 15)]),
            Operation(lerp, (i32, i32, f32, i32), [(-(2**31), 2**31 - 1, 0.5, -1), (3, -9, 1, -9)]),
            Operation(lerp, (u8, u8, boolean, u8), [(3, 9, 0, 3), (3, 9, 1, 9)]),
            Operation(lerp, (boolean, boolean, u8, boolean), [(0, 1, 127, 0), (0, 1, 128, 1)]),
            Operation(lerp, (f32,) * 4, [(10, 20, 0.25, 12.5), (10, 20, 2, 30), (10, 20, -1, 0)]),
            Operation(lerp, (f32, f32, u8, f32), [(10, 20, 51, 12), (10, 20, 255, 20)], ulps=1),
        ],
    )


@pytest.mark.ours_only("the CPU's division traps")
def test_division_towards_zero_by_zero(hl):
    rows = [(7, 0, 0), (-7, 0, 0)]
    formulas = ["hl.div_round_to_zero(a, b)", "hl.mod_round_to_zero(a, b)"]
    check_operations(hl, [Operation(f, (t,) * 3, rows) for f in formulas for t in (i8, i32, i64)])
