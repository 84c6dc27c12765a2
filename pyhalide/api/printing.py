"""Expressions as Halide's Python module shows them."""

from __future__ import annotations

import json

from pyhalide import ir
from pyhalide.host.printing import Print, RequirementFailure
from pyhalide.ir import Op

_MOST_NODES = 500  # counted as a tree; beyond this, the IR's printer names the shared parts
_INFIX: dict[type, str] = {
    ir.Add: " + ", ir.Sub: " - ", ir.Mul: "*", ir.Div: "/", ir.Mod: " % ",
    ir.EQ: " == ", ir.NE: " != ", ir.LT: " < ", ir.LE: " <= ", ir.And: " && ", ir.Or: " || ",
}  # fmt: skip
_MIRRORED = "written with > or >="
_NAMES = {Op.SHL: "shift_left", Op.SHR: "shift_right"}
# Halide calls these as functions of a library, whose names end in their operand's type.
_TYPED_NAMES = ir.LIBM_OPS | {
    *(Op.SQRT, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.EXP, Op.LOG, Op.POW),
    *(Op.IS_NAN, Op.IS_INF, Op.IS_FINITE, Op.FAST_INVERSE, Op.FAST_INVERSE_SQRT),
}


def note_direction(comparison: ir.Expr, is_mirrored: bool) -> ir.Expr:
    """a < b and b > a are one node, which prints as it was last written."""
    comparison.notes[_MIRRORED] = is_mirrored
    return comparison


def is_mirrored(node: ir.Node) -> bool:
    return isinstance(node, ir.Comparison) and node.notes.get(_MIRRORED, False)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def text_of(node: ir.Expr) -> str:
    size: int = ir.fold(node, lambda _, sizes: min(1 + sum(sizes), _MOST_NODES))
    return ir.fold(node, _text) if size < _MOST_NODES else ir.show(node)


def _text(node: ir.Expr, parts: list[str]) -> str:
    if is_mirrored(node):
        return f"({_INFIX[type(node)].replace('<', '>').join(reversed(parts))})"
    if type(node) in _INFIX:
        return f"({_INFIX[type(node)].join(parts)})"
    if isinstance(node, ir.Effect):
        return _effect(node, parts)
    prefix = "" if node.type is ir.INT32 else f"({_type_name(node.type)})"
    operands = [
        part[1:-1] if type(child) in _INFIX else part
        for child, part in zip(node.children, parts, strict=True)
    ]
    match node:
        case ir.Var(name):
            return prefix + name
        case ir.Const(type_, value) if type_.is_float:
            digits = f"{value:e}" if 0 < abs(value) < 1e-6 else f"{value:f}"
            return digits + {16: "h", 32: "f", 64: ""}[type_.bits]
        case ir.Const(type_) if type_.code is ir.TypeCode.HANDLE:
            return "(void *)__user_context"
        case ir.Const(_, value):
            return f"{prefix}{value}"
        case ir.Shape(array, field, dimension):
            return f"{array.name}.{field}.{dimension}"
        case ir.Not():
            return f"!{parts[0]}"
        case ir.Call(array):
            name, operands = prefix + array.name, operands[:-1]
        case ir.Cast(type_):
            name = _type_name(type_)
        case ir.Reinterpret(type_):
            name = f"reinterpret<{_type_name(type_)}>"
        case ir.Intrinsic(type_, Op.SHL | Op.SHR as op, (_, amount)):
            name, operands[1] = prefix + _NAMES[op], _unsigned_amount(amount, operands[1])
        case ir.Intrinsic(_, op, args):
            name = prefix + op.value + (f"_f{args[0].type.bits}" if op in _TYPED_NAMES else "")
        case _:
            name = type(node).__name__.lower()
    return f"{name}({', '.join(operands)})"


def _effect(node: ir.Effect, parts: list[str]) -> str:
    """As it was written. Halide shows the calls of its runtime instead."""
    assert isinstance(node.action, (Print, RequirementFailure))
    value, condition, *computed = parts
    rest = iter(computed)
    words = [quoted(word) if isinstance(word, str) else next(rest) for word in node.action.line]
    shown = ", ".join((value, *words[1:]))
    if isinstance(node.action, RequirementFailure):
        return f"require({condition.removeprefix('!')}, {shown})"
    return f"print({shown})" if node.condition is ir.TRUE else f"print_when({condition}, {shown})"


def _unsigned_amount(amount: ir.Expr, text: str) -> str:
    """The IR gives the amount of a shift the type of the result, where Halide's is unsigned."""
    name = f"uint{amount.type.bits}"
    if isinstance(amount, ir.Const):
        return f"({name}){amount.value}"
    if isinstance(amount, ir.Cast) and amount.type.is_signed:
        operand = text[text.index("(") + 1 : -1]
        return operand if amount.value.type.bits == amount.type.bits else f"{name}({operand})"
    return text


def _type_name(type_: ir.Type) -> str:
    return "uint1" if type_.is_bool else str(type_)
