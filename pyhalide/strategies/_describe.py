"""Turns the arguments of a scheduling call into the values that a Schedule holds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api.expr import is_undefined, node_of, wrap
from pyhalide.api.types import Enum
from pyhalide.strategies._schedule import Argument, Code, Symbol, identifier
from pyhalide.strategies._values import type_text

Names = Mapping[Any, str]  # the variable for each ir.Array, and for the ir.Var of each Param

_OPERATORS: dict[type, str] = {
    ir.Add: "({} + {})",
    ir.Sub: "({} - {})",
    ir.Mul: "({} * {})",
    ir.Div: "({} / {})",
    ir.Mod: "({} % {})",
    ir.Min: "hl.min({}, {})",
    ir.Max: "hl.max({}, {})",
    ir.LT: "({} < {})",
    ir.LE: "({} <= {})",
    ir.EQ: "({} == {})",
    ir.NE: "({} != {})",
    ir.And: "({} & {})",
    ir.Or: "({} | {})",
    ir.Not: "hl.logical_not({})",
    ir.Select: "hl.select({}, {}, {})",
}


class Describer:
    """`names` grows by a variable for each Param that only the schedule mentions."""

    def __init__(self, names: Names, pipeline: graph.Pipeline) -> None:
        self.names, self._outputs = dict(names), pipeline.outputs

    def __call__(self, value: Any) -> Argument:
        match value:
            case bool() | str() | None:
                return Code(repr(value).replace("{", "{{").replace("}", "}}"))
            case list() | tuple():
                return tuple(map(self, value))
            case Enum():
                member = "__members__['None']" if value.name == "None" else value.name
                return Code(f"hl.{type(value).__name__}.{member}")
            case hl.Var():
                return Symbol("Var", value.name())
            case hl.RVar():
                return Symbol("RVar", value.name())
            case hl.RDom():
                return self(value.x)
            case hl.Func():
                return self._func(value._func.array)
            case hl.ImageParam():
                return self._func(value._image.array)
            case hl.Stage():
                func, index = self._func(value._func.array), value._index
                return Code(f"{{}}.update({index - 1})", (func,)) if index else func
            case hl.LoopLevel():
                return self._level(value)
            case hl.EvictionKey():
                return Code("hl.EvictionKey({})", (self(value._given),))
        return Code("hl.Expr()") if is_undefined(value) else self.node(node_of(value), value)

    def keyword(self, key: str, value: Any) -> Code:
        return Code("**{{'from': {}}}" if key == "from" else key + "={}", (self(value),))

    def node(self, root: ir.Expr, origin: object = None) -> Argument:
        """An expression of Params and shapes. With its public `origin`, it keeps those Params."""
        if isinstance(root, ir.Const) and root.type is ir.INT32:
            return int(root.value)
        params = {}

        def show(node: Any, operands: list[str]) -> str:
            match node:
                case ir.Const(type_, number):
                    return _constant(type_, number)
                case ir.Var(name):
                    if node not in self.names:
                        self.names[node] = identifier(name, set(self.names.values()))
                    if origin is not None:
                        params[self.names[node]] = wrap(node, origin)
                    return self.names[node]
                case ir.Shape(array, part, dimension):
                    buffer = ".output_buffers()[0]" * (array in self._outputs)
                    return f"{self._func(array).name}{buffer}.dim({dimension}).{part}()"
                case ir.Cast(type_):
                    return f"hl.cast({type_text(type_)}, {operands[0]})"
            if type(node) not in _OPERATORS:
                raise ValueError(f"A Schedule holds only operators on Params and sizes: {root}")
            if isinstance(node, (ir.LT, ir.LE)) and isinstance(node.a, ir.Const):
                return f"({operands[1]} >{'=' * isinstance(node, ir.LE)} {operands[0]})"
            return _OPERATORS[type(node)].format(*operands)

        return Code(ir.fold(root, show), params=params)

    def _func(self, array: ir.Array) -> Symbol:
        if array not in self.names:
            raise ValueError(f"A directive names {array}, which is not part of this pipeline.")
        return Symbol("Func", self.names[array])

    def _level(self, level: hl.LoopLevel) -> Code:
        place = level._source.place
        if place is None or place.func is None:
            return Code(f"hl.LoopLevel.{'root' if place else 'inlined'}()")
        args = self._func(place.func.array), Symbol("Var", place.loop)
        return Code("hl.LoopLevel({}, {}, {})", (*args, level.stage_index()))


def _constant(type_: ir.Type, number: float) -> str:
    if type_ is ir.INT32:
        return str(number)
    if type_.is_float:
        wide = f"hl.f64({number if math.isfinite(number) else f'float({str(number)!r})'})"
    else:
        wide = f"hl.{'i' if type_.is_signed else 'u'}64({int(number)})"
    return f"hl.cast({type_text(type_)}, {wide})"
