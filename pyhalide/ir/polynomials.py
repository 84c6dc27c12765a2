"""float32 transcendental functions as branch-free arithmetic, so that engines agree on every bit.

Each reduces its argument to a short interval, and there applies a minimax polynomial whose
coefficients are listed lowest degree first. No step converts a float to an integer, which could
give poison, and none relies on a product being rounded before it is added to.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyhalide.ir.expr import (
    EQ,
    LT,
    NE,
    Add,
    And,
    Cast,
    Div,
    Expr,
    Intrinsic,
    Max,
    Min,
    Mul,
    Or,
    Reinterpret,
    Select,
    Sub,
    const,
)
from pyhalide.ir.ops import Op
from pyhalide.ir.types import FLOAT32, FLOAT64, INT32, UINT32, UINT64

# Constants in pieces. All but the last are so short that their small multiples are exact.
_LN2 = (0.693145751953125, math.log(2) - 0.693145751953125)
_PI = (3.140625, 0.0009675025939941406, math.pi - 3.140625 - 0.0009675025939941406)

_SMALLEST_NORMAL = 2.0**-126
_SQRT_HALF_BITS = 0x3F3504F3

# (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, and (exp(r) - 1) / r for 0 <= r <= log(2).
_EXP = (0.49999994, 0.16666521, 0.041668277, 0.008368687, 0.0013819825)
_FAST_EXP = (1.000006, 0.49987066, 0.16755632, 0.03905922, 0.011671961)

# (log(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2).
_LOG = (
    -0.4999999,
    0.33333948,
    -0.25001782,
    0.19962151,
    -0.16570109,
    0.14916925,
    -0.1430936,
    0.087394305,
)
_FAST_LOG = (-0.5000032, 0.33334714, -0.24971287, 0.1990692, -0.17242661, 0.16180107, -0.100835145)

# log2(m) / s, in powers of s^2, for s = (m - 1) / (m + 1) and sqrt(1/2) <= m <= sqrt(2).
_LOG2 = (
    2.8853900817901463,
    0.9617966732759111,
    0.5770835961581444,
    0.41167211072684934,
    0.3407404359296301,
)
# (2^r - 1) / r for |r| <= 1/2.
_EXP2 = (
    0.6931471807045317,
    0.24022651066561873,
    0.05550410365992098,
    0.009618038131971403,
    0.0013333935055237821,
    0.00015466756341242917,
    1.5196156597252545e-05,
)

# sin(r) / r and cos(r), in powers of r^2, for |r| <= pi / 2.
_SIN = (1.0, -0.1666666, 0.0083330665, -0.00019809374, 2.604806e-06)
_COS = (1.0, -0.49999925, 0.041663792, -0.0013854338, 2.3156561e-05)

# erf(x) / x - 1, in powers of x^2, for |x| <= 1; and log(1 - erf(1 + t)) for 0 <= t <= 3.
_ERF_NEAR = (
    0.12837917,
    -0.37612626,
    0.11283579,
    -0.026853347,
    0.005187162,
    -0.0007997853,
    7.806903e-05,
)
_ERF_FAR = (
    -1.8496056,
    -2.638963,
    -0.84316605,
    -0.041306872,
    0.009569948,
    -0.0016041173,
    0.00013335444,
)


def exp(x: Expr) -> Expr:
    """Within 1 ulp."""
    # The lower limit makes a factor below exactly zero, which spares the CPU a slow underflow.
    x = _clamp(x, -176, 89)
    k = _apply(Op.ROUND, Mul(x, _f32(1 / math.log(2))))
    r = _minus_multiple(x, k, _LN2)
    near_one = Add(Add(Mul(Mul(r, r), _horner(r, _EXP)), r), _f32(1))
    # 2^k is applied in two halves, since it need not be a normal number itself.
    both = _low_bits(k, plus=2 * 127)
    half = _apply(Op.SHR, both, _u32(1))
    return Mul(Mul(near_one, _from_exponent(half)), _from_exponent(Sub(both, half)))


def fast_exp(x: Expr) -> Expr:
    """Within 3.1 ulp, but 0 in place of a denormal."""
    x = _clamp(x, -88, 89)
    k = _apply(Op.FLOOR, Mul(x, _f32(1 / math.log(2))))
    near_one = _horner(_minus_multiple(x, k, _LN2), (1.0, *_FAST_EXP))
    return Mul(near_one, _from_exponent(_low_bits(k, plus=127)))


def log(x: Expr) -> Expr:
    """Within 2 ulp."""
    exponent, mantissa = _decompose(x)
    f = Sub(mantissa, _f32(1))
    small = Add(Mul(Mul(f, f), _horner(f, _LOG)), Mul(exponent, _f32(_LN2[1])))
    return _with_limits_of_log(x, Add(Add(small, f), Mul(exponent, _f32(_LN2[0]))))


def fast_log(x: Expr) -> Expr:
    """Within 4 ulp, but a denormal counts as the smallest normal number."""
    exponent, mantissa = _decompose_normal(Max(x, _f32(_SMALLEST_NORMAL)))
    f = Sub(mantissa, _f32(1))
    of_mantissa = Add(Mul(Mul(f, f), _horner(f, _FAST_LOG)), f)
    return _with_limits_of_log(x, Add(of_mantissa, Mul(exponent, _f32(math.log(2)))))


def power(x: Expr, y: Expr) -> Expr:
    """Within 0.51 ulp, so exact where the result is a float32.

    It works in float64, because `y` multiplies the error of the logarithm.
    """
    size = _apply(Op.ABS, x)
    exponent, mantissa = (Cast(FLOAT64, part) for part in _decompose(size))
    s = Div(Sub(mantissa, _f64(1)), Add(mantissa, _f64(1)))
    log2 = _with_limits_of_log(
        Cast(FLOAT64, size), Add(Mul(s, _horner(Mul(s, s), _LOG2)), exponent)
    )
    t = _clamp(Mul(Cast(FLOAT64, y), log2), -160, 160)
    k = _apply(Op.ROUND, t)
    near_one = _horner(Sub(t, k), (1.0, *_EXP2))
    magnitude = Cast(FLOAT32, Mul(near_one, _from_exponent(_low_bits(k, plus=1023))))

    is_whole, half = EQ(_apply(Op.FLOOR, y), y), Mul(y, _f32(0.5))
    is_odd = And(is_whole, NE(_apply(Op.FLOOR, half), half))
    is_real = Or(is_whole, Or(LT(_f32(0), x), Or(EQ(x, _f32(0)), EQ(x, _f32(-math.inf)))))
    is_one = Or(EQ(y, _f32(0)), Or(EQ(x, _f32(1)), And(EQ(x, _f32(-1)), is_whole)))
    unsigned = Select(is_one, _f32(1), Select(is_real, magnitude, _f32(math.nan)))
    return Select(is_odd, _flip_sign(unsigned, _sign_bit(x)), unsigned)


def fast_power(x: Expr, y: Expr) -> Expr:
    """Within 4 * (1 + |y log x|) ulp. A negative `x` gives NaN, unless `y` is 0."""
    is_one = Or(EQ(y, _f32(0)), EQ(x, _f32(1)))
    return Select(is_one, _f32(1), fast_exp(Mul(y, fast_log(x))))


def fast_sin(x: Expr) -> Expr:
    """Within 5e-7 for |x| <= 10,000, and never outside -1 .. 1."""
    r, sign = _reduce_by_pi(x)
    return _clamp(_flip_sign(Mul(r, _horner(Mul(r, r), _SIN)), sign), -1, 1)


def fast_cos(x: Expr) -> Expr:
    """Within 5e-7 for |x| <= 10,000, and never outside -1 .. 1."""
    r, sign = _reduce_by_pi(x)
    return _clamp(_flip_sign(_horner(Mul(r, r), _COS), sign), -1, 1)


def erf(x: Expr) -> Expr:
    """Within 2 ulp."""
    size = _apply(Op.ABS, x)
    near = Add(Mul(x, _horner(Mul(x, x), _ERF_NEAR)), x)
    far = Sub(_f32(1), fast_exp(_horner(Sub(Min(_f32(4), size), _f32(1)), _ERF_FAR)))
    return Select(LT(size, _f32(1)), near, _flip_sign(far, _sign_bit(x)))


def _decompose(x: Expr) -> tuple[Expr, Expr]:
    """Floats e and m with x = 2^e * m and sqrt(1/2) <= m < sqrt(2), for a finite x > 0."""
    is_denormal = LT(x, _f32(_SMALLEST_NORMAL))
    exponent, mantissa = _decompose_normal(Select(is_denormal, Mul(x, _f32(2**23)), x))
    return Sub(exponent, Select(is_denormal, _f32(23), _f32(0))), mantissa


def _decompose_normal(x: Expr) -> tuple[Expr, Expr]:
    offset = Sub(Reinterpret(UINT32, x), _u32(_SQRT_HALF_BITS))
    exponent = _apply(Op.SHR, Reinterpret(INT32, offset), const(INT32, 23))
    mantissa = Add(_apply(Op.BITWISE_AND, offset, _u32(2**23 - 1)), _u32(_SQRT_HALF_BITS))
    return Cast(FLOAT32, exponent), Reinterpret(FLOAT32, mantissa)


def _with_limits_of_log(x: Expr, ordinary: Expr) -> Expr:
    """`ordinary` for a finite x > 0, and elsewhere what any logarithm gives."""
    zero, high, low, nan = (const(x.type, value) for value in (0, math.inf, -math.inf, math.nan))
    return Select(LT(zero, x), Select(LT(x, high), ordinary, x), Select(EQ(x, zero), low, nan))


def _reduce_by_pi(x: Expr) -> tuple[Expr, Expr]:
    """x - k*pi for the nearest k, and a sign bit that is set if k is odd."""
    # Adding 0 turns a k of -0 into +0, and so keeps the sign of an x of -0.
    k = Add(_apply(Op.ROUND, Mul(x, _f32(1 / math.pi))), _f32(0))
    return _minus_multiple(x, k, _PI), _apply(Op.SHL, _low_bits(k), _u32(31))


def _minus_multiple(x: Expr, k: Expr, pieces: Sequence[float]) -> Expr:
    for piece in pieces:
        x = Sub(x, Mul(k, _f32(piece)))
    return x


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = const(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = Add(Mul(x, total), const(x.type, coefficient))
    return total


def _low_bits(whole: Expr, plus: int = 0) -> Expr:
    """An unsigned integer whose low 22 bits are those of `whole` + `plus`, if that is small."""
    unsigned, fraction_bits = (UINT32, 23) if whole.type is FLOAT32 else (UINT64, 52)
    return Reinterpret(unsigned, Add(whole, const(whole.type, (3 << fraction_bits - 1) + plus)))


def _from_exponent(field: Expr) -> Expr:
    """The float that has no fraction, and the low bits of `field` as its biased exponent."""
    type_, fraction_bits = (FLOAT32, 23) if field.type is UINT32 else (FLOAT64, 52)
    return Reinterpret(type_, _apply(Op.SHL, field, const(field.type, fraction_bits)))


def _clamp(x: Expr, low: float, high: float) -> Expr:
    """The order of the operands lets NaN through."""
    return Min(const(x.type, high), Max(const(x.type, low), x))


def _sign_bit(x: Expr) -> Expr:
    return _apply(Op.BITWISE_AND, Reinterpret(UINT32, x), _u32(1 << 31))


def _flip_sign(x: Expr, sign_bit: Expr) -> Expr:
    return Reinterpret(FLOAT32, _apply(Op.BITWISE_XOR, Reinterpret(UINT32, x), sign_bit))


def _apply(op: Op, *args: Expr) -> Expr:
    return Intrinsic(args[0].type, op, args)


def _f32(value: float) -> Expr:
    return const(FLOAT32, value)


def _f64(value: float) -> Expr:
    return const(FLOAT64, value)


def _u32(value: int) -> Expr:
    return const(UINT32, value)
