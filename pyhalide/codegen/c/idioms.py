"""Finds the x86 instructions that saturate, average, or keep the high half of a product.

Each stands for several operations in wider lanes, and gcc finds none of them by itself.
"""

from __future__ import annotations

from collections.abc import Callable

from pyhalide import ir
from pyhalide.codegen.c.conversions import in_type, is_flexible
from pyhalide.codegen.c.helpers import packer
from pyhalide.codegen.c.nodes import Instruction, Saturate
from pyhalide.codegen.c.ranges import Shift, as_shift, constant_of, holds, lane_range, never_wraps
from pyhalide.codegen.c.target import Target
from pyhalide.ir import INT8, INT16, UINT8, UINT16, Expr, Op, Type
from pyhalide.ir.building import cast, either, shl
from pyhalide.ir.fixed_point import EXPANSIONS

_SMALL = (UINT8, INT8, UINT16, INT16)
_MNEMONICS = {
    Op.SATURATING_ADD: {UINT8: "vpaddusb", INT8: "vpaddsb", UINT16: "vpaddusw", INT16: "vpaddsw"},
    Op.SATURATING_SUB: {UINT8: "vpsubusb", INT8: "vpsubsb", UINT16: "vpsubusw", INT16: "vpsubsw"},
    Op.ROUNDING_HALVING_ADD: {UINT8: "vpavgb", UINT16: "vpavgw"},
}


class Idioms:
    """`form` gives the narrow form of any node beneath the one in question."""

    def __init__(self, target: Target, form: Callable[[Expr], Expr]) -> None:
        self._target, self._form = target, form

    def find(self, node: Expr) -> Expr | None:
        """A narrow form for a vector of integers."""
        if shift := as_shift(node):
            return self._shifted(shift, node)
        match node:
            case ir.Extremum():
                return self._saturated(node)
            case ir.Cast(value=value) if node.type.bits < self._form(value).type.bits:
                return self._packed(value, node.type.element)
            case ir.Add() | ir.Sub() if node.type.element in _SMALL:
                return self._intrinsic(node)
            case ir.Add() if node.type.bits == 32 and not _fits_16_bits(node):
                return self._two_products(node)
        return None

    def _as(self, type_: Type, *operands: Expr) -> tuple[Expr, ...] | None:
        """The operands in a type, if it holds them and they are no wider."""
        forms = list(map(self._form, operands))
        is_narrow = all(is_flexible(form) or form.type.bits <= type_.bits for form in forms)
        if is_narrow and holds(type_, *map(lane_range, operands)):
            return tuple(in_type(form, type_) for form in forms)
        return None

    def _apply(self, mnemonic: str | None, type_: Type, *operands: Expr) -> Expr | None:
        args = self._as(type_, *operands)
        return (
            Instruction(args[0].type, mnemonic, args)
            if args and mnemonic and self._target.has(mnemonic)
            else None
        )

    def _intrinsic(self, node: ir.Add | ir.Sub) -> Expr | None:
        """Undoes an expansion. The patterns only guess at the operands."""
        match node:
            case ir.Add(a, ir.Min(b, ir.Intrinsic())) | ir.Add(ir.Max(ir.Min(a, _), _), b):
                op = Op.SATURATING_ADD
            case ir.Sub(ir.Max(a, _), b) if not node.type.is_signed:
                op = Op.SATURATING_SUB
            case ir.Sub(ir.Max(ir.Min(a, _), _), b):
                op = Op.SATURATING_SUB
            case ir.Sub(ir.Intrinsic(op=Op.BITWISE_OR, args=(a, b)), _):
                op = Op.ROUNDING_HALVING_ADD
            case _:
                return None
        if EXPANSIONS[op](node.type, a, b) is not node:
            return None
        return self._apply(_MNEMONICS[op].get(node.type.element), node.type.element, a, b)

    def _two_products(self, node: ir.Add) -> Expr | None:
        """vpmaddwd multiplies neighbouring lanes of 16 bits, and adds each two."""
        match node:
            case ir.Add(ir.Mul() as first, ir.Mul() as second):
                rest = None
            case ir.Add(ir.Add(rest, ir.Mul() as first), ir.Mul() as second):
                pass
            case _:
                return None
        if not (factors := self._as(INT16, *first.children, *second.children)):
            return None
        a, b, c, d = factors
        if isinstance(a, ir.Broadcast) != isinstance(c, ir.Broadcast):
            c, d = d, c
        both = Instruction(node.type, "vpmaddwd", (_zipped(a, c, node), _zipped(b, d, node)))
        return ir.Add(in_type(self._form(rest), node.type), both) if rest else both

    def _shifted(self, shift: Shift, node: Expr) -> Expr | None:
        match shift:
            case Shift(ir.Add(a, b) as total, 1, True) if never_wraps(total):
                for type_, mnemonic in _MNEMONICS[Op.ROUNDING_HALVING_ADD].items():
                    if average := self._apply(mnemonic, type_, a, b):
                        return average
            case Shift(ir.Mul(a, b) as product, 15, True) if never_wraps(product):
                if holds(INT16, lane_range(node)):
                    return self._apply("vpmulhrsw", INT16, a, b)
            case Shift(ir.Mul(a, b) as product, bits, False) if never_wraps(product):
                high = self._apply("vpmulhuw", UINT16, a, b) or self._apply("vpmulhw", INT16, a, b)
                if high and 16 <= bits < 32:
                    return ir.Intrinsic(high.type, Op.SHR, (high, ir.const(high.type, bits - 16)))
        return None

    def _saturated(self, node: Expr) -> Expr | None:
        for type_ in _SMALL:
            inner = _saturated_to(type_, node)
            match inner and (as_shift(inner) or inner):
                case (ir.Add(a, b) | ir.Sub(a, b)) as total if never_wraps(total):
                    op = Op.SATURATING_ADD if isinstance(total, ir.Add) else Op.SATURATING_SUB
                    if found := self._apply(_MNEMONICS[op][type_], type_, a, b):
                        return found
                case Shift(ir.Mul(a, b) as product, 15, True) if never_wraps(product):
                    if type_ is INT16 and (found := self._apply("vpmulhrsw", INT16, a, b)):
                        # Only -1 times -1 overflows, and no other product gives -1.
                        lowest, highest = (ir.const(found.type, x) for x in (INT16.min, INT16.max))
                        return ir.Select(ir.EQ(found, lowest), highest, found)
        return None

    def _packed(self, value: Expr, type_: Type) -> Expr | None:
        """Packing clamps for nothing. Only a permutation of bytes is as quick without that."""
        if type_ not in _SMALL or not self._target.has(packer(type_)):
            return None
        if not holds(type_, lane_range(value)):
            return None
        inner = _saturated_to(type_, value)
        for source in filter(None, (inner, None if self._target.permutes_bytes else value)):
            form = self._form(source)
            signed = form.type.with_code(ir.TypeCode.INT)
            if type_.bits < form.type.bits <= 32 and holds(signed, lane_range(source)):
                form = in_type(form, signed)
                if form.type.bits > 2 * type_.bits:
                    form = Saturate(INT16.with_lanes(form.type.lanes), form)
                return Saturate(type_.with_lanes(form.type.lanes), form)
        return None


def _fits_16_bits(node: Expr) -> bool:
    return any(holds(type_, lane_range(node)) for type_ in (INT16, UINT16))


def _zipped(low: Expr, high: Expr, like: Expr) -> Expr:
    """Two vectors of 16 bits as the halves of one of 32."""
    type_, lanes = like.type, like.type.lanes
    if isinstance(low, ir.Broadcast) and isinstance(high, ir.Broadcast):
        halves = [cast(type_.element, in_type(x.value, UINT16)) for x in (low, high)]
        return ir.Broadcast(either(halves[0], shl(halves[1], 16)), lanes)
    picks = tuple(lane + side for lane in range(lanes) for side in (0, lanes))
    return ir.Reinterpret(type_, ir.Shuffle((low, high), picks))


def _saturated_to(type_: Type, node: Expr) -> Expr | None:
    """What `node` clamps to the whole range of a type, if it does."""
    inner = node
    while True:
        match inner:
            case ir.Extremum(value, limit) if constant_of(limit) is not None:
                inner = value
            case ir.Cast(value=value) if value.type.bits > 1 and never_wraps(inner):
                inner = value
            case _:
                break
    least, most = lane_range(inner)
    is_whole = lane_range(node) == (max(type_.min, least), min(type_.max, most))
    return inner if is_whole and not holds(type_, (least, most)) else None
