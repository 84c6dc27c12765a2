"""How an index moves as one of its Vars grows."""

from __future__ import annotations

from fractions import Fraction

from pyhalide.analysis import index
from pyhalide.analysis.ranges import at_most, value_range
from pyhalide.analysis.simplify import replace
from pyhalide.ir import INDEX, Const, Div, Expr, Extremum, Mul, Select, Sum, Var, postorder

# Whether an index may rise, and whether it may fall.
_STILL, _RISES, _FALLS, _EITHER = 0, 1, 2, 3


class Motion:
    """Answers questions about one Var. Questions that share nodes share the work."""

    def __init__(self, var: Var) -> None:
        self.var = var
        self._moves: dict[Expr, int] = {var: _RISES}
        self._slopes: dict[Expr, Fraction] = {var: Fraction(1)}

    def never_falls(self, position: Expr) -> bool:
        return not self._movement(position) & _FALLS

    def never_rises(self, position: Expr) -> bool:
        return not self._movement(position) & _RISES

    def is_steady(self, position: Expr) -> bool:
        return self._movement(position) != _EITHER

    def typical_slope(self, position: Expr) -> Fraction:
        """A guess at the gain per step, away from any clamp. Nothing may rely on it being right."""
        slopes, none = self._slopes, Fraction(0)
        for node in postorder(position, enter=self._mentions_var, done=slopes):
            parts = [slopes.get(child, none) for child in node.children]
            match node:
                case Sum(coefficients=factors):
                    slopes[node] = sum(map(Fraction.__mul__, parts, factors), none)
                case Div(b=Const(value=divisor)) if node.type is INDEX:
                    slopes[node] = parts[0] / divisor
                case Extremum() | Select():
                    slopes[node] = min(filter(None, parts[-2:]), key=abs, default=none)
                case _:
                    slopes[node] = none
        return slopes.get(position, none)

    def _mentions_var(self, node: Expr) -> bool:
        return self.var in node.vars

    def _movement(self, position: Expr) -> int:
        for node in postorder(position, enter=self._mentions_var, done=self._moves):
            self._moves[node] = self._from_children(node) if node.type is INDEX else _EITHER
        return self._moves.get(position, _STILL)

    def _from_children(self, node: Expr) -> int:
        moves = [self._moves.get(child, _STILL) for child in node.children]
        match node:
            case Sum(coefficients=factors):
                total = _STILL
                for move, factor in zip(moves, factors, strict=True):
                    total |= _scaled(move, factor, factor)
                return self._by_proof(node) if total == _EITHER else total
            case Extremum():
                return moves[0] | moves[1]
            case Select() if not moves[0]:
                return moves[1] | moves[2]
            case Mul(b=factor) | Div(b=factor) if not moves[1]:
                return _scaled(moves[0], *value_range(factor))
            case Mul(a=factor) if not moves[0]:
                return _scaled(moves[1], *value_range(factor))
        return _EITHER

    def _by_proof(self, node: Expr) -> int:
        following = replace(node, {self.var: index.add(self.var, 1)})
        return _RISES * (not at_most(following, node)) | _FALLS * (not at_most(node, following))


def _scaled(move: int, least_factor: int, greatest_factor: int) -> int:
    mirrored = {_RISES: _FALLS, _FALLS: _RISES}.get(move, move)
    return move * (greatest_factor > 0) | mirrored * (least_factor < 0)
