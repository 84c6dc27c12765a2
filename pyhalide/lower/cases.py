"""Reasoning by cases, on the conditions of specializations. Those never change during a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval, box_hull, choice
from pyhalide.analysis.linear import remembered
from pyhalide.analysis.simplify import assuming, resimplify, simplify
from pyhalide.ir import FALSE, TRUE, Const, Expr, Stmt, Var

N = TypeVar("N", Expr, Stmt)

_MOST_SPLITS = 32


def cases_of(
    stage: graph.Stage, convert: Callable[[Expr], Expr], path: Expr = TRUE
) -> Iterator[tuple[Expr, graph.Stage | graph.Specialization]]:
    """Each stage that can run in this one's place, or each refusal, and exactly when it does."""
    for entry in stage.specializations:
        condition = given(path, convert(entry.condition))
        taken = index.all_of((path, condition))
        if taken is not FALSE:
            yield from cases_of(entry.stage, convert, taken) if entry.stage else [(taken, entry)]
        path = index.all_of((path, index.negate(condition)))
    if path is not FALSE:
        yield path, stage


def given(condition: Expr, root: N) -> N:
    """`root`, simplified for where `condition` holds."""
    if isinstance(condition, Const) or isinstance(root, Const):
        return root

    def may_change(node: ir.Node) -> bool:
        return not isinstance(node, Expr) or not node.vars.isdisjoint(condition.vars)

    result: N = ir.transform(root, resimplify, may_change, dict(_known_if(condition)))
    return assuming(condition, result)


@remembered
def _known_if(condition: Expr) -> dict[Expr, Expr]:
    """The values that `condition` settles."""
    known: dict[Expr, Expr] = {}
    for fact in index.conjuncts(condition):
        known |= _known_from(fact)
    return known


@remembered
def _known_from(fact: Expr) -> dict[Expr, Expr]:
    known: dict[Expr, Expr] = {}
    for claim, truth in ((fact, TRUE), (index.negate(fact), FALSE)):
        known[claim] = known[simplify(claim)] = truth
    match simplify(fact):
        case ir.EQ(Var() as var, Const() as value) if var.type.is_integer:
            known[var] = value
    return known


def interval_given(condition: Expr, side: Interval) -> Interval:
    return Interval(given(condition, side.low), given(condition, side.high))


def either(conditions: Iterable[Expr]) -> Expr:
    """Like `index.any_of`, but it sees when they cover every case."""
    splits = iter(range(_MOST_SPLITS))

    def always(claim: Expr) -> bool:
        if isinstance(claim, Const) or next(splits, None) is None:
            return claim is TRUE
        return all(always(given(side, claim)) for side in _both_ways(claim))

    any_one = index.any_of(conditions)
    return TRUE if isinstance(any_one, ir.Logical) and always(any_one) else any_one


def hull_of_cases(cases: Iterable[tuple[Expr, Box]]) -> Box:
    """A box that holds each of these boxes, whenever the condition that comes with it holds."""
    splits = iter(range(_MOST_SPLITS))

    def hull(cases: list[tuple[Expr, Box]]) -> Box:
        boxes = dict.fromkeys(box for _, box in cases)
        certain = {box for condition, box in cases if condition is TRUE}
        doubt = next((condition for condition, box in cases if box not in certain), TRUE)
        if len(boxes) == 1 or isinstance(doubt, Const) or next(splits, None) is None:
            return box_hull(boxes)
        test, opposite = _both_ways(doubt)
        sides = [
            [(rest, box) for when, box in cases if (rest := given(side, when)) is not FALSE]
            for side in (test, opposite)
        ]
        if not all(sides):
            return hull(sides[0] or sides[1] or [(TRUE, box) for box in boxes])
        pairs = zip(*map(hull, sides), strict=True)
        return tuple(choice(Interval.point(test), a, b) for a, b in pairs)

    listed = list(cases)
    return hull([case for case in listed if case[0] is not FALSE] or listed)


def _both_ways(condition: Expr) -> tuple[Expr, Expr]:
    """The first test in a condition, and its opposite."""
    while isinstance(condition, ir.Logical):
        condition = condition.a
    return condition, index.negate(condition)
