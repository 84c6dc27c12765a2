"""The zeroed inputs that `infer_input_bounds` makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.storage import Storage, allocate


def blank_input(image: ImageSource, read: graph.Region, known: graph.Arguments) -> Storage:
    """Zeros over the region that is read, moved and laid out as the image's constraints demand."""
    array, (type_,) = image.array, image.array.types
    shapes: dict[ir.Expr, int] = {}
    for other, (view, *_) in known.views.items():
        strides = [step // view.data.itemsize for step in view.data.strides]
        shapes |= _shapes(other, min=view.mins, extent=view.data.shape, stride=strides)
    for other, region in (*known.requests.items(), (array, read)):
        shapes |= _shapes(other, min=region.mins, extent=region.extents)

    def settle(field: Any, dimension: int, otherwise: int) -> int:
        shape = ir.Shape(array, field, dimension)
        constraint = image.constraints.get(shape)
        demanded = _value(constraint.value, {**known.params, **shapes}) if constraint else None
        value = shapes[shape] = otherwise if demanded is None else demanded
        return value

    rank = range(array.dimensions)
    mins = [settle("min", d, read.mins[d]) for d in rank]
    extents = [settle("extent", d, max(read.mins[d] + read.extents[d] - mins[d], 0)) for d in rank]
    strides, span = [], 1
    for d in rank:
        strides.append(settle("stride", d, span))
        span = max(span, abs(strides[d]) * extents[d])
    return Storage(array.name, type_, graph.View(_zeros(type_, extents, strides), tuple(mins)))


def _shapes(array: ir.Array, **fields: Sequence[int]) -> dict[ir.Expr, int]:
    rows: Any = fields.items()
    return {ir.Shape(array, field, d): value for field, row in rows for d, value in enumerate(row)}


def _value(expr: ir.Expr, values: dict[Any, Any]) -> int | None:
    """None if it depends on a shape that is not known yet. A run checks it anyway."""
    from pyhalide.analysis.simplify import simplify
    from pyhalide.ir.expansions import expand_all

    def fill_in(node: ir.Expr) -> ir.Expr:
        return ir.const(node.type, values[node]) if node in values else node

    result = simplify(expand_all(ir.rewrite(expr, fill_in)))
    return int(result.value) if isinstance(result, ir.Const) else None


def _zeros(type_: ir.Type, extents: Sequence[int], strides: Sequence[int]) -> NDArray[Any]:
    reaches = [step * max(extent - 1, 0) for step, extent in zip(strides, extents, strict=True)]
    memory = allocate(type_, [1 + sum(map(abs, reaches))], [0])
    first = -sum(reach for reach in reaches if reach < 0)
    return as_strided(memory[first:], extents, [step * memory.itemsize for step in strides])
