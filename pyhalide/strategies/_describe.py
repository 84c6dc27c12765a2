"""Turns the arguments of a scheduling call into the values that a Schedule holds."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping
from typing import Any

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api.expr import is_undefined, node_of, wrap
from pyhalide.api.types import Enum
from pyhalide.strategies._schedule import Argument, Code, Symbol, identifier
from pyhalide.strategies._spelling import Speller, Text

Names = Mapping[Any, str]  # the variable for each ir.Array, and for the ir.Var of each Param

_WIDTH = 200  # of an argument, beyond which its parts get variables


class Describer:
    """`names` grows by a variable for each Param that only the schedule mentions."""

    def __init__(self, names: Names, pipeline: graph.Pipeline) -> None:
        self.names, self._outputs = dict(names), pipeline.outputs
        self._parts = (f"part{n}" for n in itertools.count())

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

        def symbol(node: ir.Var | ir.Shape) -> Text:
            if isinstance(node, ir.Shape):
                return shape_text(node, self._func(node.array).name, self._outputs)
            if node not in self.names:
                self.names[node] = identifier(node.name, set(self.names.values()))
            if origin is not None:
                params[self.names[node]] = wrap(node, origin)
            return Text(self.names[node])

        def fresh() -> str:
            return identifier(next(self._parts), set(self.names.values()))

        speller = Speller([root], symbol, fresh, _WIDTH)
        return Code(speller.typed(root).code, params=params, lines=tuple(speller.lines))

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


def shape_text(shape: ir.Shape, variable: str, outputs: Container[ir.Array]) -> Text:
    buffer = ".output_buffers()[0]" * (shape.array in outputs)
    return Text(f"{variable}{buffer}.dim({shape.dimension}).{shape.field}()")
