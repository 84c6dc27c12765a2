"""Finds the scope where each Func is computed and stored, and refuses those that cannot work."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.errors import ScheduleError
from pyhalide.ir import FALSE, TRUE, Array, Const
from pyhalide.lower import fusion, limits, skipping
from pyhalide.lower.cases import given
from pyhalide.lower.externs import ExternAccesses
from pyhalide.lower.footprints import Accesses, FuncContents
from pyhalide.lower.inlining import Body, Inliner
from pyhalide.lower.interface import Interface
from pyhalide.lower.plan import Nest, Plan, Production, Scope


def place_funcs(pipeline: graph.Pipeline) -> Plan:
    """The tree of loops, with no bounds yet."""
    return _Placer(pipeline).plan


class _Placer:
    def __init__(self, pipeline: graph.Pipeline) -> None:
        self.plan = plan = Plan(pipeline, Interface(pipeline), Scope(), [])
        self.inliner = inliner = Inliner(pipeline, plan.interface)
        self.bodies = inliner.all_bodies()
        self.contents = FuncContents(
            body if body.condition is TRUE else inliner.body(body.func, 0, body.stage, TRUE)
            for body, *_ in self.bodies.values()
            if not (body.func.stages[1:] or body.func.extern)
        )
        self.readers: dict[Array, list[Nest]] = {array: [] for array in self.bodies}
        self.nests: Counter[tuple[Array, int]] = Counter()
        self.stages = sum(map(len, self.bodies.values()))
        for arrays in fusion.fused_groups(pipeline, self.bodies):
            groups: dict[Scope, list[Production]] = {}
            for func in (pipeline.func_of[array] for array in arrays):
                sites = _sites(plan, func, self.readers[func.array])
                for n, (compute, consumers) in enumerate(sites.items()):
                    array = replace(func.array) if n else func.array
                    groups.setdefault(compute, []).append(
                        self.production(func, array, compute, consumers)
                    )
            for group in groups.values():
                self.add_stages(group)

    def production(
        self, func: graph.Func, array: Array, compute: Scope, consumers: list[Nest]
    ) -> Production:
        plan = self.plan
        store = _store_scope(plan, func, compute)
        levels = compute, store, _hoist_scope(plan, func, store)
        production = Production(func, array, len(plan.productions), *levels, consumers)
        plan.productions.append(production)
        compute.productions.append(production)
        for consumer in consumers:
            consumer.sources[func.array] = production
        return production

    def add_stages(self, group: list[Production]) -> None:
        members = {production.func.array: production for production in group}
        for production in group:
            production.group = group
            production.reached = production.wanted = skipping.when_reached(self.plan, production)
        for array, number in fusion.leaders_first(group):
            for body in self.cases(members[array], number):
                joined = body.stage.schedule.fusion
                # The other Func may be absent, where a consumer's stages each compute their own.
                if joined and joined.func in members:
                    for parent in members[joined.func].stages:
                        if parent.body.number == joined.stage:
                            copy = replace(body, condition=parent.body.condition)
                            self.add_nest(members[array], copy, parent)
                else:
                    self.add_nest(members[array], body)
        for production in group:
            production.stages.sort(key=lambda nest: nest.body.number)

    def cases(self, production: Production, number: int) -> list[Body]:
        """The bodies of one stage, given the specializations that it is computed inside."""
        bodies = [body for body in self.bodies[production.func.array] if body.number == number]
        around = production.compute.owner.body.condition if production.compute.stage else TRUE
        if isinstance(around, Const):
            return bodies
        rests = {body: given(around, body.condition) for body in bodies}
        return [
            self.inliner.body(body.func, number, body.stage, index.all_of((around, rest)))
            for body, rest in rests.items()
            if rest is not FALSE
        ] or bodies

    def add_nest(self, production: Production, body: Body, parent: Nest | None = None) -> None:
        accesses = (
            ExternAccesses(body, self.contents, self.plan.loops)
            if body.func.extern
            else Accesses(body, self.contents)
        )
        nest = Nest(production, accesses, sources={body.func.array: production}, parent=parent)
        production.stages.append(nest)
        for source in body.calls:
            if source is not body.func.array and source in self.readers:
                self.readers[source].append(nest)
        for scope in fusion.shared_scopes(body, parent) if parent else ():
            scope.riders.append(nest)
            nest.scopes.append(scope)
        for level in range(len(nest.scopes), len(body.stage.schedule.loops)):
            nest.scopes.append(Scope(nest.scopes[-1] if level else production.compute, nest, level))
        func, definition = body.func, body.stage.definition
        self.nests[func.array, body.number] += 1
        limits.check_nests(func, definition, self.nests[func.array, body.number], self.stages)
        limits.check_depth(func, definition, sum(1 for _ in nest.scopes[-1].outwards()))


def _sites(plan: Plan, func: graph.Func, readers: list[Nest]) -> dict[Scope, list[Nest]]:
    """Each scope where `func` is computed, with the stages that it serves there."""
    level = func.schedule.compute
    if func.array in plan.pipeline.outputs:
        for entry in (level, func.schedule.store, func.schedule.hoist):
            if entry and entry.func:
                problem = f"Func {func.name} is an output, so must be scheduled compute_root."
                raise ScheduleError(
                    entry.explain(problem, "Drop this directive, or realize the consumer alone.")
                )
        return {plan.root: readers}
    sites: dict[Scope, list[Nest]] = {}
    if level is None:
        for reader in readers:
            sites.setdefault(reader.scopes[-1], []).append(reader)
        return sites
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
        if scope.loop.axis.name == level.loop:
            for array, number in fusion.stages_in(plan.pipeline, scope):
                if array is level.func and level.stage in (None, number):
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
    store = _storage_scope(plan, func, func.schedule.store, compute, "store_at")
    for scope in compute.outwards(stop=store):
        scope.shares_storage = True
    return store


def _hoist_scope(plan: Plan, func: graph.Func, store: Scope) -> Scope:
    hoist = _storage_scope(plan, func, func.schedule.hoist, store, "hoist_storage")
    for scope in store.outwards(stop=hoist):
        scope.reuses_memory = True
    if (ring := func.schedule.ring) and hoist is store and func.schedule.compute:
        problem = (
            f'Func "{func.name}" is scheduled with ring_buffer(), but has matching store_at and '
            "hoist_storage levels."
        )
        remedy = "Use hoist_storage() to put the ring outside the loop that is to go round it."
        raise ScheduleError(ring.explain(problem, remedy))
    return hoist


def _storage_scope(
    plan: Plan, func: graph.Func, level: graph.Level | None, inner: Scope, directive: str
) -> Scope:
    """The scope that `level` names, which must be `inner` or around it by serial loops."""
    if level is None or func.array in plan.pipeline.outputs:
        return inner
    if func.schedule.compute is None:
        problem = f"Func {func.name} has a storage level, but is inlined."
        raise ScheduleError(
            level.explain(problem, f"Also call {func.name}.compute_at() or compute_root().")
        )
    outer, used = _find(plan, level, inner), "computed" if directive == "store_at" else "stored"
    if outer is None:
        problem = (
            f'Func "{func.name}" is stored at an invalid location: it is {used} outside any '
            f"loop {level.loop} of {level.func}."
        )
        remedy = f"Give {directive}() the loop where it is {used}, or one around that."
        raise ScheduleError(level.explain(problem, remedy))
    for scope in inner.outwards(stop=outer):
        if scope.loop.kind.is_concurrent:
            problem = (
                f'Func "{func.name}" is stored outside the {scope.loop.kind.value} loop over '
                f"{scope.loop.axis} of {scope.owner.body.func.name} but is computed within it. "
                "This is a potential race condition."
            )
            remedy = f"Use {func.name}.{directive}({_spelled(scope)}), or make that loop serial."
            raise ScheduleError(level.explain(problem, remedy))
    return outer
