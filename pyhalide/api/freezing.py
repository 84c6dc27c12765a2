"""From mutable Funcs to the immutable graph.Pipeline that they amount to now."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pyhalide import graph, ir
from pyhalide.api.cells import CellSource
from pyhalide.api.context import explain
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ArraySource, ParamSource, RequirementSource, Source, by_symbol
from pyhalide.api.state import FuncPlan, FuncState, Placement
from pyhalide.api.storage import Storage
from pyhalide.errors import DefinitionError, ScheduleError
from pyhalide.graph.editing import redirect_reads


@dataclass(frozen=True)
class Snapshot:
    """A pipeline, and what its symbols stood for. It is stale once any of `watched` changes."""

    pipeline: graph.Pipeline
    funcs: tuple[FuncState, ...]
    inputs: tuple[ImageSource | Storage, ...]
    params: tuple[ParamSource, ...]
    cells: tuple[CellSource, ...]  # the rest of the pipeline's Params
    watched: tuple[Source, ...]


def freeze(
    outputs: Sequence[FuncState], requirements: Sequence[RequirementSource] = ()
) -> Snapshot:
    """Funcs come producers first, and all else in the order in which a walk meets it."""
    for output in outputs:
        if output.cells is None:
            problem = f'Can\'t realize undefined Func "{output.name}".'
            raise DefinitionError(explain(problem, "Give it a definition first."))
    reach = _Reach(outputs, requirements)
    states = [source for source in reach.found if isinstance(source, FuncState)]
    inputs = [source for source in reach.found if isinstance(source, (ImageSource, Storage))]
    params = [source for source in reach.found if isinstance(source, ParamSource)]
    images = [source for source in inputs if isinstance(source, ImageSource)]
    copies = {one.array: one.func for one in images if one.func and reach.is_scheduled(one.func)}
    placements = [p for state in states for p in _placements(state.plan) if p]
    pipeline = graph.Pipeline(
        outputs=tuple(output.array for output in outputs),
        funcs=tuple(_freeze_func(state, reach.found, copies) for state in states),
        inputs=tuple(source.array for source in inputs),
        params=tuple(param.entry for param in params),
        constraints=tuple(c for source in (*inputs, *outputs) for c in source.constraints.values()),
        requirements=tuple(requirement.entry for requirement in requirements),
        traced_inputs=tuple(image.array for image in images if _is_traced(image)),
    )
    for state, func in zip(states, pipeline.funcs, strict=True):
        _check_debug_file(state, func, pipeline)
    for state in states:
        state.is_used = True
    watched = (
        *reach.found,
        *(image.func for image in images if image.func),
        *(placement.level for placement in placements),
    )
    cells = tuple(param for param in params if isinstance(param, CellSource))
    given = tuple(param for param in params if param not in cells)
    return Snapshot(pipeline, tuple(states), tuple(inputs), given, cells, watched)


class _Reach:
    """All the Sources that some outputs need. `found` has each after those that it mentions."""

    def __init__(self, outputs: Sequence[FuncState], others: Sequence[Source]) -> None:
        self.outputs = outputs
        self.found: dict[Source, None] = {}
        pending: Sequence[Source] = (*outputs, *others)
        while pending:
            for source in ir.postorder(*pending, done=self.found, beneath=self.mentioned_by):
                self.found[source] = None
            pending = [wrapper for wrapper in self.wrappers() if wrapper not in self.found]

    def wrappers(self) -> Iterable[FuncState]:
        """Those whose consumers are in the pipeline, and the scheduled copies of images."""
        for source in self.found:
            if isinstance(source, ImageSource) and source.func and self.is_scheduled(source.func):
                yield source.func
            elif isinstance(source, FuncState):
                yield from self.wrappers_of(source)

    def wrappers_of(self, func: FuncState) -> list[FuncState]:
        wrappings = func.plan.wrappings
        return [w.wrapper for w in wrappings if w.consumer is None or w.consumer in self.found]

    def is_scheduled(self, func: FuncState) -> bool:
        """A wrapper for the Funcs of another pipeline does not count."""
        has_own = any(entry.name not in ("in_", "clone_in") for entry in func.plan.log)
        return has_own or bool(self.wrappers_of(func))

    def mentioned_by(self, source: Source) -> list[Source]:
        if not isinstance(source, (ArraySource, ParamSource, RequirementSource)):
            return []
        held = source.all_sources if isinstance(source, FuncState) else source.sources
        owners = by_symbol(held | {source})
        extern = source.extern if isinstance(source, FuncState) else None
        given = extern.arguments if extern else ()
        mentioned = [owners[argument] for argument in given if isinstance(argument, ir.Array)]
        for node in ir.postorder(*(root for root in self.expressions(source) if root)):
            if isinstance(node, (ir.Call, ir.Shape)):
                owner = owners[node.array]
                if isinstance(node, ir.Shape) and isinstance(owner, FuncState):
                    self.check_is_output(owner)
                else:
                    mentioned.append(owner)
            elif isinstance(node, ir.Var) and isinstance(owners.get(node), ParamSource):
                mentioned.append(owners[node])
        return mentioned

    def check_is_output(self, func: FuncState) -> None:
        if func not in self.outputs:
            problem = f"The pipeline uses {func.name}.output_buffer(), but that is not an output."
            raise DefinitionError(explain(problem, "Use a Param for the size."))

    def expressions(
        self, source: ArraySource | ParamSource | RequirementSource
    ) -> Iterable[ir.Expr | None]:
        if isinstance(source, RequirementSource):
            yield from (source.entry.condition, *source.entry.values)
            return
        if isinstance(source, ParamSource):
            yield from (source.entry.min, source.entry.max)
            yield source.read if isinstance(source, CellSource) else None
            return
        if not isinstance(source, FuncState) or source in self.outputs:
            yield from (constraint.value for constraint in source.constraints.values())
        if isinstance(source, FuncState):
            yield from _expressions_of(source)


def _expressions_of(func: FuncState) -> Iterator[ir.Expr | None]:
    plan = func.plan
    for stage in (variant for base in plan.stages for variant in base.variants):
        for definition in (stage.written, stage.definition):
            yield from definition.expressions
            yield from (e for rvar in definition.domain for e in (rvar.min, rvar.extent))
        yield from (step.factor for step in stage.schedule.steps if isinstance(step, graph.Split))
        yield from (prefetch.offset for prefetch in stage.schedule.prefetches)
        yield from (entry.condition for entry in stage.specializations)
    for bound in plan.bounds:
        yield from (bound.min, bound.extent, bound.modulus, bound.remainder)
    yield from (e for entry in plan.storage for e in (entry.alignment, entry.fold, entry.bound))
    if plan.ring:
        yield plan.ring.buffers
    if plan.memo:
        yield plan.memo.eviction_key
    if func.extern:
        yield from (argument for argument in func.extern.arguments if isinstance(argument, ir.Expr))


def _placements(plan: FuncPlan) -> tuple[Placement | None, ...]:
    return plan.compute, plan.store, plan.hoist


def _is_traced(image: ImageSource) -> bool:
    return image.is_traced or (image.func is not None and image.func.tracing.loads)


def _freeze_func(
    state: FuncState, present: dict[Source, None], copies: dict[ir.Array, FuncState]
) -> graph.Func:
    plan = state.plan
    wrappers = tuple(
        graph.Wrapper(
            w.consumer.array if w.consumer else None, w.wrapper.array, location=w.location
        )
        for w in plan.wrappings
        if w.consumer is None or w.consumer in present
    )
    compute, store, hoist = (_level(state, placement) for placement in _placements(plan))
    schedule = graph.FuncSchedule(
        storage=plan.storage,
        compute=compute,
        store=store,
        bounds=plan.bounds,
        wrappers=wrappers,
        hoist=hoist,
        ring=plan.ring,
        memory_type=plan.memory_type,
        asynchronous=plan.asynchronous,
        memo=plan.memo,
    )
    path = state.debug_file.path if state.debug_file else None
    func = graph.Func(
        state.array, state.args, plan.stages, schedule, state.extern, state.tracing, path
    )
    return reading_copies(func, copies)


def reading_copies(func: graph.Func, copies: dict[ir.Array, FuncState]) -> graph.Func:
    """Schedules belong to Funcs, so a scheduled image is read through the Func that copies it."""
    arrays = {image: copy.array for image, copy in copies.items()}
    if not arrays or func.array in arrays.values():
        return func
    return replace(func, stages=tuple(redirect_reads(stage, arrays) for stage in func.stages))


def _check_debug_file(state: FuncState, func: graph.Func, pipeline: graph.Pipeline) -> None:
    is_stored = func.schedule.compute or func.stages[1:] or func.array in pipeline.outputs
    entry = state.debug_file
    if not (entry and is_stored):
        return
    from pyhalide.host.dumps import why_not_dumpable

    if problem := why_not_dumpable(func.array, entry.path):
        raise ScheduleError(entry.explain(problem, "Dump a Func of one plain type to a .npy file."))


def _level(state: FuncState, placement: Placement | None) -> graph.Level | None:
    if placement is None:
        return None
    if not placement.level.is_defined:
        problem = f"There should be no undefined LoopLevels, but {state.name} is placed at one."
        raise ScheduleError(placement.explain(problem, "Call set() on the LoopLevel first."))
    place = placement.level.place
    if place is None:
        return None
    if place.func and place.func.cells is None:
        problem = (
            f"{state.name} is placed at an invalid location: a loop of {place.func.name}, which "
            "has no definition."
        )
        raise ScheduleError(placement.explain(problem, "Name a Func that reads it."))
    array = place.func.array if place.func else None
    return graph.Level(array, place.loop, place.stage, location=placement.location)
