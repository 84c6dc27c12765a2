"""Recognises updates that fold values into a cell with an associative operator.

Float sums and products count, although they round differently in another order, and so do float
minima and maxima, although which NaN or which zero survives depends on it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyhalide import graph, ir
from pyhalide.analysis.algebras import algebra_in
from pyhalide.analysis.index import is_likely
from pyhalide.ir import Op

# A class of node, or the Op of an Intrinsic.
_Operator = Any
_OPERATORS = (
    *(ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or),
    *(Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR),
)


@dataclass(frozen=True)
class Reduction:
    """How the results of two runs of an update's points make the result of both in turn.

    `merged` is that result, in terms of the Vars `earlier` and `later`. A run over no points, from
    `identities`, changes nothing when it is merged in.

    Where the last of equal keys wins, no key is an identity. Then `is_flagged` is set, and a run
    has one more element than the Func: a bool that each point sets.
    """

    identities: tuple[ir.Expr, ...]
    earlier: tuple[ir.Var, ...]
    later: tuple[ir.Var, ...]
    merged: tuple[ir.Expr, ...]
    is_commutative: bool
    is_flagged: bool

    def merge(self, earlier: Sequence[ir.Expr], later: Sequence[ir.Expr]) -> tuple[ir.Expr, ...]:
        values = dict(zip(self.earlier + self.later, (*earlier, *later), strict=True))
        return tuple(ir.substitute(value, values) for value in self.merged)


def reduction_in(array: ir.Array, update: graph.Definition) -> Reduction | None:
    """The reduction that `update` of `array` performs, if it provably is one."""
    recursive = _depending_on(array, update)
    if not recursive.isdisjoint((*update.args, update.predicate)):
        return None
    if any(node.has & ir.Has.UNDEF for node in update.expressions):
        return None
    cells = [ir.Call(array, update.args, k) for k in range(len(array.types))]
    earlier, later = (tuple(ir.Var(name, type_) for type_ in array.types) for name in "ab")
    if algebra := algebra_in(update.values, cells, recursive):
        named = dict(zip((*cells, *algebra.operand), earlier + later, strict=True))
        product = tuple(ir.transform(value, ir.rebuild, memo=named) for value in update.values)
        units = tuple(map(ir.const, array.types, algebra.identity))
        return Reduction(units, earlier, later, product, algebra.is_commutative, is_flagged=False)
    has_run = ir.Var("has_run", ir.BOOL)
    identities, merged, is_commutative = [], [], True
    for k, value in enumerate(update.values):
        operator = _operator_in(value, cells[k], recursive)
        if operator is not None:
            identities.append(_identity(operator, value.type))
            merged.append(_apply(operator, earlier[k], later[k]))
        elif value is cells[k]:
            identities.append(ir.const(value.type, 0))
            merged.append(earlier[k])
        elif contest := _contest_in(update.values, k, cells, recursive):
            key, operator, ties_win = contest
            pair = (later[key], earlier[key]) if operator is ir.Min else (earlier[key], later[key])
            wins = ir.And(has_run, ir.LE(*pair)) if ties_win else ir.LT(*pair)
            identity = _identity(operator, value.type) if k == key else ir.const(value.type, 0)
            identities.append(identity)
            merged.append(ir.Select(wins, later[k], earlier[k]))
            is_commutative &= k == key  # which of two equal keys wins shows in the other elements
        else:
            return None
    is_flagged = any(has_run in value.vars for value in merged)
    if is_flagged:
        identities, later = [*identities, ir.FALSE], (*later, has_run)
    return Reduction(tuple(identities), earlier, later, tuple(merged), is_commutative, is_flagged)


def commutes(array: ir.Array, update: graph.Definition) -> bool:
    """Whether the points of `update` may run in any order."""
    reduction = reduction_in(array, update)
    return reduction.is_commutative if reduction else _stores_one_value(array, update)


def _stores_one_value(array: ir.Array, update: graph.Definition) -> bool:
    """Whether all the points that reach a cell store the same there, as in seen[image[r]] = 1."""
    rvars = {rvar.var for rvar in update.domain}
    values, *others = {store.values for store in update.stores}
    is_fixed = not others and all(rvars.isdisjoint(value.vars) for value in values)
    return is_fixed and not _depending_on(array, update)


def _depending_on(array: ir.Array, update: graph.Definition) -> set[ir.Expr]:
    found: set[ir.Expr] = set()
    for node in ir.postorder(*update.expressions, enter=lambda node: node.has & ir.Has.CALL):
        is_read = isinstance(node, ir.Call) and node.array is array
        if is_read or not found.isdisjoint(node.children):
            found.add(node)
    return found


def _operator_in(value: ir.Expr, cell: ir.Expr, recursive: set[ir.Expr]) -> _Operator | None:
    """The one operator that lies on every path from `value` down to `cell`.

    A path may pass through a select whose condition does not depend on the Func. Terms may be
    subtracted from a sum, but as in Halide a bare difference is no reduction.
    """
    operators, subtracts = set(), False
    for node in ir.postorder(value, enter=recursive.__contains__):
        if node is cell or is_likely(node):
            continue
        depends = [child in recursive for child in node.children]
        operator = node.op if isinstance(node, ir.Intrinsic) else type(node)
        is_xor = operator is ir.NE and node.a.type.is_bool
        if (operator in _OPERATORS or is_xor) and sum(depends) == 1:
            operators.add(operator)
        elif operator is ir.Sub and depends == [True, False]:
            subtracts = True
        elif operator is not ir.Select or depends != [False, True, True]:
            return None
    if len(operators) != 1 or (subtracts and operators != {ir.Add}):
        return None
    return operators.pop()


def _contest_in(
    values: Sequence[ir.Expr], k: int, cells: Sequence[ir.Expr], recursive: set[ir.Expr]
) -> tuple[int, _Operator, bool] | None:
    """If element `k` goes with the best key so far: the key, Min or Max, and whether ties win."""
    rule = _replacement_in(values[k], cells[k], recursive)
    if rule is None:
        return None
    for operator, challenger, holder in (
        (ir.Min, rule.low, rule.high),
        (ir.Max, rule.high, rule.low),
    ):
        if holder in cells and challenger not in recursive:
            key = cells.index(holder)
            extrema = (operator(holder, challenger), operator(challenger, holder))
            selects = [
                _Replacement(rule.low, rule.high, ties, challenger) for ties in (False, True)
            ]
            if values[key] in extrema or _replacement_in(values[key], holder, recursive) in selects:
                return key, operator, rule.ties_win
    return None


class _Replacement(NamedTuple):
    """A cell becomes `new` if `low` is less than `high`, or with `ties_win`, equal to it."""

    low: ir.Expr
    high: ir.Expr
    ties_win: bool
    new: ir.Expr


def _replacement_in(value: ir.Expr, cell: ir.Expr, recursive: set[ir.Expr]) -> _Replacement | None:
    if isinstance(value, ir.Select) and isinstance(test := value.condition, (ir.LT, ir.LE)):
        if value.b is cell and value.a not in recursive:
            return _Replacement(test.a, test.b, isinstance(test, ir.LE), value.a)
        if value.a is cell and value.b not in recursive:
            return _Replacement(test.b, test.a, isinstance(test, ir.LT), value.b)
    return None


def _identity(operator: _Operator, type_: ir.Type) -> ir.Expr:
    lowest, highest = (-math.inf, math.inf) if type_.is_float else (type_.min, type_.max)
    # Adding -0.0 changes no float, while adding 0.0 changes -0.0.
    special = {ir.Add: -0.0, ir.Mul: 1, ir.Min: highest, ir.Max: lowest}
    return ir.const(type_, -1 if operator in (ir.And, Op.BITWISE_AND) else special.get(operator, 0))


def _apply(operator: _Operator, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Intrinsic(a.type, operator, (a, b)) if isinstance(operator, Op) else operator(a, b)
