"""Indices as sums of coefficient times atom, where an atom is any index but a Sum or a Const."""

from __future__ import annotations

from typing import NamedTuple

from pyhalide.ir import INDEX, Const, Expr, Sum, noted


class Linear(NamedTuple):
    """A sum that is being worked on. No coefficient is zero, and `terms` is never changed."""

    terms: dict[Expr, int]
    constant: int

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        """self + factor * other."""
        terms = self.terms.copy()
        for atom, coefficient in other.terms.items():
            if total := terms.get(atom, 0) + factor * coefficient:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return Linear(terms, self.constant + factor * other.constant)

    def times(self, factor: int) -> Linear:
        terms = {atom: factor * k for atom, k in self.terms.items()} if factor else {}
        return Linear(terms, factor * self.constant)

    def shifted(self, offset: int) -> Linear:
        return Linear(self.terms, self.constant + offset)

    def without(self, atom: Expr) -> Linear:
        return Linear({a: k for a, k in self.terms.items() if a is not atom}, self.constant)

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


def linear(index: Expr | int) -> Linear:
    if type(index) is Sum:
        total: Linear | None = index.notes.get("linear")
        if total is None:
            terms = dict(zip(index.terms, index.coefficients, strict=True))
            total = index.notes["linear"] = Linear(terms, index.constant)
        return total
    if type(index) is Const:
        return Linear({}, index.value)
    if isinstance(index, int):
        return Linear({}, index)
    return Linear({index: 1}, 0)


def difference(a: Expr | int, b: Expr | int) -> Linear:
    return linear(a).plus(linear(b), -1)


@noted
def seniority(node: Expr) -> tuple[int, int]:
    """The order of atoms: by their newest Var, then by height. It is the same in every process."""
    if not node.children:
        return getattr(node, "serial", -1), 0
    newest, heights = zip(*map(seniority, node.children), strict=True)
    return max(newest), max(heights) + 1
