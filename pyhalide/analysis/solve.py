"""Solves an inequality between indices for one Var."""

from __future__ import annotations

from dataclasses import dataclass

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.linear import Linear, difference
from pyhalide.ir import Const, Expr, Var


@dataclass(frozen=True)
class Solution:
    """A Var is at most `limit`, or else at least."""

    limit: Expr
    is_upper: bool


def solved(excess: Linear, var: Var) -> Solution | None:
    """`excess` <= 0, as a limit on `var`."""
    while True:
        moving = [atom for atom in excess.terms if var in atom.vars]
        if len(moving) != 1:
            return None
        (atom,) = moving
        k = excess.terms[atom]
        most = index.divide(excess.without(atom).times(-1).expr(), abs(k))
        limit = most if k > 0 else index.subtract(0, most)
        if atom is var:
            return Solution(limit, is_upper=k > 0)
        if not (isinstance(atom, ir.Div) and isinstance(atom.b, Const)):
            return None
        divisor = atom.b.value
        excess = difference(atom.a, index.multiply(limit, divisor))
        excess = excess.shifted(1 - divisor) if k > 0 else excess.times(-1)
