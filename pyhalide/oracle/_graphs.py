"""Other views of a snapshot: as its schedule rewires it, and cut short at one Func."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.graph.editing import rewrite_reads


def redefined(
    pipeline: graph.Pipeline, define: Callable[[graph.Func, graph.Stage], graph.Definition]
) -> graph.Pipeline:
    """The same Funcs, with other definitions for the algorithm engine to run."""
    funcs = (
        replace(func, stages=tuple(replace(s, written=define(func, s)) for s in func.stages))
        for func in pipeline.funcs
    )
    return replace(pipeline, funcs=tuple(funcs))


def as_scheduled(
    pipeline: graph.Pipeline, choose: Callable[[graph.Stage], graph.Stage]
) -> graph.Pipeline:
    """As if the user had written out the Funcs that `in_`, `clone_in` and `rfactor` made.

    `choose` picks among a stage's specializations.
    """

    def define(func: graph.Func, stage: graph.Stage) -> graph.Definition:
        return rewrite_reads(
            choose(stage).definition,
            lambda call: ir.Call(_source(pipeline, call.array, func), *call.fields[1:]),
        )

    def rewired(func: graph.Func) -> graph.Func:
        if func.extern is None:
            return func
        given = func.extern.arguments
        sources = (_source(pipeline, a, func) if isinstance(a, ir.Array) else a for a in given)
        return replace(func, extern=replace(func.extern, arguments=tuple(sources)))

    return replace(pipeline, funcs=tuple(map(rewired, redefined(pipeline, define).funcs)))


def _source(pipeline: graph.Pipeline, array: ir.Array, reader: graph.Func) -> ir.Array:
    """What `reader` gets in place of `array`."""
    consumer = reader.array
    while array is not consumer and array in pipeline.func_of:
        wrappers = {w.consumer: w.wrapper for w in pipeline.func_of[array].schedule.wrappers}
        shared = None if consumer in wrappers.values() else wrappers.get(None)
        if (wrapper := wrappers.get(consumer, shared)) is None:
            break
        array = wrapper
    return array


def reads_of(func: graph.Func, *definitions: graph.Definition) -> list[ir.Array]:
    """The arrays in some of its definitions, by default those written, or its extern arguments."""
    if func.extern:
        return [given for given in func.extern.arguments if isinstance(given, ir.Array)]
    chosen = definitions or [stage.written for stage in func.stages]
    return [call.array for definition in chosen for call in definition.calls]


def producers_first(pipeline: graph.Pipeline) -> list[graph.Func]:
    """All the Funcs, each after those that it reads as written."""
    return _walk(pipeline, tuple(pipeline.func_of), reads_of)


def scheduled_funcs(pipeline: graph.Pipeline, *roots: ir.Array) -> list[graph.Func]:
    """Those that `roots`, or the outputs, reach in any specialization. Producers come first."""

    def sources(func: graph.Func) -> list[ir.Array]:
        definitions = (one.definition for stage in func.stages for one in stage.variants)
        return [_source(pipeline, array, func) for array in reads_of(func, *definitions)]

    return _walk(pipeline, roots or pipeline.outputs, sources)


def _walk(
    pipeline: graph.Pipeline,
    roots: tuple[ir.Array, ...],
    reads: Callable[[graph.Func], list[ir.Array]],
) -> list[graph.Func]:
    def beneath(array: ir.Array) -> list[ir.Array]:
        return [read for read in reads(pipeline.func_of[array]) if read in pipeline.func_of]

    return [pipeline.func_of[array] for array in ir.postorder(*roots, beneath=beneath)]


def is_inlined(pipeline: graph.Pipeline, func: graph.Func) -> bool:
    is_placed = func.schedule.compute or func.array in pipeline.outputs
    return not (is_placed or func.stages[1:] or func.extern)


def ending_at(pipeline: graph.Pipeline, output: ir.Array) -> graph.Pipeline:
    """With one of its Funcs as the output. What was placed in a later Func moves to the root."""
    kept = {func.array for func in scheduled_funcs(pipeline, output)}

    def placed(func: graph.Func) -> graph.Func:
        schedule = func.schedule
        compute, store, hoist = (
            graph.Level() if level and level.func not in kept else level
            for level in (schedule.compute, schedule.store, schedule.hoist)
        )
        ring = None if hoist == (store or compute) else schedule.ring
        schedule = replace(schedule, compute=compute, store=store, hoist=hoist, ring=ring)
        if func.array is output:
            schedule = graph.FuncSchedule(
                schedule.storage, bounds=schedule.bounds, wrappers=schedule.wrappers
            )
        stages = tuple(_fused_within(kept, stage) for stage in func.stages)
        return replace(func, stages=stages, schedule=schedule)

    return replace(
        pipeline,
        outputs=(output,),
        funcs=tuple(map(placed, pipeline.funcs)),
        constraints=tuple(c for c in pipeline.constraints if c.shape.array in pipeline.inputs),
        requirements=(),
    )


def _fused_within(kept: Container[ir.Array], stage: graph.Stage) -> graph.Stage:
    if stage.schedule.fusion is None or stage.schedule.fusion.func in kept:
        return stage
    return replace(stage, schedule=replace(stage.schedule, fusion=None))


def measured(pipeline: graph.Pipeline) -> set[ir.Array]:
    """The arrays whose shapes some definition uses."""
    definitions = [stage.written for func in pipeline.funcs for stage in func.stages]
    roots = [root for one in definitions for root in one.expressions]
    roots += (end for one in definitions for rvar in one.domain for end in (rvar.min, rvar.extent))
    given = (one for func in pipeline.funcs if func.extern for one in func.extern.arguments)
    roots += (one for one in given if isinstance(one, ir.Expr))
    return {node.array for node in ir.postorder(*roots) if isinstance(node, ir.Shape)}
