"""From a definition's expressions to lowering's: over indices, and reading through wrappers."""

from __future__ import annotations

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import as_index, coordinate_var
from pyhalide.analysis.simplify import make, simplify
from pyhalide.errors import ScheduleError
from pyhalide.ir import INT32, Array, Call, Expr, Intrinsic, Op, Select, Var
from pyhalide.ir.expansions import expand
from pyhalide.ir.ops import NARROWING_OPS
from pyhalide.lower.interface import Interface
from pyhalide.lower.reciprocals import by_reciprocal

_TRANSCENDENTALS = (Op.EXP, Op.LOG, Op.ERF, Op.FAST_EXP, Op.FAST_LOG, Op.FAST_SIN, Op.FAST_COS)


class Converter:
    """Converts the definitions of one pipeline, each node once for each Func that holds it."""

    def __init__(self, pipeline: graph.Pipeline, interface: Interface) -> None:
        self._pipeline, self._interface = pipeline, interface
        self.params = {param.var for param in pipeline.params}
        self._coordinates: dict[Var, Var] = {}
        self._converted: dict[Array, dict[Expr, Expr]] = {}
        self._wrappers_used: set[graph.Wrapper] = set()

    def coordinate(self, var: Var) -> Var:
        """The index that stands for a Var or RVar."""
        if var not in self._coordinates:
            self._coordinates[var] = coordinate_var(var.name)
        return self._coordinates[var]

    def convert(self, func: graph.Func, expr: Expr) -> Expr:
        def converted(node: Expr, children: list[Expr]) -> Expr:
            match node:
                case Var():
                    return node if node in self.params else ir.Cast(INT32, self.coordinate(node))
                case ir.Shape():
                    return self._interface.value(node)
                case Call(array, _, component):
                    source = self.through_wrappers(array, func)
                    return Call(source, tuple(map(as_index, children[:-1])), component)
                case Select():
                    return _select_with_hint(node, *children)
                case Intrinsic(type_, Op.LIKELY) if not type_.is_bool:
                    return children[0]
                case Intrinsic(op=op) if op in ir.COMPOSITE_OPS and not _is_expanded_later(node):
                    return simplify(expand(ir.rebuild(node, children)))
            return make(ir.rebuild(node, children)) if children else node

        result: Expr = ir.fold(expr, converted, self._converted.setdefault(func.array, {}))
        if self._pipeline.relaxed_floats:
            result = ir.rewrite(result, self._relaxed)
        return result

    def _relaxed(self, node: Expr) -> Expr:
        """What is the same at every point stays exact, as it is in an RDom or a specialization."""
        if not isinstance(node, ir.Div):
            return node
        varies = node.has & ir.Has.CALL or not node.vars.isdisjoint(self._coordinates.values())
        return by_reciprocal(node) if varies else node

    def through_wrappers(self, array: Array, consumer: graph.Func) -> Array:
        """What `consumer` reads, where its definition names `array`."""
        while array is not consumer.array and (func := self._pipeline.func_of.get(array)):
            entries = {entry.consumer: entry for entry in func.schedule.wrappers}
            is_wrapper = any(entry.wrapper is consumer.array for entry in entries.values())
            entry = entries.get(consumer.array) or (None if is_wrapper else entries.get(None))
            if entry is None:
                break
            self._wrappers_used.add(entry)
            array = entry.wrapper
        return array

    def check_wrappers(self) -> None:
        """Once all is converted, refuses a wrapper for a consumer that had no use for it."""
        for func in self._pipeline.funcs:
            for entry in func.schedule.wrappers:
                if entry.consumer in self._converted and not self._is_used(entry):
                    f, g = f'"{func.name}"', f'"{entry.consumer}"'
                    problem = f"Cannot wrap {f} in {g} because {g} does not call {f}."
                    remedy = f"Name a Func whose own definition reads {func.name}."
                    raise ScheduleError(entry.explain(problem, remedy))

    def _is_used(self, entry: graph.Wrapper) -> bool:
        """A read counts even in a Tuple's value, or a specialization, that is never computed."""
        if entry not in self._wrappers_used and entry.consumer:
            consumer = self._pipeline.func_of[entry.consumer]
            for stage in (variant for one in consumer.stages for variant in one.variants):
                for call in stage.definition.calls:
                    self.through_wrappers(call.array, consumer)
        return entry in self._wrappers_used


def _is_expanded_later(node: Intrinsic) -> bool:
    """These keep their names until bounds are inferred, since expanding would hide their ranges."""
    return node.op in _TRANSCENDENTALS or (
        node.op in (Op.ABSD, *NARROWING_OPS) and node.type.bits > 1 and node.type.is_integer
    )


def _select_with_hint(node: Select, condition: Expr, a: Expr, b: Expr) -> Expr:
    """Moves a `likely` from a side of a Select to its condition, where partitioning looks."""
    if index.is_likely(node.a) != index.is_likely(node.b):
        if index.is_likely(node.b):
            condition, a, b = index.negate(condition), b, a
        condition = index.likely(condition)
    return make(Select(condition, a, b))
