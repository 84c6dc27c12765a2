"""Makes the buffers for `realize(sizes)`. A schedule's tails may write beyond what was asked."""

from __future__ import annotations

import math

from pyhalide.engines.buffers import allocate
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Pipeline, Region, View
from pyhalide.ir import INT32, Array, Expr, Shape, find

_MOST_PADDING = 4096  # elements that a row may gain to meet a demand such as alignment


def new_output(
    pipeline: Pipeline, array: Array, touched: Region | None, arguments: Arguments
) -> tuple[View, ...]:
    """Buffers that cover both the request for `array` and what the schedule touches."""
    region = request = arguments.requests[array]
    if touched is not None and touched != request and all(touched.extents):
        region = _hull(request, touched)
    size = math.prod(region.extents) * max(type_.bytes for type_ in array.types)
    if size > INT32.max and not pipeline.large_buffers:
        raise RunError(
            f"Total allocation for buffer {array} is {size} bytes, which exceeds the maximum size "
            f"of {INT32.max}: its extents are {list(region.extents)}. Realize it in parts, or use "
            "the LargeBuffers target feature."
        )
    if any(extent > INT32.max for extent in region.extents):
        raise RunError(
            f"The schedule of {array} writes the extents {list(region.extents)}, which do not fit "
            "int32. Realize it in parts."
        )
    strides = _strides(pipeline, array, region.extents, arguments)
    return tuple(
        View(allocate(array, type_.dtype, region.extents, strides), region.mins)
        for type_ in array.types
    )


def crop(view: View, region: Region) -> View:
    window = window_of(view, region)
    return View(view.data[window] if window else view.data, region.mins)


def window_of(view: View, region: Region) -> tuple[slice, ...]:
    """The index of a region in `view.data`. It is empty if that is all of it."""
    if view.data.shape == region.extents:
        return ()
    return tuple(
        slice(first - origin, first - origin + extent)
        for origin, first, extent in zip(view.mins, *region, strict=True)
    )


def _hull(a: Region, b: Region) -> Region:
    mins = tuple(map(min, a.mins, b.mins))
    stops = (max(m + e, n + f) for m, e, n, f in zip(*a, *b, strict=True))
    return Region(mins, tuple(stop - first for first, stop in zip(mins, stops, strict=True)))


def _strides(
    pipeline: Pipeline, array: Array, extents: tuple[int, ...], arguments: Arguments
) -> list[int]:
    """The tightest layout, x innermost, that has the strides that Constraints demand."""
    demands = {
        constraint.shape.dimension: constraint.value
        for constraint in pipeline.constraints
        if constraint.shape.array is array and constraint.shape.field == "stride"
    }
    strides = [0] * len(extents)
    if not demands:
        span = 1
        for dimension, extent in enumerate(extents):
            strides[dimension], span = span, span * max(extent, 1)
        return strides

    def mentions_strides(value: Expr) -> bool:
        return any(shape.array is array and shape.field == "stride" for shape in find(value, Shape))

    def demanded(dimension: int) -> int:
        assumed = {Shape(array, "stride", d): stride for d, stride in enumerate(strides)}
        return evaluate_size(demands[dimension], arguments, assumed)

    fixed = [d for d, value in demands.items() if not mentions_strides(value)]
    for dimension in fixed:
        strides[dimension] = demanded(dimension)
    if 0 not in demands and array not in pipeline.strided:
        fixed.append(0)
        strides[0] = 1
    for dimension in (d for d in range(len(extents)) if d not in fixed):
        span = max(abs(stride) * extent for stride, extent in zip(strides, extents, strict=True))
        for stride in range(max(span, 1), span + _MOST_PADDING):
            strides[dimension] = stride
            if dimension in demands:
                strides[dimension] = demanded(dimension)
            if abs(strides[dimension]) >= span:
                break
    if _overlaps_itself(extents, strides):
        raise RunError(
            f"The strides demanded of {array}, {strides}, leave no room for the extents "
            f"{list(extents)} that its schedule writes. Relax the constraint, or change the sizes "
            "or the tail strategy."
        )
    return strides


def _overlaps_itself(extents: tuple[int, ...], strides: list[int]) -> bool:
    span = 1
    for stride, extent in sorted(zip(map(abs, strides), extents, strict=True)):
        if extent > 1 and stride < span:
            return all(extents)
        span += stride * (extent - 1)
    return False
