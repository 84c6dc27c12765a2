"""Operations on floats, which are strict: each rounds once, in the order written."""

from math import inf, nan, pi

import numpy as np
import pytest

from conformance.api.support import Operation, boolean, check_operations, f32, f64


@pytest.mark.parametrize("t", [f32, f64], ids=str)
def test_arithmetic(hl, t):
    info = np.finfo(t)
    high, eps, tiny, least = info.max, float(info.eps), float(info.tiny), info.smallest_subnormal
    unary, binary, ternary = (t, t), (t, t, t), (t, t, t, t)
    halves = [-2.5, -1.5, -0.5, -0.0, 0.5, 1.5, 2.5]

    def rounding(name, answers):
        rows = [*zip(halves, answers, strict=True), (high, high), (-inf, -inf), (nan, nan)]
        return Operation(f"hl.{name}(a)", unary, [*rows, (1 / eps + 1, 1 / eps + 1)])

    def classify(name, answers):
        rows = list(zip([0, least, high, inf, -inf, nan], answers, strict=True))
        return Operation(f"hl.{name}(a)", (t, boolean), rows)

    def compare(operator, answers):
        pairs = [(-inf, -high), (0.0, -0.0), (least, 0), (nan, 1), (nan, nan)]
        rows = [(*pair, answer) for pair, answer in zip(pairs, answers, strict=False)]
        return Operation(f"a {operator} b", (t, t, boolean), rows)

    check_operations(
        hl,
        [
            Operation("a + b", binary, [(1, eps / 2, 1), (1 + eps, eps / 2, 1 + 2 * eps)]),
            Operation("a + b", binary, [(high, high, inf), (inf, -inf, nan), (-0.0, -0.0, -0.0)]),
            Operation(
                "a - b", binary, [(1, 1, 0.0), (-0.0, 0.0, -0.0), (least, -least, 2 * least)]
            ),
            Operation("a * b", binary, [(-1, 0, -0.0), (inf, 0, nan), (tiny, eps, least)]),
            Operation("a / b", binary, [(1, 0, inf), (1, -0.0, -inf), (0, 0, nan), (1, inf, 0)]),
            Operation("a // b", binary, [(7, 2, 3), (-7, 2, -4), (7, -2, -4)]),
            Operation(
                "a % b", binary, [(7.5, 2, 1.5), (-7.5, 2, 0.5), (7.5, -2, -0.5), (1, 0, nan)]
            ),
            Operation("-a", unary, [(1, -1), (0.0, 0.0), (-inf, inf)]),
            Operation("a / 3", unary, [(5, 5 / 3), (7, 7 / 3), (10, 10 / 3)]),
            Operation("a / 4", unary, [(1, 0.25), (6 * least, 2 * least)]),
            Operation("a * 0", unary, [(-1, -0.0), (inf, nan)]),
            Operation("a + 0", unary, [(-0.0, 0.0)]),
            Operation("a - a", unary, [(1, 0), (inf, nan)]),
            Operation("(a + b) - b", binary, [(1, 2 / eps, 0)]),
            Operation("a * b + c", ternary, [(1 + eps, 1 - eps, -1, 0)]),
            Operation("a ** 2", unary, [(-3, 9), (high, inf)]),
            Operation("hl.abs(a)", unary, [(-1, 1), (-least, least), (-inf, inf), (nan, nan)]),
            Operation("hl.absd(a, b)", binary, [(1, 3, 2), (3, 1, 2), (-high, high, inf)]),
            Operation("hl.min(a, b)", binary, [(1, 2, 1), (2, -inf, -inf), (least, 0, 0)]),
            Operation("hl.max(a, b)", binary, [(1, 2, 2), (inf, 2, inf), (least, 0, least)]),
            Operation("hl.clamp(a, 0, 1)", unary, [(-inf, 0), (0.5, 0.5), (inf, 1)]),
            Operation("hl.sqrt(a)", unary, [(2, 2**0.5), (-0.0, -0.0), (-1, nan), (inf, inf)]),
            Operation("hl.fract(a)", unary, [(1.25, 0.25), (-1.25, -0.25)]),
            Operation(
                "hl.select(a, b, c)", (boolean, t, t, t), [(1, -0.0, nan, -0.0), (0, 1, 2, 2)]
            ),
            rounding("floor", [-3, -2, -1, -0.0, 0, 1, 2]),
            rounding("ceil", [-2, -1, -0.0, -0.0, 1, 2, 3]),
            rounding("round", [-2, -2, -0.0, -0.0, 0, 2, 2]),
            rounding("trunc", [-2, -1, -0.0, -0.0, 0, 1, 2]),
            classify("is_nan", [0, 0, 0, 0, 0, 1]),
            classify("is_inf", [0, 0, 0, 1, 1, 0]),
            classify("is_finite", [1, 1, 1, 0, 0, 0]),
            compare("<", [1, 0, 0, 0, 0]),
            compare(">", [0, 0, 1, 0, 0]),
            compare("<=", [1, 1, 0]),
            compare(">=", [0, 1, 1]),
            compare("==", [0, 1, 0, 0, 0]),
            compare("!=", [1, 0, 1, 1, 1]),
        ],
    )


@pytest.mark.parametrize("t", [f32, f64], ids=str)
def test_functions(hl, t):
    def function(name, *rows):
        arguments = "a, b" if len(rows[0]) == 3 else "a"
        return Operation(f"hl.{name}({arguments})", (t,) * len(rows[0]), list(rows), ulps=4)

    check_operations(
        hl,
        [
            function("sin", (0, 0), (1, 0.8414709848078965), (inf, nan)),
            function("cos", (0, 1), (1, 0.5403023058681398), (inf, nan)),
            function("tan", (-0.0, -0.0), (1, 1.5574077246549023)),
            function("asin", (1, pi / 2), (2, nan)),
            function("acos", (-1, pi), (1, 0), (2, nan)),
            function("atan", (1, pi / 4), (-inf, -pi / 2)),
            function("atan2", (1, -1, 3 * pi / 4), (-0.0, -1, -pi), (0, 0, 0)),
            function("sinh", (1, 1.1752011936438014), (-1000, -inf)),
            function("cosh", (1, 1.5430806348152437), (-1000, inf)),
            function("tanh", (1, 0.7615941559557649), (-inf, -1)),
            function("asinh", (1, 0.881373587019543)),
            function("acosh", (2, 1.3169578969248166), (0, nan)),
            function("atanh", (0.5, 0.5493061443340548), (-1, -inf)),
            function("exp", (0, 1), (1, 2.718281828459045), (-10, 4.5399929762484854e-05)),
            function("exp", (1000, inf), (-1000, 0)),
            function("log", (1, 0), (10, 2.302585092994046), (0, -inf), (-1, nan)),
            function("pow", (2, 3, 8), (-2, 3, -8), (2, 0.5, 2**0.5), (0, 0, 1), (-2, 0.5, nan)),
        ],
    )


def test_approximations(hl):
    unary = (f32, f32)
    check_operations(
        hl,
        [
            Operation("hl.erf(a)", unary, [(0.5, 0.5204999), (-2, -0.9953223), (10, 1)], ulps=4),
            Operation("hl.fast_exp(a)", unary, [(0, 1), (2, 7.389056), (-1, 0.36787945)], ulps=32),
            Operation("hl.fast_log(a)", unary, [(1, 0), (10, 2.3025851)], ulps=32),
            Operation("hl.fast_pow(a, b)", (f32,) * 3, [(3, 2, 9), (0, 2, 0)], ulps=32),
            Operation("hl.fast_sin(a)", unary, [(1, 0.84147096), (-4, 0.7568025)], ulps=128),
            Operation("hl.fast_cos(a)", unary, [(1, 0.5403023), (-4, -0.6536436)], ulps=128),
            Operation("hl.fast_inverse(a)", unary, [(4, 0.25), (0, inf)], ulps=8192),
            Operation("hl.fast_inverse_sqrt(a)", unary, [(4, 0.5), (0, inf)], ulps=8192),
        ],
    )


def test_a_python_float_passes_through_float32(hl):
    with pytest.warns(RuntimeWarning):
        check_operations(
            hl,
            [
                Operation("a + 0.1", (f64, f64), [(0, 0.10000000149011612)]),
                Operation("a + hl.f64(0.1)", (f64, f64), [(0, 0.1)]),
            ],
        )


@pytest.mark.peer_fails("its <=, >=, abs, exp, log and pow each miss special cases")
def test_nan_and_infinity_follow_ieee(hl):
    unary, binary, test = (f32, f32), (f32, f32, f32), (f32, f32, boolean)
    second_wins = [(nan, 1, 1), (1, nan, nan), (0.0, -0.0, -0.0), (-0.0, 0.0, 0.0)]
    check_operations(
        hl,
        [
            Operation("a <= b", test, [(nan, 1, False), (1, nan, False)]),
            Operation("a >= b", test, [(nan, 1, False), (1, nan, False)]),
            Operation("hl.min(a, b)", binary, second_wins),
            Operation("hl.max(a, b)", binary, second_wins),
            Operation("hl.clamp(a, 0, 1)", unary, [(nan, 1)]),
            *(Operation("hl.abs(a)", (t, t), [(-0.0, 0.0)]) for t in (f32, f64)),
            Operation("hl.exp(a)", unary, [(nan, nan), (inf, inf), (-inf, 0), (-100, 3.8e-44)]),
            Operation("hl.log(a)", unary, [(nan, nan), (inf, inf), (1e-45, -103.27893)]),
            Operation("hl.pow(a, b)", binary, [(0, -1, inf), (-0.0, -1, -inf), (1, nan, 1)]),
            Operation("hl.pow(a, b)", binary, [(0.5, inf, 0), (-1, inf, 1), (-inf, 3, -inf)]),
            Operation("hl.erf(a)", unary, [(inf, 1), (-0.0, -0.0), (nan, nan)]),
        ],
    )
