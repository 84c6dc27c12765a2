"""Extern stages. What one reads is not inferred: the program asks it, as it runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Box, Interval, box_hull, box_is_empty
from pyhalide.analysis.simplify import make
from pyhalide.analysis.values import Contents
from pyhalide.ir import Array, Expr, LoopKind, Stmt, Var
from pyhalide.lower.footprints import Accesses, Domain, Footprint
from pyhalide.lower.inlining import Body
from pyhalide.lower.interface import box_of
from pyhalide.lower.plan import Nest, Plan


class ExternAccesses(Accesses):
    """`loops` comes to hold the range of each counter, before any region mentions it."""

    is_opaque = True

    def __init__(self, body: Body, contents: Contents, loops: Mapping[Var, Interval]) -> None:
        super().__init__(body, contents)
        self.loops = loops

    def over(self, domain: Domain) -> Footprint:
        return _ExternFootprint(self, domain)


class _ExternFootprint(Footprint):
    """Interval arithmetic cannot see into a Query, so each is clamped to the one for all loops."""

    def __init__(self, accesses: ExternAccesses, domain: Domain) -> None:
        super().__init__(accesses, domain)
        self._region = self._whole = self.writes()
        while moving := [v for side in self._whole for v in side.vars if v in accesses.loops]:
            bounds = IndexBounds({var: accesses.loops[var] for var in moving})
            self._whole = tuple(map(bounds.around, self._whole))

    def reads(self, array: Array) -> Box:
        body = self._accesses.body
        positions = [n for n, argument in enumerate(body.extern_arguments) if argument is array]
        part, whole = (
            box_hull(_needs(body, n, region) for n in positions)
            for region in (self._region, self._whole)
        )
        return part if part == whole else tuple(map(_confined, part, whole))


def _confined(side: Interval, limits: Interval) -> Interval:
    """An empty interval stays empty."""
    low = index.clamp(side.low, limits.low, index.add(limits.high, 1))
    return Interval(low, index.clamp(side.high, index.add(limits.low, -1), limits.high))


def _needs(body: Body, position: int, region: Box) -> Box:
    from pyhalide.host.externs import Needs

    extern, array = body.func.extern, body.extern_arguments[position]
    assert extern is not None and isinstance(array, Array)
    scalars = (one for one in body.extern_arguments if isinstance(one, Expr))
    args = (*(side.low for side in region), *(side.extent for side in region), *scalars)
    return tuple(
        Interval(
            *(ir.Query(Needs(extern, position, d, is_last), args) for is_last in (False, True))
        )
        for d in range(array.dimensions)
    )


def loops_around_call(nest: Nest) -> int:
    """How many of an extern stage's loops are real. The function itself covers the rest."""
    outer: set[graph.Axis] = set()
    for step in nest.body.stage.schedule.steps:
        match step:
            case graph.Split():
                outer |= {step.outer, step.inner} if step.old in outer else {step.outer}
            case graph.Fuse(source, _, made) | graph.Rename(source, made) if source in outer:
                outer.add(made)
    real = (
        scope.level + 1
        for scope, loop in zip(nest.scopes, reversed(nest.body.stage.schedule.loops), strict=True)
        if loop.axis in outer
        or loop.kind is not LoopKind.SERIAL
        or scope.productions
        or scope.riders
    )
    return max(real, default=0)


def call_extern(plan: Plan, nest: Nest) -> Stmt:
    """Its producers' storage is sized on trust, so each call first checks that it stays inside."""
    from pyhalide.host.externs import Compute

    body, array = nest.body, nest.production.array
    assert body.func.extern is not None
    tile = nest.iteration.box(loops_around_call(nest), stores=True)
    # Beyond what its producers cover lie only consumers' tails, where it would be given garbage.
    sides = zip((tile[var] for var in body.pure.values()), *nest.production.covered, strict=True)
    region = tuple(reduce(Interval.intersection, side) for side in sides)
    checks: list[Stmt] = []
    args: list[Expr] = []
    for position, argument in enumerate(body.extern_arguments):
        if isinstance(argument, Expr):
            args.append(argument)
            continue
        source, needed = nest.sources.get(argument), _needs(body, position, region)
        held = source.allocated if source else box_of(plan.interface.buffers[argument][0])
        checks += _stays_inside(body, argument, needed, held)
        args += _crops(source.array if source else argument, needed)
    call = ir.Invoke(Compute(array, body.func.extern), (*args, *_crops(array, region, True)))
    return make(ir.IfThenElse(index.negate(box_is_empty(region)), ir.block(*checks, call)))


def _crops(array: Array, box: Box, writes: bool = False) -> Iterator[Expr]:
    mins = tuple(side.low for side in box)
    extents = tuple(index.maximum(side.extent, 0) for side in box)
    return (ir.Crop(array, n, mins, extents, writes) for n in range(len(array.types)))


def _stays_inside(body: Body, array: Array, needed: Box, held: Box) -> Iterator[Stmt]:
    for dimension, (side, limits) in enumerate(zip(needed, held, strict=True)):
        message = ir.Message(
            "{0}: The extern stage {1} asks for {4} to {5} of {2} in dimension {3}, but for a "
            "larger region it asked only for {6} to {7}.\n"
            "What it reads for a region must include what it reads for each part of it.",
            (body.func.array.location, body.func.array, array, dimension),
        )
        holds = index.any_of((limits.contains(side), box_is_empty(needed)))
        yield make(ir.AssertStmt(holds, message, (*side, *limits)))
