"""Upper bounds on the region of a Func, so that `bound` and `fold_storage` are large enough."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from itertools import takewhile
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.strategies._model import Func, Model, Stage
from pyhalide.strategies._nests import Loop

MAX_SPAN = 64  # the widest dimension that is given a bound or a fold


class Window(NamedTuple):
    """The coordinates from scale*var + low to scale*var + high. With no Var, the scale is 0."""

    low: float
    high: float
    var: str = ""
    scale: int = 0

    @property
    def width(self) -> float:
        return self.high - self.low + 1


ANYWHERE = Window(-math.inf, math.inf)


class Windows:
    """Windows in terms of the pure Vars of `host`, for Funcs that are computed inside its loops.

    With no host they cover the whole run. All the readers of a Func must have been scheduled.
    """

    def __init__(self, model: Model, host: str | None = None) -> None:
        self._model, self._host = model, host
        self._required: dict[tuple[Func, int], Window] = {}

    def required(self, func: Func, dimension: int) -> Window:
        """What is read of `func`, or touched by its updates."""
        if (func, dimension) not in self._required:
            found = [
                self._evaluate(stage, read.coordinates[dimension])
                for stage in self._model.readers(func)
                for read in stage.reads
                if read.func is func
            ]
            for stage in func.stages:
                found += [_evaluate(at, _rvars(stage)) for d, at in stage.touches if d == dimension]
            if func.region:
                first = func.region.mins[dimension]
                found.append(Window(first, first + func.region.extents[dimension] - 1))
            elif func.is_output:
                found.append(ANYWHERE)
            self._required[func, dimension] = reduce(_hull, found)
        return self._required[func, dimension]

    def computed(self, func: Func, dimension: int) -> Window:
        """What is required of `func`, with its bounds and room for its tails."""
        bound = func.bounds.get(dimension)
        window = Window(*bound) if bound else self.required(func, dimension)
        slack = func.slack.get(func.args[dimension].name, 0)
        return _add(window, Window(-slack, slack))

    def _evaluate(self, stage: Stage, coordinate: ir.Expr | None) -> Window:
        if coordinate is None:
            return ANYWHERE
        known = _rvars(stage)
        for var, dimension in stage.pure.items():
            if stage.func.name == self._host:
                known[var] = Window(0, 0, var.name, 1)
            elif var in coordinate.vars:
                known[var] = self.computed(stage.func, dimension)
        return _evaluate(coordinate, known)


def span_of(model: Model, func: Func, dimension: int, level: Loop | None) -> float:
    """An upper bound on the extent of `func` that one iteration of `level`, or the run, needs."""
    if level is None:
        return Windows(model).computed(func, dimension).width
    window = Windows(model, level.func).computed(func, dimension)
    travel = 0.0
    host = next(each for each in model.funcs if each.name == level.func)
    for stage in host.stages:
        inside = takewhile(lambda loop: loop.name != level.name, stage.loops)
        own = [loop for loop in inside if window.var in loop.roots]
        if any(loop.extent is None or loop.stride == math.inf for loop in own):
            return math.inf
        travel = max(travel, sum(loop.stride * ((loop.extent or 1) - 1) for loop in own))
    return window.width + abs(window.scale) * travel


def longest_side(model: Model, func: Func, dimension: int, level: Loop | None) -> float:
    """The least of the bounds on that extent that are known."""
    slack = 2 * func.slack.get(func.args[dimension].name, 0)
    spans = (span_of(model, func, dimension, at) for at in (level, None))
    return min(*spans, func.extents.get(dimension, math.inf) + slack)


def _rvars(stage: Stage) -> dict[ir.Expr, Window]:
    return {var: Window(*ends) for var, ends in stage.rvars.items()}


def _evaluate(coordinate: ir.Expr, known: Mapping[ir.Expr, Window]) -> Window:
    def combine(node: Any, operands: list[Window]) -> Window:
        if node.type is not ir.INT32:
            return ANYWHERE
        a, b, *_ = *operands, ANYWHERE, ANYWHERE
        match node:
            case ir.Const(_, value):
                return Window(value, value)
            case ir.Add():
                return _add(a, b)
            case ir.Sub():
                return _add(a, _scale(b, -1))
            case ir.Mul(ir.Const(_, k), _) if k:
                return _scale(b, k)
            case ir.Mul(_, ir.Const(_, k)) if k:
                return _scale(a, k)
            case ir.Div(_, ir.Const(_, k)) if k > 0 and not a.var and math.isfinite(a.width):
                return Window(a.low // k, a.high // k)
            case ir.Mod(_, ir.Const(_, k)) if k > 0:
                return Window(0, k - 1)
            case ir.Min() | ir.Max():
                a, b = (ANYWHERE if each.var else each for each in (a, b))
                pick = min if isinstance(node, ir.Min) else max
                return Window(pick(a.low, b.low), pick(a.high, b.high))
            case ir.Select():
                return _hull(*operands[1:])
        return known.get(node, ANYWHERE)

    return ir.fold(coordinate, combine)


def _add(a: Window, b: Window) -> Window:
    if a.var and b.var:
        return ANYWHERE
    return Window(a.low + b.low, a.high + b.high, a.var or b.var, a.scale + b.scale)


def _scale(window: Window, k: int) -> Window:
    low, high = sorted((window.low * k, window.high * k))
    return Window(low, high, window.var, window.scale * k)


def _hull(a: Window, b: Window) -> Window:
    if (a.var, a.scale) != (b.var, b.scale):
        return ANYWHERE
    return a._replace(low=min(a.low, b.low), high=max(a.high, b.high))
