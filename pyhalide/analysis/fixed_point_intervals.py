"""Bounds on the fixed-point composites, whose expansions' bit tricks would hide them."""

from __future__ import annotations

from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval, hull, product
from pyhalide.analysis.ranges import value_range
from pyhalide.ir import Op, Type

_LARGEST = 1 << 62  # of any value on the way, since ends are computed as indices
_LONGEST_SHIFT = 61


def narrowed_interval(op: Op, type_: Type, a: Interval, *rest: Interval) -> Interval | None:
    """Where the result of one of `NARROWING_OPS` lies before it wraps. None if anywhere."""
    whole, b = Interval.between(type_.min, type_.max), rest[0]
    multiplies = op in (Op.MUL_SHIFT_RIGHT, Op.ROUNDING_MUL_SHIFT_RIGHT)
    if (_reach(a) * _reach(b) if multiplies else _reach(a) + _reach(b)) > _LARGEST:
        return None
    if type_.bits == 64:
        whole = whole.clamped(Interval.between(-_LARGEST, _LARGEST))
    match op:
        case Op.SATURATING_ADD:
            return _sum(a, b).clamped(whole)
        case Op.SATURATING_SUB:
            return _sum(a, b.mirrored()).clamped(whole)
        case Op.HALVING_ADD | Op.ROUNDING_HALVING_ADD:
            return _shifted(_sum(a, b), 1, rounds=op is Op.ROUNDING_HALVING_ADD)
        case Op.HALVING_SUB:
            return _shifted(_sum(a, b.mirrored()), 1, rounds=False)
        case Op.ROUNDING_SHIFT_LEFT:
            return _shifted_by_any(a, b.mirrored(), type_.bits, rounds=True)
        case Op.ROUNDING_SHIFT_RIGHT:
            return _shifted_by_any(a, b, type_.bits, rounds=True)
    rounds = op is Op.ROUNDING_MUL_SHIFT_RIGHT
    exact = _shifted_by_any(product(a, b), rest[1], 2 * type_.bits, rounds)
    return exact and exact.clamped(whole)


def _extremes(interval: Interval) -> tuple[int, int]:
    return value_range(interval.low)[0], value_range(interval.high)[1]


def _reach(interval: Interval) -> int:
    return max(abs(extreme) for end in interval for extreme in value_range(end))


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(*map(index.add, a, b))


def _shifted_by_any(a: Interval, amounts: Interval, bits: int, rounds: bool) -> Interval | None:
    """A shift is monotonic in its amount, so the extremes decide. Those past `bits` are poison."""
    least, most = (max(-bits, min(amount, bits)) for amount in _extremes(amounts))
    if _reach(a) << max(-least, 0) > _LARGEST:
        return None
    shifts = [_shifted(a, min(amount, _LONGEST_SHIFT), rounds) for amount in (least, most)]
    if most > _LONGEST_SHIFT:  # what is left moves on towards 0
        shifts.append(Interval.between(-1, 0))
    return hull(shifts)


def _shifted(a: Interval, amount: int, rounds: bool) -> Interval:
    if amount <= 0:
        return Interval(*(index.multiply(end, 1 << -amount) for end in a))
    half = rounds << amount - 1
    return Interval(*(index.divide(index.add(end, half), 1 << amount) for end in a))
