"""Small reductions, sums across a vector, scans and histograms."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernels.base import HEIGHT, WIDTH, Built, Kit, kernel


@kernel
def inline_convolution(hl: Any, k: Kit) -> Built:
    image, weights, r = k.image(np.float32), k.image(np.float32, 5, 5), hl.RDom([(0, 5), (0, 5)])
    return k.pointwise(hl.sum(weights[r.x, r.y] * image[k.x + r.x, k.y + r.y]), np.float32)


@kernel
def clamped_convolution(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.repeat_edge(k.image(np.uint8, WIDTH, HEIGHT))
    weights, r = k.image(np.int8, 3, 3), hl.RDom([(0, 3), (0, 3)])
    total = hl.sum(hl.i16(weights[r.x, r.y] >> 3) * image[k.x + r.x - 1, k.y + r.y - 1])
    return k.pointwise(hl.saturating_cast(hl.UInt(8), total >> 4), np.uint8)


@kernel
def factored_row_sums(hl: Any, k: Kit) -> Built:
    image, out, r, inner = k.image(np.float32), hl.Func("out"), hl.RDom([(0, WIDTH)]), hl.RVar("i")
    out[k.y] += image[r, k.y]
    lanes = out.update().split(r.x, r.x, inner, 4 * k.lanes(np.float32)).rfactor(inner, k.x)
    lanes.compute_at(out, k.y).vectorize(k.x).update().vectorize(k.x)
    return out, k.output(np.float32, HEIGHT)


def _across_vectors(hl: Any, k: Kit, term: Any, r: Any, dtype: Any, lanes: int) -> Built:
    out = hl.Func("out")
    out[k.y] += term
    out.update().atomic().vectorize(r.x, lanes)
    return out, k.output(dtype, HEIGHT)


@kernel
def byte_dot_products(hl: Any, k: Kit) -> Built:
    a, b, r = k.image(np.uint8), k.image(np.int8), hl.RDom([(0, WIDTH)])
    term = hl.i32(a[r, k.y]) * hl.i32(b[r, k.y])
    return _across_vectors(hl, k, term, r, np.int32, k.lanes(np.uint8))


@kernel
def float_dot_products(hl: Any, k: Kit) -> Built:
    a, b, r = k.image(np.float32), k.image(np.float32), hl.RDom([(0, WIDTH)])
    return _across_vectors(hl, k, a[r, k.y] * b[r, k.y], r, np.float32, k.lanes(np.float32))


@kernel
def absolute_differences(hl: Any, k: Kit) -> Built:
    a, b, r = k.image(np.uint8), k.image(np.uint8), hl.RDom([(0, WIDTH)])
    term = hl.u32(hl.absd(a[r, k.y], b[r, k.y]))
    return _across_vectors(hl, k, term, r, np.uint32, k.lanes(np.uint8))


@kernel
def best_shift(hl: Any, k: Kit) -> Built:
    a, b, r = k.image(np.uint8), k.image(np.uint8), hl.RDom([(0, 16)])
    best = hl.argmin(hl.absd(a[k.x, k.y], b[k.x + r, k.y]))
    return k.pointwise(hl.u8(best[0]), np.uint8, k.lanes(np.uint16))


@kernel
def summed_areas(hl: Any, k: Kit) -> Built:
    image, out, x, y = k.image(np.uint8), hl.Func("out"), k.x, k.y
    across, down = hl.RDom([(1, WIDTH - 1)]), hl.RDom([(1, HEIGHT - 1)])
    out[x, y] = hl.u32(image[x, y])
    out[across, y] += out[across - 1, y]
    out[x, down] += out[x, down - 1]
    out.vectorize(x, k.lanes(np.uint32))
    out.update(0).unscheduled()
    out.update(1).reorder(x, down).vectorize(x, k.lanes(np.uint32))
    return out, k.output(np.uint32)


@kernel
def histogram(hl: Any, k: Kit) -> Built:
    image, out, r = k.image(np.uint8), hl.Func("out"), hl.RDom([(0, WIDTH), (0, HEIGHT)])
    out[k.x] = 0
    out[hl.i32(image[r.x, r.y])] += 1
    return out, k.output(np.int32, 256)


@kernel
def depthwise(hl: Any, k: Kit) -> Built:
    image, weights = k.image(np.float32, 64, 58, 58), k.image(np.float32, 64, 3, 3)
    total, out, r = hl.Func("total"), hl.Func("out"), hl.RDom([(0, 3), (0, 3)])
    x, y, c = k.x, k.y, k.c
    total[c, x, y] += weights[c, r.x, r.y] * image[c, x + r.x, y + r.y]
    out[c, x, y] = hl.max(total[c, x, y], 0.0)
    out.tile(c, x, k.xi, k.yi, k.lanes(np.float32), 4).vectorize(k.xi).unroll(k.yi)
    total.compute_at(out, c).vectorize(c).unroll(x)
    total.update().reorder(c, x, r.x, r.y).vectorize(c).unroll(x).unroll(r.x).unroll(r.y)
    return out, k.output(np.float32, 64, 56, 56)
