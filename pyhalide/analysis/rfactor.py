"""rfactor: one reduction becomes partial reductions in a new Func, and a merge of those.

The reduction loops, as the schedule has left them, become the dimensions of a new domain. Those
that are preserved turn into pure Vars of the new Func, and are all that the merge walks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyhalide import graph, ir
from pyhalide.analysis.associativity import Reduction, reduction_in
from pyhalide.analysis.folding import fold_constants
from pyhalide.analysis.index import conjuncts
from pyhalide.graph import Axis
from pyhalide.graph.directives import Context, default_schedule
from pyhalide.graph.directives.lineage import descendants, inputs
from pyhalide.graph.directives.loops import repeated
from pyhalide.graph.editing import rewrite_reads

_ZERO, _ONE = ir.Const(ir.INT32, 0), ir.Const(ir.INT32, 1)


@dataclass(frozen=True)
class Factored:
    """The new Func, with its two stages, and the stage that takes the update's place."""

    array: ir.Array
    args: tuple[ir.Var, ...]
    start: graph.Stage
    partial: graph.Stage
    merge: graph.Stage


def rfactor(
    context: Context,
    array: ir.Array,
    args: tuple[ir.Var, ...],
    stage: graph.Stage,
    preserved: Sequence[tuple[str, ir.Var]],
    name: str,
) -> Factored:
    """Factors `stage` of the Func with this `array` and `args`, keeping some loops as new Vars."""
    update, schedule = stage.definition, stage.schedule
    if not context.is_update:
        context.refuse("rfactor() must be called on an update definition.", "Use update() first.")
    reduction = reduction_in(array, update) or context.refuse(
        "can't perform rfactor() because we can't prove associativity of the operator.",
        "It must be an update that folds values in with +, *, min, max, &, | or ^, or an argmin "
        "or argmax, or a Tuple of those.",
    )
    kept = _preserved_axes(context, schedule, args, preserved, reduction)
    reduction_axes = descendants(schedule.steps, (_root(rvar.var) for rvar in update.domain))
    steps = [s for s in schedule.steps if not reduction_axes.isdisjoint(inputs(s))]
    if not all(reduction_axes.issuperset(inputs(step)) for step in steps):
        context.refuse(
            "can't perform rfactor() after an RVar has been fused with a Var.", "Call it first."
        )
    schedule = replace(schedule, steps=tuple(s for s in schedule.steps if s not in steps))
    leaves = [loop.axis for loop in schedule.loops if loop.is_reduction]
    domain = _Domain.after(update.domain, steps)
    rvars = {axis: domain.rvar(axis) for axis in leaves}

    new_vars = tuple(kept.values())
    types = tuple(identity.type for identity in reduction.identities)
    cells = ir.Array(name, types, array.dimensions + len(kept), context.location)
    start = graph.Definition(args + new_vars, reduction.identities, location=context.location)
    start_schedule = default_schedule(name, start, args + new_vars, ())

    def read_partial(call: ir.Call) -> ir.Expr:
        is_own = call.array is array
        return ir.Call(cells, call.coordinates + new_vars, call.component) if is_own else call

    partial = rewrite_reads(domain.rewrite(update, rvars, kept), read_partial)
    partial = replace(partial, args=partial.args + new_vars)
    if reduction.is_flagged:
        has_run = ir.Or(ir.Call(cells, partial.args, len(array.types)), ir.TRUE)
        partial = replace(partial, values=(*partial.values, has_run))
    partial_loops = [_in_partial(loop, kept) for loop in schedule.loops]

    site = args + tuple(rvars[axis].var for axis in kept)
    merged = reduction.merge(_cell(array, args), _cell(cells, site))
    walked = tuple(rvars[axis] for axis in leaves if axis in kept)
    merge = graph.Definition(args, merged, walked, location=context.location)
    scattered = [var for var, arg in zip(args, update.args, strict=True) if var is not arg]
    merge_loops = [
        _in_merge(loop) for loop in schedule.loops if loop.axis in kept or not loop.is_reduction
    ]
    merge_loops[-1:-1] = [graph.Loop(_root(var)) for var in scattered]

    # Each new RVar is a root axis, so its name must differ from those of the Func's own Vars too.
    roots = [*(var.name for var in args), *(axis.name for axis in leaves)]
    for names in (roots, [loop.axis.name for loop in merge_loops]):
        if clash := repeated(names):
            context.refuse(
                f"can't perform rfactor(), because two loops would be called {clash}.",
                "Rename that loop first.",
            )
    return Factored(
        cells,
        args + new_vars,
        graph.Stage(start, start, start_schedule),
        graph.Stage(partial, partial, replace(schedule, loops=tuple(partial_loops), fusion=None)),
        graph.Stage(
            stage.written, merge, replace(schedule, loops=tuple(merge_loops), prefetches=())
        ),
    )


def _cell(array: ir.Array, site: tuple[ir.Expr, ...]) -> list[ir.Expr]:
    return [ir.Call(array, site, component) for component in range(len(array.types))]


def _root(var: ir.Var) -> Axis:
    return Axis((var.name,))


def _preserved_axes(
    context: Context,
    schedule: graph.StageSchedule,
    args: tuple[ir.Var, ...],
    preserved: Sequence[tuple[str, ir.Var]],
    reduction: Reduction,
) -> dict[Axis, ir.Var]:
    kept: dict[Axis, ir.Var] = {}
    taken = {*(var.name for var in args), *(loop.axis.name for loop in schedule.loops)}
    for name, var in preserved:
        missing = f"can't perform rfactor() on {name} since it is not in the reduction domain."
        loop = schedule.loops[context.position(schedule, name, missing)]
        if not loop.is_reduction or loop.axis in kept:
            context.refuse(missing, "Name each of the stage's RVars at most once.")
        if var.name in taken:
            context.refuse(
                f"can't perform rfactor() on {name} because the name {var.name} is already used "
                "elsewhere in the Func's schedule.",
                "Use a new Var.",
            )
        taken.add(var.name)
        kept[loop.axis] = var
    is_kept = [loop.axis in kept for loop in schedule.loops if loop.is_ordered]
    if not reduction.is_commutative and is_kept != sorted(is_kept):
        context.refuse(
            "can't perform rfactor() on an inner RVar without the outer ones, because the "
            "operator is non-commutative.",
            "Preserve the outermost RVars.",
        )
    return kept


def _in_partial(loop: graph.Loop, kept: Mapping[Axis, ir.Var]) -> graph.Loop:
    if loop.axis in kept:
        return replace(loop, axis=_root(kept[loop.axis]), is_reduction=False, is_ordered=False)
    return replace(loop, axis=Axis((loop.axis.name,))) if loop.is_reduction else loop


def _in_merge(loop: graph.Loop) -> graph.Loop:
    if not loop.is_reduction:
        return loop
    if loop.kind.is_concurrent:
        loop = replace(loop, kind=ir.LoopKind.SERIAL, device="")
    return replace(loop, axis=Axis((loop.axis.name,)), is_ordered=True)


@dataclass
class _Domain:
    """The min and extent of each axis that `steps` pass through."""

    steps: Sequence[graph.Step]
    bounds: dict[Axis, tuple[ir.Expr, ir.Expr]]

    @classmethod
    def after(cls, rvars: Sequence[graph.ReductionVar], steps: Sequence[graph.Step]) -> _Domain:
        bounds = {_root(rvar.var): (rvar.min, rvar.extent) for rvar in rvars}
        for step in steps:
            if isinstance(step, graph.Split):
                factor = _factor(step)
                last = _fold(ir.Div, _fold(ir.Sub, bounds[step.old][1], _ONE), factor)
                bounds[step.inner] = _ZERO, factor
                bounds[step.outer] = _ZERO, _fold(ir.Add, last, _ONE)
            elif isinstance(step, graph.Fuse):
                inner, outer = (_fold(ir.Max, bounds[axis][1], _ZERO) for axis in inputs(step))
                bounds[step.fused] = _ZERO, _fold(ir.Mul, inner, outer)
            else:
                bounds[step.new] = bounds[step.old]
        return cls(steps, bounds)

    def rvar(self, axis: Axis) -> graph.ReductionVar:
        return graph.ReductionVar(ir.Var(axis.name), *self.bounds[axis])

    def limits(self, axis: Axis) -> tuple[ir.Expr, ir.Expr]:
        low, extent = self.bounds[axis]
        return low, _fold(ir.Sub, _fold(ir.Add, low, extent), _ONE)

    def undo_steps(self, values: dict[Axis, ir.Expr]) -> list[ir.Expr]:
        """Adds the value of each earlier axis to `values`, and returns the splits' guards."""
        guards: list[ir.Expr] = []
        for step in reversed(self.steps):
            if isinstance(step, graph.Split):
                (low, extent), factor = self.bounds[step.old], _factor(step)
                offset = ir.Add(_fold(ir.Mul, values[step.outer], factor), values[step.inner])
                values[step.old] = _fold(ir.Add, offset, low)
                if _fold(ir.Mod, extent, factor) is not _ZERO:
                    guards.append(ir.LT(offset, extent))
            elif isinstance(step, graph.Fuse):
                width = _fold(ir.Max, self.bounds[step.inner][1], _ONE)
                for axis, kind in ((step.inner, ir.Mod), (step.outer, ir.Div)):
                    offset_in_axis = _fold(kind, values[step.fused], width)
                    values[axis] = _fold(ir.Add, offset_in_axis, self.bounds[axis][0])
            else:
                values[step.old] = values[step.new]
        return guards

    def rewrite(
        self,
        update: graph.Definition,
        rvars: Mapping[Axis, graph.ReductionVar],
        kept: Mapping[Axis, ir.Var],
    ) -> graph.Definition:
        """`update` over the new RVars and Vars, at exactly the points that it had."""
        values: dict[Axis, ir.Expr] = {axis: kept.get(axis, r.var) for axis, r in rvars.items()}
        # A schedule may compute more of a pure Var than the merge reads.
        guards: list[ir.Expr] = []
        for axis, var in kept.items():
            low, high = self.limits(axis)
            guards += [ir.LE(low, var), ir.LE(var, high)]
        guards += self.undo_steps(values)

        conditions = list(conjuncts(update.predicate))
        plain, clamped, promised = {}, {}, {}
        varying = {arg for arg in update.args if isinstance(arg, ir.Var)}
        varying.update(rvar.var for rvar in update.domain)
        for rvar in update.domain:
            axis = _root(rvar.var)
            value = plain[rvar.var] = clamped[rvar.var] = promised[rvar.var] = values[axis]
            if axis in kept or axis not in rvars:
                low, high = self.limits(axis)
                # A predicate is evaluated where the guards fail too, so its reads need real clamps.
                clamped[rvar.var] = ir.Max(ir.Min(value, high), low)
                limits = _narrowed(rvar.var, low, high, conditions, varying)
                promised[rvar.var] = ir.Intrinsic(
                    ir.INT32, ir.Op.UNSAFE_PROMISE_CLAMPED, (value, *limits)
                )
        predicate: ir.Expr = ir.TRUE
        for condition in conditions:
            is_linear = not condition.has & (ir.Has.CALL | ir.Has.EFFECT)
            guards.append(ir.substitute(condition, plain if is_linear else clamped))
        for guard in guards:
            predicate = guard if predicate is ir.TRUE else ir.And(predicate, guard)
        return replace(
            update,
            args=tuple(ir.substitute(arg, promised) for arg in update.args),
            values=tuple(ir.substitute(value, promised) for value in update.values),
            domain=tuple(rvar for axis, rvar in rvars.items() if axis not in kept),
            predicate=predicate,
        )


def _narrowed(
    var: ir.Var, low: ir.Expr, high: ir.Expr, conditions: Sequence[ir.Expr], varying: set[ir.Var]
) -> tuple[ir.Expr, ir.Expr]:
    """The limits of `var` where the conditions hold, as far as they compare it with invariants."""
    for condition in conditions:
        if not isinstance(condition, (ir.LT, ir.LE)) or condition.has & ir.Has.CALL:
            continue
        a, b = condition.a, condition.b
        gap = _ONE if isinstance(condition, ir.LT) else _ZERO
        if a is var and varying.isdisjoint(b.vars):
            high = _fold(ir.Min, high, _fold(ir.Sub, b, gap))
        elif b is var and varying.isdisjoint(a.vars):
            low = _fold(ir.Max, low, _fold(ir.Add, a, gap))
    return low, high


def _factor(split: graph.Split) -> ir.Expr:
    """The split is gone from the schedule, and with it the check that its factor is positive."""
    return _fold(ir.Max, split.factor, _ONE)


def _fold(kind: type[ir.Binary], a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """`kind(a, b)`, folded so that constant extents stay constant."""
    if isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return fold_constants(kind(a, b))
    neutral = {ir.Add: _ZERO, ir.Sub: _ZERO, ir.Mul: _ONE, ir.Div: _ONE}.get(kind)
    if b is neutral:
        return a
    return b if kind is ir.Add and a is _ZERO else kind(a, b)
