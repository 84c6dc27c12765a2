"""Expressions as Halide's Python module shows them."""

from __future__ import annotations

from pyhalide import ir

_MOST_NODES = 500  # counted as a tree; beyond this, the IR's printer names the shared parts
_INFIX: dict[type, str] = {
    ir.Add: " + ", ir.Sub: " - ", ir.Mul: "*", ir.Div: "/", ir.Mod: " % ",
    ir.EQ: " == ", ir.NE: " != ", ir.LT: " < ", ir.LE: " <= ", ir.And: " && ", ir.Or: " || ",
}  # fmt: skip


def text_of(node: ir.Expr) -> str:
    size: int = ir.fold(node, lambda _, sizes: min(1 + sum(sizes), _MOST_NODES))
    return ir.fold(node, _text) if size < _MOST_NODES else ir.show(node)


def _text(node: ir.Expr, parts: list[str]) -> str:
    if type(node) in _INFIX:
        return f"({_INFIX[type(node)].join(parts)})"
    prefix = "" if node.type is ir.INT32 else f"({_type_name(node.type)})"
    operands = [
        part[1:-1] if type(child) in _INFIX else part
        for child, part in zip(node.children, parts, strict=True)
    ]
    match node:
        case ir.Var(name):
            return prefix + name
        case ir.Const(type_, value) if type_.is_float:
            return f"{value:f}" + {16: "h", 32: "f", 64: ""}[type_.bits]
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
        case ir.Intrinsic(_, op):
            name = prefix + op.value
        case _:
            name = type(node).__name__.lower()
    return f"{name}({', '.join(operands)})"


def _type_name(type_: ir.Type) -> str:
    return "uint1" if type_.is_bool else str(type_)
