"""Updates that store to each cell at most once, so every value that they read can be found again.

A read of a cell that an earlier point stored sees the stage's result, and any other read sees the
stage before. The first kind chains the adjoints, which then take a scan in the other direction.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval, hull
from pyhalide.analysis.linear import difference, linear
from pyhalide.analysis.races import ordered_rvars
from pyhalide.autodiff.adjoints import Adjoint
from pyhalide.autodiff.gathers import Term
from pyhalide.autodiff.iteration import Iteration
from pyhalide.autodiff.partials import Partial
from pyhalide.autodiff.program import cell
from pyhalide.autodiff.rules import only_where, plus
from pyhalide.autodiff.stages import Reversal, Stage, flows_of
from pyhalide.ir import Array, Call, Expr, Has, Var

# How many steps of each RVar separate a read from the earlier point that stored its cell.
_Lag = tuple[int, ...]
_Site = tuple[Expr, ...]


def reverse_scan(stage: Stage, before: Adjoint) -> Reversal | None:
    definition = stage.definition
    lags = _lags(stage) if ordered_rvars(stage.array, definition) else {}
    if lags is None:
        return None
    # One predicate cannot keep the reads of several points in bounds.
    if len(lags) > 1 and stage.iteration.where(stage.changing_predicate).predicate is not ir.TRUE:
        return None

    def recall(written: Call, read: Call) -> Expr:
        is_new = written.coordinates in lags
        return read.replace(array=stage.history.after(stage.number - (not is_new)))

    recalled = stage.recalling(recall)
    iteration = stage.iteration.where(recalled(stage.changing_predicate))
    site = stage.exact([*map(recalled, definition.args)])
    chained: list[tuple[int, _Lag, Partial]] = []
    others: list[list[Partial]] = [[] for _ in definition.values]
    for k, partials in enumerate(stage.partials):
        for one in partials:
            if stage.is_own(one.read) and (lag := lags.get(one.read.coordinates)):
                chained.append((k, lag, one.map(recalled)))
                before.cover(iteration.footprint(one.read.coordinates))
            else:
                others[k].append(one.map(recalled))

    before.is_masked = True
    total = _scan_back(stage, iteration, site, chained) if chained else stage.adjoint
    visit = iteration.visit({}, stage.on_coordinates(iteration.domain))
    stores = index.all_of((visit.inside, visit(iteration.predicate)))
    if iteration.domain or len(stage.pure) < len(site):
        before.start = cell(total, stage.args)
        loops = stage.spans(iteration.domain)
        before.cleared = Term(tuple(map(visit, site)), loops, stores, ir.FALSE)
    elif stores is not ir.TRUE:
        before.start = [only_where(ir.Not(stores), one) for one in cell(total, stage.args)]
    return Reversal(iteration, flows_of(cell(total, site), others))


def _lags(stage: Stage) -> dict[_Site, _Lag] | None:
    """The sites that earlier points stored to, if each RVar steps along a dimension of its own."""
    indices, rvars = stage.indices, [*stage.on_coordinates(stage.iteration.domain)]
    stored = list(map(indices.index, stage.definition.args))
    steps: dict[Var, tuple[int, int]] = {}
    for dimension, position in enumerate(stored):
        moving = [atom for atom in linear(position).terms if not atom.vars.isdisjoint(rvars)]
        match moving:
            case [Var() as rvar] if rvar not in steps:
                steps[rvar] = dimension, linear(position).terms[rvar]
            case [_, *_]:
                return None
    if len(steps) < len(rvars) or any(position.has & Has.READ for position in stored):
        return None

    lags = {}
    for call in filter(stage.is_own, stage.definition.calls):
        gaps = list(map(difference, stored, map(indices.index, call.coordinates)))
        if any(gap.terms for gap in gaps):
            return None
        left = [gap.constant for gap in gaps]
        lag = []
        for dimension, stride in map(steps.__getitem__, rvars):
            count, left[dimension] = divmod(left[dimension], stride)
            lag.append(count)
        if not any(left) and lag[::-1] > [0] * len(lag):
            lags[call.coordinates] = tuple(lag)
    return lags


def _scan_back(
    stage: Stage, iteration: Iteration, site: _Site, chained: Sequence[tuple[int, _Lag, Partial]]
) -> Array:
    """The whole adjoint of each cell: its own, and what the later points that read it send."""
    total = stage.program.define(stage.named("d_scan"), stage.args, cell(stage.adjoint, stage.args))
    loops = {
        var: hull(Interval(*(index.subtract(end, lag[n]) for end in side)) for _, lag, _ in chained)
        for n, (var, side) in enumerate(iteration.domain.items())
    }
    writer = stage.backwards(loops)
    target = _site_at(stage, iteration, site, writer, loops)
    values, predicate = cell(total, target), iteration.predicate
    for k, lag, partial in chained:
        reader = {var: index.add(at, n) for (var, at), n in zip(writer.items(), lag, strict=True)}
        visit = iteration.visit(reader, stage.on_coordinates(loops))
        sent = stage.applied(partial, Call(total, site, k))
        gain = only_where(index.likely(visit.inside), visit(sent))
        assert isinstance(partial.read, Call)
        values[partial.read.component] = plus(values[partial.read.component], gain)
        predicate = visit(iteration.predicate)
    stage.program.update(total, target, values, stage.spans(loops), predicate)
    return total


def _site_at(
    stage: Stage,
    iteration: Iteration,
    site: _Site,
    point: Mapping[Var, Expr],
    loops: Mapping[Var, Interval],
) -> _Site:
    """The cell of a point, even of one just outside the domain."""
    visit = iteration.visit(point, stage.on_coordinates(loops))
    unclamped: dict[Var, Expr] = {var: stage.indices.twin(var) for var in point}
    return tuple(visit(ir.substitute(coordinate, unclamped)) for coordinate in site)
