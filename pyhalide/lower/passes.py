"""The order of the passes, as data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyhalide import graph
from pyhalide.ir import Program
from pyhalide.lower.accumulate import accumulate_in_lanes
from pyhalide.lower.atomics import relax_atomics
from pyhalide.lower.emit import build_loop_nest
from pyhalide.lower.expand import drop_hints, expand_composites
from pyhalide.lower.flatten import flatten_storage
from pyhalide.lower.gpu.copies import insert_copies
from pyhalide.lower.gpu.kernels import form_kernels
from pyhalide.lower.gpu.nesting import has_gpu_loops
from pyhalide.lower.gpu.on_cpu import gpu_loops_on_cpu
from pyhalide.lower.halves import emulate_halves
from pyhalide.lower.hoist import hoist_invariants
from pyhalide.lower.interleave import interleave_stores
from pyhalide.lower.lifetimes import free_early, remove_dead_allocations
from pyhalide.lower.overlap import overlap_async
from pyhalide.lower.partition import partition_loops
from pyhalide.lower.prefetch import drop_prefetches
from pyhalide.lower.probes import inject_probes
from pyhalide.lower.reciprocals import relax_remainders
from pyhalide.lower.strips import form_strips, keep_short_loops_whole
from pyhalide.lower.trim import trim_loops
from pyhalide.lower.unroll import unroll_loops, unroll_short_loops
from pyhalide.lower.vectorize import vectorize_loops
from pyhalide.lower.workspace import workspace


@dataclass(frozen=True)
class Pass:
    """A function from a program's body, or from the whole program, to a new body.

    Leaving out an `optional` pass changes no result, unless floats are relaxed.
    """

    run: Callable[[Any], Any]
    optional: bool = False
    takes_program: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__


LOOP_NEST = Pass(build_loop_nest)  # always first: it makes the program that the others rewrite

_FLAT_PASSES = (
    Pass(flatten_storage, takes_program=True),
    Pass(expand_composites),
    Pass(remove_dead_allocations, optional=True),
    Pass(free_early, optional=True),
)

_SCALAR_PASSES = (
    *_FLAT_PASSES,
    Pass(gpu_loops_on_cpu),
    Pass(trim_loops, optional=True),
    Pass(overlap_async),
    Pass(partition_loops, optional=True),  # before anything copies a body
    Pass(drop_hints),
    Pass(emulate_halves),
)

VECTOR_PASSES = (
    Pass(relax_remainders, optional=True, takes_program=True),
    *_SCALAR_PASSES,
    Pass(accumulate_in_lanes, optional=True, takes_program=True),
    Pass(unroll_loops, optional=True),
    Pass(unroll_short_loops, optional=True),
    Pass(vectorize_loops, optional=True),
    Pass(relax_atomics, optional=True),
    Pass(interleave_stores, optional=True),
    Pass(hoist_invariants, optional=True),
)

STRIP_PASSES = (
    Pass(drop_prefetches, optional=True),
    Pass(keep_short_loops_whole, optional=True),
    *_SCALAR_PASSES,
    Pass(relax_atomics, optional=True),
    Pass(form_strips, optional=True),
)

KERNEL_PASSES = (*_FLAT_PASSES, Pass(form_kernels), Pass(insert_copies, takes_program=True))


def passes_for_reference(pipeline: graph.Pipeline) -> Sequence[Pass]:
    """The reference runs GPU loops as a GPU would, whatever the target."""
    return KERNEL_PASSES if has_gpu_loops(pipeline) else VECTOR_PASSES


def with_probes(pipeline: graph.Pipeline, passes: Sequence[Pass]) -> Sequence[Pass]:
    """The passes of a fast engine, after the profiler's if the pipeline asks for that."""
    return (Pass(inject_probes), *passes) if pipeline.is_profiled else passes


def lowering_steps(
    pipeline: graph.Pipeline, passes: Sequence[Pass] = VECTOR_PASSES
) -> Iterator[tuple[Pass, Program]]:
    """The program as it stands after each pass."""
    program = build_loop_nest(pipeline)
    yield LOOP_NEST, program
    for step in passes:
        program = replace(program, body=step.run(program if step.takes_program else program.body))
        yield step, program


def lower(pipeline: graph.Pipeline, passes: Sequence[Pass] = VECTOR_PASSES) -> Program:
    with workspace():
        *_, (_, program) = lowering_steps(pipeline, passes)
    return program
