"""Definitions as the loops will run them: over indices, through wrappers, with Funcs inlined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import as_index, coordinate_var
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make, replace, resimplify, simplify
from pyhalide.errors import ScheduleError
from pyhalide.ir import INT32, Array, Call, Expr, Has, Intrinsic, LoopKind, Op, Select, Var
from pyhalide.ir.expansions import expand
from pyhalide.lower.interface import Interface
from pyhalide.lower.undef import without_undef

# These keep their names until bounds are inferred, since their expansions would hide their ranges.
_EXPANDED_LATER = frozenset(
    (Op.EXP, Op.LOG, Op.ERF, Op.FAST_EXP, Op.FAST_LOG, Op.FAST_SIN, Op.FAST_COS)
)


@dataclass(frozen=True, eq=False)
class Body:
    """One stage: where `predicate` holds, func(args) = values.

    `pure` maps each dimension whose argument is a pure Var to that Var, and `axes` maps the axes
    that its schedule starts from to their Vars. `inlined` lists the Funcs that it took in.
    """

    func: graph.Func
    stage: graph.Stage
    args: tuple[Expr, ...]
    values: tuple[Expr, ...]
    predicate: Expr
    pure: dict[int, Var]
    domain: dict[Var, Interval]
    axes: dict[graph.Axis, Var]
    inlined: tuple[graph.Func, ...]

    @cached_property
    def calls(self) -> dict[Array, list[Call]]:
        """Its reads, by what they read."""
        found: dict[Array, list[Call]] = {}
        roots = (self.predicate, *self.args, *self.values)
        for node in ir.postorder(*roots, enter=lambda node: node.has & Has.CALL):
            if isinstance(node, Call):
                found.setdefault(node.array, []).append(node)
        return found

    def reader_of(self, array: Array) -> tuple[graph.Func, ir.Location]:
        """The Func whose own text reads `array`, and the line of that definition."""
        for func in self.inlined:
            if any(call.array is array for call in func.stages[0].definition.calls):
                return func, func.stages[0].definition.location
        return self.func, self.stage.definition.location


class Definitions:
    """The bodies of each Func that has loops of its own, consumers first."""

    def __init__(self, pipeline: graph.Pipeline, interface: Interface) -> None:
        self._pipeline, self._interface = pipeline, interface
        self._params = {param.var for param in pipeline.params}
        self._coordinates: dict[Var, Var] = {}
        self._converted: dict[graph.Definition, dict[Array, list[Expr]]] = {}
        self._wrappers_used: set[graph.Wrapper] = set()
        self._callers: set[Array] = set()
        self._call_bodies: dict[Expr, tuple[Expr]] = {}
        self.bodies: dict[Array, list[Body]] = {}

        def producers(array: Array) -> list[Array]:
            func = pipeline.func_of[array]
            self.bodies[array] = [self._body(func, stage) for stage in func.stages]
            read = dict.fromkeys(other for body in self.bodies[array] for other in body.calls)
            return [other for other in read if other is not array and other in pipeline.func_of]

        order = list(ir.postorder(*pipeline.outputs, beneath=producers))
        self.bodies = {array: self.bodies[array] for array in reversed(order)}
        self._check_wrappers()

    def _body(self, func: graph.Func, stage: graph.Stage) -> Body:
        definition = stage.definition
        inlined: dict[Array, graph.Func] = {}
        *exprs, predicate = self._inline(self._convert(func, definition), inlined)
        args, values = exprs[: len(definition.args)], exprs[len(definition.args) :]
        if any(expr.has & Has.UNDEF for expr in exprs):
            args, values, defined = without_undef(args, values, definition)
            predicate = index.all_of((predicate, defined))
        domain = {
            self._coordinate(r.var): Interval.starting(
                *map(self._interface.index, (r.min, r.extent))
            )
            for r in definition.domain
        }
        pure = {
            dimension: self._coordinate(arg)
            for dimension, arg in enumerate(definition.args)
            if isinstance(arg, Var)
            and arg not in self._params
            and self._coordinate(arg) not in domain
        }
        axes = {graph.Axis((var.name,)): var for var in (*pure.values(), *domain)}
        coordinates = tuple(map(as_index, args))
        return Body(
            func,
            stage,
            coordinates,
            tuple(values),
            predicate,
            pure,
            domain,
            axes,
            (*inlined.values(),),
        )

    def _coordinate(self, var: Var) -> Var:
        if var not in self._coordinates:
            self._coordinates[var] = coordinate_var(var.name)
        return self._coordinates[var]

    def _convert(self, func: graph.Func, definition: graph.Definition) -> list[Expr]:
        """Its expressions, simplified, with Vars and coordinates as indices."""

        def convert(node: Expr, children: list[Expr]) -> Expr:
            match node:
                case Var():
                    return node if node in self._params else ir.Cast(INT32, self._coordinate(node))
                case ir.Shape():
                    return self._interface.value(node)
                case Call(array, _, component):
                    source = self._through_wrappers(array, func)
                    return Call(source, tuple(map(as_index, children[:-1])), component)
                case Select():
                    return _select_with_hint(node, *children)
                case Intrinsic(type_, Op.LIKELY) if not type_.is_bool:
                    return children[0]
                case Intrinsic(op=op) if op in ir.COMPOSITE_OPS and op not in _EXPANDED_LATER:
                    return simplify(expand(ir.rebuild(node, children)))
            return make(ir.rebuild(node, children)) if children else node

        known = self._converted.setdefault(definition, {})
        if func.array not in known:
            self._callers.add(func.array)
            memo: dict[Expr, Expr] = {}
            known[func.array] = [ir.fold(expr, convert, memo) for expr in definition.expressions]
        return known[func.array]

    def _through_wrappers(self, array: Array, consumer: graph.Func) -> Array:
        while array is not consumer.array and (func := self._pipeline.func_of.get(array)):
            entries = {entry.consumer: entry for entry in func.schedule.wrappers}
            is_wrapper = any(entry.wrapper is consumer.array for entry in entries.values())
            entry = entries.get(consumer.array) or (None if is_wrapper else entries.get(None))
            if entry is None:
                break
            self._wrappers_used.add(entry)
            array = entry.wrapper
        return array

    def _check_wrappers(self) -> None:
        for func in self._pipeline.funcs:
            for entry in func.schedule.wrappers:
                if entry.consumer in self._callers and entry not in self._wrappers_used:
                    f, g = f'"{func.name}"', f'"{entry.consumer}"'
                    problem = f"Cannot wrap {f} in {g} because {g} does not call {f}."
                    raise ScheduleError(
                        entry.explain(
                            problem, f"Name a Func whose own definition reads {func.name}."
                        )
                    )

    def _inline(self, exprs: Sequence[Expr], inlined: dict[Array, graph.Func]) -> list[Expr]:
        """Calls at equal coordinates are one node, so stacked stencils share their points."""

        def beneath(node: Expr) -> tuple[Expr, ...]:
            func = self._pipeline.func_of.get(node.array) if isinstance(node, Call) else None
            if func is None or not self._is_inlined(func):
                return node.children
            assert isinstance(node, Call)
            if func.array not in inlined:
                _check_inlined(func)
                inlined[func.array] = func
            if node not in self._call_bodies:
                value = self._convert(func, func.stages[0].definition)[
                    len(func.args) + node.component
                ]
                args = map(self._coordinate, func.args)
                self._call_bodies[node] = (
                    replace(value, dict(zip(args, node.coordinates, strict=True))),
                )
            return self._call_bodies[node]

        results: dict[Expr, Expr] = {}
        for node in ir.postorder(*exprs, enter=lambda node: node.has & Has.CALL, beneath=beneath):
            parts = [results.get(part, part) for part in self._call_bodies.get(node, node.children)]
            results[node] = parts[0] if node in self._call_bodies else resimplify(node, parts)
        return [results.get(expr, expr) for expr in exprs]

    def _is_inlined(self, func: graph.Func) -> bool:
        is_output = func.array in self._interface.requests
        return func.schedule.compute is None and len(func.stages) == 1 and not is_output


def _select_with_hint(node: Select, condition: Expr, a: Expr, b: Expr) -> Expr:
    """Moves a `likely` from a side of a Select to its condition, where partitioning looks."""
    if index.is_likely(node.a) != index.is_likely(node.b):
        if index.is_likely(node.b):
            condition, a, b = index.negate(condition), b, a
        condition = index.likely(condition)
    return make(Select(condition, a, b))


def _check_inlined(func: graph.Func) -> None:
    verbs = {
        LoopKind.PARALLEL: "parallelize",
        LoopKind.VECTORIZED: "vectorize",
        LoopKind.UNROLLED: "unroll",
    }
    remedy = f"Give {func.name} loops with compute_root() or compute_at(), or drop this directive."
    if store := func.schedule.store:
        raise ScheduleError(
            store.explain(f"Func {func.name} has a storage level, but is inlined.", remedy)
        )
    for loop in func.stages[0].schedule.loops:
        if verb := verbs.get(loop.kind):
            problem = (
                f"Cannot {verb} dimension {loop.axis} of function {func.name} "
                "because the function is scheduled inline."
            )
            raise ScheduleError(loop.explain(problem, remedy))
