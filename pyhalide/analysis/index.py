"""Constructors that keep scalar indices, and conditions on them, in normal form.

An index is a `Sum` of atoms. What the operands of an atom have in common stands outside it, common
factors included: min(2*a + 5, 2*b + 1) is 2*min(a, b - 2) + 5. So shifted copies of an index share
their atoms and cancel, and an index's modulus and remainder can be read off its coefficients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from math import gcd

from pyhalide.analysis.linear import Linear, difference, linear, remembered, seniority
from pyhalide.analysis.ranges import QUICK, greatest, never_positive
from pyhalide.analysis.ranges import value_range as value_range
from pyhalide.ir import (
    BOOL,
    EQ,
    FALSE,
    INDEX,
    LE,
    TRUE,
    And,
    Const,
    Div,
    Expr,
    Extremum,
    Intrinsic,
    Max,
    Min,
    Mod,
    Mul,
    Not,
    Op,
    Or,
    Select,
    Sum,
    Var,
    postorder,
)

Index = Expr | int

_OPPOSITE = "opposite"  # the note on an And or Or
_LARGEST_MOVED = 1 << 31  # moving more across a clamp could bring back an overflow that it stops
_MOST_OPERANDS = 8  # of nested minima that are compared in pairs


@remembered
def constant(value: int) -> Expr:
    return Const(INDEX, value)


ZERO, ONE = constant(0), constant(1)


def as_int(index: Expr) -> int | None:
    return index.value if isinstance(index, Const) else None


@remembered
def add(first: Index, *rest: Index) -> Expr:
    return reduce(Linear.plus, map(linear, rest), linear(first)).expr()


@remembered
def subtract(a: Index, b: Index) -> Expr:
    return difference(a, b).expr()


@remembered
def multiply(a: Index, b: Index) -> Expr:
    left, right = linear(a), linear(b)
    if not left.terms:
        return right.times(left.constant).expr()
    if not right.terms:
        return left.times(right.constant).expr()
    (left_factor, left), (right_factor, right) = _factored(left), _factored(right)
    product = Mul(*sorted((left.expr(), right.expr()), key=seniority))
    return Linear({product: left_factor * right_factor}, 0).expr()


def _factored(total: Linear) -> tuple[int, Linear]:
    factor = gcd(total.constant, *total.terms.values())
    return factor, _shrunk(total, factor)


def _shrunk(total: Linear, factor: int) -> Linear:
    """`total` over a factor of all its coefficients. The constant is rounded down."""
    if factor == 1:
        return total
    return Linear({a: k // factor for a, k in total.terms.items()}, total.constant // factor)


@remembered
def divide(a: Index, b: Index) -> Expr:
    """The Euclidean quotient, and 0 if b is 0."""
    numerator, denominator = linear(a), linear(b)
    if denominator.terms:
        return ZERO if numerator == ({}, 0) else Div(numerator.expr(), denominator.expr())
    divisor = denominator.constant
    if divisor == 0:
        return ZERO
    return _quotient(numerator, abs(divisor)).times(1 if divisor > 0 else -1).expr()


def _quotient(numerator: Linear, divisor: int) -> Linear:
    whole, rest = _multiples_and_rest(numerator, divisor)
    if (settled := _constant_quotient(rest, divisor)) is not None:
        return whole.shifted(settled)
    factor = _largest_exact_factor(rest, divisor)
    if factor > 1:
        return whole.plus(_quotient(_quotient(rest, factor), divisor // factor))
    match list(rest.terms.items()):
        case [(Div(inner, Const(value=by)), 1)] if by * divisor < 1 << 31:
            return whole.plus(_quotient(linear(inner).shifted(by * rest.constant), by * divisor))
    return whole.plus(linear(Div(rest.expr(), constant(divisor))))


def _multiples_and_rest(total: Linear, divisor: int) -> tuple[Linear, Linear]:
    """(whole, rest) such that total = divisor * whole + rest."""
    whole = {atom: k // divisor for atom, k in total.terms.items() if k % divisor == 0}
    rest = {atom: k for atom, k in total.terms.items() if k % divisor}
    return Linear(whole, total.constant // divisor), Linear(rest, total.constant % divisor)


def _constant_quotient(total: Linear, divisor: int) -> int | None:
    high = greatest(total, QUICK) // divisor
    return (
        high
        if abs(high) < 1 << 16 and never_positive(total.times(-1).shifted(high * divisor))
        else None
    )


def _largest_exact_factor(total: Linear, divisor: int) -> int:
    """A proper factor of `divisor` that `total` can be divided by without leaving a Div, or 1.

    With 0 <= xi < 4, (4*xo + xi) / 8 is xo / 2.
    """
    for factor in sorted({gcd(k, divisor) for k in total.terms.values()} - {1}, reverse=True):
        if _constant_quotient(_multiples_and_rest(total, factor)[1], factor) is not None:
            return factor
    return 1


@remembered
def modulo(a: Index, b: Index) -> Expr:
    """The Euclidean remainder, and 0 if b is 0."""
    numerator, denominator = linear(a), linear(b)
    if denominator.terms:
        return ZERO if numerator == ({}, 0) else Mod(numerator.expr(), denominator.expr())
    divisor = abs(denominator.constant)
    return _remainder(numerator, divisor).expr() if divisor else ZERO


def _remainder(numerator: Linear, divisor: int) -> Linear:
    _, rest = _multiples_and_rest(numerator, divisor)
    if (settled := _constant_quotient(rest, divisor)) is not None:
        return rest.shifted(-settled * divisor)
    factor = _largest_exact_factor(rest, divisor)
    if factor > 1:
        coarse = _remainder(_quotient(rest, factor), divisor // factor)
        return _remainder(rest, factor).plus(coarse, factor)
    return linear(Mod(rest.expr(), constant(divisor)))


def divide_up(a: Index, b: Index) -> Expr:
    """a / b rounded up, for a positive b."""
    return divide(add(a, b, -1), b)


def round_up(a: Index, multiple: Index) -> Expr:
    return multiply(divide_up(a, multiple), multiple)


@remembered
def minimum(first: Index, *rest: Index) -> Expr:
    return reduce(lambda a, b: _extremum(Min, a, b), map(linear, rest), linear(first)).expr()


@remembered
def maximum(first: Index, *rest: Index) -> Expr:
    return reduce(lambda a, b: _extremum(Max, a, b), map(linear, rest), linear(first)).expr()


def clamp(value: Index, low: Index, high: Index) -> Expr:
    return maximum(minimum(value, high), low)


def _extremum(kind: type[Extremum], a: Linear, b: Linear) -> Linear:
    def beats(winner: Linear, loser: Linear) -> bool:
        return never_positive(winner.plus(loser, -1) if kind is Min else loser.plus(winner, -1))

    def is_no_limit(one: Linear) -> bool:
        """A proof may give a bound that no index can pass, and that no engine could hold."""
        return not one.terms and (one.constant if kind is Min else -one.constant) > INDEX.max

    if (a.terms and is_no_limit(b)) or beats(a, b):
        return a
    if is_no_limit(a) or beats(b, a):
        return b
    ours, theirs = _operands(kind, a), _operands(kind, b)
    if 2 < (count := len(ours) + len(theirs)) <= _MOST_OPERANDS:
        ours = [one for one in ours if not any(beats(other, one) for other in theirs)]
        theirs = [one for one in theirs if not any(beats(other, one) for other in ours)]
        if len(ours) + len(theirs) < count:
            return reduce(lambda x, y: _ordered(kind, x, y), ours + theirs)
    return _ordered(kind, a, b)


def _operands(kind: type[Extremum], total: Linear) -> list[Linear]:
    """Sums whose minimum (or maximum) is `total`."""
    found: list[Linear] = []
    pending = [total]
    while pending and len(found) + len(pending) <= _MOST_OPERANDS:
        one = pending.pop()
        nested = [a for a, k in one.terms.items() if type(a) is kind and k > 0]
        cases = [
            one.without(a).plus(linear(case), one.terms[a])
            for a in nested[:1]
            for case in a.children
        ]
        if len(nested) == 1 and all(
            abs(k) < _LARGEST_MOVED for case in cases for k in case.terms.values()
        ):
            pending += cases
        else:
            found.append(one)
    return found + pending


def _ordered(kind: type[Extremum], a: Linear, b: Linear) -> Linear:
    def rank(total: Linear) -> tuple[int, int]:
        own = (
            seniority(atom)
            for atom, k in total.terms.items()
            if a.terms.get(atom) != b.terms.get(atom) and k
        )
        return max(own, default=(-1, 0))

    return _between(kind, a, b) if rank(a) >= rank(b) else _between(kind, b, a)


def _between(choose: Callable[[Expr, Expr], Expr], a: Linear, b: Linear) -> Linear:
    """A choice of `a` or `b`, with what they have in common taken out."""
    offset = a.constant if abs(a.constant) < _LARGEST_MOVED else 0
    common = Linear({atom: k for atom, k in a.terms.items() if b.terms.get(atom) == k}, offset)
    a, b = a.plus(common, -1), b.plus(common, -1)
    factor = gcd(a.constant, b.constant, *a.terms.values(), *b.terms.values())
    if not factor:
        return common
    return common.plus(linear(choose(_shrunk(a, factor).expr(), _shrunk(b, factor).expr())), factor)


@remembered
def select(condition: Expr, a: Index, b: Index) -> Expr:
    if isinstance(condition, Const):
        return add(a if condition.value else b)
    if isinstance(condition, LE) and condition.a.type is INDEX:
        excess, gap = difference(condition.a, condition.b), difference(a, b)
        if gap in (excess, excess.shifted(-1)):
            return minimum(a, b)
        if gap.times(-1) in (excess, excess.shifted(-1)):
            return maximum(a, b)
    return _between(lambda x, y: Select(condition, x, y), linear(a), linear(b)).expr()


@remembered
def less_equal(a: Index, b: Index) -> Expr:
    excess = difference(a, b)
    if never_positive(excess):
        return TRUE
    if never_positive(excess.times(-1).shifted(1)):
        return FALSE
    factor = gcd(*excess.terms.values())
    return LE(*_sides(_shrunk(excess.shifted(factor - 1), factor)))


def less(a: Index, b: Index) -> Expr:
    return less_equal(add(a, 1), b)


@remembered
def equal(a: Index, b: Index) -> Expr:
    gap = difference(a, b)
    if not gap.terms:
        return FALSE if gap.constant else TRUE
    factor = gcd(*gap.terms.values())
    if gap.constant % factor or any(never_positive(gap.times(s).shifted(1)) for s in (1, -1)):
        return FALSE
    return EQ(*_sides(_shrunk(gap, factor)))


def _sides(total: Linear) -> tuple[Expr, Expr]:
    """Two sums with positive coefficients, whose difference is `total`."""
    left = Linear({atom: k for atom, k in total.terms.items() if k > 0}, 0)
    return left.expr(), left.plus(total, -1).expr()


def likely(condition: Expr) -> Expr:
    """Marks a condition as one that holds away from a loop's edges."""
    if isinstance(condition, Const) or is_likely(condition):
        return condition
    return Intrinsic(BOOL, Op.LIKELY, (condition,))


def is_likely(node: Expr) -> bool:
    return isinstance(node, Intrinsic) and node.op is Op.LIKELY


def negate(condition: Expr) -> Expr:
    """The opposite of a scalar condition. A negation is pushed inwards, through And and Or."""

    def is_new(node: Expr) -> bool:
        return isinstance(node, (And, Or)) and _OPPOSITE not in node.notes

    for node in postorder(condition, enter=is_new):
        dual = Or if isinstance(node, And) else And
        node.notes[_OPPOSITE] = dual(_opposite(node.a), _opposite(node.b))
    return _opposite(condition)


def _opposite(condition: Expr) -> Expr:
    match condition:
        case Const(value=value):
            return FALSE if value else TRUE
        case Not(a):
            return a
        case LE(a, b) if a.type is INDEX:
            return less(b, a)
    return condition.notes.get(_OPPOSITE) or Not(condition)


def all_of(conditions: Iterable[Expr]) -> Expr:
    open_ones = [one for one in dict.fromkeys(conditions) if one is not TRUE]
    return FALSE if FALSE in open_ones else reduce(And, open_ones) if open_ones else TRUE


def any_of(conditions: Iterable[Expr]) -> Expr:
    open_ones = [one for one in dict.fromkeys(conditions) if one is not FALSE]
    return TRUE if TRUE in open_ones else reduce(Or, open_ones) if open_ones else FALSE


def conjuncts(condition: Expr) -> Iterator[Expr]:
    """The conditions that must all hold for `condition` to, without their hints."""

    def parts(node: Expr) -> tuple[Expr, ...]:
        return node.children if isinstance(node, And) or is_likely(node) else ()

    return (n for n in postorder(condition, beneath=parts) if not parts(n) and n is not TRUE)


def stride_in(index: Expr, var: Var) -> Expr | None:
    """What `index` gains when `var` gains 1, if that is the same for every value of `var`."""
    strides: dict[Expr, Expr] = {var: ONE}
    for node in postorder(index, enter=lambda node: var in node.vars, done=strides):
        if isinstance(node, Sum):
            pairs = zip(node.terms, node.coefficients, strict=True)
            strides[node] = add(*(multiply(strides[t], k) for t, k in pairs if t in strides))
        elif (
            isinstance(node, Mul)
            and node.type is INDEX
            and (node.a in strides) != (node.b in strides)
        ):
            strides[node] = multiply(strides.get(node.a, node.a), strides.get(node.b, node.b))
        else:
            return None
    return strides.get(index, ZERO)
