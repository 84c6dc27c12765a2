"""Strided, reversed, transposed and gathered accesses."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernels.base import HEIGHT, WIDTH, Built, Kit, kernel


@kernel
def halve(hl: Any, k: Kit) -> Built:
    image = k.image(np.uint8, 2 * WIDTH, 2 * HEIGHT)
    total = sum(hl.u16(image[2 * k.x + dx, 2 * k.y + dy]) for dx in (0, 1) for dy in (0, 1))
    return k.pointwise(hl.u8((total + 2) / 4), np.uint8)


@kernel
def decimate(hl: Any, k: Kit) -> Built:
    image = k.image(np.float32, 3 * WIDTH + 2, HEIGHT)
    total = sum(w * image[3 * k.x + i, k.y] for i, w in enumerate((1, 2, 3, 2, 1)))
    return k.pointwise(total, np.float32)


@kernel
def double(hl: Any, k: Kit) -> Built:
    image, x, y = k.image(np.float32), k.x, k.y
    near, far = image[x / 2 + 1, y / 2], image[x / 2 + 2 * (x % 2), y / 2]
    return k.pointwise(0.75 * near + 0.25 * far, np.float32)


@kernel
def flip(hl: Any, k: Kit) -> Built:
    return k.pointwise(k.image(np.uint8)[WIDTH - 1 - k.x, k.y], np.uint8)


def _transpose(hl: Any, k: Kit, dtype: Any, side: int) -> Built:
    image, out, x, y = k.image(dtype, HEIGHT, WIDTH), hl.Func("out"), k.x, k.y
    rows, columns = hl.Func("rows"), hl.Func("columns")
    rows[x, y] = image[x, y]
    columns[x, y] = rows[y, x]
    out[x, y] = columns[x, y]
    out.tile(x, y, k.xi, k.yi, side, side).vectorize(k.xi).unroll(k.yi)
    for func in (rows, columns):
        func.compute_at(out, x).vectorize(x).unroll(y)
    return out, k.output(dtype)


@kernel
def transpose_floats(hl: Any, k: Kit) -> Built:
    return _transpose(hl, k, np.float32, 8)


@kernel
def transpose_bytes(hl: Any, k: Kit) -> Built:
    return _transpose(hl, k, np.uint8, 16)


@kernel
def byte_table(hl: Any, k: Kit) -> Built:
    return k.pointwise(k.image(np.uint8, 256)[hl.i32(k.image(np.uint8)[k.x, k.y])], np.uint8)


@kernel
def float_table(hl: Any, k: Kit) -> Built:
    at = hl.i32(k.image(np.uint16)[k.x, k.y] >> 6)
    return k.pointwise(k.image(np.float32, 1024)[at], np.float32)


@kernel
def warp(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.repeat_edge(k.image(np.float32))
    u, v = 0.875 * k.x + 0.125 * k.y, 0.875 * k.y + 0.03125 * k.x
    i, j = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    rows = [hl.lerp(image[i, j + dy], image[i + 1, j + dy], u - i) for dy in (0, 1)]
    return k.pointwise(hl.lerp(*rows, v - j), np.float32)


@kernel
def resample(hl: Any, k: Kit) -> Built:
    image, weights = k.image(np.float32), k.image(np.float32, WIDTH, 4)
    first = hl.clamp(hl.i32(k.x * hl.Param(hl.Float(32), "scale", 0.75)), 0, WIDTH)
    return k.pointwise(sum(weights[k.x, i] * image[first + i, k.y] for i in range(4)), np.float32)
