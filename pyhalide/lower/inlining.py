"""Inlining. Gives each stage that has loops a body, which reads only Funcs that have them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import as_index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make, replace, resimplify
from pyhalide.errors import ScheduleError
from pyhalide.ir import INT32, Array, Call, Expr, Has, LoopKind, Var
from pyhalide.lower.conversion import Converter
from pyhalide.lower.interface import Interface
from pyhalide.lower.undef import without_undef


@dataclass(frozen=True, eq=False)
class Body:
    """One stage: where `predicate` holds, func(args) = values.

    `pure` maps each dimension whose argument is a pure Var to that Var. `inlined` lists the
    Funcs that it took in.
    """

    func: graph.Func
    stage: graph.Stage
    args: tuple[Expr, ...]
    values: tuple[Expr, ...]
    predicate: Expr
    pure: dict[int, Var]
    domain: dict[Var, Interval]
    inlined: tuple[graph.Func, ...]

    @property
    def ever_runs(self) -> bool:
        return self.predicate is not ir.FALSE

    @cached_property
    def axes(self) -> dict[graph.Axis, Var]:
        """The axes that its schedule starts from."""
        return {graph.Axis((var.name,)): var for var in (*self.pure.values(), *self.domain)}

    @cached_property
    def calls(self) -> dict[Array, list[Call]]:
        """Its reads, by what they read."""
        found: dict[Array, list[Call]] = {}
        roots = (self.predicate, *self.args, *self.values) if self.ever_runs else ()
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


def stage_bodies(pipeline: graph.Pipeline, interface: Interface) -> dict[Array, list[Body]]:
    """The bodies of each Func that has loops of its own, consumers first."""
    inliner = _Inliner(pipeline, interface)
    bodies: dict[Array, list[Body]] = {}

    def producers(array: Array) -> list[Array]:
        func = pipeline.func_of[array]
        bodies[array] = [inliner.body(func, stage) for stage in func.stages]
        read = dict.fromkeys(other for body in bodies[array] for other in body.calls)
        return [other for other in read if other is not array and other in pipeline.func_of]

    order = list(ir.postorder(*pipeline.outputs, beneath=producers))
    inliner.converter.check_wrappers()
    return {array: bodies[array] for array in reversed(order)}


class _Inliner:
    def __init__(self, pipeline: graph.Pipeline, interface: Interface) -> None:
        self.converter, self._interface = Converter(pipeline, interface), interface
        self._inlinable = {
            func.array: func
            for func in pipeline.funcs
            if not (func.schedule.compute or func.stages[1:] or func.array in pipeline.outputs)
        }
        self._values: dict[Expr, tuple[Expr]] = {}  # of each inlined call

    def body(self, func: graph.Func, stage: graph.Stage) -> Body:
        definition, coordinate = stage.definition, self.converter.coordinate
        inlined: dict[Array, graph.Func] = {}
        converted = [self.converter.convert(func, expr) for expr in definition.expressions]
        *exprs, predicate = self._inline(converted, inlined)
        args, values = exprs[: len(definition.args)], exprs[len(definition.args) :]
        if any(expr.has & Has.UNDEF for expr in exprs):
            args, values, defined = without_undef(args, values, definition)
            predicate = index.all_of((predicate, defined))
        domain = {
            coordinate(r.var): Interval.starting(*map(self._interface.index, (r.min, r.extent)))
            for r in definition.domain
        }
        if any(side.is_empty() is ir.TRUE for side in domain.values()):
            predicate = ir.FALSE
        if predicate is ir.FALSE:  # what it would have read is not computed
            args = [ir.const(INT32, 0) if arg.has & Has.READ else arg for arg in args]
        not_pure = self.converter.params | {r.var for r in definition.domain}
        pure = {
            dimension: coordinate(arg)
            for dimension, arg in enumerate(definition.args)
            if isinstance(arg, Var) and arg not in not_pure
        }
        return Body(
            func,
            stage,
            args=tuple(map(as_index, args)),
            values=tuple(values),
            predicate=index.all_of(map(_as_limit, index.conjuncts(predicate))),
            pure=pure,
            domain=domain,
            inlined=tuple(inlined.values()),
        )

    def _inline(self, exprs: Sequence[Expr], inlined: dict[Array, graph.Func]) -> list[Expr]:
        """Calls at equal coordinates are one node, so stacked stencils share their points."""

        def beneath(node: Expr) -> tuple[Expr, ...]:
            if not (isinstance(node, Call) and (func := self._inlinable.get(node.array))):
                return node.children
            if func.array not in inlined:
                _check_inlined(func)
                inlined[func.array] = func
            if node not in self._values:
                self._values[node] = (self._value_at(func, node),)
            return self._values[node]

        results: dict[Expr, Expr] = {}
        for node in ir.postorder(*exprs, enter=lambda node: node.has & Has.CALL, beneath=beneath):
            parts = [results.get(part, part) for part in self._values.get(node, node.children)]
            results[node] = parts[0] if node in self._values else resimplify(node, parts)
        return [results.get(expr, expr) for expr in exprs]

    def _value_at(self, func: graph.Func, call: Call) -> Expr:
        value = self.converter.convert(func, func.stages[0].definition.values[call.component])
        args = map(self.converter.coordinate, func.args)
        return replace(value, dict(zip(args, call.coordinates, strict=True)))


def _as_limit(condition: Expr) -> Expr:
    """A predicate's comparisons bound its loops, so they are of indices however they are made."""
    if (
        isinstance(condition, ir.Comparison)
        and condition.a.type is INT32
        and not condition.has & Has.READ
    ):
        return make(type(condition)(as_index(condition.a), as_index(condition.b)))
    return condition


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
