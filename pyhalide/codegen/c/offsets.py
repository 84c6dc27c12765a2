"""Vectors of indices, as a scalar base plus small offsets.

Lanes of 64 bits take twice the registers, and most targets cannot multiply or compare them well.
Indices in one vector are usually close together, whatever their size, so the base takes up what
they share and the offsets fit int32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyhalide.analysis import index
from pyhalide.analysis.index import ZERO, as_int, value_range
from pyhalide.ir import (
    INDEX,
    INT32,
    Add,
    Broadcast,
    Cast,
    Comparison,
    Const,
    Div,
    Expr,
    Extremum,
    Min,
    Mod,
    Mul,
    Ramp,
    Select,
    Type,
    const,
)


class Offsets(NamedTuple):
    """Lane i is base + lanes[i], and low <= lanes[i] <= high. `lanes` is int32 if that fits.

    The other fields record what more is known:

    - `step`: lanes[i] is i * step.
    - `repeat`, as (phase, count): lanes[i] is (phase + i) / count.
    - `direction`: see `Scattered`.
    """

    base: Expr
    lanes: Expr
    low: int
    high: int
    step: Expr | None = None
    repeat: tuple[Expr, int] | None = None
    direction: int = 0
    has_clamp: bool = False

    @property
    def length(self) -> int:
        return self.lanes.type.lanes

    @property
    def is_uniform(self) -> bool:
        return self.step is ZERO

    def cast(self, element: Type) -> Expr:
        """The indices themselves, in any type."""
        if self.base is ZERO:
            return convert(self.lanes, element)
        if element.is_float or element.is_bool:
            return convert(self.rebased(ZERO).lanes, element)
        base = _splat(self.base, element, self.length)
        return base if self.is_uniform else Add(base, convert(self.lanes, element))

    def rebased(self, base: Expr) -> Offsets:
        """The same indices, as offsets from another base."""
        gap = index.subtract(self.base, base)
        if gap is ZERO:
            return self
        least, most = value_range(gap)
        low, high = self.low + least, self.high + most
        element = _holding(low, high)
        lanes = _splat(gap, element, self.length)
        if not self.is_uniform:
            lanes = Add(convert(self.lanes, element), lanes)
        return Offsets(base, lanes, low, high)


def _holding(*values: int) -> Type:
    return INT32 if min(values) >= INT32.min and max(values) <= INT32.max else INDEX


def convert(value: Expr, element: Type) -> Expr:
    """A Cast of a scalar or a vector, or something simpler that has its value."""
    type_ = element.with_lanes(value.type.lanes)
    if isinstance(value, Cast) and value.type.is_index and value.value.type.is_signed:
        value = value.value
    if isinstance(value, Const) and element.is_integer:
        return const(type_, value.value)
    if isinstance(value, Ramp) and element.is_integer and 1 < element.bits <= value.type.bits:
        return Ramp(convert(value.base, element), convert(value.stride, element), value.lanes)
    return value if value.type is type_ else Cast(type_, value)


def _splat(scalar: Expr, element: Type, count: int) -> Expr:
    return Broadcast(convert(scalar, element), count)


def _fitted(base: Expr, lanes: Expr, low: int, high: int) -> Offsets:
    return Offsets(base, convert(lanes, _holding(low, high)), low, high)


def opaque(vector: Expr) -> Offsets:
    """Indices that are integers of which only a range is known."""
    return _fitted(ZERO, vector, *value_range(vector))


def ramp(base: Expr, step: Expr, count: int) -> Offsets:
    least, most = value_range(step)
    low, high = min(least, 0) * (count - 1), max(most, 0) * (count - 1)
    lanes = convert(Ramp(ZERO, step, count), _holding(low, high))
    return Offsets(
        base, lanes, low, high, step, direction=least if abs(least) == 1 == most * least else 0
    )


def add(a: Offsets, b: Offsets) -> Offsets:
    base = index.add(a.base, b.base)
    if a.is_uniform or b.is_uniform:
        return (b if a.is_uniform else a)._replace(base=base)
    if a.step is not None and b.step is not None:
        return ramp(base, index.add(a.step, b.step), a.length)
    low, high = a.low + b.low, a.high + b.high
    element = _holding(low, high)
    return Offsets(base, Add(convert(a.lanes, element), convert(b.lanes, element)), low, high)


def scale(a: Offsets, factor: Expr) -> Offsets:
    base = index.multiply(a.base, factor)
    if a.step is not None:
        return ramp(base, index.multiply(a.step, factor), a.length)
    if as_int(factor) == 1:
        return a
    corners = [end * by for end in (a.low, a.high) for by in value_range(factor)]
    element = _holding(*corners)
    lanes = Mul(convert(a.lanes, element), _splat(factor, element, a.length))
    direction = -a.direction if as_int(factor) == -1 else 0
    return Offsets(base, lanes, min(corners), max(corners), None, None, direction, a.has_clamp)


def multiply(a: Offsets, b: Offsets) -> Offsets:
    if a.is_uniform or b.is_uniform:
        return scale(b, a.base) if a.is_uniform else scale(a, b.base)
    a, b = a.rebased(ZERO), b.rebased(ZERO)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return _combined(Mul, a, b, min(corners), max(corners))


def divide(kind: type[Div | Mod], a: Offsets, b: Offsets) -> Offsets:
    divisor = as_int(b.base) if b.is_uniform else None
    if divisor is None or divisor <= 0:
        a, b = a.rebased(ZERO), b.rebased(ZERO)
        if kind is Mod:
            return _combined(Mod, a, b, 0, max(-b.low, b.high))
        reach = max(-a.low, a.high)
        return _combined(Div, a, b, -reach, reach)
    whole, phase = index.divide(a.base, divisor), index.modulo(a.base, divisor)
    step = None if a.step is None else as_int(a.step)
    if step is not None and step % divisor == 0:
        if kind is Mod:
            return ramp(phase, ZERO, a.length)
        return ramp(whole, index.constant(step // divisor), a.length)
    rest, by = a._replace(base=phase).rebased(ZERO), b.rebased(ZERO)
    if kind is Mod:
        return _combined(Mod, rest, by, 0, divisor - 1)
    return _combined(Div, rest, by, rest.low // divisor, rest.high // divisor)._replace(
        base=whole,
        repeat=(phase, divisor) if step == 1 else None,
        direction=a.direction,
        has_clamp=a.has_clamp,
    )


def extremum(kind: type[Extremum], a: Offsets, b: Offsets) -> Offsets:
    if a.is_uniform:
        a, b = b, a
    pick = min if kind is Min else max
    if not b.is_uniform or a.lanes.type.is_index:
        b = b.rebased(a.base)
        return _combined(kind, a, b, pick(a.low, b.low), pick(a.high, b.high))
    # If the limit is beyond all lanes, the base moves to meet it. So the offsets stay in range.
    choose, near, far = (
        (index.minimum, a.low, a.high) if kind is Min else (index.maximum, a.high, a.low)
    )
    base = choose(a.base, index.subtract(b.base, near))
    limit = choose(index.subtract(b.base, base), far)
    least, most = value_range(limit)
    low, high = max(pick(a.low, least), a.low), min(pick(a.high, most), a.high)
    lanes = kind(a.lanes, _splat(limit, INT32, a.length))
    return Offsets(base, lanes, low, high, direction=a.direction, has_clamp=True)


def select(condition: Expr, a: Offsets, b: Offsets) -> Offsets:
    if condition.type.lanes == 1:
        base = index.select(condition, a.base, b.base)
        if a.step is not None and b.step is not None:
            return ramp(base, index.select(condition, a.step, b.step), a.length)
        a = a._replace(base=base)
    else:
        b = b.rebased(a.base)
    low, high = min(a.low, b.low), max(a.high, b.high)
    return _combined(lambda x, y: Select(condition, x, y), a, b, low, high)


def compare(kind: type[Comparison], a: Offsets, b: Offsets) -> Expr:
    # A gap that is wider than any difference of the offsets gives the same answer as one just so.
    gap = index.subtract(b.base, a.base)
    if not (a.lanes.type.is_index or b.lanes.type.is_index):
        gap = index.clamp(gap, a.low - b.high - 1, a.high - b.low + 1)
    b = b._replace(base=gap).rebased(ZERO)
    element = _holding(a.low, a.high, b.low, b.high)
    return kind(convert(a.lanes, element), convert(b.lanes, element))


def _combined(
    operation: Callable[[Expr, Expr], Expr], a: Offsets, b: Offsets, low: int, high: int
) -> Offsets:
    """An operation on the offsets alone, in a type that holds them all. The base is that of `a`."""
    element = _holding(a.low, a.high, b.low, b.high, low, high)
    return _fitted(
        a.base, operation(convert(a.lanes, element), convert(b.lanes, element)), low, high
    )
