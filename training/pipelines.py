"""Random pipelines of the kinds that people write, at any scale.

`pyhalide.strategies` looks for corners, at tiny sizes. These are ordinary, and worth timing.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyhalide as hl
from training import pointwise, reductions, spatial
from training.layers import F32, I16, U8, U16, Extents, Layer, Sketch

Step = Callable[[Sketch, Layer], Layer]

_POINTS = 1 << 18  # of the first input, at a scale of 1
_MOST_STAGES = 6
_SHORTEST = 4  # no step may leave x or y shorter


@dataclass(frozen=True)
class Family:
    """The chances of each step, and of those that may come only last."""

    shape: Callable[[Sketch, float], Extents]
    types: Mapping[hl.Type, float]
    steps: Mapping[Step, float]
    endings: Mapping[Step, float]


@dataclass(frozen=True)
class Generated:
    """It has estimates for everything. `extents` has those of the inputs and output, by name."""

    pipeline: hl.Pipeline
    extents: dict[str, list[int]]


class Unsuitable(Exception):
    """It has too many stages to compile quickly, or at this scale nothing is left of some layer."""


def generate(seed: int, scale: float = 1) -> Generated:
    """The work is about in proportion to `scale`."""
    sketch = Sketch(random.Random(seed))
    family = FAMILIES[sketch.weighted(_SHARES)]
    layer = sketch.input(sketch.weighted(family.types), family.shape(sketch, _POINTS * scale))
    if family is FAMILIES["image"] and sketch.chance(0.55):
        layer = sketch.pad(layer)
    stages = sketch.pick(1, 2, 2, 2, 2, 3, 3, 4)
    while sketch.stages < stages:
        sketch.layers.append(layer)
        is_last = sketch.stages + 2 >= stages
        step = sketch.weighted({**family.steps, **(family.endings if is_last else {})})
        layer = step(sketch, layer)
        is_short = any(layer.extents.get(axis, _SHORTEST) < _SHORTEST for axis in "xy")
        if is_short or sketch.stages > _MOST_STAGES:
            raise Unsuitable
        if step in family.endings:
            break
    assert isinstance(layer.func, hl.Func)
    layer.func.set_estimates([(0, extent) for extent in layer.extents.values()])
    inputs = {image.name(): extents for image, extents in sketch.inputs.items()}
    return Generated(
        hl.Pipeline(layer.func), inputs | {layer.func.name(): [*layer.extents.values()]}
    )


def _image(sketch: Sketch, points: float) -> Extents:
    """Rows stay as long as a photograph's while they can, since caches care about that."""
    order, channels = sketch.pick(*["xy"] * 5, *["xyc"] * 3, "cxy"), sketch.pick(3, 3, 4)
    points /= channels if "c" in order else 1
    width = min(sketch.pick(320, 640, 1024, 1280, 1920, 2048, 3000, 4096), points / 64)
    granule = sketch.pick(1, 8, 32, 32)
    sides = {"x": _rounded(width, granule), "y": _rounded(points / width, granule), "c": channels}
    return {axis: sides[axis] for axis in order}


def _matrix(sketch: Sketch, points: float) -> Extents:
    width = min(sketch.pick(32, 64, 100, 128, 256, 384, 512, 768, 1024, 2048), points / 16)
    granule = sketch.pick(1, 16, 16)
    return {"x": _rounded(width, granule), "y": _rounded(points / width, granule)}


def _feature_maps(sketch: Sketch, points: float) -> Extents:
    order = sketch.pick("cxy", "cxy", "cxyb", "cxyb", "xyc", "xycb")
    channels, batch = sketch.pick(3, 8, 16, 32, 32, 64, 96, 160), sketch.pick(1, 2, 3)
    side = math.sqrt(points / channels / (batch if "b" in order else 1))
    granule = sketch.pick(1, 2, 4)
    sides = {"x": _rounded(side, granule), "y": _rounded(side, granule), "c": channels, "b": batch}
    return {axis: sides[axis] for axis in order}


def _rounded(extent: float, granule: int) -> int:
    return max(round(extent / granule), 1) * granule


FAMILIES = {
    "image": Family(
        _image,
        {F32: 5, U8: 3, U16: 1.5, I16: 0.5},
        {
            pointwise.arithmetic: 2,
            pointwise.merge: 3,
            pointwise.curve: 1.5,
            pointwise.convert: 1.5,
            pointwise.look_up: 0.7,
            pointwise.mix_channels: 1.2,
            spatial.stencil: 5,
            spatial.separable: 3,
            spatial.window: 1.5,
            spatial.branches: 1.2,
            spatial.downsample: 1.5,
            spatial.upsample: 1.5,
            spatial.detail: 0.7,
            spatial.warp: 0.5,
            spatial.transpose: 0.7,
            spatial.rearrange: 0.6,
            spatial.scan: 1.6,
            reductions.normalize: 0.5,
            reductions.rank: 0.8,
        },
        {reductions.histogram: 1, reductions.statistic: 0.7},
    ),
    "matrix": Family(
        _matrix,
        {F32: 8, U8: 1, I16: 0.5},
        {
            reductions.matrix_product: 7,
            reductions.gram: 1,
            reductions.activation: 1.5,
            reductions.normalize: 1.5,
            pointwise.curve: 1,
            pointwise.merge: 1,
            spatial.transpose: 0.5,
        },
        {reductions.statistic: 1.5},
    ),
    "network": Family(
        _feature_maps,
        {F32: 8, U8: 1},
        {
            reductions.convolution: 7,
            reductions.activation: 3,
            reductions.normalize: 0.5,
            pointwise.merge: 1,
            pointwise.curve: 0.5,
            spatial.downsample: 0.7,
        },
        {reductions.statistic: 0.5},
    ),
}
_SHARES = {"image": 0.68, "matrix": 0.16, "network": 0.16}
