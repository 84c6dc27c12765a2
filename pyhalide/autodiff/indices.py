"""Between users' int32 coordinates and the normal form, in which they are bounded and solved."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

from pyhalide import graph, ir
from pyhalide.analysis.coordinates import as_index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make
from pyhalide.analysis.values import ValueBounds
from pyhalide.api.arithmetic import cast
from pyhalide.api.types import holds
from pyhalide.autodiff.program import Program, Span
from pyhalide.ir import INDEX, INT32, Array, Expr, Has, Var
from pyhalide.lower.conversion import Converter
from pyhalide.lower.interface import Interface

_ANYWHERE = Interval.between(INT32.min, INT32.max)
_LARGEST_NARROW_CONSTANT = 1 << 30
_NO_PIPELINE = graph.Pipeline((), ())
_NO_FUNC = graph.Func(Array("", (), 0), (), (), graph.FuncSchedule(()))


class Indices:
    """Converts as lowering does, so that the regions found here are the ones that it finds."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._converter = Converter(_NO_PIPELINE, Interface(_NO_PIPELINE))
        self._meanings: dict[Var, Expr] = {}
        self._prepared: dict[Expr, Expr] = {}
        self._twins: dict[Var, Var] = {}
        self._formulas: dict[Array, bool] = {}
        self._contents: dict[Array, list[Interval]] = {}

    def coordinate(self, var: Var) -> Var:
        """The index for a Var or RVar."""
        coordinate = self._converter.coordinate(var)
        self._meanings[coordinate] = var
        return coordinate

    def twin(self, var: Var) -> Var:
        """Stands for a pure Var where it may leave its range: in the read of an adjoint."""
        if var not in self._twins:
            self._twins[var] = var.twin()
        return self._twins[var]

    def index(self, integer: Expr) -> Expr:
        return as_index(self._converted(integer))

    def condition(self, test: Expr) -> Expr:
        if isinstance(test, ir.Comparison) and test.a.type is INT32:
            return make(type(test)(self.index(test.a), self.index(test.b)))
        return self._converted(test)

    def bounds(self, ranges: Mapping[Var, Interval]) -> ValueBounds:
        """For indices whose coordinates lie in `ranges`."""
        return ValueBounds(ranges, self._contents_of)

    def restored(self, root: Expr, names: Mapping[Var, Expr] = {}) -> Expr:
        """An index as an int32, or a condition on indices as one on integers."""
        is_wide = any(map(_needs_64_bits, ir.postorder(root)))
        integer = ir.INT64 if is_wide else INT32

        def restore(node: Any, children: list[Expr]) -> Expr:
            if isinstance(node, Var):
                meaning: Expr = names.get(node) or self._meanings.get(node, node)
                return cast(integer, meaning) if node.type is INDEX else meaning
            if isinstance(node, ir.Sum):
                return _spelled_out(node, children, integer)
            type_ = integer if node.type is INDEX else node.type
            if isinstance(node, ir.Cast):
                return cast(type_, children[0])
            if isinstance(node, ir.Intrinsic):
                return ir.Intrinsic(type_, node.op, tuple(children))
            rebuilt: Expr = ir.rebuild(node, children)
            return ir.const(type_, node.value) if isinstance(node, ir.Const) else rebuilt

        result = ir.fold(root, restore)
        return cast(INT32, result) if root.type is INDEX else result

    def span(self, interval: Interval) -> Span:
        return Span(self.restored(interval.low), self.restored(interval.extent))

    def _converted(self, root: Expr) -> Expr:
        return self._converter.convert(_NO_FUNC, ir.fold(root, self._prepare, self._prepared))

    def _prepare(self, node: Expr, children: list[Expr]) -> Expr:
        """Makes Params of all that is unknown until a run, and looks into formulas."""
        if isinstance(node, Var) and self._program.is_param(node):
            self._converter.params.add(node)
        elif isinstance(node, Var):
            self.coordinate(node)
        elif isinstance(node, ir.Shape) or _asks_about_target(node):
            is_extent = isinstance(node, ir.Shape) and node.field == "extent"
            unknown = Var(ir.show(node), node.type, 0 if is_extent else None)
            self._converter.params.add(unknown)
            self._meanings[unknown] = node
            return unknown
        elif isinstance(node, ir.Call) and self._is_formula(node.array):
            (definition,) = self._program.definitions(node.array)
            value = ir.fold(definition.values[node.component], self._prepare, self._prepared)
            arguments: dict[Any, Expr] = dict(zip(definition.args, children, strict=False))
            inlined: Expr = ir.substitute(value, arguments)
            return inlined
        rebuilt: Expr = ir.rebuild(node, children)
        return rebuilt

    def _pure_definition(self, array: Array) -> graph.Definition | None:
        match self._program.definitions(array):
            case (definition,) if definition.predicate is ir.TRUE:
                return definition
        return None

    def _pure_producers(self, array: Array) -> list[Array]:
        definition = self._pure_definition(array)
        return [call.array for call in definition.calls] if definition else []

    def _is_formula(self, root: Array) -> bool:
        """Whether its value has no bounds apart from its coordinates', as in f[x] = x * scale.

        A stencil over formulas is not one, since inlining a pyramid of them would never end.
        """
        for array in ir.postorder(root, done=self._formulas, beneath=self._pure_producers):
            self._formulas[array] = False
            if definition := self._pure_definition(array):
                sites = {
                    (c.array, c.coordinates) for c in definition.calls if self._formulas[c.array]
                }
                reached = ir.postorder(*definition.values, beneath=_value_operands)
                is_stencil = len(sites) > len({source for source, _ in sites})
                is_moving = bool(sites) or not set(definition.args).isdisjoint(reached)
                self._formulas[array] = is_moving and not is_stencil
                for value in definition.values if self._formulas[array] else ():
                    ir.fold(value, self._prepare, self._prepared)  # so that no chain recurses
        return self._formulas[root]

    def _contents_of(self, call: ir.Call) -> Interval | None:
        known = self._contents
        for array in ir.postorder(call.array, done=known, beneath=self._pure_producers):
            known[array] = []
            if definition := self._pure_definition(array):
                anywhere = (self.coordinate(arg) for arg in definition.args if isinstance(arg, Var))
                bounds = self.bounds(dict.fromkeys(anywhere, _ANYWHERE))
                known[array] = [bounds.of(self._converted(value)) for value in definition.values]
        return known[call.array][call.component] if known[call.array] else None


def _value_operands(node: Expr) -> tuple[Expr, ...]:
    return () if isinstance(node, ir.Call) or node.type.is_bool else node.children


def _asks_about_target(node: Expr) -> bool:
    return bool(node.has & Has.COMPOSITE) and (
        isinstance(node, ir.Intrinsic) and node.op.name.startswith("TARGET_")
    )


def _needs_64_bits(node: Expr) -> bool:
    match node:
        case ir.Const(value=number) | ir.Sum(constant=number) if node.type is INDEX:
            return bool(abs(number) > _LARGEST_NARROW_CONSTANT)
        case ir.Cast(value=value) if node.type is INDEX:
            return not holds(INT32, value.type)
    return False


def _spelled_out(node: ir.Sum, terms: list[Expr], integer: ir.Type) -> Expr:
    def scaled(term: Expr, k: int) -> Expr:
        return term if k == 1 else ir.Mul(term, ir.const(integer, k))

    parts = [
        (k > 0, scaled(term, abs(k))) for term, k in zip(terms, node.coefficients, strict=True)
    ]
    if node.constant:
        parts.append((node.constant > 0, ir.const(integer, abs(node.constant))))
    gains = [part for is_gain, part in parts if is_gain] or [ir.const(integer, 0)]
    return reduce(ir.Sub, (part for is_gain, part in parts if not is_gain), reduce(ir.Add, gains))
