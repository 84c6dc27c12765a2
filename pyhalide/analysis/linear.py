"""Indices as sums of coefficient times atom, where an atom is any index but a Sum or a Const."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

from pyhalide.ir import INDEX, Const, Expr, Sum, noted

F = TypeVar("F", bound=Callable[..., Any])

_caches: list[Any] = []
_new: Callable[..., Linear] = tuple.__new__  # a NamedTuple's own is written in Python


def remembered(function: F) -> F:
    """Keeps the latest results of a pure function of nodes. About half of all calls are repeats."""
    _caches.append(lru_cache(maxsize=1 << 12)(function))
    return cast(F, _caches[-1])


def forget_results() -> None:
    for cache in _caches:
        cache.cache_clear()


class Linear(NamedTuple):
    """A sum that is being worked on. No coefficient is zero, and `terms` is never changed."""

    terms: dict[Expr, int]
    constant: int

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        """self + factor * other."""
        terms = self.terms
        if other.terms:
            terms = terms.copy()
            for atom, coefficient in other.terms.items():
                if total := terms.get(atom, 0) + factor * coefficient:
                    terms[atom] = total
                else:
                    terms.pop(atom, None)
        return _new(Linear, (terms, self.constant + factor * other.constant))

    def times(self, factor: int) -> Linear:
        terms = {atom: factor * k for atom, k in self.terms.items()} if factor else {}
        return _new(Linear, (terms, factor * self.constant))

    def shifted(self, offset: int) -> Linear:
        return _new(Linear, (self.terms, self.constant + offset))

    def without(self, atom: Expr) -> Linear:
        terms = self.terms.copy()
        terms.pop(atom, None)
        return _new(Linear, (terms, self.constant))

    def expr(self) -> Expr:
        """The node for this sum."""
        if not self.terms:
            return Const(INDEX, self.constant)
        if len(self.terms) == 1:
            ((atom, coefficient),) = self.terms.items()
            if coefficient == 1 and not self.constant:
                return atom
            return Sum((atom,), (coefficient,), self.constant)
        atoms = tuple(sorted(self.terms, key=seniority))
        return Sum(atoms, tuple(map(self.terms.__getitem__, atoms)), self.constant)


@remembered
def linear(index: Expr | int) -> Linear:
    if type(index) is Sum:
        terms = dict(zip(index.terms, index.coefficients, strict=True))
        return _new(Linear, (terms, index.constant))
    if type(index) is Const:
        return _new(Linear, ({}, index.value))
    return _new(Linear, ({}, int(index)) if isinstance(index, int) else ({index: 1}, 0))


def difference(a: Expr | int, b: Expr | int) -> Linear:
    return linear(a).plus(linear(b), -1)


@noted
def seniority(node: Expr) -> tuple[int, int]:
    """The order of atoms: by their newest Var, then by height. It is the same in every process."""
    if not node.children:
        return getattr(node, "serial", -1), 0
    newest, heights = zip(*map(seniority, node.children), strict=True)
    return max(newest), max(heights) + 1
