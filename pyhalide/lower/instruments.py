"""The last steps in making the first program: those that cache, dump and trace its Funcs."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.lower.plan import Plan


def instrumented(plan: Plan, program: ir.Program) -> ir.Program:
    """Few pipelines need these, and importing them would add a fifth to a first call."""
    pipeline, body = plan.pipeline, program.body
    # Dumps come first, so that a hit does not skip a Func that is dumped.
    if any(production.func.debug_file for production in plan.productions):
        from pyhalide.lower.dumps import inject_dumps

        body = inject_dumps(plan, body)
    if any(func.schedule.memo for func in pipeline.funcs):
        from pyhalide.lower.memoize import check_memoized, skip_producers_on_hits

        check_memoized(plan)
        body = skip_producers_on_hits(body)
    is_wanted = any(func.tracing != graph.Tracing() for func in pipeline.funcs)
    if is_wanted or pipeline.traced_inputs or pipeline.is_traced:
        from pyhalide.lower.tracing import inject_tracing

        owners = {production.array: production.func for production in plan.productions}
        body = inject_tracing(replace(program, body=body), pipeline, owners)
    return replace(program, body=body)
