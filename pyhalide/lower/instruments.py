"""The last steps in making the first program: those that cache, dump and trace its Funcs."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import ir
from pyhalide.lower.dumps import inject_dumps
from pyhalide.lower.memoize import check_memoized, skip_producers_on_hits
from pyhalide.lower.plan import Plan
from pyhalide.lower.tracing import inject_tracing


def instrumented(plan: Plan, program: ir.Program) -> ir.Program:
    pipeline = plan.pipeline
    owners = {production.array: production.func for production in plan.productions}
    # Dumps come first, so that a hit does not skip a Func that is dumped.
    body = inject_dumps(plan, program.body)
    if any(func.schedule.memo for func in pipeline.funcs):
        check_memoized(plan)
        body = skip_producers_on_hits(body)
    return replace(program, body=inject_tracing(replace(program, body=body), pipeline, owners))
