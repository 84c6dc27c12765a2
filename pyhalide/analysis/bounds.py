"""Interval arithmetic on indices: the values that one takes as some of its Vars range."""

from __future__ import annotations

from collections.abc import Mapping

from pyhalide.analysis import index
from pyhalide.analysis.intervals import (
    UNDECIDED,
    Interval,
    choice,
    hull,
    product,
    quotient,
    remainder,
)
from pyhalide.analysis.linear import Linear, difference, linear, seniority
from pyhalide.analysis.ranges import value_range
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import (
    EQ,
    INDEX,
    LE,
    LT,
    And,
    Cast,
    Comparison,
    Div,
    Expr,
    Extremum,
    Has,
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
    transform,
)

_MOST_REGROUPINGS = 3
_NEAR = 1 << 20
_VARIES = Has.READ | Has.PROMISE


class IndexBounds:
    """Bounds that mention neither the Vars of `scope` nor any read, and hold for all their values.

    Data is bounded by its type alone here; `ValueBounds` looks into it.
    """

    def __init__(self, scope: Mapping[Var, Interval]) -> None:
        self._ranging = frozenset(scope)
        self._known: dict[Expr, Interval] = dict(scope.items())
        self._regroupings = 0

    def of(self, root: Expr) -> Interval:
        if root not in self._known:
            if not self.varies(root):
                return self._of_fixed(root)
            for node in postorder(
                root, enter=self.varies, done=self._known, beneath=self._operands
            ):
                self._known[node] = self._combine(node)
        return self._known[root]

    def around(self, interval: Interval) -> Interval:
        """An interval that holds `interval`, wherever that moves."""
        return Interval(self.of(interval.low).low, self.of(interval.high).high)

    def varies(self, node: Expr) -> bool:
        return bool(node.has & _VARIES) or not self._ranging.isdisjoint(node.vars)

    def _of_fixed(self, node: Expr) -> Interval:
        return Interval(node, node)

    def _operands(self, node: Expr) -> tuple[Expr, ...]:
        is_index = node.type is INDEX and not isinstance(node, Cast)
        return node.children if is_index or type(node) in (And, Or, Not) else ()

    def _combine(self, node: Expr) -> Interval:
        if node.type.is_bool:
            return self._of_condition(node)
        match node:
            case Sum():
                found = self._of_sum(linear(node))
                if repeated := self._repeated_choice(node):
                    found = found.intersection(self._either_way(node, repeated))
                # The prover sees more of how terms move together, and may have dropped a clamp.
                divisions = sum(isinstance(term, Div | Mod) for term in node.terms)
                is_knotted = divisions > 1 or (len(node.terms) > 1 and node.has & Has.CHOICE)
                return _within(found, *value_range(node)) if is_knotted else found
            case Min(a, b):
                return Interval(*map(index.minimum, self.of(a), self.of(b)))
            case Max(a, b):
                return Interval(*map(index.maximum, self.of(a), self.of(b)))
            case Mul(a, b):
                return product(self.of(a), self.of(b))
            case Div(a, b):
                return quotient(self.of(a), self.of(b))
            case Mod(a, b):
                return remainder(self.of(a), self.of(b))
            case Select(condition, a, b):
                return choice(self.of(condition), self.of(a), self.of(b))
            case Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED, args=(value, low, high)):
                return self.of(value).clamped(Interval(self.of(low).low, self.of(high).high))
        return Interval.between(*value_range(node))

    def _of_condition(self, node: Expr) -> Interval:
        match node:
            case And(a, b):
                return Interval(*map(index.all_of, zip(self.of(a), self.of(b), strict=True)))
            case Or(a, b):
                return Interval(*map(index.any_of, zip(self.of(a), self.of(b), strict=True)))
            case Not(a):
                return Interval(*map(index.negate, reversed(self.of(a))))
            case Intrinsic(op=Op.LIKELY, args=(hinted,)) if self.of(hinted).is_constant:
                return self.of(hinted)  # deciding it at run time would stop windows from sliding
            case Comparison(a, b) if a.type is INDEX:
                return compared(type(node), self.of(index.subtract(a, b)))
        return UNDECIDED

    def _of_sum(self, total: Linear) -> Interval:
        moving = {atom: k for atom, k in total.terms.items() if self.varies(atom)}
        entangled = self._entangled(moving) if self._regroupings < _MOST_REGROUPINGS else None
        if isinstance(entangled, Extremum):
            return self._by_cases(total, entangled)
        if not entangled and (host := self._clamped_quotient(moving)):
            return self._within_quotient(total, host)
        ends = [total.plus(Linear(moving, 0), -1)] * 2
        for atom, k in moving.items():
            interval = self.of(atom)
            ends[0] = ends[0].plus(linear(interval[k < 0]), k)
            ends[1] = ends[1].plus(linear(interval[k > 0]), k)
        plain = Interval(ends[0].expr(), ends[1].expr())
        if isinstance(entangled, (Div, Mod)):
            return plain.intersection(self._by_division(total, entangled))
        return plain

    def _repeated_choice(self, total: Sum) -> Extremum | None:
        """A term that is also inside another, as where a tile's short length is split again."""
        choices = [term for term in total.terms if term.has & Has.CHOICE and self.varies(term)]
        if len(choices) < 2 or self._regroupings or total.has & Has.READ:
            return None
        parts = (child for term in choices for child in term.children)
        inside = set(postorder(*parts, enter=lambda node: node.has & Has.CHOICE))
        return next((x for x in choices if isinstance(x, Extremum) and x in inside), None)

    def _either_way(self, total: Sum, atom: Extremum) -> Interval:
        """Wherever `atom` occurs in `total`, it takes the same side."""
        cases = (
            transform(total, resimplify, lambda node: node.has & Has.CHOICE, {atom: side})
            for side in atom.children
        )
        self._regroupings += 1
        interval = hull([self.of(case) for case in cases])
        self._regroupings -= 1
        return interval

    def _entangled(self, moving: dict[Expr, int]) -> Expr | None:
        """A term that may cancel against another once it is opened, as in min(x, w) - x."""

        def is_entangled(atom: Expr) -> bool:
            if isinstance(atom, (Div, Mod)):
                divisor = index.as_int(atom.b)
                can_open = bool(divisor and (isinstance(atom, Mod) or moving[atom] % divisor == 0))
            else:
                can_open = isinstance(atom, Extremum)
            shared = atom.vars & self._ranging
            return can_open and any(other is not atom and shared & other.vars for other in moving)

        return max(filter(is_entangled, moving), key=lambda atom: seniority(atom)[1], default=None)

    def _clamped_quotient(self, moving: dict[Expr, int]) -> Div | None:
        """One that the other terms cancel against, as in x + min(w - 8*x, 7) / 8."""
        for atom, k in moving.items() if self._regroupings < _MOST_REGROUPINGS else ():
            if isinstance(atom, Div) and k == 1 and atom.has & Has.CHOICE:
                others = (other.vars for other in moving if other is not atom)
                if (index.as_int(atom.b) or 0) > 0 and any(
                    atom.vars & x & self._ranging for x in others
                ):
                    return atom
        return None

    def _within_quotient(self, total: Linear, atom: Div) -> Interval:
        """r + n / c is (c*r + n) / c."""
        whole = self._of_sum(linear(atom.a).plus(total.without(atom), value_range(atom.b)[0]))
        return Interval(*(index.divide(end, atom.b) for end in whole))

    def _by_cases(self, total: Linear, atom: Extremum) -> Interval:
        k, rest = total.terms[atom], total.without(atom)
        cases = [self._regrouped(rest.plus(linear(case), k)) for case in atom.children]
        pick = index.minimum if isinstance(atom, Min) == (k > 0) else index.maximum
        return Interval(*map(pick, *cases))

    def _by_division(self, total: Linear, atom: Div | Mod) -> Interval:
        """Trades a quotient for a remainder, or the reverse: n = c * (n / c) + n % c."""
        n, c, k = atom.a, value_range(atom.b)[0], total.terms[atom]
        if isinstance(atom, Div):
            rest, k = difference(n, index.modulo(n, c)), k // c
        else:
            rest = linear(n).plus(linear(index.divide(n, c)), -c)
        return self._regrouped(total.without(atom).plus(rest, k))

    def _regrouped(self, total: Linear) -> Interval:
        self._regroupings += 1
        interval = self._of_sum(total)
        self._regroupings -= 1
        return interval


def _within(interval: Interval, least: int, most: int) -> Interval:
    low = index.maximum(interval.low, least) if abs(least) < _NEAR else interval.low
    return Interval(low, index.minimum(interval.high, most) if abs(most) < _NEAR else interval.high)


def compared(kind: type[Comparison], gap: Interval) -> Interval:
    """The interval of a comparison, given that of the difference of its operands."""
    if kind in (LT, LE):
        test = index.less if kind is LT else index.less_equal
        return Interval(test(gap.high, 0), test(gap.low, 0))
    zero = Interval.point(index.ZERO)
    equal = Interval(zero.contains(gap), gap.contains(zero))
    return equal if kind is EQ else Interval(*map(index.negate, reversed(equal)))
