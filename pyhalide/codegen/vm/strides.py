"""How far an index moves when a loop's counter goes up by one."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.codegen.vm.scalars import sum_of, terms_of
from pyhalide.ir import INDEX, Expr, Var

ZERO, ONE = ir.Const(INDEX, 0), ir.Const(INDEX, 1)
Strides = tuple[Expr, ...]

_LINEAR = (ir.Sum, ir.Add, ir.Sub, ir.Mul)


class Axes:
    """Loop counters, innermost first. `varying` is they and the Vars that are bound from them."""

    def __init__(self, counters: tuple[Var, ...]) -> None:
        self.counters = counters
        self.varying = set(counters)
        self._strides: dict[Expr, Strides | None] = {
            var: tuple(ONE if var is other else ZERO for other in counters) for var in counters
        }

    def varies(self, expr: Expr) -> bool:
        return not self.varying.isdisjoint(expr.vars)

    def strides(self, index: Expr) -> Strides | None:
        """The stride along each axis, or None if `index` is not linear. Strides do not vary."""
        known = self._strides
        if index not in known and self._may_be_linear(index):
            for node in ir.postorder(index, enter=self._may_be_linear, done=known):
                known[node] = self._combine(node)
        return self._lookup(index)

    def _may_be_linear(self, node: Expr) -> bool:
        return type(node) in _LINEAR and node.type is INDEX and self.varies(node)

    def _lookup(self, node: Expr) -> Strides | None:
        return self._strides.get(node) if self.varies(node) else (ZERO,) * len(self.counters)

    def _combine(self, node: ir.Sum | ir.Binary) -> Strides | None:
        if isinstance(node, ir.Sum):
            terms, _ = terms_of(node)
        elif isinstance(node, ir.Mul):
            moving, factor = (node.a, node.b) if self.varies(node.a) else (node.b, node.a)
            strides = None if self.varies(factor) else self._lookup(moving)
            return strides and tuple(_product(stride, factor) for stride in strides)
        else:
            terms = [(node.a, 1), (node.b, 1 if isinstance(node, ir.Add) else -1)]
        moving_terms = [(self._strides.get(term), k) for term, k in terms if self.varies(term)]
        if len(moving_terms) == 1 and moving_terms[0][1] == 1:
            return moving_terms[0][0]
        parts = []
        for strides, coefficient in moving_terms:
            if strides is None:
                return None
            parts.append([(stride, coefficient) for stride in strides])
        return tuple(map(_total, zip(*parts, strict=True)))


def _total(terms: tuple[tuple[Expr, int], ...]) -> Expr:
    constant = sum(term.value * factor for term, factor in terms if type(term) is ir.Const)
    return sum_of((pair for pair in terms if type(pair[0]) is not ir.Const), constant)


def _product(a: Expr, b: Expr) -> Expr:
    if isinstance(a, ir.Const):
        return _total(((b, a.value),)) if a.value else ZERO
    return ir.Mul(a, b)
