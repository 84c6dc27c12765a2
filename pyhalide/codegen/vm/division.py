"""Division by constants, without dividing."""

from __future__ import annotations

import math

from pyhalide.ir import Const, Div, Expr, Intrinsic, Mod, Mul, Op, Type, const


def without_division(node: Div | Mod) -> Expr | None:
    """A shift, a mask or a product with the same bits, if the divisor is a power of two."""
    type_, divisor = node.type, node.b
    if not isinstance(divisor, Const):
        return None
    if type_.is_float:
        fraction, exponent = math.frexp(divisor.value)
        if isinstance(node, Div) and abs(fraction) == 0.5 and abs(exponent) < 100:
            return Mul(node.a, const(type_, 1 / divisor.value))
        return None
    if divisor.value <= 0 or divisor.value.bit_count() != 1:
        return None
    if isinstance(node, Mod):
        return Intrinsic(type_, Op.BITWISE_AND, (node.a, const(type_, divisor.value - 1)))
    return Intrinsic(type_, Op.SHR, (node.a, const(type_, divisor.value.bit_length() - 1)))


def reciprocal(type_: Type, divisor: Expr) -> tuple[int, ...] | None:
    """The scalar operands of the `div_by` kernel, if that can divide by `divisor`.

    The method is Granlund and Montgomery's. A negative dividend is complemented before and after,
    which rounds down.
    """
    if not (isinstance(divisor, Const) and type_.is_integer and type_.bits <= 32):
        return None
    d, bits = divisor.value, type_.bits
    if d < 3:
        return None
    if bits == 8:
        return ((1 << 16) // d + 1,)
    log = (d - 1).bit_length()
    multiplier = (((1 << log) - d) << bits) // d + 1
    return multiplier, (1 << 17 - log if bits == 16 else log - 1)
