"""Dense linear algebra, with tiles of accumulators in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .base import (
    F32_LANES,
    TILE_VECTORS,
    Array,
    Data,
    Definition,
    Halide,
    ImageParam,
    Shape,
    Workload,
    func,
    signed,
)


class Matmul(Workload):
    """Matrix product with a tile of accumulators in registers and a packed right panel."""

    name = "matmul"
    sizes: ClassVar = {"full": (1024, 1024, 1024), "tiny": (16, 24, 128)}

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        rows, depth, columns = size
        inputs = [signed(rng, (rows, depth)), signed(rng, (depth, columns))]
        return Data(inputs, (rows, columns), np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        left, right = inputs
        x, y, xi, yi = map(hl.Var, ["x", "y", "xi", "yi"])
        k = hl.RDom([(0, left.width())], "k").x
        panel = func(hl, "panel", [x, y], right[x, y])
        dot = func(hl, "dot", [x, y], hl.f32(0))
        dot[x, y] += left[k, y] * panel[x, k]
        out = func(hl, "product", [x, y], dot[x, y])

        def schedule() -> None:
            out.tile(x, y, xi, yi, TILE_VECTORS * F32_LANES, 4).reorder(xi, yi, y, x).parallel(x)
            out.vectorize(xi, F32_LANES).unroll(xi).unroll(yi)
            panel.compute_at(out, x).vectorize(x, F32_LANES).unroll(x)
            dot.compute_at(out, y).vectorize(x, F32_LANES).unroll(x).unroll(y)
            dot.update().reorder(x, y, k).vectorize(x, F32_LANES).unroll(x).unroll(y)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        left, right = inputs
        return left @ right


class ConvRelu(Workload):
    """A 3x3 convolution layer with bias and ReLU, channels innermost."""

    name = "conv_relu"
    # Batch, rows, columns, input channels, output channels.
    sizes: ClassVar = {"full": (4, 56, 56, 128, 128), "tiny": (1, 3, 8, 4, 64)}

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        batch, height, width, fan_in, fan_out = size
        shapes = [(batch, height + 2, width + 2, fan_in), (3, 3, fan_in, fan_out), (fan_out,)]
        inputs = [signed(rng, shape) for shape in shapes]
        return Data(inputs, (batch, height, width, fan_out), np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        features, weights, bias = inputs
        c, x, y, n, ci, xi, task = map(hl.Var, ["c", "x", "y", "n", "ci", "xi", "task"])
        r = hl.RDom([(0, features.dim(0).extent()), (0, 3), (0, 3)], "r")
        layer = func(hl, "layer", [c, x, y, n], bias[c])
        layer[c, x, y, n] += features[r.x, x + r.y, y + r.z, n] * weights[c, r.x, r.y, r.z]
        out = func(hl, "activated", [c, x, y, n], hl.max(layer[c, x, y, n], 0.0))

        def schedule() -> None:
            out.tile(c, x, ci, xi, TILE_VECTORS * F32_LANES, 4).reorder(ci, xi, x, y, n, c)
            out.fuse(y, n, task).fuse(task, c, task).parallel(task)
            out.vectorize(ci, F32_LANES).unroll(ci).unroll(xi)
            layer.compute_at(out, x).vectorize(c, F32_LANES).unroll(c).unroll(x)
            update = layer.update().reorder(c, x, r.x, r.y, r.z)
            update.vectorize(c, F32_LANES).unroll(c).unroll(x)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        features, weights, bias = inputs
        windows = sliding_window_view(features, (3, 3), (1, 2))  # n, y, x, c, ky, kx
        result: Array = np.maximum(np.tensordot(windows, weights, ((4, 5, 3), (0, 1, 2))) + bias, 0)
        return result


class Conv2dNchwc(Workload):
    """A 3x3 convolution staged as tensor compilers stage it for CPUs.

    NCHW is repacked into blocks of channels (NCHWc), padded with zeros, convolved with a row of
    vector accumulators and unpacked; each stage has one fused parallel outer loop. The weights
    arrive packed, and their two block sizes are compile-time constants.
    """

    name = "conv2d_nchwc"
    # Batch, rows, columns, input channels, output channels, input block, output block.
    sizes: ClassVar = {"full": (1, 112, 112, 128, 128, 16, 16), "tiny": (1, 64, 64, 1, 2, 1, 2)}

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        batch, height, width, fan_in, fan_out, block_in, block_out = size
        features = signed(rng, (batch, fan_in, height, width))
        weights = signed(rng, (fan_out // block_out, fan_in // block_in, 3, 3, block_in, block_out))
        return Data([features, weights], (batch, fan_out, height, width), np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        features, weights = inputs
        block_in, block_out = data.inputs[1].shape[-2:]
        b, x, y, c, n = args = [hl.Var(name) for name in "bxycn"]
        # The clamp changes no result; it lets a schedule round `packed` up to whole tiles.
        source = hl.BoundaryConditions.repeat_edge(features)
        packed = func(hl, "packed", args, source[x, y, c * block_in + b, n])
        width, height = features.width(), features.height()
        inside = (x >= 1) & (x <= width) & (y >= 1) & (y <= height)
        nearest = packed[b, hl.clamp(x - 1, 0, width - 1), hl.clamp(y - 1, 0, height - 1), c, n]
        padded = func(hl, "padded", args, hl.select(inside, nearest, 0.0))

        r = hl.RDom([(0, block_in), (0, 3), (0, 3), (0, weights.dim(4).extent())], "r")
        sums = func(hl, "sums", args, hl.f32(0))
        sums[b, x, y, c, n] += (
            padded[r.x, x + r.y, y + r.z, r.w, n] * weights[b, r.x, r.y, r.z, r.w, c]
        )
        conv = func(hl, "conv", args, sums[b, x, y, c, n])
        out = func(hl, "unpacked", [x, y, c, n], conv[c % block_out, x, y, c // block_out, n])

        def schedule() -> None:
            xi, task = hl.Var("xi"), hl.Var("task")
            for stage in (packed, padded, conv):
                stage.compute_root().fuse(y, c, task).fuse(task, n, task).parallel(task)
            for stage in (packed, padded):
                stage.bound(b, 0, block_in).vectorize(b)
            row = min(16, 4 * TILE_VECTORS * F32_LANES // block_out)
            conv.bound(b, 0, block_out).split(x, x, xi, row).vectorize(b).unroll(xi)
            sums.compute_at(conv, x).vectorize(b).unroll(x)
            sums.update().reorder(b, x, r.x, r.y, r.z, r.w).vectorize(b).unroll(x)
            out.fuse(c, n, task).parallel(task)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        features, packed = inputs
        weights = packed.transpose(0, 5, 1, 4, 2, 3).reshape(-1, features.shape[1], 3, 3)
        padded = np.pad(features, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = sliding_window_view(padded, (3, 3), (2, 3))  # n, c, y, x, ky, kx
        result = np.tensordot(weights, windows, ((1, 2, 3), (1, 4, 5)))
        return np.ascontiguousarray(result.swapaxes(0, 1))
