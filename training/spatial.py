"""Steps that read around a point, or somewhere else: stencils, resampling, warps and scans."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import product

import pyhalide as hl
from training.layers import VARS, Index, Layer, Sketch, converted
from training.pointwise import averaged, join


def stencil(sketch: Sketch, layer: Layer) -> Layer:
    """Its taps are written out."""
    if sketch.chance(0.4):
        side = sketch.pick(2, 3, 3, 3, 3, 5)
        return _stencil(sketch, layer, {"x": side, "y": side})
    return _stencil(sketch, layer, {sketch.pick("x", "y"): sketch.pick(2, 3, 3, 5, 7, 9)})


def separable(sketch: Sketch, layer: Layer) -> Layer:
    taps, apply = sketch.pick(3, 3, 5, 5, 7, 11), sketch.pick(_stencil, _stencil, _window)
    for axis in sketch.pick("xy", "yx"):
        layer = apply(sketch, layer, {axis: taps})
    return layer


def window(sketch: Sketch, layer: Layer) -> Layer:
    """Its taps are an RDom."""
    side = sketch.pick(3, 3, 5, 7)
    sides = {"x": side, "y": side}
    return _window(sketch, layer, sketch.pick(sides, sides, {"x": 3 * side}, {"y": 3 * side}))


def branches(sketch: Sketch, layer: Layer) -> Layer:
    """Several stencils of one layer, which meet again."""
    return join(sketch, [stencil(sketch, layer) for _ in range(sketch.pick(2, 2, 3))])


def downsample(sketch: Sketch, layer: Layer) -> Layer:
    factor = sketch.pick(2, 2, 2, 2, 3, 4)
    taps, apply = factor + sketch.pick(0, 1, 2), sketch.pick(_stencil, _stencil, _window)
    for axes in sketch.pick(["xy"], ["x", "y"], ["y", "x"]) if taps < 5 else ["y", "x"]:
        layer = apply(sketch, layer, dict.fromkeys(axes, taps), factor)
    return layer


def upsample(sketch: Sketch, layer: Layer) -> Layer:
    factor, taps = sketch.pick(2, 2, 2, 4, 8), sketch.pick(1, 2, 2, 2)
    for axes in sketch.pick(["xy"], ["x", "y"], ["y", "x"]):
        terms = []
        for offsets in product(range(taps), repeat=len(axes)):
            pairs = list(zip(axes, offsets, strict=True))
            term = layer.wide(**{axis: VARS[axis] / factor + offset for axis, offset in pairs})
            for axis, offset in pairs if taps > 1 else ():
                phase = VARS[axis] % factor
                term *= hl.cast(term.type(), phase if offset else factor - phase)
            terms.append(term)
        value = hl.cast(layer.type, sum(terms[1:], terms[0]) / factor ** (len(axes) * (taps - 1)))
        lost = 0 if layer.is_padded else taps - 1
        larger = layer.resized(**{axis: (layer.extents[axis] - lost) * factor for axis in axes})
        layer = sketch.define("up", larger, value)
    return layer


def detail(sketch: Sketch, layer: Layer) -> Layer:
    """What a layer has that a coarser copy of it lacks."""
    coarse = _stencil(sketch, layer, {"x": 2, "y": 2}, 2)
    coarse = stencil(sketch, coarse) if sketch.chance(0.5) else coarse
    doubled = coarse.resized(**{axis: 2 * coarse.extents[axis] for axis in "xy"})
    halves: dict[str, Index] = {axis: VARS[axis] / 2 for axis in "xy"}
    return join(sketch, [layer, sketch.define("up", doubled, coarse.at(**halves))])


def warp(sketch: Sketch, layer: Layer) -> Layer:
    """Each point reads a few cells away, by its own value."""
    reach = sketch.pick(2, 4, 16)
    shift = hl.clamp(hl.i32(layer.unit() * reach), 0, reach)
    axes = sketch.pick("x", "y", "xy")
    value = layer.at(**{axis: VARS[axis] + shift for axis in axes})
    return sketch.define("warp", _less(layer, dict.fromkeys(axes, reach + 1)), value)


def transpose(sketch: Sketch, layer: Layer) -> Layer:
    turned = layer.resized(x=layer.extents["y"], y=layer.extents["x"])
    return sketch.define("turn", turned, layer.at(x=VARS["y"], y=VARS["x"]))


def rearrange(sketch: Sketch, layer: Layer) -> Layer:
    """Interleaves channels, or takes them apart, or else mirrors or alternates along x."""
    x = VARS["x"]
    if "c" in layer.extents and len(layer.extents) == 3 and sketch.chance(0.6):
        order = "xyc" if next(iter(layer.extents)) == "c" else "cxy"
        extents = {axis: layer.extents[axis] for axis in order}
        return sketch.define("repack", replace(layer, extents=extents), layer.at())
    if sketch.chance(0.4):
        return sketch.define("mirror", layer, layer.at(x=layer.extents["x"] - 1 - x))
    value = hl.select(x % 2 == 0, layer.at(x=x / 2), layer.at(x=x / 2, y=VARS["y"] + 1))
    return sketch.define("weave", _less(layer, {"y": 2}).resized(x=2 * layer.extents["x"]), value)


def scan(sketch: Sketch, layer: Layer) -> Layer:
    """A running sum or a recursive filter, one way or there and back."""
    axis = sketch.pick("x", "y", "y")
    extent, is_sum = layer.extents[axis], sketch.chance(0.3)
    start = layer.wide() if is_sum else layer.unit()
    scanned = sketch.define("scan", replace(layer, is_padded=False), start)
    r = hl.RDom([(1, extent - 1)], "r").x
    for here, before in [(r, r - 1), (extent - 1 - r, extent - r)][: sketch.pick(1, 1, 2)]:
        now, last = scanned.at(**{axis: here}), scanned.at(**{axis: before})
        sketch.update(scanned, now + last if is_sum else (now + 3 * last) * 0.25, **{axis: here})
    return scanned


def _stencil(sketch: Sketch, layer: Layer, taps: dict[str, int], stride: int = 1) -> Layer:
    offsets = [dict(zip(taps, one, strict=True)) for one in product(*map(range, taps.values()))]
    if len(offsets) >= 9 and sketch.chance(0.4):
        offsets = [offsets[0], *sketch.dice.sample(offsets[1:-1], 4), offsets[-1]]
    points = [_moved(layer, taps, stride, one) for one in offsets]
    if sketch.chance(0.15):
        value = reduce(sketch.pick(hl.min, hl.max), (layer.at(**point) for point in points))
    else:
        value = averaged(sketch, [layer.wide(**point) for point in points], layer.type)
    return sketch.define("stencil", _less(layer, taps, stride), value)


def _window(sketch: Sketch, layer: Layer, taps: dict[str, int], stride: int = 1) -> Layer:
    r = hl.RDom([(0, count) for count in taps.values()], "r")
    offsets = {axis: r[number] for number, axis in enumerate(taps)}
    point, smaller = _moved(layer, taps, stride, offsets), _less(layer, taps, stride)
    if sketch.chance(0.2):
        return sketch.reduce("extreme", smaller, layer.at(**point), sketch.pick("min", "max"))
    term = layer.wide(**point)
    if sketch.chance(0.7):
        term *= converted(sketch.input(layer.type, taps).at(**offsets), term.type())
    return sketch.reduce("window", smaller, term)


def _moved(
    layer: Layer, taps: dict[str, int], stride: int, offsets: dict[str, int] | dict[str, hl.RVar]
) -> dict[str, Index]:
    """Over a padded layer a window is centred, and over any other it starts at the point."""
    return {
        axis: VARS[axis] * stride + offset - (taps[axis] - 1) // 2 * layer.is_padded
        for axis, offset in offsets.items()
    }


def _less(layer: Layer, taps: dict[str, int], stride: int = 1) -> Layer:
    """Where such a window is sound."""
    lost = {axis: 1 if layer.is_padded else count for axis, count in taps.items()}
    return layer.resized(**{a: (layer.extents[a] - n) // stride + 1 for a, n in lost.items()})
