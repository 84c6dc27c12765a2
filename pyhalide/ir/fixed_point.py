"""The expansions of the fixed-point and bit-field composites.

Nothing here overflows on the way to a result that fits, and only products are widened, since a
wider type halves what a vector holds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from pyhalide.ir.building import (
    apply,
    both,
    cast,
    differing,
    either,
    is_negative,
    magnitude,
    reinterpret,
    shift_either_way,
    shl,
    shr,
    unsigned,
)
from pyhalide.ir.expr import (
    EQ,
    LE,
    LT,
    Add,
    Binary,
    Const,
    Expr,
    Max,
    Min,
    Mul,
    Select,
    Sub,
    const,
)
from pyhalide.ir.ops import Op
from pyhalide.ir.types import UINT32, UINT64, Type


def _in_result_type(kind: type[Binary], type_: Type, a: Expr, b: Expr) -> Expr:
    return kind(cast(type_, a), cast(type_, b))


def _widening_shift(forwards: Op, backwards: Op, type_: Type, a: Expr, amount: Expr) -> Expr:
    return shift_either_way(cast(type_, a), amount, forwards, backwards)


def _saturating_add(type_: Type, a: Expr, b: Expr) -> Expr:
    if not type_.is_signed:
        return Add(a, Min(b, apply(Op.BITWISE_NOT, a)))
    low, zero, high = (const(type_, value) for value in (type_.min, 0, type_.max))
    return Add(Max(Min(a, Sub(high, Max(b, zero))), Sub(low, Min(b, zero))), b)


def _saturating_sub(type_: Type, a: Expr, b: Expr) -> Expr:
    if not type_.is_signed:
        return Sub(Max(a, b), b)
    low, zero, high = (const(type_, value) for value in (type_.min, 0, type_.max))
    return Sub(Max(Min(a, Add(high, Min(b, zero))), Add(low, Max(b, zero))), b)


# a + b is (a ^ b) + 2*(a & b), and also 2*(a | b) - (a ^ b); a - b is (a ^ b) - 2*(~a & b).
def _halving_add(type_: Type, a: Expr, b: Expr) -> Expr:
    return Add(both(a, b), shr(differing(a, b), 1))


def _rounding_halving_add(type_: Type, a: Expr, b: Expr) -> Expr:
    return Sub(either(a, b), shr(differing(a, b), 1))


def _halving_sub(type_: Type, a: Expr, b: Expr) -> Expr:
    return Sub(shr(differing(a, b), 1), both(differing(a, b), b))


def _shift_right_rounding(x: Expr, amount: Expr) -> Expr:
    """Half of x >> (amount - 1), rounded up. The amount is unsigned."""
    if isinstance(amount, Const):
        if amount.value == 0:
            return x
        doubled = shr(x, min(amount.value - 1, x.type.bits))
        return Sub(doubled, shr(doubled, 1))
    doubled = shr(x, cast(x.type, Sub(amount, const(amount.type, 1))))
    return Select(EQ(amount, const(amount.type, 0)), x, Sub(doubled, shr(doubled, 1)))


def _shift_left(x: Expr, amount: Expr) -> Expr:
    return shl(x, cast(x.type, amount))


Shift = Callable[[Expr, Expr], Expr]


def _rounding_shift(forwards: Shift, backwards: Shift, type_: Type, x: Expr, amount: Expr) -> Expr:
    if not amount.type.is_signed:
        return forwards(x, amount)
    distance = magnitude(amount)
    return Select(is_negative(amount), backwards(x, distance), forwards(x, distance))


def _mul_shift_right(rounds: bool, type_: Type, a: Expr, b: Expr, amount: Expr) -> Expr:
    if type_.bits == 64:
        return _mul_shift_right_64(rounds, type_, a, b, amount)
    wide = type_.with_bits(2 * type_.bits)
    product = _in_result_type(Mul, wide, a, b)
    if rounds:
        result = _shift_right_rounding(product, amount)
    else:
        result = shift_either_way(product, amount, Op.SHR, Op.SHL)
    least = amount.value if isinstance(amount, Const) else 0
    if least < type_.bits:
        result = Min(result, const(wide, type_.max))
    if least < type_.bits - 1 and type_.is_signed:
        result = Max(result, const(wide, type_.min))
    return cast(type_, result)


def _mul_shift_right_64(rounds: bool, type_: Type, a: Expr, b: Expr, amount: Expr) -> Expr:
    """The product is two words: `high` has the type of the result, and `low` is unsigned."""
    high, low = _high_word_of_product(a, b), _in_result_type(Mul, UINT64, a, b)
    zero, one, word = (const(UINT64, value) for value in (0, 1, 64))

    def word_at(bit: Expr) -> Expr:
        # Two shifts, since one by 64 - bit would be too wide at bit 0.
        carried = shl(shl(cast(UINT64, high), 1), Sub(const(UINT64, 63), bit))
        beyond = shr(high, cast(type_, Sub(bit, word)))
        return Select(LT(bit, word), either(shr(low, bit), carried), cast(UINT64, beyond))

    result = cast(type_, word_at(amount))
    fits = EQ(shr(high, cast(type_, amount)), shr(result, 63) if type_.is_signed else zero)
    if rounds:
        half = Select(EQ(amount, zero), zero, both(word_at(Sub(amount, one)), 1))
        result = _saturating_add(type_, result, cast(type_, half))
    limit = differing(shr(high, 63), type_.max) if type_.is_signed else const(type_, type_.max)
    return Select(LE(word, amount), result, Select(fits, result, limit))


def _high_word_of_product(a: Expr, b: Expr) -> Expr:
    """Long multiplication, with digits of 32 bits."""

    def digits(x: Expr) -> tuple[Expr, Expr]:
        return shr(x, 32), cast(UINT64, cast(UINT32, x))

    x, y = cast(UINT64, a), cast(UINT64, b)
    (x1, x0), (y1, y0) = digits(x), digits(y)
    carry, middle = digits(Add(Mul(x1, y0), shr(Mul(x0, y0), 32)))
    high: Expr = Add(Add(Mul(x1, y1), carry), shr(Add(Mul(x0, y1), middle), 32))
    if a.type.is_signed:  # read as unsigned, a negative factor is 2^64 too large
        excess = Add(both(cast(UINT64, shr(a, 63)), y), both(cast(UINT64, shr(b, 63)), x))
        high = Sub(high, excess)
    return cast(a.type, high)


def _bits_of(x: Expr, width: int) -> Expr:
    return cast(UINT64.with_bits(width), reinterpret(unsigned(x.type), x))


def _extract_bits(type_: Type, x: Expr, lowest: Expr) -> Expr:
    bits = _bits_of(x, max(x.type.bits, type_.bits, 8))
    distance = magnitude(lowest) if lowest.type.is_signed else lowest
    overlaps = LT(distance, const(distance.type, bits.type.bits))
    moved = Select(overlaps, shift_either_way(bits, lowest, Op.SHR, Op.SHL), const(bits.type, 0))
    return reinterpret(type_, cast(unsigned(type_), moved))


def _concat_bits(type_: Type, *parts: Expr) -> Expr:
    if len(parts) == 1:
        return parts[0]
    placed: Sequence[Expr] = [
        shl(_bits_of(part, type_.bits), at * part.type.bits) for at, part in enumerate(parts)
    ]
    return reinterpret(type_, reduce(either, placed))


# Each takes the type of the result, and then the operands.
EXPANSIONS: dict[Op, Callable[..., Expr]] = {
    Op.WIDENING_ADD: partial(_in_result_type, Add),
    Op.WIDENING_SUB: partial(_in_result_type, Sub),
    Op.WIDENING_MUL: partial(_in_result_type, Mul),
    Op.WIDENING_SHIFT_LEFT: partial(_widening_shift, Op.SHL, Op.SHR),
    Op.WIDENING_SHIFT_RIGHT: partial(_widening_shift, Op.SHR, Op.SHL),
    Op.WIDEN_RIGHT_ADD: partial(_in_result_type, Add),
    Op.WIDEN_RIGHT_SUB: partial(_in_result_type, Sub),
    Op.WIDEN_RIGHT_MUL: partial(_in_result_type, Mul),
    Op.SATURATING_ADD: _saturating_add,
    Op.SATURATING_SUB: _saturating_sub,
    Op.HALVING_ADD: _halving_add,
    Op.HALVING_SUB: _halving_sub,
    Op.ROUNDING_HALVING_ADD: _rounding_halving_add,
    Op.ROUNDING_SHIFT_LEFT: partial(_rounding_shift, _shift_left, _shift_right_rounding),
    Op.ROUNDING_SHIFT_RIGHT: partial(_rounding_shift, _shift_right_rounding, _shift_left),
    Op.MUL_SHIFT_RIGHT: partial(_mul_shift_right, False),
    Op.ROUNDING_MUL_SHIFT_RIGHT: partial(_mul_shift_right, True),
    Op.EXTRACT_BITS: _extract_bits,
    Op.CONCAT_BITS: _concat_bits,
}
