"""Inlining. Gives each stage that has loops a body, which reads only Funcs that have them too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import as_index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.simplify import make, replace, resimplify
from pyhalide.errors import ScheduleError
from pyhalide.ir import INT32, Array, Call, Expr, Has, LoopKind, Var
from pyhalide.lower.cases import cases_of, given
from pyhalide.lower.conversion import Converter
from pyhalide.lower.effects import without_effects
from pyhalide.lower.interface import Interface
from pyhalide.lower.limits import InliningBudget
from pyhalide.lower.undef import without_undef
from pyhalide.lower.uses import conditional_uses


class Assignment(NamedTuple):
    args: tuple[Expr, ...]
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Body:
    """Stage `number` of a Func, as it runs if `condition` picks it out of its specializations.

    Where `predicate` holds it performs `effects`, evaluates all its `stores`, and then makes them.
    `pure` maps each dimension whose argument is a pure Var to that Var. `inlined` lists the
    Funcs that it took in.
    """

    func: graph.Func
    number: int
    stage: graph.Stage
    condition: Expr
    stores: tuple[Assignment, ...]
    effects: tuple[ir.Effect, ...]
    predicate: Expr
    pure: dict[int, Var]
    domain: dict[Var, Interval]
    inlined: tuple[graph.Func, ...]
    extern_arguments: tuple[Array | Expr, ...] = ()

    @property
    def ever_runs(self) -> bool:
        return self.predicate is not ir.FALSE

    @cached_property
    def axes(self) -> dict[graph.Axis, Var]:
        """The axes that its schedule starts from."""
        return {graph.Axis((var.name,)): var for var in (*self.pure.values(), *self.domain)}

    @cached_property
    def _roots(self) -> tuple[Expr, ...]:
        stored = (expr for args, values in self.stores for expr in (*args, *values))
        shown = (expr for effect in self.effects for expr in (effect.condition, *effect.args))
        return (self.predicate, *stored, *shown) if self.ever_runs else ()

    @cached_property
    def _readers(self) -> list[Expr]:
        return list(ir.postorder(*self._roots, enter=lambda node: node.has & Has.CALL))

    @cached_property
    def calls(self) -> dict[Array, list[Call]]:
        """Its reads, by what they read."""
        found: dict[Array, list[Call]] = {
            one: [] for one in self.extern_arguments if isinstance(one, Array)
        }
        for node in self._readers:
            if isinstance(node, Call):
                found.setdefault(node.array, []).append(node)
        return found

    @cached_property
    def uses(self) -> dict[Array, Expr]:
        """For each array whose values do not always matter, where they may."""
        return conditional_uses(self._roots, self._readers)

    def reader_of(self, array: Array) -> tuple[graph.Func, ir.Location]:
        """The Func whose own text reads `array`, and the line of that definition."""
        for func in self.inlined:
            if any(call.array is array for call in func.stages[0].definition.calls):
                return func, func.stages[0].definition.location
        return self.func, self.stage.definition.location


class Inliner:
    """Makes the bodies of a pipeline's stages."""

    def __init__(self, pipeline: graph.Pipeline, interface: Interface) -> None:
        self._pipeline, self._interface = pipeline, interface
        self._converter = Converter(pipeline, interface)
        self._inlinable = {
            func.array: func
            for func in pipeline.funcs
            if not (func.schedule.compute or func.stages[1:] or func.extern)
            and func.array not in pipeline.outputs
        }
        self._values: dict[Expr, tuple[Expr]] = {}  # of each inlined call

    def all_bodies(self) -> dict[Array, list[Body]]:
        """Those of each Func that has loops of its own, consumers first."""
        func_of = self._pipeline.func_of
        bodies: dict[Array, list[Body]] = {}

        def producers(array: Array) -> list[Array]:
            bodies[array] = list(self._bodies(func_of[array]))
            read = dict.fromkeys(other for body in bodies[array] for other in body.calls)
            return [other for other in read if other is not array and other in func_of]

        order = list(ir.postorder(*self._pipeline.outputs, beneath=producers))
        self._converter.check_wrappers()
        return {array: bodies[array] for array in reversed(order)}

    def _bodies(self, func: graph.Func) -> Iterator[Body]:
        for number, stage in enumerate(func.stages):
            cases = cases_of(stage, partial(self._converter.convert, func))
            runs = [(when, case) for when, case in cases if isinstance(case, graph.Stage)]
            for condition, case in runs or [(ir.FALSE, stage)]:
                yield self.body(func, number, case, condition)

    def body(self, func: graph.Func, number: int, stage: graph.Stage, condition: Expr) -> Body:
        definition, coordinate = stage.definition, self._converter.coordinate
        inlined: dict[Array, graph.Func] = {}
        written = (
            definition.predicate,
            *(arg for store in definition.stores for arg in store.args),
            *(value for store in definition.stores for value in store.values),
        )
        converted = [self._converter.convert(func, one) for one in written]
        converted = [given(condition, one) for one in self._inline(func, converted, inlined)]
        (predicate, *exprs), effects = without_effects(converted, definition)
        count, rank, width = len(definition.stores), len(definition.args), len(definition.values)
        args, values = exprs[: count * rank], exprs[count * rank :]
        if any(expr.has & Has.UNDEF for expr in exprs) and not func.extern:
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
        not_pure = self._converter.params | {r.var for r in definition.domain}
        pure = {
            dimension: coordinate(arg)
            for dimension, arg in enumerate(definition.args)
            if isinstance(arg, Var) and arg not in not_pure
        }
        stores = (
            Assignment(
                tuple(map(as_index, args[k * rank : (k + 1) * rank])),
                tuple(values[k * width : (k + 1) * width]),
            )
            for k in range(count)
        )
        return Body(
            func,
            number,
            stage,
            condition,
            stores=tuple(stores),
            effects=tuple(effects),
            predicate=index.all_of(map(_as_limit, index.conjuncts(predicate))),
            pure=pure,
            domain=domain,
            inlined=tuple(inlined.values()),
            extern_arguments=tuple(self._extern_arguments(func)),
        )

    def _extern_arguments(self, func: graph.Func) -> Iterator[Array | Expr]:
        for argument in func.extern.arguments if func.extern else ():
            if isinstance(argument, Expr):
                yield self._converter.convert(func, argument)
                continue
            array = self._converter.through_wrappers(argument, func)
            source = self._pipeline.func_of.get(array)
            if source and not (source.schedule.compute or array in self._pipeline.outputs):
                assert func.extern is not None
                problem = (
                    f"Func {array} cannot be scheduled to be computed inline, because it is used "
                    f"in the externally-computed function {func.name}."
                )
                remedy = f"Call {array}.compute_root() or compute_at()."
                raise ScheduleError(func.extern.explain(problem, remedy))
            yield array

    def _inline(
        self, into: graph.Func, exprs: Sequence[Expr], inlined: dict[Array, graph.Func]
    ) -> list[Expr]:
        """Calls at equal coordinates are one node, so stacked stencils share their points."""
        budget = InliningBudget(into, exprs)

        def beneath(node: Expr) -> tuple[Expr, ...]:
            if not (isinstance(node, Call) and (func := self._inlinable.get(node.array))):
                return node.children
            if func.array not in inlined:
                _check_inlined(func)
                inlined[func.array] = func
            written = func.stages[0].definition.values[node.component]
            budget.spend(func, written)
            if node not in self._values:
                self._values[node] = (self._value_at(func, written, node),)
            return self._values[node]

        results: dict[Expr, Expr] = {}
        for node in ir.postorder(*exprs, enter=lambda node: node.has & Has.CALL, beneath=beneath):
            parts = [results.get(part, part) for part in self._values.get(node, node.children)]
            results[node] = parts[0] if node in self._values else resimplify(node, parts)
        return [results.get(expr, expr) for expr in exprs]

    def _value_at(self, func: graph.Func, written: Expr, call: Call) -> Expr:
        value = self._converter.convert(func, written)
        args = map(self._converter.coordinate, func.args)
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
    verbs = {LoopKind.VECTORIZED: "vectorize", LoopKind.UNROLLED: "unroll"}
    remedy = f"Give {func.name} loops with compute_root() or compute_at(), or drop this directive."
    for entry in func.stages[0].specializations:
        problem = (
            f"Function {func.name} is scheduled inline, so it must not have any specializations."
        )
        raise ScheduleError(entry.explain(problem, remedy))
    if store := func.schedule.store or func.schedule.hoist:
        raise ScheduleError(
            store.explain(f"Func {func.name} has a storage level, but is inlined.", remedy)
        )
    if fusion := func.stages[0].schedule.fusion:
        problem = f"Invalid compute_with: {func.name} is scheduled inline."
        raise ScheduleError(fusion.explain(problem, remedy))
    for loop in func.stages[0].schedule.loops:
        if loop.kind is not LoopKind.SERIAL:
            problem = (
                f"Cannot {verbs.get(loop.kind, 'parallelize')} dimension {loop.axis} of function "
                f"{func.name} because the function is scheduled inline."
            )
            raise ScheduleError(loop.explain(problem, remedy))
