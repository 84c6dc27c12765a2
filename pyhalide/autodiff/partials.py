"""Reverse mode within one expression: its derivative by each of its reads and Params."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.api.arithmetic import cast
from pyhalide.autodiff import rules
from pyhalide.ir import Expr


class Partial(NamedTuple):
    """The derivative by `read`, a Call or a Param: `factor` where all `conditions` hold, or 0.

    The conditions stay apart from the factor, so that nothing multiplies an unchosen side by zero.
    """

    read: Expr
    conditions: tuple[Expr, ...]
    factor: Expr

    @property
    def inputs(self) -> tuple[Expr, ...]:
        """What must be evaluated to send an adjoint to the read."""
        return (*self.read.children, *self.conditions, self.factor)

    def map(self, change: Callable[[Expr], Expr]) -> Partial:
        read = ir.rebuild(self.read, list(map(change, self.read.children)))
        return Partial(read, tuple(map(change, self.conditions)), change(self.factor))

    def applied(self, seed: Expr, *, absorbing: bool = True) -> Expr:
        """What the read's adjoint gains, if `seed` is that of the expression."""
        multiply = rules.absorbing_product if absorbing else rules.times
        product = cast(self.read.type, multiply(cast(self.factor.type, seed), self.factor))
        return rules.only_where(index.all_of(self.conditions), product)


def partials_of(root: Expr) -> list[Partial]:
    """One for each float read or Param that `root` moves with, from left to right."""
    slopes: dict[Expr, list[rules.Slope]] = {}

    def operands(node: Expr) -> list[Expr]:
        slopes[node] = [slope for slope in rules.slopes(node) if _may_move(slope.operand)]
        return [slope.operand for slope in slopes[node]]

    nodes = list(ir.postorder(root, enter=_may_move, beneath=operands))
    widest = max((node.type for node in nodes), key=lambda type_: type_.bits, default=root.type)
    found = {root: Partial(root, (), ir.const(widest, 1))}
    for node in reversed(nodes):
        _, conditions, factor = found[node]
        # In 1 / (1 + exp(x)), the factor reaches 0 just as the exponential overflows.
        may_overflow = isinstance(node, ir.Intrinsic) and node.op in rules.EXPONENTIALS
        multiply = rules.absorbing_product if may_overflow else rules.times
        for operand, slope, condition in slopes[node]:
            path = conditions if condition in (ir.TRUE, *conditions) else (*conditions, condition)
            share = Partial(operand, path, multiply(factor, cast(widest, slope)))
            found[operand] = _sum(found[operand], share) if operand in found else share
    return [found[node] for node in nodes if isinstance(node, (ir.Call, ir.Var))]


def _may_move(node: Expr) -> bool:
    return node.type.is_float and (
        bool(node.has & ir.Has.CALL) or any(var.type.is_float for var in node.vars)
    )


def _sum(a: Partial, b: Partial) -> Partial:
    pairs = zip(a.conditions, b.conditions, strict=False)
    shared = tuple(one for one, _ in takewhile(lambda pair: pair[0] is pair[1], pairs))
    first, second = (index.all_of(one.conditions[len(shared) :]) for one in (a, b))
    if first is rules.opposite(second):
        return Partial(a.read, shared, rules.chosen(first, a.factor, b.factor))
    total = rules.plus(rules.only_where(first, a.factor), rules.only_where(second, b.factor))
    either = index.any_of((first, second))
    return Partial(a.read, shared if either is ir.TRUE else (*shared, either), total)
