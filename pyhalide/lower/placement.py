"""Finds the scope where each Func is computed and stored, and refuses those that cannot work."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import graph
from pyhalide.errors import ScheduleError
from pyhalide.ir import Array, LoopKind
from pyhalide.lower.footprints import Accesses, FuncContents
from pyhalide.lower.inlining import stage_bodies
from pyhalide.lower.interface import Interface
from pyhalide.lower.plan import Nest, Plan, Production, Scope

_DEEPEST_NEST = 200  # loops inside one another


def place_funcs(pipeline: graph.Pipeline) -> Plan:
    """The tree of loops, with no bounds yet."""
    plan = Plan(pipeline, Interface(pipeline), Scope(), [])
    bodies = stage_bodies(pipeline, plan.interface)
    contents = FuncContents(bodies)
    readers: dict[Array, list[Nest]] = {array: [] for array in bodies}
    for array, stages in bodies.items():
        func = pipeline.func_of[array]
        accesses = [Accesses(body, contents) for body in stages]
        for n, (compute, consumers) in enumerate(_sites(plan, func, readers[array]).items()):
            store = _store_scope(plan, func, compute)
            own_array = replace(array) if n else array
            production = Production(
                func, own_array, len(plan.productions), compute, store, consumers
            )
            plan.productions.append(production)
            compute.productions.append(production)
            for consumer in consumers:
                consumer.sources[array] = production
            for one in accesses:
                nest = _nest(production, one)
                for source in one.body.calls:
                    if source is not array and source in readers:
                        readers[source].append(nest)
    return plan


def _nest(production: Production, accesses: Accesses) -> Nest:
    nest = Nest(production, accesses, sources={production.func.array: production})
    production.stages.append(nest)
    scope = production.compute
    for level in range(len(accesses.body.stage.schedule.loops)):
        scope = Scope(scope, nest, level)
        nest.scopes.append(scope)
    if sum(1 for _ in scope.outwards()) > _DEEPEST_NEST:
        problem = f"The loops of {production.func.name} are nested more than {_DEEPEST_NEST} deep."
        remedy = "Compute it, or one of its consumers, further out."
        raise ScheduleError(
            (production.func.schedule.compute or accesses.body.stage.definition).explain(
                problem, remedy
            )
        )
    return nest


def _sites(plan: Plan, func: graph.Func, readers: list[Nest]) -> dict[Scope, list[Nest]]:
    """Each scope where `func` is computed, with the stages that it serves there."""
    level = func.schedule.compute
    if func.array in plan.pipeline.outputs:
        for entry in (level, func.schedule.store):
            if entry and entry.func:
                problem = f"Func {func.name} is an output, so must be scheduled compute_root."
                raise ScheduleError(
                    entry.explain(problem, "Drop this directive, or realize the consumer alone.")
                )
        return {plan.root: readers}
    if level is None:
        return {reader.scopes[-1]: [reader] for reader in readers}
    sites: dict[Scope, list[Nest]] = {}
    for reader in readers:
        scope = _find(plan, level, reader.scopes[-1])
        if scope is None:
            problem = (
                f'Func "{func.name}" is computed at an invalid location: {reader.body.func.name} '
                f"reads it ({reader.body.stage.definition.location}) outside any loop "
                f"{level.loop} of {level.func}."
            )
            raise ScheduleError(level.explain(problem, _legal_sites(func, readers)))
        sites.setdefault(scope, []).append(reader)
    return sites


def _find(plan: Plan, level: graph.Level, start: Scope) -> Scope | None:
    if level.func is None:
        return plan.root
    for scope in start.outwards():
        nest = scope.owner
        is_named = nest.body.func.array is level.func and scope.loop.axis.name == level.loop
        if is_named and level.stage in (None, nest.production.stages.index(nest)):
            return scope
    return None


def _spelled(scope: Scope) -> str:
    axis = scope.loop.axis
    loop = "hl.Var.outermost()" if axis.name == graph.OUTERMOST.name else axis.name
    return f"{scope.owner.body.func.name}, {loop}"


def _legal_sites(func: graph.Func, readers: list[Nest]) -> str:
    around = [[_spelled(scope) for scope in reader.scopes[-1].outwards()] for reader in readers]
    shared = [site for site in reversed(around[0]) if all(site in others for others in around)]
    directives = ["compute_root()", *(f"compute_at({site})" for site in shared)]
    return "Legal locations for this function are:" + "".join(
        f"\n    {func.name}.{one}" for one in directives
    )


def _store_scope(plan: Plan, func: graph.Func, compute: Scope) -> Scope:
    level = func.schedule.store
    if level is None or func.array in plan.pipeline.outputs:
        return compute
    if func.schedule.compute is None:
        problem = f"Func {func.name} has a storage level, but is inlined."
        raise ScheduleError(
            level.explain(problem, f"Also call {func.name}.compute_at() or compute_root().")
        )
    store = _find(plan, level, compute)
    if store is None:
        problem = (
            f'Func "{func.name}" is stored at an invalid location: it is computed outside any '
            f"loop {level.loop} of {level.func}."
        )
        raise ScheduleError(
            level.explain(
                problem, "Store it at the loop where it is computed, or at one around that."
            )
        )
    for scope in compute.outwards(stop=store):
        scope.shares_storage = True
        if scope.loop.kind not in (LoopKind.SERIAL, LoopKind.UNROLLED):
            problem = (
                f'Func "{func.name}" is stored outside the {scope.loop.kind.value} loop over '
                f"{scope.loop.axis} of {scope.owner.body.func.name} but is computed within it. "
                "This is a potential race condition."
            )
            remedy = f"Use {func.name}.store_at({_spelled(scope)}), or make that loop serial."
            raise ScheduleError(level.explain(problem, remedy))
    return store
