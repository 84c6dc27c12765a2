"""Small sizes at which schedules go wrong: 1, each factor and its neighbours, primes, odd mins."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError

Requests = dict[ir.Array, graph.Region]

_PRIMES = (7, 5, 3, 2)
_MINS = (3, 1, 2), (-5, -2, -1)
_MOVES, _TRIMS = ((-1, 0), (1, 0)), ((0, -1), (1, -1))  # what a step adds to a min and an extent
_LARGEST_INPUT = 1 << 12  # cells of a bound input whose own shape is worth trying


def awkward_requests(
    pipeline: graph.Pipeline, known: graph.Arguments, inputs: Sequence[ir.Array]
) -> list[Requests]:
    """Regions for the outputs, and for `inputs`, smallest first.

    `known` has the Params and the inputs that are bound.
    """
    args = max((pipeline.func_of[array].args for array in pipeline.outputs), key=len)
    rank = max([len(args), *(array.dimensions for array in inputs)])
    names = [var.name for var in args] + [""] * (rank - len(args))
    factors = _factors(pipeline, names, known)
    primes = [_PRIMES[min(d, len(_PRIMES) - 1)] for d in range(rank)]
    shapes = [[1] * rank, primes]
    for turn in range(max(map(len, factors), default=0)):
        tile = [own[min(turn, len(own) - 1)] if own else 0 for own in factors]
        shapes += ([f + step if f else 2 for f in tile] for step in (-1, 0, 1))
    beyond = [own[-1] + 1 if own else prime for own, prime in zip(factors, primes, strict=True)]
    for d, own in enumerate(factors):
        # Partitioning and sliding reach their steady state only with a third tile.
        long = 2 * own[-1] + 3 if own else 13
        shapes.append([long if e == d else (f[-1] if f else 2) for e, f in enumerate(factors)])
    regions = [graph.Region((0,) * rank, tuple(shape)) for shape in shapes]
    for odd in _MINS:
        regions.append(graph.Region(tuple(odd[d % len(odd)] for d in range(rank)), tuple(beyond)))
    for ((data, mins),) in known.views.values():
        if data.ndim == len(args) and 0 < data.size <= _LARGEST_INPUT:
            regions.append(graph.Region(mins, data.shape))
    regions.sort(key=lambda region: math.prod(region.extents))
    return [
        {array: _bounded(pipeline.func_of[array], region, known) for array in pipeline.outputs}
        | {array: of_rank(region, array.dimensions) for array in inputs}
        for region in regions
    ]


def plain_requests(pipeline: graph.Pipeline, known: graph.Arguments) -> list[Requests]:
    """Regions for the outputs that are good to look at, largest first: two tiles a side, or one."""
    args = max((pipeline.func_of[array].args for array in pipeline.outputs), key=len)
    factors = _factors(pipeline, [var.name for var in args], known)
    tile = [own[-1] if own else 1 for own in factors]
    least = [16] if len(args) == 1 else [8, 8, 3, *[2] * len(args)]
    two = [max(f * (2 if d < 2 else 1), least[d]) for d, f in enumerate(tile)]
    one = [max(f, least[d] // 2) for d, f in enumerate(tile)]
    regions = (graph.Region((0,) * len(args), tuple(shape)) for shape in (two, one))
    return [
        {array: _bounded(pipeline.func_of[array], region, known) for array in pipeline.outputs}
        for region in regions
    ]


def of_rank(region: graph.Region, rank: int) -> graph.Region:
    """Cut short, or filled out to the shape of a small colour image."""
    extents = (*region.extents, *(11, 5, *[3] * rank)[len(region.extents) :])
    return graph.Region((*region.mins, *[0] * rank)[:rank], extents[:rank])


def fitted_to_inputs(known: graph.Arguments, touched: BoundsQuery) -> list[graph.Arguments]:
    """The same sizes, at mins where all reads are within the bound inputs if any are found.

    If none is, they stay where they are, and the part of them that does fit follows.
    """
    with suppress(RunError):  # it depends on a shape that is yet to be chosen
        if moved := _into_inputs(known, touched, _MOVES):
            return [moved]
        if trimmed := _into_inputs(known, touched, _MOVES + _TRIMS):
            return [known, trimmed]
    return [known]


def _into_inputs(
    known: graph.Arguments, touched: BoundsQuery, changes: Sequence[tuple[int, int]]
) -> graph.Arguments | None:
    """Takes whichever change most reduces the reads outside bound inputs, until none is left."""

    def overhangs(arguments: graph.Arguments) -> list[int]:
        found: list[int] = []
        for array, (mins, extents) in touched(arguments).items():
            ((data, starts),) = known.views[array]
            for low, extent, start, held in zip(mins, extents, starts, data.shape, strict=True):
                found += (start - low, low + extent - start - held) if extent else ()
        return [distance for distance in found if distance > 0]

    def changed(arguments: graph.Arguments, dimension: int, by: int, grow: int) -> graph.Arguments:
        requests = {
            array: graph.Region(
                tuple(m + by * (d == dimension) for d, m in enumerate(mins)),
                tuple(max(e + grow * (d == dimension), 1) for d, e in enumerate(extents)),
            )
            for array, (mins, extents) in arguments.requests.items()
        }
        return replace(arguments, requests=requests)

    best, rank = known, max(len(region.mins) for region in known.requests.values())
    for _ in range(4 * rank):
        steps = sorted({step for n in overhangs(best) for step in (n, (n + 1) // 2)})
        options = (
            changed(best, d, by * step, grow * step)
            for by, grow in changes
            for d in range(rank)
            for step in steps
        )
        nearest = min([best, *options], key=lambda option: sum(overhangs(option)))
        if nearest is best:
            break
        best = nearest
    return None if overhangs(best) else best


def _factors(
    pipeline: graph.Pipeline, names: Sequence[str], known: graph.Arguments
) -> list[list[int]]:
    """Those of each dimension. An RVar counts for the dimension of the buffer that it walks.

    Any other Var that the output lacks counts for the first.
    """
    found: list[set[int]] = [set() for _ in names]
    places = {
        rvar.var.name: shape.dimension
        for func in pipeline.funcs
        for one in func.stages
        for stage in one.variants
        for rvar in (*stage.written.domain, *stage.definition.domain)
        for shape in ir.find(rvar.extent, ir.Shape)
        if shape.dimension < len(names)
    } | {name: d for d, name in enumerate(names)}
    for name, factor in _periods(pipeline, known) if names else ():
        if factor > 1:
            found[places.get(name, 0)].add(factor)
    return [sorted(factors) for factors in found]


def _periods(pipeline: graph.Pipeline, known: graph.Arguments) -> Iterator[tuple[str, int]]:
    """Each Var that the schedule treats in runs, and how many coordinates make one."""
    for func in pipeline.funcs:
        for stage in (variant for one in func.stages for variant in one.variants):
            strides: dict[graph.Axis, int] = {}
            for step in stage.schedule.steps:
                if isinstance(step, graph.Split):
                    stride = strides[step.inner] = strides.get(step.old, 1)
                    strides[step.outer] = stride * _value(step.factor, known, 1)
                    yield step.old.path[0], strides[step.outer]
            if stage.definition is not stage.written:
                yield from _factored_periods(pipeline, stage, known)
        entries = [(b.dimension, b.modulus) for b in func.schedule.bounds]
        entries += ((s.dimension, s.fold) for s in func.schedule.storage)
        yield from ((func.args[d].name, _value(period, known, 1)) for d, period in entries)


def _factored_periods(
    pipeline: graph.Pipeline, stage: graph.Stage, known: graph.Arguments
) -> Iterator[tuple[str, int]]:
    """`rfactor` turns splits into new RVars: outer ones that walk a buffer, and inner ones."""
    merged = {call.array for e in stage.definition.values for call in ir.find(e, ir.Call)}
    parts = [pipeline.func_of[array].stages[-1] for array in merged if array in pipeline.func_of]
    written = {rvar.var.name for rvar in stage.written.domain}
    rvars = [rvar for part in (stage, *parts) for rvar in part.definition.domain]
    new = [rvar for rvar in rvars if rvar.var.name not in written]
    outers = [rvar for rvar in new if ir.find(rvar.extent, ir.Shape)]
    for inner in (rvar for rvar in new if rvar not in outers):
        yield from ((outer.var.name, _value(inner.extent, known, 1)) for outer in outers)


def _bounded(func: graph.Func, region: graph.Region, known: graph.Arguments) -> graph.Region:
    """A dimension that the schedule bounds gets those bounds."""
    mins, extents = map(list, of_rank(region, len(func.args)))
    for bound in func.schedule.bounds:
        d = bound.dimension
        mins[d], extents[d] = (
            _value(bound.min, known, mins[d]),
            _value(bound.extent, known, extents[d]),
        )
    return graph.Region(tuple(mins), tuple(extents))


def _value(expr: ir.Expr | None, known: graph.Arguments, otherwise: int) -> int:
    if expr is not None:
        with suppress(RunError):  # it depends on a shape that is yet to be chosen
            return evaluate_size(expr, known)
    return otherwise
