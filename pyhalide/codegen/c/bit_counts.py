"""Counts of bits in a vector, as shifts, masks and sums. Few targets have instructions for them."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.ir import Expr, Op
from pyhalide.ir.building import apply, both, cast, either, shr, unsigned


def counted(op: Op, value: Expr) -> Expr:
    x = cast(unsigned(value.type), value)
    bits = x.type.bits
    if op is Op.COUNT_TRAILING_ZEROS:
        x = both(apply(Op.BITWISE_NOT, x), ir.Sub(x, ir.const(x.type, 1)))
    elif op is Op.COUNT_LEADING_ZEROS:
        for step in range(bits.bit_length() - 1):
            x = either(x, shr(x, 1 << step))
        x = apply(Op.BITWISE_NOT, x)
    # Each pair of bits gets its own count, then each four, then each byte.
    pairs, fours, eights = (x.type.max // period for period in (3, 5, 17))
    x = ir.Sub(x, both(shr(x, 1), pairs))
    x = ir.Add(both(x, fours), both(shr(x, 2), fours))
    x = both(ir.Add(x, shr(x, 4)), eights)
    for step in range(3, bits.bit_length() - 1):
        x = ir.Add(x, shr(x, 1 << step))
    return cast(value.type, both(x, 0x7F))
