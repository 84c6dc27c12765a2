"""Emulates float16 and bfloat16 in float32. Expects no composites; leaves halves only *moved*.

A half that is computed is held as the float32 of the same value, rounded after each operation. A
float32 has more than twice a half's digits, so its own rounding cannot change the result. A half
takes its 16-bit form again only where it is stored, bound or reinterpreted.
"""

from __future__ import annotations

import math
from typing import Any

from pyhalide import ir
from pyhalide.ir import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT64, UINT16, UINT32, Expr, Op, Type
from pyhalide.ir.building import both, cast, either, magnitude, reinterpret, shl, shr

_HALVES = (FLOAT16, BFLOAT16)
_MOVES = (
    *(ir.Store, ir.LetStmt, ir.Evaluate, ir.Prefetch),
    *(ir.Select, ir.Broadcast, ir.Shuffle, ir.Reinterpret),
)
_SIGN, _EXPONENT = 0x8000_0000, 0x7F80_0000  # of a float32
_REBIAS = 2.0**112  # between the exponents of float16 and float32
_EXTRA_DIGITS = 13  # that float32 has over float16


def emulate_halves(program: ir.Stmt) -> ir.Stmt:
    if not program.has & ir.Has.HALF:
        return program
    emulated: ir.Stmt = ir.transform(program, _Emulator().combine)
    return emulated


def _is_half(node: object) -> bool:
    return isinstance(node, Expr) and node.type.element in _HALVES


class _Emulator:
    def __init__(self) -> None:
        self._computed: dict[Expr, Expr] = {}  # the float32 that each packed half was made from

    def combine(self, node: Any, children: list[Any]) -> Any:
        if not (_is_half(node) or any(map(_is_half, children))):
            return ir.rebuild(node, children)
        match node:
            case ir.Select() | ir.Broadcast() if any(one in self._computed for one in children):
                return self._packed(node.type, ir.rebuild(node, self._operands(children)))
            case ir.Cast() if _is_half(node):
                (value,) = self._operands(children)
                return self._packed(node.type, _rounded(node.type, _narrowed(value)))
            case ir.Cast():
                return cast(node.type, *self._operands(children))
            case ir.Extremum():
                return self._packed(node.type, ir.rebuild(node, self._operands(children)))
            case ir.Binary():
                result = ir.rebuild(node, self._operands(children))
                return self._packed(node.type, _rounded(node.type, result))
            case ir.Intrinsic(op=op) if op is not Op.UNDEF:
                return self._packed(node.type, _function(node, self._operands(children)))
            case ir.Reinterpret(type_) if _is_half(node):
                return ir.Reinterpret(type_, reinterpret(UINT16, *children))
        return ir.rebuild(node, children if isinstance(node, _MOVES) else self._operands(children))

    def _operands(self, children: list[Any]) -> list[Any]:
        return [
            self._computed.get(child) or _unpacked(child) if _is_half(child) else child
            for child in children
        ]

    def _packed(self, type_: Type, value: Expr) -> Expr:
        if type_.element is BFLOAT16:
            bits = shr(reinterpret(UINT32, value), 16)
        else:
            scaled = reinterpret(UINT32, _times(value, 1 / _REBIAS))
            bits = either(both(shr(scaled, 16), 0x8000), both(shr(scaled, _EXTRA_DIGITS), 0x7FFF))
        half = ir.Reinterpret(type_, cast(UINT16, bits))
        self._computed[half] = value
        return half


def _unpacked(half: Expr) -> Expr:
    if isinstance(half, ir.Const):
        return ir.const(FLOAT32, half.value)
    bits = cast(UINT32, reinterpret(UINT16, half))
    if half.type.element is BFLOAT16:
        return reinterpret(FLOAT32, shl(bits, 16))
    size = both(bits, 0x7FFF)
    placed = shl(size, _EXTRA_DIGITS)
    finite = reinterpret(UINT32, _times(reinterpret(FLOAT32, placed), _REBIAS))
    is_finite = ir.LT(size, ir.const(size.type, 0x7C00))
    unsigned = ir.Select(is_finite, finite, either(placed, _EXPONENT))
    return reinterpret(FLOAT32, either(unsigned, both(shl(bits, 16), _SIGN)))


def _function(node: ir.Intrinsic, operands: list[Expr]) -> Expr:
    """The C library's functions are rounded from its doubles. Only a root is inexact otherwise."""
    if node.op in ir.LIBM_OPS:
        operands = [cast(FLOAT64, operand) for operand in operands]
    result = ir.Intrinsic(operands[0].type, node.op, tuple(operands))
    is_inexact = node.op in ir.LIBM_OPS or node.op is Op.SQRT
    return _rounded(node.type, _narrowed(result)) if is_inexact else result


def _rounded(type_: Type, value: Expr) -> Expr:
    """The float32 that equals the half nearest to a float32, ties to even."""
    bits = reinterpret(UINT32, value)
    if type_.element is BFLOAT16:
        almost_half = ir.Add(both(shr(bits, 16), 1), ir.const(bits.type, 0x7FFF))
        kept = reinterpret(FLOAT32, both(ir.Add(bits, almost_half), 0xFFFF_0000))
        return ir.Select(ir.EQ(value, value), kept, ir.const(value.type, math.nan))
    # Adding a power of two whose last place is the half's makes the machine do the rounding.
    power = reinterpret(FLOAT32, both(bits, _EXPONENT))
    power = ir.Max(ir.Min(power, ir.const(power.type, 2.0**16)), ir.const(power.type, 2.0**-14))
    bias = _times(power, 2.0**_EXTRA_DIGITS)
    nearest = ir.Sub(ir.Add(magnitude(value), bias), bias)
    size = _times(_times(nearest, _REBIAS), 1 / _REBIAS)  # overflows where a float16 would
    return reinterpret(FLOAT32, either(reinterpret(UINT32, size), both(bits, _SIGN)))


def _narrowed(value: Expr) -> Expr:
    """Any value as a float32 that rounds to the same half.

    Where digits are lost the last one kept is made odd, so that it is never taken for a tie.
    """
    if value.type.is_integer and value.type.bits >= 32:
        value = _integer_as_float(cast(INT64, value) if value.type.is_index else value)
    if value.type.element is not FLOAT64:
        return cast(FLOAT32, value)
    nearest = cast(FLOAT32, value)
    bits, back = reinterpret(UINT32, nearest), cast(FLOAT64, nearest)
    truncated = ir.Sub(bits, cast(UINT32, ir.LT(magnitude(value), magnitude(back))))
    return reinterpret(FLOAT32, either(truncated, cast(UINT32, ir.NE(back, value))))


def _integer_as_float(value: Expr) -> Expr:
    """In the float type of the same width, and likewise odd where it is inexact."""
    result, digits = (FLOAT32, 24) if value.type.bits == 32 else (FLOAT64, 53)
    lost = (1 << value.type.bits - digits) - 1
    odd = both(either(value, ir.Add(both(value, lost), ir.const(value.type, lost))), ~lost)
    size = magnitude(value) if value.type.is_signed else value
    return cast(result, ir.Select(ir.LT(size, ir.const(size.type, 1 << digits)), value, odd))


def _times(value: Expr, factor: float) -> Expr:
    return ir.Mul(value, ir.const(value.type, factor))
