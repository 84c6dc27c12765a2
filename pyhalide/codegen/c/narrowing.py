"""Computes vectors of integers in the narrowest lanes that hold their values.

A sum of bytes that is written in int32 fits 16 bits, and so takes half the registers. A value is
only ever widened later than it was written, so no conversion is added.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyhalide import ir
from pyhalide.codegen.c.conversions import in_type, is_flexible
from pyhalide.codegen.c.idioms import Idioms
from pyhalide.codegen.c.nodes import Pairs, Scattered
from pyhalide.codegen.c.ranges import as_shift, constant_of, holds, lane_range, never_wraps
from pyhalide.codegen.c.target import Target
from pyhalide.ir import Expr, Has, Op

_UNSIGNED_FIRST = (ir.UINT8, ir.INT8, ir.UINT16, ir.INT16, ir.UINT32, ir.INT32)
_SIGNED_FIRST = (ir.INT8, ir.UINT8, ir.INT16, ir.UINT16, ir.INT32, ir.UINT32)
_BITWISE = (Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR)


class Narrower:
    """Finds each node's *narrow form*: an expression with the same values, in any integer type."""

    def __init__(self, target: Target) -> None:
        self._forms: dict[Expr, Expr] = {}
        self._idioms = Idioms(target, self._form) if target.is_x86 else None

    def rewritten(self, root: Expr) -> Expr:
        form = ir.transform(root, self._combine, _may_hold_vectors, self._forms)
        return in_type(form, root.type)

    def _form(self, node: Expr) -> Expr:
        return self._forms.get(node, node)

    def _combine(self, node: Any, forms: list[Expr]) -> Expr:
        if isinstance(node, Scattered | Pairs):
            return node.with_children(forms)
        if node.type.lanes > 1 and forms and all(x.type.is_integer for x in node.children):
            idiom = self._idioms and _is_number(node) and self._idioms.find(node)
            if found := idiom or self._narrowed(node, forms):
                return found
        whole: Expr = ir.rebuild(node, list(map(in_type, forms, (x.type for x in node.children))))
        return whole

    def _narrowed(self, node: Expr, forms: list[Expr]) -> Expr | None:
        match node:
            case ir.Cast() if _is_number(node.value) and node.type.is_float:
                is_small = holds(ir.INT32, lane_range(node.value)) and forms[0].type.bits <= 32
                return ir.Cast(node.type, in_type(forms[0], ir.INT32) if is_small else forms[0])
            case ir.Cast() if _is_number(node.value) and _is_number(node):
                is_wider = node.type.bits >= forms[0].type.bits and never_wraps(node)
                return forms[0] if is_wider else in_type(forms[0], node.type)
            case ir.Comparison() if _is_number(node.a):
                operands = self._together(node.children, node.children, _SIGNED_FIRST)
                return type(node)(*operands) if operands else None
        if not _is_number(node) or not never_wraps(node):
            return None
        match node:
            case ir.Select(condition, a, b):
                operands = self._together((a, b), (node,))
                return ir.Select(self._form(condition), *operands) if operands else None
            case ir.Add() | ir.Sub() | ir.Mul() | ir.Extremum() | ir.Div() | ir.Mod():
                # No target multiplies or divides bytes.
                least = 8 if isinstance(node, ir.Add | ir.Sub | ir.Extremum) else 16
                operands = self._together(node.children, (node, *node.children), least=least)
                return type(node)(*operands) if operands else None
            case ir.Intrinsic(op=op, args=args) if op in _BITWISE or _is_short_shift(node):
                least = 8 if op in _BITWISE else 16
                operands = self._together(args, (node, *args), least=least)
                if operands and (op in _BITWISE or lane_range(args[1])[1] < operands[0].type.bits):
                    return ir.Intrinsic(operands[0].type, op, tuple(operands))
            case ir.Intrinsic(op=Op.ABS) if forms[0].type.bits < node.type.bits:
                result = forms[0].type.with_code(ir.TypeCode.UINT)
                return ir.Intrinsic(result, Op.ABS, (forms[0],))
        return None

    def _together(
        self,
        operands: Sequence[Expr],
        held: Sequence[Expr],
        types: Sequence[ir.Type] = _UNSIGNED_FIRST,
        least: int = 8,
    ) -> list[Expr] | None:
        """The operands in the first type that is narrower than theirs, and holds all of `held`."""
        written, forms = operands[0].type, list(map(self._form, operands))
        sizes = [form.type.bits for form in forms if not is_flexible(form)]
        for type_ in types if sizes else ():
            is_suited = max(least, *sizes) <= type_.bits < written.bits
            if is_suited and holds(type_, *map(lane_range, held)):
                return [in_type(form, type_) for form in forms]
        return None


def _may_hold_vectors(node: Expr) -> bool:
    return node.type.lanes > 1 or isinstance(node, ir.Shuffle) or bool(node.has & Has.LOAD)


def _is_number(node: Expr) -> bool:
    return node.type.is_integer and not node.type.is_bool


def _is_short_shift(node: ir.Intrinsic) -> bool:
    is_left = node.op is Op.SHL and constant_of(node.args[1]) is not None
    return is_left or as_shift(node) is not None
