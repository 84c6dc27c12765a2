"""Steps that read each of their layers at one point."""

from __future__ import annotations

from collections.abc import Sequence

import pyhalide as hl
from training.layers import F32, I16, I32, U8, U16, VARS, Layer, Sketch, converted, shared


def arithmetic(sketch: Sketch, layer: Layer) -> Layer:
    return _mixed(sketch, [layer])


def merge(sketch: Sketch, layer: Layer) -> Layer:
    """With an earlier layer, which so gets a second consumer, or else with a new input."""
    others = [
        one
        for one in sketch.layers
        if one is not layer and one.extents.keys() <= layer.extents.keys()
        if all(0.8 < extent / layer.extents[axis] < 1.25 for axis, extent in one.extents.items())
    ]
    other = sketch.pick(*others) if others else sketch.input(layer.type, layer.extents)
    return join(sketch, [layer, other])


def join(sketch: Sketch, layers: Sequence[Layer]) -> Layer:
    return _mixed(sketch, layers)


def curve(sketch: Sketch, layer: Layer) -> Layer:
    """Arithmetic that is worth storing."""
    return sketch.define("curve", layer, _costly(sketch, layer.unit()))


def convert(sketch: Sketch, layer: Layer) -> Layer:
    type_ = sketch.pick(*(one for one in (U8, U8, U16, I16, F32, F32) if one != layer.type))
    return sketch.define("convert", layer, converted(layer.at(), type_))


def look_up(sketch: Sketch, layer: Layer) -> Layer:
    size = sketch.pick(16, 256, 256, 1024, 16384)
    entry = converted(_costly(sketch, hl.f32(VARS["x"]) / size), sketch.pick(U8, U16, F32))
    table = sketch.define("table", Layer(layer.func, {"x": size}), entry)
    return sketch.define("look_up", layer, table.at(x=binned(layer.at(), size)))


def mix_channels(sketch: Sketch, layer: Layer) -> Layer:
    """Into one, or by a matrix into as many."""
    if not 1 < (count := layer.extents.get("c", 0)) <= 4:
        return arithmetic(sketch, layer)

    def mixture() -> hl.Expr:
        terms = [layer.wide(c=c) for c in range(count)]
        return averaged(sketch, terms, layer.type)

    if sketch.chance(0.5):
        return sketch.define("mix", layer, hl.mux(VARS["c"], [mixture() for _ in range(count)]))
    extents = {axis: extent for axis, extent in layer.extents.items() if axis != "c"}
    return sketch.define("gray", Layer(layer.func, extents, layer.is_padded), mixture())


def binned(value: hl.Expr, bins: int) -> hl.Expr:
    number = hl.i32(value * bins) if value.type().is_float() else hl.i32(value) * bins / 256
    return hl.clamp(number, 0, bins - 1)


def averaged(sketch: Sketch, terms: Sequence[hl.Expr], type_: hl.Type) -> hl.Expr:
    """A sum with or without weights, brought back to the range of its terms."""
    wide = terms[0].type()
    if sketch.chance(0.6):
        terms = [term * sketch.constant(wide) for term in terms]
    total = sum(terms[1:], terms[0])
    if wide.is_float():
        return total * hl.f32(1 / len(terms))
    total = total / len(terms) if sketch.chance(0.4) else total >> len(terms).bit_length()
    return hl.cast(type_, total)


def _mixed(sketch: Sketch, layers: Sequence[Layer]) -> Layer:
    type_ = layers[0].type
    is_widened = type_ != I32 and sketch.chance(0.5)
    first = layers[0].wide() if is_widened else layers[0].at()
    values = [first, *(converted(one.at(), first.type()) for one in layers[1:])]
    value = first
    for other in values[1:]:
        value = _operation(sketch, value, other)
    for _ in range(sketch.pick(0, 1, 1, 2, 3, 8) + (len(layers) == 1)):
        other = sketch.pick(*values) * sketch.constant(first.type())
        value = _operation(sketch, value, other + sketch.constant(first.type()))
    return sketch.define("mix", shared(layers), hl.cast(type_, value))


def _operation(sketch: Sketch, a: hl.Expr, b: hl.Expr) -> hl.Expr:
    type_ = a.type()
    match sketch.weighted({"+": 8, "-": 4, "*": 6, "min": 2, "max": 2, "select": 2, "/": 1.5}):
        case "+":
            return a + b
        case "-":
            return a - b
        case "*":
            return a * b
        case "min":
            return hl.min(a, b)
        case "max":
            return hl.max(a, b)
        case "select":
            return hl.Expr(hl.select(a < sketch.constant(type_), a + b, b))
    if type_.is_float():
        return a / (b * b + 1)
    return a / (b | 1) if sketch.chance(0.25) else (a + b) / 3


def _costly(sketch: Sketch, value: hl.Expr) -> hl.Expr:
    positive = hl.min(hl.abs(value), 4) + hl.f32(0.25)
    match sketch.weighted(
        {"exp": 4, "log": 2, "pow": 2, "sqrt": 3, "tanh": 1, "sin": 1, "acos": 0.4}
    ):
        case "exp":
            return 1 / (1 + hl.exp(-positive)) if sketch.chance(0.5) else hl.exp(-positive)
        case "log":
            return hl.log(positive + 1)
        case "pow":
            return hl.pow(positive, sketch.constant(F32))
        case "sqrt":
            return hl.sqrt(positive)
        case "tanh":
            return hl.tanh(positive)
        case "sin":
            return hl.sin(positive)
    return hl.acos(positive / 5)
