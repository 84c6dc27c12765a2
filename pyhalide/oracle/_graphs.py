"""Other views of a snapshot: as its schedule rewires it, and cut short at one Func."""

from __future__ import annotations

from collections.abc import Callable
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


def as_scheduled(pipeline: graph.Pipeline) -> graph.Pipeline:
    """As if the user had written out the Funcs that `in_` and `rfactor` made."""

    def through_wrappers(array: ir.Array, consumer: ir.Array) -> ir.Array:
        while array is not consumer and array in pipeline.func_of:
            wrappers = {w.consumer: w.wrapper for w in pipeline.func_of[array].schedule.wrappers}
            shared = None if consumer in wrappers.values() else wrappers.get(None)
            if (wrapper := wrappers.get(consumer, shared)) is None:
                break
            array = wrapper
        return array

    def define(func: graph.Func, stage: graph.Stage) -> graph.Definition:
        return rewrite_reads(
            stage.definition,
            lambda call: ir.Call(through_wrappers(call.array, func.array), *call.fields[1:]),
        )

    return redefined(pipeline, define)


def producers_first(pipeline: graph.Pipeline, *roots: ir.Array) -> list[graph.Func]:
    """The Funcs that `roots` reach as written, themselves included."""

    def read_by(array: ir.Array) -> list[ir.Array]:
        calls = (call for stage in pipeline.func_of[array].stages for call in stage.written.calls)
        return [call.array for call in calls if call.array in pipeline.func_of]

    return [pipeline.func_of[array] for array in ir.postorder(*roots, beneath=read_by)]


def is_inlined(pipeline: graph.Pipeline, func: graph.Func) -> bool:
    has_loops = func.schedule.compute or func.stages[1:] or func.array in pipeline.outputs
    return not has_loops


def ending_at(pipeline: graph.Pipeline, output: ir.Array) -> graph.Pipeline:
    """With one of its Funcs as the output. What was placed in a later Func moves to the root."""
    kept = {func.array for func in producers_first(as_scheduled(pipeline), output)}

    def placed(func: graph.Func) -> graph.Func:
        compute, store = (
            graph.Level() if level and level.func not in kept else level
            for level in (func.schedule.compute, func.schedule.store)
        )
        if func.array is output:
            compute = store = None
        return replace(func, schedule=replace(func.schedule, compute=compute, store=store))

    return replace(
        pipeline,
        outputs=(output,),
        funcs=tuple(map(placed, pipeline.funcs)),
        constraints=tuple(c for c in pipeline.constraints if c.shape.array in pipeline.inputs),
    )
