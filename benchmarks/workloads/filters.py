"""Image filters with scatters, gathers, scans and changes of scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .base import (
    BINOMIAL5,
    F32_LANES,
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


class HistEqualize(Workload):
    """Histogram equalisation of 8-bit grey: a scatter, a scan and a gather."""

    name = "hist_equalize"
    sizes: ClassVar = {"full": PHOTO, "tiny": (72, 72)}

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        return Data([(255 * photo(rng, size)).astype(np.uint8)], size, np.uint8)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        (image,) = inputs
        x, y, level, band = map(hl.Var, ["x", "y", "level", "band"])
        pixel = hl.RDom([(0, image.width()), (0, image.height())], "pixel")
        counts = func(hl, "counts", [level], 0)
        counts[hl.i32(image[pixel.x, pixel.y])] += 1
        step = hl.RDom([(1, 255)], "step")
        running = func(hl, "running", [level], counts[level])
        running[step.x] += running[step.x - 1]
        area = hl.i64(image.width() * image.height())
        curve = func(hl, "curve", [level], hl.u8(hl.i64(running[level]) * 255 // area))
        out = func(hl, "equalized", [x, y], curve[hl.i32(image[x, y])])

        def schedule() -> None:
            outer, inner = hl.RVar("outer"), hl.RVar("inner")
            banded = counts.update().split(pixel.y, outer, inner, 64).rfactor(outer, band)
            banded.compute_root().vectorize(level, 16)
            banded.update().parallel(band).unroll(pixel.x, 4)
            counts.compute_root().vectorize(level, 16)
            counts.update().vectorize(level, 16)
            running.compute_root()
            curve.compute_root()
            out.parallel(y, 32).unroll(x, 8)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        (image,) = inputs
        running = np.bincount(image.ravel(), minlength=256).cumsum()
        result: Array = (running * 255 // image.size).astype(np.uint8)[image]
        return result


class BilateralGrid(Workload):
    """Edge-preserving blur (Chen, Paris and Durand 2007): splat to a 3-D grid, blur, slice."""

    name = "bilateral_grid"
    sizes: ClassVar = {"full": PHOTO, "tiny": (32, 32)}
    CELL = 8  # pixels per grid cell, each way
    BINS = 8  # a power of two, so that no rounding mode moves a pixel to another bin

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        return Data([photo(rng, size)], size, np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        (image,) = inputs
        cell, bins = self.CELL, self.BINS
        x, y, z, strip = map(hl.Var, ["x", "y", "z", "strip"])
        args = [x, y, z]
        padded = hl.BoundaryConditions.repeat_edge(image)

        # Each cell of the grid holds a Tuple: the sum of its pixels, and their number.
        r = hl.RDom([(-cell // 2, cell), (-cell // 2, cell)], "r")
        value = hl.clamp(padded[x * cell + r.x, y * cell + r.y], 0.0, 1.0)
        grid = func(hl, "grid", args, (hl.f32(0), hl.f32(0)))
        slot = (x, y, hl.i32(value * bins + 0.5))
        grid[slot] = (grid[slot][0] + value, grid[slot][1] + 1)

        def blurred(name: str, sample: Callable[[int, int], Expr]) -> Func:
            pair = tuple(weighted(hl, BINOMIAL5, partial(sample, k)) for k in (0, 1))
            return func(hl, name, args, pair)

        deep = blurred("deep", lambda k, i: grid[x, y, z + i][k])
        tall = blurred("tall", lambda k, i: deep[x, y + i, z][k])
        wide = blurred("wide", lambda k, i: tall[x + i, y, z][k])

        depth = hl.clamp(image[x, y], 0.0, 1.0) * bins
        gx, gy, gz = x // cell, y // cell, hl.i32(depth)
        fx, fy, fz = hl.f32(x % cell) / cell, hl.f32(y % cell) / cell, depth - gz
        # Rows are interpolated on the grid, where it costs one step per cell, not per pixel.
        between = tuple(hl.lerp(wide[x, gy, z][k], wide[x, gy + 1, z][k], fy) for k in (0, 1))
        row = func(hl, "row", args, between)

        def sliced(k: int) -> Expr:
            near, far = (
                hl.lerp(row[gx, y, gz + i][k], row[gx + 1, y, gz + i][k], fx) for i in (0, 1)
            )
            return hl.lerp(near, far, fz)

        out = func(hl, "smoothed", [x, y], sliced(0) / sliced(1))

        def schedule() -> None:
            out.split(y, strip, y, 32, hl.TailStrategy.GuardWithIf).parallel(strip)
            out.vectorize(x, F32_LANES)
            row.compute_at(out, y).vectorize(x, F32_LANES)
            for stage in (deep, wide):
                stage.compute_root().reorder(x, z, y).parallel(y).vectorize(x, F32_LANES)
            tall.compute_at(wide, z).vectorize(x, F32_LANES)
            grid.compute_at(deep, y).vectorize(x, F32_LANES)
            grid.update().reorder(r.x, x, r.y, y)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        (image,) = inputs
        cell, bins = self.CELL, self.BINS
        height, width = image.shape
        # The grid has two more cells on each side than the slice reads, for the blur to use up.
        shape = ((height - 1) // cell + 6, (width - 1) // cell + 6, bins + 6)
        rows, columns = np.ogrid[: shape[0] * cell, : shape[1] * cell]
        margin = 2 * cell + cell // 2
        values = image[(rows - margin).clip(0, height - 1), (columns - margin).clip(0, width - 1)]
        levels = (values * bins + 0.5).astype(np.intp) + 2
        slots = np.ravel_multi_index((rows // cell, columns // cell, levels), shape).ravel()

        gy, fy = np.divmod(np.arange(height)[:, None], cell)
        gx, fx = np.divmod(np.arange(width), cell)
        fy, fx = fy.astype(np.float32) / cell, fx.astype(np.float32) / cell
        fz, floor = np.modf(image * bins)
        gz = floor.astype(np.intp)

        def filtered(weights: Array | None) -> Array:
            grid = np.bincount(slots, weights, math.prod(shape)).reshape(shape).astype(np.float32)
            for axis in range(3):
                grid = correlate(grid, BINOMIAL5, axis)
            result: Array = total(
                wy * wx * wz * grid[gy + j, gx + i, gz + n]
                for j, wy in enumerate((1 - fy, fy))
                for i, wx in enumerate((1 - fx, fx))
                for n, wz in enumerate((1 - fz, fz))
            )
            return result

        return filtered(values.ravel()) / filtered(None)


class Pyramid(Workload):
    """Laplacian pyramid blend (Burt and Adelson 1983) of two RGB images under a mask.

    Blending is linear, so one pyramid of `front - back` stands in for one of each.
    """

    name = "pyramid"
    sizes: ClassVar = {"full": PHOTO, "tiny": (32, 64)}
    LEVELS = 5

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        mask = (photo(rng, size) > 0.5).astype(np.float32)
        return Data([photo(rng, (3, *size)), photo(rng, (3, *size)), mask], (3, *size), np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        front, back, mask = inputs
        x, y, c = map(hl.Var, "xyc")
        helpers: dict[str, Func] = {}  # the first pass of each separable filter, by its user

        def padded(f: Func, level: int) -> Func:
            extents = (mask.width(), mask.height())
            bounds = [hl.Range(0, (n + (2**level - 1)) // 2**level) for n in extents]
            return hl.BoundaryConditions.repeat_edge(f, bounds)

        def shrink(name: str, f: Func, level: int, *rest: Any) -> Func:
            source = padded(f, level)
            value = weighted(hl, BINOMIAL5, lambda i: source[(x, 2 * y + i, *rest)])
            rows = helpers[name] = func(hl, f"{name}_rows", [x, y, *rest], value)
            value = weighted(hl, BINOMIAL5, lambda i: rows[(2 * x + i, y, *rest)])
            return func(hl, name, [x, y, *rest], value)

        def doubled(at: Expr, sample: Callable[[Expr], Expr]) -> Expr:
            before, here, after = (sample(at // 2 + i) for i in (-1, 0, 1))
            return hl.select(at % 2 == 0, (before + 6 * here + after) / 8, (here + after) / 2)

        def grow(name: str, f: Func, level: int) -> Expr:
            source = padded(f, level)
            value = doubled(x, lambda i: source[i, y, c])
            columns = helpers[name] = func(hl, f"{name}_columns", [x, y, c], value)
            return doubled(y, lambda i: columns[x, i, c])

        gaps = [func(hl, "gap0", [x, y, c], front[x, y, c] - back[x, y, c])]
        masks = [func(hl, "mask0", [x, y], mask[x, y])]
        for n in range(1, self.LEVELS):
            gaps.append(shrink(f"gap{n}", gaps[-1], n - 1, c))
            masks.append(shrink(f"mask{n}", masks[-1], n - 1))

        top = self.LEVELS - 1
        mixes = {top: func(hl, f"mix{top}", [x, y, c], masks[top][x, y] * gaps[top][x, y, c])}
        for n in reversed(range(top)):
            band = gaps[n][x, y, c] - grow(f"coarse_gap{n}", gaps[n + 1], n + 1)
            value = masks[n][x, y] * band + grow(f"coarse_mix{n}", mixes[n + 1], n + 1)
            mixes[n] = func(hl, f"mix{n}", [x, y, c], value)
        out = func(hl, "blended", [x, y, c], back[x, y, c] + mixes[0][x, y, c])

        def schedule() -> None:
            strip, pair = hl.Var("strip"), hl.Var("pair")
            guard = hl.TailStrategy.GuardWithIf

            def in_strips(stage: Func) -> Func:
                stage.compute_root().split(y, strip, y, 32, guard).parallel(strip)
                return stage.vectorize(x, F32_LANES).never_partition([y, strip])

            for n in range(1, self.LEVELS):
                for name, stage in ((f"gap{n}", gaps[n]), (f"mask{n}", masks[n])):
                    helpers[name].compute_at(in_strips(stage), y).vectorize(x, F32_LANES)
            for n in range(top):
                # The half-size mix is made a strip at a time, which spares a large allocation.
                if n == 1:
                    mixes[n].compute_at(out, c).vectorize(x, F32_LANES).never_partition([y])
                else:
                    in_strips(mixes[n] if n else out).reorder(x, y, c, strip)
                for name in (f"coarse_gap{n}", f"coarse_mix{n}"):
                    columns = helpers[name].compute_at(mixes[n] if n else out, c)
                    columns.align_bounds(x, 2).split(x, x, pair, 2).unroll(pair)
                    columns.vectorize(x, F32_LANES).never_partition([y])

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        front, back, mask = inputs

        def shrink(a: Array) -> Array:
            return correlate(correlate(pad_edge(a, 2), BINOMIAL5, -2, 2), BINOMIAL5, -1, 2)

        def grow(a: Array, shape: Shape) -> Array:
            a = pad_edge(a, 1)
            wide = np.empty((*a.shape[:2], 2 * a.shape[2] - 4), np.float32)
            wide[..., 0::2] = (a[..., :-2] + 6 * a[..., 1:-1] + a[..., 2:]) / 8
            wide[..., 1::2] = (a[..., 1:-1] + a[..., 2:]) / 2
            grown = np.empty((len(a), 2 * a.shape[1] - 4, wide.shape[2]), np.float32)
            grown[:, 0::2] = (wide[:, :-2] + 6 * wide[:, 1:-1] + wide[:, 2:]) / 8
            grown[:, 1::2] = (wide[:, 1:-1] + wide[:, 2:]) / 2
            return grown[:, : shape[1], : shape[2]]

        gaps, masks = [front - back], [mask]
        for _ in range(1, self.LEVELS):
            gaps.append(shrink(gaps[-1]))
            masks.append(shrink(masks[-1]))
        mix = masks[-1] * gaps[-1]
        for n in reversed(range(self.LEVELS - 1)):
            shape = gaps[n].shape
            mix = masks[n] * (gaps[n] - grow(gaps[n + 1], shape)) + grow(mix, shape)
        result: Array = back + mix
        return result


class IirBlur(Workload):
    """Exponential blur of RGB: first-order recursive scans right, left, down and up."""

    name = "iir_blur"
    sizes: ClassVar = {"full": PHOTO, "tiny": (32, 64)}
    GAIN = 0.125

    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        return Data([photo(rng, (3, *size))], (3, *size), np.float32)

    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        (image,) = inputs
        x, y, c = map(hl.Var, "xyc")

        def smooth(f: Func, extent: Expr, site: Callable[[Expr], tuple[Expr, ...]]) -> Any:
            t = hl.RDom([(1, extent - 1)], f"{f.name()}_t").x
            for here, previous in ((t, t - 1), (extent - 1 - t, extent - t)):
                f[site(here)] = self.GAIN * f[site(here)] + (1 - self.GAIN) * f[site(previous)]
            return t

        rows = func(hl, "rows", [x, y, c], image[x, y, c])
        along = smooth(rows, image.width(), lambda i: (i, y, c))
        out = func(hl, "smoothed", [x, y, c], rows[x, y, c])
        down = smooth(out, image.height(), lambda i: (x, i, c))

        def schedule() -> None:
            xi, yi, strip = map(hl.Var, ["xi", "yi", "strip"])
            # Rows are scanned a vector at a time, transposed so that each lane holds one row.
            out.tile(x, y, xi, yi, F32_LANES, F32_LANES).fuse(y, c, strip).parallel(strip)
            out.vectorize(xi)
            rows.compute_at(out, strip).reorder_storage(y, x, c).reorder(y, x).vectorize(y)
            for n in range(2):
                rows.update(n).reorder(y, along).vectorize(y)
                scan = out.update(n).split(x, x, xi, 1024, hl.TailStrategy.GuardWithIf)
                scan.reorder(xi, down, x, c).vectorize(xi, F32_LANES)
                scan.fuse(x, c, strip).parallel(strip)

        return out, schedule

    def numpy(self, inputs: Sequence[Array]) -> Array:
        result = inputs[0]
        for _ in range(2):
            result = result.swapaxes(1, 2).copy()
            for view in (result, result[:, ::-1]):
                for i in range(1, view.shape[1]):
                    view[:, i] = self.GAIN * view[:, i] + (1 - self.GAIN) * view[:, i - 1]
        return result
