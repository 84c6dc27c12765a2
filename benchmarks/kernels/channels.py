"""Images whose channels are interleaved."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernels.base import HEIGHT, WIDTH, Built, Kit, kernel


def _interleaved(k: Kit, value: Any, channels: int, dtype: Any = np.uint8) -> Built:
    out = k.hl.Func("out")
    out[k.x, k.y, k.c] = value
    k.interleave(out.output_buffer(), channels)
    out.reorder(k.c, k.x, k.y).bound(k.c, 0, channels).unroll(k.c).vectorize(k.x, k.lanes(dtype))
    return out, k.output(dtype, channels=channels)


@kernel
def rgb_to_grey(hl: Any, k: Kit) -> Built:
    image = k.image(np.uint8, channels=3)
    total = sum(w * hl.u16(image[k.x, k.y, c]) for c, w in enumerate((77, 150, 29)))
    return k.pointwise(hl.u8(total >> 8), np.uint8)


@kernel
def colour_matrix(hl: Any, k: Kit) -> Built:
    image = k.image(np.uint8, channels=3)
    r, g, b = (hl.i16(image[k.x, k.y, c]) for c in range(3))
    rows = [90 * r - 20 * g - 6 * b, 84 * g - 12 * r - 8 * b, 88 * b - 4 * r - 20 * g]
    return _interleaved(k, hl.saturating_cast(hl.UInt(8), hl.mux(k.c, rows) >> 6), 3)


@kernel
def premultiply(hl: Any, k: Kit) -> Built:
    image = k.image(np.uint8, channels=4)
    value, alpha = image[k.x, k.y, k.c], image[k.x, k.y, 3]
    return _interleaved(k, hl.select(k.c == 3, alpha, hl.u8(hl.u16(value) * alpha / 255)), 4)


@kernel
def planes_to_rgb(hl: Any, k: Kit) -> Built:
    return _interleaved(k, k.image(np.uint8, WIDTH, HEIGHT, 3)[k.x, k.y, k.c], 3)


@kernel
def float_saturation(hl: Any, k: Kit) -> Built:
    image = k.image(np.float32, channels=3)
    grey = sum(w * image[k.x, k.y, c] for c, w in enumerate((0.25, 0.625, 0.125)))
    return _interleaved(k, grey + 1.5 * (image[k.x, k.y, k.c] - grey), 3, np.float32)


@kernel
def yuv_to_rgb(hl: Any, k: Kit) -> Built:
    luma = hl.i16(k.image(np.uint8)[k.x, k.y]) * 64
    u, v = (hl.i16(k.image(np.uint8)[k.x / 2, k.y / 2]) - 128 for _ in range(2))
    value = hl.mux(k.c, [luma + 90 * v, luma - 22 * u - 46 * v, luma + 113 * u])
    return _interleaved(k, hl.u8(hl.clamp(value >> 6, 0, 255)), 3)


@kernel
def fused_channels(hl: Any, k: Kit) -> Built:
    image, out, x, y, c = k.image(np.uint8, 3, WIDTH + 2, HEIGHT), hl.Func("out"), k.x, k.y, k.c
    out[c, x, y] = hl.u8((hl.u16(image[c, x, y]) + image[c, x + 1, y] + image[c, x + 2, y]) / 3)
    for buffer in (image, out.output_buffer()):
        buffer.dim(0).set_bounds(0, 3)
        buffer.dim(1).set_stride(3)
    out.bound(c, 0, 3).fuse(c, x, k.xi).vectorize(k.xi, k.lanes(np.uint8))
    return out, k.output(np.uint8, 3, WIDTH, HEIGHT)


@kernel
def channels_as_lanes(hl: Any, k: Kit) -> Built:
    image, out, x, y, c = k.image(np.float32, 4, WIDTH + 1, 64), hl.Func("out"), k.x, k.y, k.c
    out[c, x, y] = (image[c, x, y] + image[c, x + 1, y]) * image[3, x, y]
    for buffer in (image, out.output_buffer()):
        buffer.dim(0).set_bounds(0, 4)
        buffer.dim(1).set_stride(4)
    out.bound(c, 0, 4).vectorize(c).vectorize(x, 4)
    return out, k.output(np.float32, 4, WIDTH, 64)


@kernel
def any_layout(hl: Any, k: Kit) -> Built:
    """Nothing tells the compiler that the channels are interleaved."""
    image, out = k.image(np.uint8, channels=3), hl.Func("out")
    out[k.x, k.y, k.c] = 255 - image[k.x, k.y, k.c]
    for buffer in (image, out.output_buffer()):
        buffer.dim(0).set_stride(hl.Expr())
    out.reorder(k.c, k.x, k.y).bound(k.c, 0, 3).unroll(k.c).vectorize(k.x, k.lanes(np.uint8))
    return out, k.output(np.uint8, channels=3)


@kernel
def demosaic(hl: Any, k: Kit) -> Built:
    raw, out, x, y = k.image(np.uint16), hl.Func("out"), k.x, k.y
    across = hl.u16((hl.u32(raw[x, y + 1]) + raw[x + 2, y + 1] + 1) / 2)
    down = hl.u16((hl.u32(raw[x + 1, y]) + raw[x + 1, y + 2] + 1) / 2)
    out[x, y] = hl.select((x + y) % 2 == 0, raw[x + 1, y + 1], y % 2 == 0, across, down)
    out.align_bounds(x, 2).align_bounds(y, 2).tile(x, y, k.xi, k.yi, 2, 2, hl.TailStrategy.RoundUp)
    out.unroll(k.xi).unroll(k.yi).vectorize(x, k.lanes(np.uint16))
    return out, k.output(np.uint16)
