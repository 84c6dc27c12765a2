"""Fixed-point arithmetic and bit fields. A Python int operand counts as an int32, as in Halide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.arithmetic import describe, intrinsic, matched, require_integers
from pyhalide.api.context import refuse
from pyhalide.api.expr import Expr, ExprLike, node_of, number_of, wrap
from pyhalide.api.types import VALUE_TYPES, Type, value_type
from pyhalide.ir import Op
from pyhalide.ir.building import unsigned

Binary = Callable[[ExprLike, ExprLike], Expr]

_OPPOSITE_SHIFTS = {
    Op.WIDENING_SHIFT_LEFT: Op.WIDENING_SHIFT_RIGHT,
    Op.WIDENING_SHIFT_RIGHT: Op.WIDENING_SHIFT_LEFT,
    Op.ROUNDING_SHIFT_LEFT: Op.ROUNDING_SHIFT_RIGHT,
    Op.ROUNDING_SHIFT_RIGHT: Op.ROUNDING_SHIFT_LEFT,
}
_ON_BOOLS: dict[Op, Callable[[ir.Expr, ir.Expr], ir.Expr]] = {
    Op.SATURATING_ADD: ir.Or,
    Op.SATURATING_SUB: lambda a, b: ir.And(a, ir.Not(b)),
    Op.HALVING_ADD: ir.And,
    Op.HALVING_SUB: lambda a, b: ir.And(ir.Not(a), b),
    Op.ROUNDING_HALVING_ADD: ir.Or,
}


def _named(op: Op, function: Binary, doc: str) -> Binary:
    function.__name__ = function.__qualname__ = op.value
    function.__doc__ = doc
    return function


def _function(op: Op, build: Callable[[Op, ir.Expr, ir.Expr], ir.Expr], doc: str) -> Binary:
    def apply(a: ExprLike, b: ExprLike) -> Expr:
        return wrap(build(op, node_of(a), node_of(b)), a, b)

    return _named(op, apply, doc)


def _widened(op: Op, node: ir.Expr) -> ir.Type:
    type_ = node.type
    if type_.bits == 64:
        refuse(
            f"{op.value} has no wider type for its result, since {describe(node)}.",
            "Cast the operands to 32 bits, or use hl.mul_shift_right for the top of a product.",
        )
    code = ir.TypeCode.FLOAT if type_.is_float else type_.code
    return ir.Type(code, max(2 * type_.bits, 8))


def _same_width(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """Two integers at the greater of their widths, each with its own signedness."""
    bits = max(a.type.bits, b.type.bits)
    return arithmetic.cast(a.type.with_bits(bits), a), arithmetic.cast(b.type.with_bits(bits), b)


def _widening(op: Op, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    keeps_signs = op is Op.WIDENING_MUL and a.type.is_integer and b.type.is_integer
    a, b = (_same_width if keeps_signs else matched)(a, b)
    type_ = _widened(op, a)
    if type_.is_integer and (b.type.is_signed or op is Op.WIDENING_SUB):
        type_ = type_.with_code(ir.TypeCode.INT)
    return ir.Intrinsic(type_, op, (a, b))


def _widening_right(op: Op, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if not (a.type.is_integer and b.type.is_integer):
        refuse(
            f"{op.value} only defined for integer types, but {describe(a)} and {describe(b)}.",
            "Use an operator.",
        )
    if b.type.bits == 64:
        refuse(f"{op.value} of large Expr: {describe(b)}.", "Use an operator.")
    if a.type is not _widened(op, b):
        refuse(
            f"{op.value} type mismatch: {describe(a)} and {describe(b)}.",
            "Make the first twice as wide as the second, and signed only if that is.",
        )
    return intrinsic(op, a, b)


def _narrowing(op: Op, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    require_integers(op.value, a, b)
    a, b = matched(a, b)
    return _ON_BOOLS[op](a, b) if a.type.is_bool else intrinsic(op, a, b)


def _require_numbers(op: Op, *operands: ir.Expr) -> None:
    require_integers(op.value, *operands)
    if max(operand.type.bits for operand in operands) == 1:
        refuse(f"Can't apply {op.value} to bools.", "Cast them to a wider type.")


def _check_amount(op: Op, a: ir.Expr, amount: ir.Expr, most_left: int, most_right: int) -> None:
    if isinstance(amount, ir.Const):
        rightwards = -amount.value if op.value.endswith("left") else amount.value
        if not -most_left <= rightwards <= most_right:
            refuse(
                f"Can't shift by {amount.value} bits in {op.value}, since {describe(a)}: the "
                "result would overflow or be undefined.",
                "Cast to a wider type first.",
            )


def _shift(op: Op, widens: bool, a: ExprLike, b: ExprLike) -> Expr:
    value, amount = node_of(a), node_of(b)
    if type(number := number_of(b)) is int:
        require_integers(op.value, value)
        op = _OPPOSITE_SHIFTS[op] if number < 0 else op
        amount = arithmetic.adapt(abs(number), unsigned(value.type))
    _require_numbers(op, value, amount)
    value, amount = _same_width(value, amount)
    type_ = _widened(op, value) if widens else value.type
    _check_amount(op, value, amount, type_.bits - 1, type_.bits - widens)
    return wrap(ir.Intrinsic(type_, op, (value, amount)), a, b)


def _shift_function(op: Op, doc: str, *, widens: bool) -> Binary:
    def apply(a: ExprLike, b: ExprLike) -> Expr:
        return _shift(op, widens, a, b)

    return _named(op, apply, f"{doc} A negative amount shifts the other way.")


widening_add = _function(Op.WIDENING_ADD, _widening, "a + b, in a type twice as wide.")
widening_sub = _function(Op.WIDENING_SUB, _widening, "a - b, in a signed type twice as wide.")
widening_mul = _function(Op.WIDENING_MUL, _widening, "a * b, twice as wide, signed if either is.")
widen_right_add = _function(Op.WIDEN_RIGHT_ADD, _widening_right, "a + b, where b is half as wide.")
widen_right_sub = _function(Op.WIDEN_RIGHT_SUB, _widening_right, "a - b, where b is half as wide.")
widen_right_mul = _function(Op.WIDEN_RIGHT_MUL, _widening_right, "a * b, where b is half as wide.")
saturating_add = _function(Op.SATURATING_ADD, _narrowing, "a + b, clamped to the type's range.")
saturating_sub = _function(Op.SATURATING_SUB, _narrowing, "a - b, clamped to the type's range.")
halving_add = _function(Op.HALVING_ADD, _narrowing, "(a + b) >> 1, without overflow.")
halving_sub = _function(Op.HALVING_SUB, _narrowing, "(a - b) >> 1, without overflow.")
rounding_halving_add = _function(
    Op.ROUNDING_HALVING_ADD, _narrowing, "(a + b + 1) >> 1, without overflow."
)
_widening_shift = partial(_shift_function, widens=True)
_rounding_shift = partial(_shift_function, widens=False)
widening_shift_left = _widening_shift(Op.WIDENING_SHIFT_LEFT, "a << b, in a type twice as wide.")
widening_shift_right = _widening_shift(Op.WIDENING_SHIFT_RIGHT, "a >> b, in a type twice as wide.")
rounding_shift_left = _rounding_shift(Op.ROUNDING_SHIFT_LEFT, "a << b, or `rounding_shift_right`.")
rounding_shift_right = _rounding_shift(Op.ROUNDING_SHIFT_RIGHT, "a / 2**b, with a half rounded up.")


def _mul_shift_right(op: Op, a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    (x, y), amount = matched(node_of(a), node_of(b)), node_of(q)
    _require_numbers(op, x, y)
    if type(number := number_of(q)) is int:
        amount = arithmetic.adapt(number, unsigned(x.type))
    if amount.type.code is not ir.TypeCode.UINT:
        refuse(f"{op.value} shift must be unsigned, but {describe(amount)}.", "Cast it.")
    (x, amount), (y, _) = _same_width(x, amount), _same_width(y, amount)
    _check_amount(op, x, amount, 0, 2 * x.type.bits - 1)
    return wrap(intrinsic(op, x, y, amount), a, b, q)


def mul_shift_right(a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    """(a * b) >> q without overflow, clamped to the range of the operands' type."""
    return _mul_shift_right(Op.MUL_SHIFT_RIGHT, a, b, q)


def rounding_mul_shift_right(a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    """a * b / 2**q with a half rounded up, clamped to the range of the operands' type."""
    return _mul_shift_right(Op.ROUNDING_MUL_SHIFT_RIGHT, a, b, q)


def extract_bits(type: Type, value: ExprLike, lsb: ExprLike) -> Expr:
    """The `type` made of the bits of `value` from number `lsb` up. Bits outside it are zeros."""
    lowest = node_of(lsb)
    require_integers("extract_bits", lowest)
    lowest = arithmetic.cast(ir.INT32, lowest) if lowest.type.is_bool else lowest
    node = ir.Intrinsic(value_type(type), Op.EXTRACT_BITS, (node_of(value), lowest))
    return wrap(node, value, lsb)


def concat_bits(values: Sequence[ExprLike]) -> Expr:
    """The wider value made of the bits of `values`. The first is the least significant."""
    nodes = tuple(map(node_of, values))
    if not nodes:
        refuse("concat_bits requires at least one argument.", "Give it a list of Exprs.")
    if len(nodes).bit_count() != 1:
        refuse(
            f"concat_bits received {len(nodes)} arguments, which is not a power of two.",
            "Pad the list with zeros.",
        )
    for node in nodes:
        if node.type is not nodes[0].type:
            refuse(
                "All arguments to concat_bits must have the same type, but "
                f"{describe(nodes[0])} and {describe(node)}.",
                "Cast them, constants too.",
            )
    type_ = nodes[0].type.with_bits(len(nodes) * nodes[0].type.bits)
    if type_ not in VALUE_TYPES:
        refuse(
            f"concat_bits would give a value of type {type_}, and there is no such type.",
            "Join integers to 8, 16, 32 or 64 bits.",
        )
    return wrap(ir.Intrinsic(type_, Op.CONCAT_BITS, nodes), *values)
