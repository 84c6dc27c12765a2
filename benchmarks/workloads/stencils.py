"""Chains of stencils, computed through sliding windows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from .base import (
    F32_LANES,
    LUMA,
    PHOTO,
    Array,
    Data,
    Definition,
    Expr,
    Func,
    Halide,
    ImageParam,
    Shape,
    Workload,
    correlate,
    func,
    pad_edge,
    photo,
    total,
    weighted,
)


class Blur3x3(Workload):
    """Separable box blur of 12-bit RGB: a sliding window over folded storage."""

    name = "blur3x3"
    sizes: ClassVar = {"full": PHOTO, "tiny": (34, 72)}

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        height, width = size
        image = rng.integers(0, 4096, (3, height + 2, width + 2), dtype=np.uint16)
        return Data([image], (3, height, width), np.uint16)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        (image,) = inputs
        x, y, c, strip = map(hl.Var, ["x", "y", "c", "strip"])
        across = func(hl, "across", [x, y, c], total(image[x + i, y, c] for i in range(3)) // 3)
        out = func(hl, "blurred", [x, y, c], total(across[x, y + i, c] for i in range(3)) // 3)

        def schedule() -> None:
            out.split(y, strip, y, 32).fuse(strip, c, strip).parallel(strip).vectorize(x, 32)
            across.store_at(out, strip).compute_at(out, y).fold_storage(y, 4).vectorize(x, 32)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        (image,) = inputs
        across = (image[..., :-2] + image[..., 1:-1] + image[..., 2:]) // 3
        result: Array = (across[:, :-2] + across[:, 1:-1] + across[:, 2:]) // 3
        return result


class Unsharp(Workload):
    """Unsharp mask: add the luma's difference from its 9-tap Gaussian blur to each channel."""

    name = "unsharp"
    sizes: ClassVar = {"full": PHOTO, "tiny": (34, 40)}
    TAPS = tuple(math.comb(8, i) / 256 for i in range(9))
    AMOUNT = 1.5

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        return Data([photo(rng, (3, *size))], (3, *size), np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        (image,) = inputs
        x, y, c, strip = map(hl.Var, ["x", "y", "c", "strip"])
        padded = hl.BoundaryConditions.repeat_edge(image)
        luma = func(hl, "luma", [x, y], weighted(hl, LUMA, lambda i: padded[x, y, i + 1]))
        down = func(hl, "down", [x, y], weighted(hl, self.TAPS, lambda i: luma[x, y + i]))
        soft = func(hl, "soft", [x, y], weighted(hl, self.TAPS, lambda i: down[x + i, y]))
        detail = func(hl, "detail", [x, y], self.AMOUNT * (luma[x, y] - soft[x, y]))
        out = func(hl, "sharpened", [x, y, c], hl.clamp(image[x, y, c] + detail[x, y], 0.0, 1.0))

        def schedule() -> None:
            out.bound(c, 0, 3).split(y, strip, y, 64, hl.TailStrategy.GuardWithIf)
            out.reorder(c, x, y, strip).unroll(c).vectorize(x, F32_LANES).parallel(strip)
            luma.store_at(out, strip).compute_at(out, y).vectorize(x, F32_LANES)
            down.store_at(out, strip).compute_at(out, y).vectorize(x, F32_LANES)
            detail.compute_at(out, x).vectorize(x)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        (image,) = inputs
        luma = total(weight * plane for weight, plane in zip(LUMA, image, strict=True))
        soft = correlate(correlate(pad_edge(luma, 4), self.TAPS, 0), self.TAPS, 1)
        result: Array = np.clip(image + self.AMOUNT * (luma - soft), 0, 1)
        return result


class Harris(Workload):
    """Harris corner response of an RGB image: Sobel gradients summed over 3x3 windows."""

    name = "harris"
    sizes: ClassVar = {"full": PHOTO, "tiny": (34, 40)}
    K = 0.05

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        return Data([photo(rng, (3, *size))], size, np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        (image,) = inputs
        x, y, strip = map(hl.Var, ["x", "y", "strip"])
        padded = hl.BoundaryConditions.repeat_edge(image)
        luma = func(hl, "luma", [x, y], weighted(hl, LUMA, lambda i: padded[x, y, i + 1]))

        def sobel(name: str, step: Callable[[int], Expr]) -> Func:
            return func(hl, name, [x, y], step(-1) + 2 * step(0) + step(1))

        gx = sobel("gx", lambda i: luma[x + 1, y + i] - luma[x - 1, y + i])
        gy = sobel("gy", lambda i: luma[x + i, y + 1] - luma[x + i, y - 1])

        def window(name: str, f: Func, g: Func) -> Expr:
            product = func(hl, name, [x, y], f[x, y] * g[x, y])
            return total(product[x + i, y + j] for j in (-1, 0, 1) for i in (-1, 0, 1))

        xx, yy, xy = window("xx", gx, gx), window("yy", gy, gy), window("xy", gx, gy)
        out = func(hl, "response", [x, y], xx * yy - xy * xy - hl.f32(self.K) * (xx + yy) ** 2)

        def schedule() -> None:
            out.split(y, strip, y, 64, hl.TailStrategy.GuardWithIf)
            out.parallel(strip).vectorize(x, F32_LANES)
            for stage in (luma, gx, gy):
                stage.store_at(out, strip).compute_at(out, y).vectorize(x, F32_LANES)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        (image,) = inputs
        luma = pad_edge(total(w * plane for w, plane in zip(LUMA, image, strict=True)), 2)
        gx = correlate(luma[:, 2:] - luma[:, :-2], (1, 2, 1), 0)
        gy = correlate(luma[2:] - luma[:-2], (1, 2, 1), 1)

        def window(a: Array) -> Array:
            a = a[:-2] + a[1:-1] + a[2:]
            sums: Array = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
            return sums

        xx, yy, xy = window(gx * gx), window(gy * gy), window(gx * gy)
        result: Array = xx * yy - xy * xy - self.K * (xx + yy) ** 2
        return result
