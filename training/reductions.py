"""Steps that sum over whole axes: products of matrices, layers of networks, and statistics."""

from __future__ import annotations

from dataclasses import replace

import pyhalide as hl
from training.layers import F32, I32, VARS, Index, Layer, Sketch, converted
from training.pointwise import binned, join


def matrix_product(sketch: Sketch, layer: Layer) -> Layer:
    """With a new input, on either side and perhaps transposed."""
    axis = next(iter(layer.extents))
    depth, k = layer.extents[axis], hl.RDom([(0, layer.extents[axis])], "k").x
    width = sketch.pick(depth, depth, 16, 48, 64, 128, 200, 512)
    if sketch.chance(0.8):
        weight = sketch.input(layer.type, {"x": width, "y": depth}).at(x=VARS[axis], y=k)
    else:
        weight = sketch.input(layer.type, {"x": depth, "y": width}).at(x=k, y=VARS[axis])
    result = replace(layer.resized(**{axis: width}), is_padded=False)
    return sketch.reduce("product", result, _product(layer.at(**{axis: k}), weight))


def gram(sketch: Sketch, layer: Layer) -> Layer:
    """A sum over the long axis of two matrices, as in the gradient of a weight."""
    height, width = layer.extents["y"], sketch.pick(8, 32, 64, 128)
    other, k = sketch.input(layer.type, {"x": width, "y": height}), hl.RDom([(0, height)], "k").x
    term = _product(layer.at(y=k), other.at(x=VARS["y"], y=k))
    return sketch.reduce("gram", replace(layer.resized(y=width), is_padded=False), term)


def convolution(sketch: Sketch, layer: Layer) -> Layer:
    """Over a window and all the channels, or over the window alone."""
    side, stride = sketch.pick(1, 3, 3, 3, 5), sketch.pick(1, 1, 1, 2)
    channels, is_depthwise = layer.extents["c"], side > 1 and sketch.chance(0.25)
    layer = sketch.pad(layer) if side > 1 and sketch.chance(0.3) else layer
    shape = {"c": channels if is_depthwise else sketch.pick(8, 16, 24, 32, 64, 128)}
    shape |= {"x": side, "y": side, "b": channels}
    summed = "xy" if is_depthwise else sketch.pick("bxy", "bxy", "xyb")
    r = hl.RDom([(0, shape[axis]) for axis in summed], "r")
    taps = {axis: r[number] for number, axis in enumerate(summed)}
    order = f"c{summed}" if next(iter(layer.extents)) == "c" else f"{summed}c"
    weight = sketch.input(layer.type, {axis: shape[axis] for axis in order}).at(**taps)
    lost = 1 if layer.is_padded else side
    point: dict[str, Index] = {a: VARS[a] * stride + taps[a] - (side - lost) // 2 for a in "xy"}
    term = _product(layer.at(c=taps.get("b", VARS["c"]), **point), weight)
    sides = {axis: (layer.extents[axis] - lost) // stride + 1 for axis in "xy"}
    result = replace(layer.resized(c=shape["c"], **sides), is_padded=False)
    return sketch.reduce("convolution", result, term)


def activation(sketch: Sketch, layer: Layer) -> Layer:
    axis = "c" if "c" in layer.extents else "x"
    bias = sketch.input(layer.type, {axis: layer.extents[axis]})
    value = hl.max(layer.at() + bias.at(), 0)
    if not layer.type.is_float():
        value = hl.u8_sat(value >> 4)
    return sketch.define("activation", replace(layer, is_padded=False), value)


def statistic(sketch: Sketch, layer: Layer) -> Layer:
    """Of each row, each column, each channel or all."""
    axes = [*layer.extents]
    summed = sketch.pick(axes[:1], axes[:1], axes[1:2], ["x", "y"], axes)
    r = hl.RDom([(0, layer.extents[axis]) for axis in summed], "r")
    point = {axis: r[number] for number, axis in enumerate(summed)}
    rest = Layer(layer.func, {a: extent for a, extent in layer.extents.items() if a not in summed})
    if sketch.chance(0.3):
        return sketch.reduce("extreme", rest, layer.at(**point), "max")
    value = layer.at(**point)
    if sketch.chance(0.3):
        other = sketch.input(layer.type, {axis: layer.extents[axis] for axis in summed})
        return sketch.reduce("dot", rest, _product(value, other.at(**point)))
    return sketch.reduce("total", rest, _product(value, value if sketch.chance(0.4) else None))


def normalize(sketch: Sketch, layer: Layer) -> Layer:
    return join(sketch, [layer, statistic(sketch, layer)])


def histogram(sketch: Sketch, layer: Layer) -> Layer:
    """Counts or weights, of the whole layer or of each row or block."""
    bins, block = sketch.pick(8, 32, 256, 256, 4096), sketch.pick(0, 0, 0, 4, 16)
    amount = layer.unit if sketch.chance(0.3) else lambda **_: hl.i32(1)
    if block:
        r, bins = hl.RDom([(0, block)] * 2, "r"), min(bins, block * 2)
        point: dict[str, Index] = {"x": VARS["x"] * block + r.x, "y": VARS["y"] * block + r.y}
        point |= {"c": 0}
        kept = {axis: layer.extents[axis] // block for axis in "xy"}
        extents = sketch.pick({**kept, "c": bins}, {"c": bins, **kept})
    else:
        summed = [*layer.extents] if sketch.chance(0.8) else [a for a in layer.extents if a != "y"]
        r = hl.RDom([(0, layer.extents[axis]) for axis in summed], "r")
        point = {axis: r[number] for number, axis in enumerate(summed)}
        extents = {"c": bins} | ({} if "y" in summed else {"y": layer.extents["y"]})
    added, where = amount(**point), binned(layer.at(**point), bins)
    counts = sketch.define("histogram", Layer(layer.func, extents), hl.cast(added.type(), 0))
    return sketch.update(counts, counts.at(c=where) + added, c=where)


def rank(sketch: Sketch, layer: Layer) -> Layer:
    """Each point looks itself up in a histogram."""
    counts = histogram(sketch, layer)
    point: dict[str, Index] = {"c": binned(layer.at(), counts.extents["c"])}
    sides = {}
    for axis in (axis for axis in "xy" if axis in counts.extents):
        block = layer.extents[axis] // max(counts.extents[axis], 1) or 1
        point[axis], sides[axis] = VARS[axis] / block, counts.extents[axis] * block
    result = replace(layer.resized(**sides), is_padded=False)
    return sketch.define("rank", result, converted(counts.at(**point), layer.type))


def _product(a: hl.Expr, b: hl.Expr | None) -> hl.Expr:
    type_ = F32 if a.type().is_float() else I32
    return hl.cast(type_, a) if b is None else hl.cast(type_, a) * hl.cast(type_, b)
