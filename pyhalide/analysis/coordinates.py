"""Where int32 arithmetic becomes index arithmetic.

Users write coordinates as int32, whose overflow is poison. As indices they are exact, which changes
no defined result, and keeps a program that does overflow inside the bounds inferred for it.
"""

from __future__ import annotations

from collections.abc import Callable

from pyhalide.analysis import index
from pyhalide.analysis.linear import linear
from pyhalide.analysis.ranges import value_range
from pyhalide.ir import (
    INDEX,
    INT32,
    Add,
    Cast,
    Const,
    Div,
    Expr,
    Has,
    Intrinsic,
    Max,
    Min,
    Mod,
    Mul,
    Op,
    Select,
    Sub,
    Var,
    noted,
    postorder,
)

FARTHEST = 1 << 40  # lowering makes sure that no coordinate is further from 0 than this
_AS_INDEX = "as index"
_LARGEST_PRODUCT = 1 << 62  # beyond this, factors are first brought into the range of int32
_LONGEST_SHIFT = 4
_LARGEST_SCALE = 1 << 8
_LARGEST_OFFSET = 1 << 24

INDEX_ARITHMETIC: dict[type, Callable[[Expr, Expr], Expr]] = {
    Add: index.add,
    Sub: index.subtract,
    Mul: index.multiply,
    Div: index.divide,
    Mod: index.modulo,
    Min: index.minimum,
    Max: index.maximum,
}


def coordinate_var(name: str) -> Var:
    return Var(name, INDEX, -FARTHEST, FARTHEST)


def is_coordinate(var: Var) -> bool:
    return var.high == FARTHEST


def as_index(value: Expr) -> Expr:
    """The index that equals a scalar integer."""
    for node in postorder(value, enter=_is_new, beneath=_lifted_operands):
        if (
            exact := _lifted(node, [_known_index(one) for one in _lifted_operands(node)])
        ) is not None:
            node.notes[_AS_INDEX] = exact
    return _known_index(value)


def _is_new(node: Expr) -> bool:
    return _AS_INDEX not in node.notes and is_lifted(node)


def _known_index(node: Expr) -> Expr:
    match node:
        case Const(value=number) if number <= INDEX.max:
            return index.constant(number)
        case Cast(value=inner) if node.type is INT32 and inner.type is INDEX:
            return inner
    return node if node.type is INDEX else node.notes.get(_AS_INDEX) or Cast(INDEX, node)


def _lifted(node: Expr, operands: list[Expr]) -> Expr | None:
    """The operation on indices, unless its coefficients are so large that it is better as data."""
    match node:
        case Select(condition):
            return index.select(condition, *operands)
        case Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED as op):
            return Intrinsic(INDEX, op, tuple(operands))
        case Intrinsic():
            return operands[0]
    exact = INDEX_ARITHMETIC[type(node)](*operands)
    if any(abs(k) > INT32.max for k in linear(exact).terms.values()):
        return None
    if isinstance(node, Mul) and max(map(abs, value_range(exact))) > _LARGEST_PRODUCT:
        return index.multiply(*(index.clamp(one, INT32.min, INT32.max) for one in operands))
    return exact


def is_lifted(node: Expr) -> bool:
    """Whether `as_index` would do this operation exactly, rather than convert its result."""
    return bool(_lifted_operands(node))


def _lifted_operands(node: Expr) -> tuple[Expr, ...]:
    if node.type is not INT32:
        return ()
    if isinstance(node, Intrinsic) and node.op is Op.UNSAFE_PROMISE_CLAMPED:
        return node.args
    # Arithmetic on data alone stays int32, whose vectors are half as wide.
    is_linear = type(node) in (Add, Sub) or (
        type(node) is Mul and Const in map(type, node.children)
    )
    if node.has & Has.READ and not is_linear and not _has_bare_coordinate(node):
        return ()
    if isinstance(node, Intrinsic):
        return _as_arithmetic(node)
    return node.children[-2:] if type(node) in INDEX_ARITHMETIC or type(node) is Select else ()


def _as_arithmetic(node: Intrinsic) -> tuple[Expr, ...]:
    """The arithmetic, if any, that a shift or mask of a coordinate stands for."""
    match node.op, node.args:
        case Op.SHR, (a, Const(value=bits)) if 0 <= bits < 31:
            return (Div(a, Const(INT32, 1 << bits)),)
        case Op.SHL, (a, Const(value=bits)) if 0 <= bits <= _LONGEST_SHIFT and _scalings(a) == 0:
            if all(var.type is INDEX for var in a.vars):  # a Param could make it drop bits
                return (Mul(a, Const(INT32, 1 << bits)),)
        case Op.BITWISE_AND, (a, Const(value=mask)) | (Const(value=mask), a) if abs(mask) < 1 << 30:
            if mask >= 0 and mask & mask + 1 == 0:
                return (Mod(a, Const(INT32, mask + 1)),)
            if mask & -mask == -mask:
                return (Mul(Div(a, Const(INT32, -mask)), Const(INT32, -mask)),)
    return ()


@noted
def _has_bare_coordinate(node: Expr) -> bool:
    """Whether a loop's coordinate reaches this int32 other than through a read."""
    if isinstance(node, Cast):
        return node.value.type is INDEX and any(map(is_coordinate, node.vars))
    if type(node) in INDEX_ARITHMETIC or type(node) is Select:
        return any(map(_has_bare_coordinate, node.children[-2:]))
    return isinstance(node, Intrinsic) and any(map(_has_bare_coordinate, node.args))


@noted
def _scalings(node: Expr) -> int:
    """How many times over an int32 scales coordinates and Params; 2 if it is anything else."""
    if node.type is not INT32 or node.has & Has.READ:
        return 2
    match node:
        case Const(value=number):
            return 0 if abs(number) <= _LARGEST_OFFSET else 2
        case Var():
            return 0
        case Intrinsic(op=Op.SHR | Op.BITWISE_AND, args=(a, Const())) if _as_arithmetic(node):
            return _scalings(a)
        case Cast(value=inner) if inner.type is INDEX:
            return 0
        case Mul(a, Const(value=scale)) | Mul(Const(value=scale), a) if (
            abs(scale) <= _LARGEST_SCALE
        ):
            return _scalings(a) + 1
        case Add(a, b) | Sub(a, b) | Div(a, b) | Mod(a, b) | Min(a, b) | Max(a, b):
            return max(_scalings(a), _scalings(b))
    return 2


def compares_coordinates(a: Expr, b: Expr) -> bool:
    """Whether a comparison is of positions, such as `x + 1 < width`, and not of data."""
    return (
        a.type is INT32
        and max(_scalings(a), _scalings(b)) < 2
        and any(var.type is INDEX for var in a.vars | b.vars)
    )
