"""Constant bounds on integers, from their types and from what their Vars promise.

This is also the prover: a <= b holds if the greatest value of a - b is at most 0. It never assumes
anything of the context, so what it finds is true wherever the expression stands.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from operator import add, floordiv, sub
from typing import TypeGuard

from pyhalide.analysis.linear import Linear, difference, linear, remembered, seniority
from pyhalide.ir import (
    INDEX,
    INT32,
    Broadcast,
    Cast,
    Const,
    Div,
    Expr,
    Max,
    Min,
    Mod,
    Mul,
    Query,
    Select,
    Sum,
    Var,
    noted,
)

Range = tuple[int, int]

QUICK, THOROUGH = 4, 9  # how many times over the prover may split a sum into cases
_LARGEST_USEFUL = 1 << 20  # a bound is not worth a search if it stays larger than this

_SCALES = (3, 5, 9, 20, 70, 300, 1 << 24, 1 << 27, 1 << 30)
_dice = random.Random(0)

_SAMPLERS: dict[type, Callable[[int, int], int]] = {
    Min: min,
    Max: max,
    Div: floordiv,
    Select: lambda a, b: _dice.choice((a, b)),
}

_Openable = Min | Max | Select | Div


@noted
def value_range(node: Expr) -> Range:
    """The least and greatest value of an integer, in any lane, even one computed from poison."""
    kind, type_ = type(node), node.type
    if not type_.is_integer:
        return 0, 0
    if isinstance(node, Var):
        return node.low, node.high
    if isinstance(node, Const):
        return node.value, node.value
    if kind is Query:
        return INT32.min, INT32.max
    if kind is Sum:
        terms = linear(node)
        return -greatest(terms.times(-1), QUICK), greatest(terms, QUICK)
    found = _from_operands(node)
    if found and (type_.is_index or (type_.min <= found[0] and found[1] <= type_.max)):
        return found
    return type_.min, type_.max


def _from_operands(node: Expr) -> Range | None:
    if isinstance(node, (Cast, Broadcast)):
        return value_range(node.value) if node.value.type.is_integer else None
    if not isinstance(node, (Min, Max, Select, Mul, Div, Mod)):
        return None
    return range_given(node, value_range(node.a), value_range(node.b))


def range_given(node: Min | Max | Select | Mul | Div | Mod, a: Range, b: Range) -> Range:
    """Of the result before it wraps, if its two operands or choices keep within these."""
    (a_low, a_high), (b_low, b_high) = a, b
    match node:
        case Min():
            return min(a_low, b_low), min(a_high, b_high)
        case Max():
            return max(a_low, b_low), max(a_high, b_high)
        case Select():
            return min(a_low, b_low), max(a_high, b_high)
        case Mod():
            top = max(-b_low, b_high, 1) - 1
            return 0, min(top, a_high) if a_low >= 0 else top
        case Div() if b_low <= 0:
            reach = max(-a_low, a_high)
            return (0 if a_low >= 0 and b_low == 0 else -reach), reach
        case Div():
            corners = [x // y for x in a for y in b]
        case _:
            corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def greatest(total: Linear, effort: int = THOROUGH, enough: int | None = None) -> int:
    """An upper bound on a sum. The search for a lower one stops at `enough`.

    Adding up the terms' ranges forgets that they move together, as in min(y + 7, h) - y. So a term
    that shares Vars with another is opened up, and each of its cases is bounded in turn.
    """
    bound = total.constant
    for atom, coefficient in total.terms.items():
        bound += coefficient * value_range(atom)[coefficient > 0]
    is_tight = len(total.terms) < 2 and effort <= QUICK  # an atom's own range took that effort
    if not effort or is_tight or (enough is not None and bound <= enough):
        return bound
    useful = _LARGEST_USEFUL if enough is None else enough
    if max(_sampled(total)) > useful or not (atom_to_open := _atom_to_open(total)):
        return bound
    by_cases = _greatest_case(total, atom_to_open, effort - 1, enough)
    return min(bound, by_cases) if by_cases <= useful else bound


def _greatest_case(total: Linear, atom: _Openable, effort: int, enough: int | None) -> int:
    coefficient, rest = total.terms[atom], total.without(atom)
    if isinstance(atom, Div):
        # n - (c - 1) <= c * (n / c) <= n
        divisor = value_range(atom.b)[0]
        scaled = rest.times(divisor).plus(linear(atom.a), coefficient)
        scaled = scaled.shifted(max(-coefficient, 0) * (divisor - 1))
        goal = None if enough is None else enough * divisor + divisor - 1
        return greatest(scaled, effort, goal) // divisor
    first = greatest(rest.plus(linear(atom.a), coefficient), effort, enough)
    either = _either_case_bounds(atom, coefficient)
    if enough is not None and either == (first <= enough):
        return first
    second = greatest(rest.plus(linear(atom.b), coefficient), effort, enough)
    return min(first, second) if either else max(first, second)


def _either_case_bounds(atom: Expr, coefficient: int) -> bool:
    """Whether the term is at most each of its cases, and not just the larger of them."""
    return type(atom) is (Min if coefficient > 0 else Max)


def _can_open(atom: Expr) -> TypeGuard[_Openable]:
    if isinstance(atom, Div):
        return atom.type is INDEX and isinstance(atom.b, Const) and atom.b.value > 0
    return isinstance(atom, (Min, Max, Select)) and atom.type is INDEX


def _atom_to_open(total: Linear) -> _Openable | None:
    """Splits that lose nothing come first, and among equals the outermost atom."""
    best, best_rank = None, (-1, 0)
    for atom, coefficient in total.terms.items():
        if _can_open(atom):
            is_exact = not isinstance(atom, Div) and not _either_case_bounds(atom, coefficient)
            rank = (int(is_exact), seniority(atom)[1])
            others = [other for other in total.terms if other is not atom]
            if rank > best_rank and (not others or any(atom.vars & one.vars for one in others)):
                best, best_rank = atom, rank
    return best


def _sampled(total: Linear) -> list[int]:
    """Some values that a sum takes, as far as the prover can see.

    Most claims put to it are false, and a counterexample ends the search at once. Which samples
    are taken changes no answer, only the time.
    """
    values = [total.constant] * len(_SCALES)
    for atom, k in total.terms.items():
        samples = _samples(atom) if abs(k) == 1 else map(abs(k).__mul__, _samples(atom))
        values = list(map(add if k > 0 else sub, values, samples))
    return values


@noted
def _samples(node: Expr) -> Sequence[int]:
    if node.type is not INDEX:
        return ()
    if isinstance(node, (Sum, Const)):
        return _sampled(linear(node))
    if not _can_open(node):
        low, high = value_range(node)
        centre = min(max(0, low), high)
        draws = (centre + int(scale * _dice.uniform(-(low < centre), 1)) for scale in _SCALES)
        return [low + (draw - low) % (high - low + 1) if low <= high else low for draw in draws]
    return list(map(_SAMPLERS[type(node)], _samples(node.a), _samples(node.b)))


def never_positive(total: Linear, effort: int = QUICK) -> bool:
    return greatest(total, effort, 0) <= 0


@remembered
def at_most(a: Expr | int, b: Expr | int) -> bool:
    """Whether a <= b can be proved."""
    return never_positive(difference(a, b), THOROUGH)


@remembered
def upper_bound(index: Expr) -> int:
    """A tighter, costlier bound than `value_range` gives."""
    return greatest(linear(index))
