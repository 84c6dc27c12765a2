"""Updates whose order does not matter to the gradient: sums, and choices of one winner."""

from __future__ import annotations

from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.autodiff.adjoints import Adjoint
from pyhalide.autodiff.iteration import clamped_to
from pyhalide.autodiff.partials import Partial, partials_of
from pyhalide.autodiff.program import cell
from pyhalide.autodiff.rules import chosen, only_where, opposite, picks_first
from pyhalide.autodiff.stages import Reversal, Stage, flows_of
from pyhalide.ir import Array, Expr

_NOBODY = ir.const(ir.INT32, -1)


def reverse_sum(stage: Stage, before: Adjoint) -> Reversal | None:
    """f[site] += e. Each term has the adjoint of the total."""
    terms = [_added(stage, k) for k in range(len(stage.array.types))]
    if None in terms or stage.reads_itself(*stage.definition.args):
        return None
    before.start = cell(stage.adjoint, stage.args)
    seeds = cell(stage.adjoint, stage.exact(stage.definition.args))
    return Reversal(stage.iteration, flows_of(seeds, [one or [] for one in terms]))


def _added(stage: Stage, component: int) -> list[Partial] | None:
    """The partials of what is added to a component, if that does not depend on the Func."""
    own = cell(stage.array, stage.definition.args)[component]
    if not own.type.is_float:
        return []
    partials = stage.partials[component]
    terms = [one for one in partials if one != Partial(own, (), ir.const(one.factor.type, 1))]
    roots = (root for one in terms for root in (one.read, *one.inputs))
    is_sum = len(terms) < len(partials) and not stage.reads_itself(*roots)
    return terms if is_sum and stage.changing_predicate is ir.TRUE else None


def reverse_choice(stage: Stage, before: Adjoint) -> Reversal | None:
    """Each float is summed, or else either kept or replaced, as by `maximum` or `argmin`.

    A replay notes which point was the last to replace it, and that point takes the whole adjoint.
    """
    definition, site = stage.definition, stage.definition.args
    own_reads = [call for call in definition.calls if stage.is_own(call)]
    if stage.reads_itself(*site) or any(call.coordinates != site for call in own_reads):
        return None
    partials, keeps = [], {}
    for k, own in enumerate(cell(stage.array, site)):
        if (terms := _added(stage, k)) is not None:
            partials.append(terms)
        elif choice := _choice(stage, own, definition.values[k]):
            keeps[k] = choice[0]
            partials.append(partials_of(choice[1]))
        else:
            return None

    record = _winners(stage, keeps, holds_values=bool(own_reads))
    first = len(record.types) - len(keeps)
    seeds = cell(stage.adjoint, stage.exact(site))
    before.start = cell(stage.adjoint, stage.args)
    nearest = tuple(clamped_to(stage.indices, stage.box, stage.args))
    for slot, k in enumerate(keeps, first):
        seeds[k] = only_where(ir.EQ(ir.Call(record, site, slot), stage.iteration.time), seeds[k])
        is_kept = ir.EQ(ir.Call(record, nearest, slot), _NOBODY)
        before.start[k] = only_where(is_kept, before.start[k])
    discards = not all(isinstance(definition.values[k], ir.Extremum) for k in keeps)
    before.is_masked |= discards
    return Reversal(stage.iteration, flows_of(seeds, partials), discards)


def _choice(stage: Stage, own: Expr, value: Expr) -> tuple[Expr, Expr] | None:
    """Where `value` is `own`, and what it is elsewhere, if that does not depend on the Func."""
    keep: Expr = ir.FALSE
    new = value
    if isinstance(value, (ir.Select, ir.Extremum)) and own in (value.a, value.b):
        is_first = value.condition if isinstance(value, ir.Select) else picks_first(value)
        keep, new = (is_first, value.b) if value.a is own else (opposite(is_first), value.a)
    return None if stage.reads_itself(new) else (keep, new)


def _winners(stage: Stage, keeps: dict[int, Expr], *, holds_values: bool) -> Array:
    """The Func's values if the choices need them, and then the time of each one's winner."""
    definition, iteration = stage.definition, stage.iteration
    start = cell(stage.history.after(stage.number - 1), stage.args) if holds_values else []
    record = stage.program.define(
        stage.named("winner"), stage.args, [*start, *(_NOBODY for _ in keeps)]
    )
    so_far = cell(record, definition.args)[len(start) :]
    times = (chosen(k, old, iteration.time) for k, old in zip(keeps.values(), so_far, strict=True))
    domain = (graph.ReductionVar(var, *span) for var, span in stage.spans(iteration.domain).items())
    values = (*definition.values[: len(start)], *times)
    stage.history.replay(record, replace(definition, values=values, domain=tuple(domain)))
    return record
