"""C for scalar operations. Each result is assigned to a variable of its type, which wraps it."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide.analysis.ranges import value_range
from pyhalide.codegen.c import helpers
from pyhalide.codegen.c.source import Unit, commas, literal, unsigned
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import (
    EQ,
    INT32,
    INT64,
    LE,
    LIBM_OPS,
    LT,
    NE,
    UINT16,
    UINT32,
    UINT64,
    Add,
    And,
    Cast,
    Const,
    Div,
    Expr,
    Intrinsic,
    Max,
    Min,
    Mod,
    Mul,
    Not,
    Op,
    Or,
    Reinterpret,
    Select,
    Sub,
    Sum,
    Type,
)

OPERATORS: dict[object, str] = {
    **{Add: "+", Sub: "-", Mul: "*", And: "&", Or: "|"},
    **{EQ: "==", NE: "!=", LT: "<", LE: "<="},
    **{Op.BITWISE_AND: "&", Op.BITWISE_OR: "|", Op.BITWISE_XOR: "^"},
}
BIT_COUNTS = (Op.POPCOUNT, Op.COUNT_LEADING_ZEROS, Op.COUNT_TRAILING_ZEROS)


def truncated_through(type_: Type) -> Type:
    """The type that a float passes through on its way to an integer type."""
    if type_.bits == 64:
        return INT64 if type_.is_signed else UINT64
    return INT64 if type_.element is UINT32 else INT32


def operation(unit: Unit, node: Expr, operands: Sequence[str]) -> str:
    """The text of `node`, given the variables or literals that hold its children."""
    if operator := OPERATORS.get(type(node)):
        return f"{_wrapping(node)}{operands[0]} {operator} {operands[1]}"
    match node:
        case Sum():
            return _sum(node, operands)
        case Cast():
            return _cast(unit, node.value.type, node.type, operands[0])
        case Reinterpret():
            old, new = scalar_name(node.value.type), scalar_name(node.type)
            return f"((union {{ {old} from; {new} to; }}){{{operands[0]}}}).to"
        case Min() | Max() if node.type.is_integer:
            return "{0} {2} {1} ? {0} : {1}".format(*operands, "<" if type(node) is Min else ">")
        case Min() | Max():
            function = helpers.extremum(unit, type(node).__name__.lower(), node.type, 1)
        case Div() if node.type.is_float:
            return f"{operands[0]} / {operands[1]}"
        case Div(a, Const(value=by)) | Mod(a, Const(value=by)) if node.type.is_integer and by:
            which, is_natural = type(node).__name__.lower(), value_range(a)[0] >= 0
            function = helpers.division_by(unit, which, node.type, 1, by, is_natural)
            return f"{function}({operands[0]})"
        case Div() | Mod() if node.type.is_integer:
            function = helpers.division(unit, type(node).__name__.lower(), node.type)
        case Not():
            return f"!{operands[0]}"
        case Select():
            return "{} ? {} : {}".format(*operands)
        case Intrinsic():
            return _intrinsic(unit, node, operands)
        case _:
            raise not_lowered(node)
    return f"{function}({commas(operands)})"


def _wrapping(node: Expr) -> str:
    """A cast for the first operand, if C would otherwise compute in a type that may overflow."""
    type_ = node.type
    if not isinstance(node, Add | Sub | Mul) or type_.is_float or type_.is_index:
        return ""
    if type_ is UINT16 and isinstance(node, Mul):
        return "(u32)"
    return "" if type_.wraps else f"({scalar_name(unsigned(type_))})"


def not_lowered(node: object) -> Exception:
    kind = node.op.name if isinstance(node, Intrinsic) else type(node).__name__
    return NotImplementedError(f"{kind} should have been lowered before C is emitted.")


def _sum(node: Sum, terms: Sequence[str]) -> str:
    parts = [
        term if coefficient == 1 else f"{term} * {literal(INT64, coefficient)}"
        for term, coefficient in zip(terms, node.coefficients, strict=True)
    ]
    if node.constant or not parts:
        parts.append(literal(INT64, node.constant))
    return " + ".join(parts)


def _cast(unit: Unit, old: Type, new: Type, value: str) -> str:
    if old.is_float and not new.is_float:
        value = f"{helpers.truncation(unit, old, truncated_through(new), 1)}({value})"
    return f"{value} & 1" if new.is_bool else f"({scalar_name(new)}){value}"


def _intrinsic(unit: Unit, node: Intrinsic, operands: Sequence[str]) -> str:
    op, type_ = node.op, node.type
    if operator := OPERATORS.get(op):
        return f"{operands[0]} {operator} {operands[1]}"
    if op in LIBM_OPS:  # these give a double, and the text may become part of a larger expression
        rounding = "" if type_.bits == 64 else f"({scalar_name(type_)})"
        return f"{rounding}{helpers.libm(unit, op, len(operands))}({commas(operands)})"
    if op in BIT_COUNTS:
        return f"{helpers.bit_count(unit, op, type_)}({operands[0]})"
    if op is Op.SQRT or op in helpers.ROUNDINGS:
        return f"{helpers.root_or_rounding(unit, op, type_, 1)}({operands[0]})"
    match op, *operands:
        case Op.BITWISE_NOT, a:
            return f"~{a}"
        case Op.SHL, a, amount:
            return f"({scalar_name(unsigned(type_))}){a} << ({amount} & {type_.bits - 1})"
        case Op.SHR, a, amount:
            return f"{a} >> ({amount} & {type_.bits - 1})"
        case Op.ABS, a if type_.is_float:
            return f"__builtin_fabs{'f' if type_.bits == 32 else ''}({a})"
        case Op.ABS, a:
            return f"{a} < 0 ? -({scalar_name(type_)}){a} : ({scalar_name(type_)}){a}"
    raise not_lowered(node)
