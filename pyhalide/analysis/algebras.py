"""Tuple updates that multiply in some algebra: complex numbers, small matrices, affine maps.

Each element is a polynomial in the Func's old elements and in terms that do not depend on those.
No table lists the algebras. The laws are checked by multiplying the polynomials out.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from pyhalide import ir

# The coefficient of each product of unknowns. A product is a sorted tuple of their numbers.
_Polynomial = dict[tuple[int, ...], int]
_MOST_ELEMENTS = 9
_MOST_PRODUCTS = 16


class Algebra(NamedTuple):
    """The update multiplies the Func's Tuple by the Tuple `operand`. `identity` changes neither."""

    operand: tuple[ir.Expr, ...]
    identity: tuple[int, ...]
    is_commutative: bool


def algebra_in(
    values: Sequence[ir.Expr], cells: Sequence[ir.Expr], recursive: Container[ir.Expr]
) -> Algebra | None:
    """`recursive` has the nodes that depend on the Func, of which `cells` are the elements."""
    size = len(cells)
    unknowns = {cell: number for number, cell in enumerate(cells)}
    elements = _expand(values, unknowns, recursive) if 2 <= size <= _MOST_ELEMENTS else None
    if elements is None or len(unknowns) != 2 * size:
        return None
    terms = list(unknowns)[size:]
    a, b, c = (_unknowns(k * size, size) for k in range(3))
    for identity in itertools.product((0, 1), repeat=size):
        unit: list[_Polynomial] = [{(): 1} if value else {} for value in identity]
        # Multiplying the identity shows which term stands for which element.
        shown = _evaluate(elements, unit + b)
        if all(term in shown for term in b):
            break
    else:
        return None
    place = [shown.index(term) for term in b]
    operand = tuple(terms[b.index(term)] for term in shown)

    def times(left: list[_Polynomial], right: list[_Polynomial]) -> list[_Polynomial]:
        return _evaluate(elements, left + [right[k] for k in place])

    if any(term.type is not cell.type for term, cell in zip(operand, cells, strict=True)):
        return None
    if times(a, unit) != a or times(times(a, b), c) != times(a, times(b, c)):
        return None
    return Algebra(operand, identity, times(a, b) == times(b, a))


def _unknowns(first: int, count: int) -> list[_Polynomial]:
    return [{(number,): 1} for number in range(first, first + count)]


def _expand(
    values: Sequence[ir.Expr], unknowns: dict[ir.Expr, int], recursive: Container[ir.Expr]
) -> list[_Polynomial] | None:
    """The values as polynomials of degree two at most. Their terms are added to `unknowns`."""

    def operands(node: ir.Expr) -> tuple[ir.Expr, ...]:
        is_arithmetic = isinstance(node, (ir.Add, ir.Sub, ir.Mul))
        return node.children if is_arithmetic and node in recursive else ()

    found: dict[ir.Expr, _Polynomial] = {}
    for node in ir.postorder(*values, beneath=operands):
        if operands(node):
            a, b = found[node.a], found[node.b]
            sign = -1 if isinstance(node, ir.Sub) else 1
            result = _product(a, b) if isinstance(node, ir.Mul) else _sum(a, b, sign)
            if len(result) > _MOST_PRODUCTS or any(len(product) > 2 for product in result):
                return None
            found[node] = result
        elif node in unknowns or node not in recursive:
            found[node] = {(unknowns.setdefault(node, len(unknowns)),): 1}
        else:
            return None
    return [found[value] for value in values]


def _evaluate(elements: list[_Polynomial], unknowns: list[_Polynomial]) -> list[_Polynomial]:
    results = []
    for element in elements:
        total: _Polynomial = {}
        for product, coefficient in element.items():
            value: _Polynomial = {(): 1}
            for number in product:
                value = _product(value, unknowns[number])
            total = _sum(total, value, coefficient)
        results.append(total)
    return results


def _sum(a: _Polynomial, b: _Polynomial, times_b: int) -> _Polynomial:
    total = {key: a.get(key, 0) + b.get(key, 0) * times_b for key in {**a, **b}}
    return {key: value for key, value in total.items() if value}


def _product(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    total: Counter[tuple[int, ...]] = Counter()
    for (left, x), (right, y) in itertools.product(a.items(), b.items()):
        total[tuple(sorted(left + right))] += x * y
    return {key: value for key, value in total.items() if value}
