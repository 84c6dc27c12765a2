"""Functions of floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernels.base import HEIGHT, Built, Kit, kernel


def _value(k: Kit) -> Any:
    return k.image(np.float32)[k.x, k.y]


@kernel
def sigmoid(hl: Any, k: Kit) -> Built:
    return k.pointwise(1 / (1 + hl.exp(4 - 8 * _value(k))), np.float32)


@kernel
def fast_gaussian(hl: Any, k: Kit) -> Built:
    value = _value(k)
    return k.pointwise(hl.fast_exp(-4 * value * value), np.float32)


@kernel
def logarithm(hl: Any, k: Kit) -> Built:
    return k.pointwise(hl.log(1 + 9 * _value(k)), np.float32)


@kernel
def gamma(hl: Any, k: Kit) -> Built:
    return k.pointwise(hl.pow(_value(k), hl.Param(hl.Float(32), "power", 0.4375)), np.float32)


@kernel
def hyperbolic_tangent(hl: Any, k: Kit) -> Built:
    return k.pointwise(hl.tanh(4 * _value(k) - 2), np.float32)


@kernel
def ripples(hl: Any, k: Kit) -> Built:
    return k.pointwise(hl.sin(20 * _value(k)) + hl.cos(3 * _value(k)), np.float32)


@kernel
def normalize(hl: Any, k: Kit) -> Built:
    a, b = _value(k), _value(k)
    return k.pointwise(a / hl.sqrt(a * a + b * b + 1), np.float32)


@kernel
def softmax(hl: Any, k: Kit) -> Built:
    scores, x, y, r = k.image(np.float32), k.x, k.y, hl.RDom([(0, HEIGHT)])
    most, powers, total, out = map(hl.Func, ("most", "powers", "total", "out"))
    most[x] = hl.maximum(scores[x, r])
    powers[x, y] = hl.exp(scores[x, y] - most[x])
    total[x] = hl.sum(powers[x, r])
    out[x, y] = powers[x, y] / total[x]
    out.split(x, x, k.xi, k.lanes(np.float32)).reorder(k.xi, y, x).vectorize(k.xi)
    for func in (most, powers, total):
        func.compute_at(out, x).vectorize(x)
    return out, k.output(np.float32)


@kernel
def mandelbrot(hl: Any, k: Kit) -> Built:
    z, x, y, r = hl.Func("z"), k.x, k.y, hl.RDom([(0, 20)])
    re, im = x / 8192.0 - 0.5, y / 1024.0
    z[x, y] = (0.0, 0.0)
    a, b = z[x, y][0], z[x, y][1]
    z[x, y] = (a * a - b * b + re + 0 * r, 2 * a * b + im)
    out, array = k.pointwise(z[x, y][0] + z[x, y][1], np.float32)
    z.compute_at(out, x).vectorize(x).update().vectorize(x)
    return out, array


@kernel
def not_vectorized(hl: Any, k: Kit) -> Built:
    image, out = k.image(np.float32), hl.Func("out")
    out[k.x, k.y] = sum(image[k.x + i, k.y] for i in range(3)) / 3
    return out, k.output(np.float32)


@kernel
def too_wide(hl: Any, k: Kit) -> Built:
    value = _value(k)
    return k.pointwise(hl.select(value < 0.5, value * value, hl.sqrt(value)), np.float32, 128)
