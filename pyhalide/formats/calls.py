"""The functions that a file may call. Any other name is refused, and is never looked up."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.api import casts, choices, fixed_point, functions, target_queries
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.target import TargetArch, TargetFeature, TargetOS
from pyhalide.formats.limits import unsupported
from pyhalide.ir import Op


class Function(NamedTuple):
    """`build` takes the type of the result and then the operands, and checks them as the API does.

    An `arity` of None is one or more.
    """

    arity: int | None
    build: Callable[..., Expr]


def _untyped(arity: int | None, function: Callable[..., Expr]) -> Function:
    return Function(arity, lambda _, *operands: function(*operands))


def _of_list(function: Callable[[Any], Expr]) -> Function:
    return Function(None, lambda _, *operands: function(operands))


def _from(module: Any, arity: int, names: str) -> dict[str, Function]:
    return {name: _untyped(arity, getattr(module, name)) for name in names.split()}


def _strict(function: Callable[[Expr, Expr], Expr]) -> Function:
    return _untyped(2, lambda a, b: choices.strict_float(function(_bare(a), _bare(b))))


def _bare(operand: Expr) -> Expr:
    """One marker around a whole formula is enough."""
    node = operand._node
    is_marked = isinstance(node, ir.Intrinsic) and node.op is Op.STRICT_FLOAT
    return wrap(node.children[0]) if is_marked else operand


def _query(function: Callable[[Any], Expr], members: Any) -> Function:
    def ask(operand: Expr) -> Expr:
        node = operand._node
        if not isinstance(node, ir.Const) or node.value not in {int(one) for one in members}:
            unsupported(f"a query about the {members.__name__} {node}")
        return function(members(int(node.value)))

    return _untyped(1, ask)


# Each has a name for each float type, such as sqrt_f32.
MATH = {
    **_from(functions, 1, "sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    **_from(functions, 1, "exp log floor ceil trunc is_nan is_inf is_finite"),
    **_from(functions, 1, "fast_inverse fast_inverse_sqrt"),
    **_from(functions, 2, "atan2 pow"),
}

STRICT_NAMES: dict[type[ir.Expr], str] = {
    kind: f"strict_{kind.__name__.lower()}"
    for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.Max, ir.LT, ir.LE, ir.EQ)
}

INTRINSICS = {
    **_from(functions, 1, "round abs popcount count_leading_zeros count_trailing_zeros"),
    **_from(functions, 2, "absd div_round_to_zero mod_round_to_zero"),
    **_from(functions, 3, "lerp"),
    **_from(fixed_point, 2, "widening_add widening_sub widening_mul"),
    **_from(fixed_point, 2, "widen_right_add widen_right_sub widen_right_mul"),
    **_from(fixed_point, 2, "widening_shift_left widening_shift_right"),
    **_from(fixed_point, 2, "rounding_shift_left rounding_shift_right"),
    **_from(fixed_point, 2, "saturating_add saturating_sub"),
    **_from(fixed_point, 2, "halving_add halving_sub rounding_halving_add"),
    **_from(fixed_point, 3, "mul_shift_right rounding_mul_shift_right"),
    **_from(choices, 1, "likely likely_if_innermost strict_float"),
    **_from(choices, 3, "unsafe_promise_clamped"),
    "promise_clamped": _untyped(3, choices.unsafe_promise_clamped),
    "bitwise_and": _untyped(2, operator.and_),
    "bitwise_or": _untyped(2, operator.or_),
    "bitwise_xor": _untyped(2, operator.xor),
    "bitwise_not": _untyped(1, operator.invert),
    "shift_left": _untyped(2, operator.lshift),
    "shift_right": _untyped(2, operator.rshift),
    "mux": _untyped(None, lambda index, *values: choices.mux(index, values)),
    "memoize_expr": _untyped(None, choices.memoize_tag),
    "scatter_gather": _of_list(choices.gather),
    "concat_bits": _of_list(fixed_point.concat_bits),
    "extract_bits": Function(2, fixed_point.extract_bits),
    "saturating_cast": Function(1, casts.saturating_cast),
    "undef": Function(0, choices.undef),
    "strict_add": _strict(operator.add),
    "strict_sub": _strict(operator.sub),
    "strict_mul": _strict(operator.mul),
    "strict_div": _strict(operator.truediv),
    "strict_min": _strict(choices.min),
    "strict_max": _strict(choices.max),
    "strict_lt": _strict(operator.lt),
    "strict_le": _strict(operator.le),
    "strict_eq": _strict(operator.eq),
    "target_arch_is": _query(target_queries.target_arch_is, TargetArch),
    "target_os_is": _query(target_queries.target_os_is, TargetOS),
    "target_has_feature": _query(target_queries.target_has_feature, TargetFeature),
    "target_bits": _untyped(0, target_queries.target_bits),
    "target_natural_vector_size": _untyped(
        1, lambda zero: target_queries.target_natural_vector_size(zero.type())
    ),
}

FUNCTIONS = {
    **INTRINSICS,
    **{f"{name}_f{bits}": function for name, function in MATH.items() for bits in (16, 32, 64)},
}
