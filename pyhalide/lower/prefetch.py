"""Prefetches: hints to fetch what a later iteration will read.

They are worked out from the finished plan, so they change no bounds. The instruction cannot fault,
so no strategy needs a guard.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval, box_hull
from pyhalide.analysis.ranges import upper_bound
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.errors import ScheduleError
from pyhalide.ir import INDEX, Array, Expr, Has, LoopKind, Stmt
from pyhalide.lower.interface import box_of
from pyhalide.lower.plan import Nest, Plan, Production, Scope
from pyhalide.lower.touches import Touches

CACHE_LINE = 64  # bytes
_MOST_UNROLLED = 4
_LONGEST_UNCLAMPED = 256  # a side that may be longer is cut down to what the storage holds


def prefetches(plan: Plan, touches: Touches, scope: Scope) -> Stmt:
    """Those that start each iteration of a loop. As in Halide, a loop that is gone has none."""
    entries = [
        entry
        for nest in scope.nests
        for entry in nest.body.stage.schedule.prefetches
        if entry.at == scope.loop.axis.name
    ]
    return ir.block(*(one for entry in entries for one in _hints(plan, touches, scope, entry)))


def drop_prefetches(program: Stmt) -> Stmt:
    """For the vm, which takes no hints, and whose strips their loops would break up."""

    def drop(stmt: Stmt, children: list[Any]) -> Any:
        return ir.NOTHING if isinstance(stmt, ir.Prefetch) else resimplify(stmt, children)

    dropped: Stmt = ir.transform(program, drop, lambda node: node.has & Has.PREFETCH)
    return dropped


def _hints(plan: Plan, touches: Touches, scope: Scope, entry: graph.Prefetch) -> Iterator[Stmt]:
    counter = _loop_along(scope, entry).counter.var
    readers = _readers(plan, scope, entry)
    if counter is None:  # with one iteration, there is no other to look at
        return
    ahead = {counter: index.add(counter, plan.interface.index(entry.offset))}
    for source, nests in readers.items():
        box = box_hull(touches.reads(nest, entry.array, scope) for nest in nests)
        # A hint must not read memory, or ask an extern stage about a region that it never computes.
        if any(end.has & (Has.READ | Has.QUERY) for side in box for end in side):
            continue
        held = source.allocated if source else box_of(plan.interface.buffers[entry.array][0])
        box = tuple(map(_within, (side.where(ahead) for side in box), held))
        array, order = entry.array, list(range(len(box)))
        if source:
            array, order = source.array, [one.dimension for one in source.func.schedule.storage]
        yield from (_each_line(array, n, box, order) for n in range(len(array.types)))


def _loop_along(scope: Scope, entry: graph.Prefetch) -> Scope:
    for outer in scope.outwards(stop=scope.owner.production.compute):
        if outer.loop.axis.name == entry.along:
            return outer
    problem = f"Prefetch 'from' variable '{entry.along}' could not be found in an active loop."
    remedy = f"Name {entry.at} or one of the stage's loops around it. Are 'at' and 'from' swapped?"
    raise ScheduleError(entry.explain(problem, remedy))


def _readers(
    plan: Plan, scope: Scope, entry: graph.Prefetch
) -> dict[Production | None, list[Nest]]:
    """The stages that read the array inside a scope, by the production that they read, if any."""
    array = entry.array
    if array not in plan.pipeline.func_of and array not in plan.pipeline.inputs:
        problem = f"{array} cannot be prefetched, since the pipeline does not read it."
        raise ScheduleError(entry.explain(problem, "Name a Func or an image that this loop reads."))
    readers: dict[Production | None, list[Nest]] = {}
    for nest in (nest for production in plan.productions for nest in production.stages):
        if array in nest.body.calls and scope in nest.scopes[-1].outwards():
            readers.setdefault(nest.sources.get(array), []).append(nest)
    if any(source and scope in source.store.outwards() for source in readers):
        problem = f'Prefetch to buffer "{array}" which has not been allocated.'
        remedy = f"Store it outside the loop over {entry.at}, or drop this directive."
        raise ScheduleError(entry.explain(problem, remedy))
    return readers


def _within(side: Interval, held: Interval) -> Interval:
    return side if upper_bound(side.extent) <= _LONGEST_UNCLAMPED else side.intersection(held)


def _each_line(array: Array, component: int, box: Box, order: Sequence[int]) -> Stmt:
    """Loops over a box, a cache line at a time. `order` lists the dimensions innermost first."""
    cell: list[Expr] = [side.low for side in box]
    loops: list[tuple[ir.Var, Expr]] = []
    for dimension in order:
        step = 1 if loops else CACHE_LINE // array.types[component].bytes
        count = index.divide_up(box[dimension].extent, step)
        most = min(max(upper_bound(count), 1), INDEX.max)
        var = ir.Var(f"{array.name}.prefetch.{dimension}", INDEX, 0, most - 1)
        cell[dimension] = index.add(cell[dimension], index.multiply(var, step))
        loops.append((var, count))
    stmt: Stmt = ir.Prefetch(ir.Call(array, tuple(cell), component))
    for var, count in loops:
        is_short = isinstance(count, ir.Const) and count.value <= _MOST_UNROLLED
        kind = LoopKind.UNROLLED if is_short else LoopKind.SERIAL
        stmt = make(ir.For(var, index.ZERO, count, kind, stmt, partition=ir.Partition.NEVER))
    return stmt
