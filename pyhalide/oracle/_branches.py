"""The ways that Params and shapes can send a pipeline, and a search for values that go each way."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

from pyhalide import graph, ir
from pyhalide.api.printing import text_of
from pyhalide.engines.shapes import shape_of
from pyhalide.oracle._graphs import scheduled_funcs
from pyhalide.reference import evaluate

Values = Mapping[Any, Any]  # a number for each of some Params' Vars and Shapes

_MOST_SELECTS = 16


class Branch(NamedTuple):
    """One schedule of a specialized stage, or a `specialize_fail`, and when it is chosen."""

    name: str
    condition: ir.Expr
    fails: bool = False


def branches_of(pipeline: graph.Pipeline) -> list[Branch]:
    def within(stage: graph.Stage, name: str, reached: ir.Expr) -> Iterator[Branch]:
        for entry in stage.specializations:
            taken = Branch(
                f"{name} when {text_of(entry.condition)}", ir.And(reached, entry.condition)
            )
            yield from (
                within(entry.stage, *taken[:2]) if entry.stage else [taken._replace(fails=True)]
            )
            if entry.condition is ir.TRUE:
                return
            reached = ir.And(reached, ir.Not(entry.condition))
        yield Branch(f"{name} otherwise" if stage.specializations else name, reached)

    return [
        branch
        for func in scheduled_funcs(pipeline)
        for n, stage in enumerate(func.stages)
        if stage.specializations
        for branch in within(stage, f"{func.name}.update({n - 1})" if n else func.name, ir.TRUE)
    ]


def selects_of(pipeline: graph.Pipeline) -> list[ir.Expr]:
    """Both sides of each `select` that Params alone decide. Stages may be skipped on either."""
    params = {param.var for param in pipeline.params}
    roots = (e for func in pipeline.funcs for s in func.stages for e in s.written.expressions)
    tests = dict.fromkeys(
        node.condition
        for node in ir.postorder(*roots)
        if isinstance(node, ir.Select) and node.condition.vars and node.condition.vars <= params
        if not node.condition.has & (ir.Has.READ | ir.Has.EFFECT)
    )
    return [side for test in [*tests][:_MOST_SELECTS] for side in (test, ir.Not(test))]


def demands_of(pipeline: graph.Pipeline) -> ir.Expr:
    """What must hold of the Params and shapes for a run to start, apart from Constraints."""
    demands = [requirement.condition for requirement in pipeline.requirements]
    demands += (ir.Not(branch.condition) for branch in branches_of(pipeline) if branch.fails)
    demands += (ir.LE(param.min, param.var) for param in pipeline.params if param.min)
    demands += (ir.LE(param.var, param.max) for param in pipeline.params if param.max)
    return reduce(ir.And, demands) if demands else ir.TRUE


def values_in(condition: ir.Expr, arguments: graph.Arguments) -> Values:
    return {
        node: arguments.params[node]
        if isinstance(node, ir.Var)
        else shape_of(arguments, *node.fields)
        for node in ir.postorder(condition)
        if isinstance(node, (ir.Var, ir.Shape))
    }


def holds(condition: ir.Expr, arguments: graph.Arguments) -> bool:
    return not _Distance(condition)(values_in(condition, arguments))


def chosen(arguments: graph.Arguments, stage: graph.Stage) -> graph.Stage:
    """The specialization that runs in place of a stage, or else the stage."""
    entry = next((one for one in stage.specializations if holds(one.condition, arguments)), None)
    return chosen(arguments, entry.stage) if entry and entry.stage else stage


def changes_for(condition: ir.Expr, start: Values, free: Container[ir.Expr]) -> Values | None:
    """New values for some `free` symbols that make `condition` hold, if it finds any.

    It changes one at a time, for as long as that leaves fewer comparisons wrong.
    """
    distance, changes = _Distance(condition), dict[ir.Expr, Any]()
    landmarks = {node.value for node in ir.find(condition, ir.Const)} | {*start.values()}
    while left := distance({**start, **changes}):
        options = (
            {**changes, symbol: value}
            for symbol in start
            if symbol in free
            for value in _candidates(symbol, start[symbol], landmarks)
        )
        better = next((one for one in options if distance({**start, **one}) < left), None)
        if better is None:
            return None
        changes = better
    return changes


def _candidates(symbol: Any, now: float, landmarks: set[Any]) -> list[Any]:
    """The nearest first, and for an extent the larger ones, which still hold what is read."""
    type_, part = symbol.type, symbol.field if isinstance(symbol, ir.Shape) else None
    near = {*range(9)}
    for mark in filter(math.isfinite, landmarks):
        multiple = -(-now // mark) * mark if mark and math.isfinite(now / mark) else 0
        near |= {mark - 1, mark, mark + 1, mark / 2, mark * 2, multiple}
    if type_.is_float:
        values = set(map(type_.round, near))
    else:
        least = 1 if part in ("extent", "stride") else type_.min
        values = {int(value) for value in near if least <= value <= type_.max}
    return sorted(values, key=lambda v: (part == "extent" and v < now, abs(v - now), v))


class _Distance:
    """The fewest comparisons that would have to change for a condition to hold."""

    def __init__(self, condition: ir.Expr) -> None:
        self._vars: Values = {one: ir.Var("", ir.INT32) for one in ir.find(condition, ir.Shape)}
        self._nodes = list(
            ir.postorder(
                ir.rewrite(condition, lambda node: self._vars.get(node, node)),
                beneath=lambda node: node.children if isinstance(node, _LOGIC) else (),
            )
        )

    def __call__(self, values: Values) -> int:
        known = {self._vars.get(symbol, symbol): value for symbol, value in values.items()}
        steps: dict[ir.Expr, tuple[int, int]] = {}  # to being true, and to being false
        for node in self._nodes:
            if isinstance(node, ir.Not):
                steps[node] = steps[node.children[0]][::-1]
            elif isinstance(node, ir.Logical):
                true, false = zip(steps[node.a], steps[node.b], strict=True)
                is_and = isinstance(node, ir.And)
                steps[node] = (sum(true), min(false)) if is_and else (min(true), sum(false))
            else:
                value = evaluate(node, known)
                steps[node] = int(value != 1), int(value != 0)  # poison is neither
        return steps[self._nodes[-1]][0]


_LOGIC = (ir.Logical, ir.Not)
