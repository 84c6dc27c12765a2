"""The derivative of each operation by its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis.folding import fold_constants
from pyhalide.ir import Add, Div, Expr, Mul, Op, Sub
from pyhalide.ir.building import apply
from pyhalide.ir.expansions import expand


class Slope(NamedTuple):
    """Where `condition` holds, a node moves `factor` times as far as its `operand` does."""

    operand: Expr
    factor: Expr
    condition: Expr = ir.TRUE


def number(like: Expr, value: float) -> Expr:
    return ir.const(like.type, value)


def negated(value: Expr) -> Expr:
    if isinstance(value, ir.Const):
        return number(value, -value.value)
    is_negation = isinstance(value, Sub) and value.a is number(value, 0)
    return value.children[1] if is_negation else Sub(number(value, 0), value)


def times(a: Expr, b: Expr) -> Expr:
    for unit, other in ((a, b), (b, a)):
        if isinstance(unit, ir.Const) and abs(unit.value) == 1:
            return other if unit.value > 0 else negated(other)
    return _folded(Mul(a, b))


def plus(a: Expr, b: Expr) -> Expr:
    zero = number(a, 0)
    return b if a is zero else a if b is zero else _folded(Add(a, b))


def _folded(node: ir.Binary) -> Expr:
    is_constant = isinstance(node.a, ir.Const) and isinstance(node.b, ir.Const)
    return fold_constants(node) if is_constant else node


def only_where(condition: Expr, value: Expr) -> Expr:
    return chosen(condition, value, number(value, 0))


def chosen(condition: Expr, a: Expr, b: Expr) -> Expr:
    if a is b or isinstance(condition, ir.Const):
        return b if condition is ir.FALSE else a
    return ir.Select(condition, a, b)


def opposite(condition: Expr) -> Expr:
    return condition.a if isinstance(condition, ir.Not) else ir.Not(condition)


def absorbing_product(a: Expr, b: Expr) -> Expr:
    """a * b, except that a zero `a` makes zero of an infinite or NaN `b`.

    Testing `a` alone would be cheaper, and would lose the derivative by `a` wherever that is zero.
    """
    is_known_finite = math.isfinite(b.value) if isinstance(b, ir.Const) else False
    if is_known_finite or (isinstance(a, ir.Const) and a.value != 0):
        return times(a, b)
    is_finite = ir.Intrinsic(ir.BOOL, Op.IS_FINITE, (b,))
    return only_where(ir.Or(ir.NE(a, number(a, 0)), is_finite), Mul(a, b))


def picks_first(node: ir.Extremum) -> Expr:
    """Where `a` takes the gradient. It wins a tie, unless it is a constant."""
    lower, upper = (node.a, node.b) if isinstance(node, ir.Min) else (node.b, node.a)
    return (ir.LE if node.a.vars or node.a.has & ir.Has.CALL else ir.LT)(lower, upper)


def slopes(node: Expr) -> Iterator[Slope]:
    """Those of a float. What steps, or comes from integers, has none."""
    one = number(node, 1)
    match node:
        case Add(a, b) | Sub(a, b):
            yield from (Slope(a, one), Slope(b, one if isinstance(node, Add) else negated(one)))
        case Mul(a, b):
            yield from (Slope(a, b), Slope(b, a))
        case Div(a, b):
            yield from (Slope(a, _folded(Div(one, b))), Slope(b, negated(Div(node, b))))
        case ir.Mod(a, b):
            yield from (Slope(a, one), Slope(b, negated(apply(Op.FLOOR, Div(a, b)))))
        case ir.Extremum(a, b):
            yield from _either(picks_first(node), a, b)
        case ir.Select(condition, a, b):
            yield from _either(condition, a, b)
        case ir.Cast(value=value):
            yield Slope(value, one)
        case ir.Intrinsic():
            yield from _of_intrinsic(node)


def _either(condition: Expr, a: Expr, b: Expr) -> tuple[Slope, Slope]:
    return Slope(a, number(a, 1), condition), Slope(b, number(b, 1), opposite(condition))


def _of_intrinsic(node: ir.Intrinsic) -> Iterator[Slope]:
    one = number(node, 1)
    match node.op, node.args:
        case op, (x,) if op in _UNARY:
            yield Slope(x, _UNARY[op](x, node))
        case Op.POW | Op.FAST_POW | Op.LIBM_POW as op, (x, y):
            yield Slope(x, absorbing_product(y, apply(op, x, _folded(Sub(y, one)))))
            logarithm = apply(Op.FAST_LOG if op is Op.FAST_POW else Op.LOG, x)
            yield Slope(y, absorbing_product(node, logarithm))
        case Op.ATAN2, (y, x):
            square = Add(Mul(x, x), Mul(y, y))
            yield from (Slope(y, Div(x, square)), Slope(x, negated(Div(y, square))))
        case Op.LIKELY | Op.UNSAFE_PROMISE_CLAMPED, (value, *_):
            yield Slope(value, one)
        case op, _ if op in ir.COMPOSITE_OPS:
            yield Slope(expand(node), one)
        case op, _:
            assert op in (Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC, Op.UNDEF), op


def _over(numerator: float, x: Expr) -> Expr:
    return Div(number(x, numerator), x)


def _one_less_square(x: Expr) -> Expr:
    """1 - x*x, in the form that stays accurate near 1."""
    return Mul(Sub(number(x, 1), x), Add(number(x, 1), x))


def _one_more_square(x: Expr) -> Expr:
    return Add(number(x, 1), Mul(x, x))


def _bell(x: Expr, _: Expr) -> Expr:
    return Mul(number(x, 2 / math.sqrt(math.pi)), apply(Op.EXP, negated(Mul(x, x))))


EXPONENTIALS = (Op.EXP, Op.FAST_EXP, Op.LIBM_EXP)

# Each is given the operand x and the result y.
_UNARY: dict[Op, Callable[[Expr, Expr], Expr]] = {
    **dict.fromkeys(EXPONENTIALS, lambda x, y: y),
    **dict.fromkeys((Op.LOG, Op.FAST_LOG, Op.LIBM_LOG), lambda x, y: _over(1, x)),
    **dict.fromkeys((Op.ERF, Op.LIBM_ERF), _bell),
    Op.ABS: lambda x, y: ir.Select(ir.LT(number(x, 0), x), number(x, 1), number(x, -1)),
    Op.SQRT: lambda x, y: _over(0.5, y),
    Op.SIN: lambda x, y: apply(Op.COS, x),
    Op.COS: lambda x, y: negated(apply(Op.SIN, x)),
    Op.FAST_SIN: lambda x, y: apply(Op.FAST_COS, x),
    Op.FAST_COS: lambda x, y: negated(apply(Op.FAST_SIN, x)),
    Op.TAN: lambda x, y: _one_more_square(y),
    Op.ASIN: lambda x, y: _over(1, apply(Op.SQRT, _one_less_square(x))),
    Op.ACOS: lambda x, y: _over(-1, apply(Op.SQRT, _one_less_square(x))),
    Op.ATAN: lambda x, y: _over(1, _one_more_square(x)),
    Op.SINH: lambda x, y: apply(Op.COSH, x),
    Op.COSH: lambda x, y: apply(Op.SINH, x),
    Op.TANH: lambda x, y: _one_less_square(y),
    Op.ASINH: lambda x, y: _over(1, apply(Op.SQRT, _one_more_square(x))),
    Op.ACOSH: lambda x, y: _over(1, apply(Op.SQRT, negated(_one_less_square(x)))),
    Op.ATANH: lambda x, y: _over(1, _one_less_square(x)),
}
