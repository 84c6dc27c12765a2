"""Minima and maxima over windows, boundary conditions, and tails."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernels.base import HEIGHT, WIDTH, Built, Kit, kernel


@kernel
def dilate(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.repeat_edge(k.image(np.uint8, WIDTH, HEIGHT))
    down, r, s = hl.Func("down"), hl.RDom([(-3, 7)]), hl.RDom([(-3, 7)])
    down[k.x, k.y] = hl.maximum(image[k.x, k.y + r])
    out, array = k.pointwise(hl.maximum(down[k.x + s, k.y]), np.uint8)
    down.compute_at(out, k.y).vectorize(k.x, k.lanes(np.uint8))
    return out, array


@kernel
def erode_in_a_disc(hl: Any, k: Kit) -> Built:
    image, r = k.image(np.uint16), hl.RDom([(-3, 7), (-3, 7)])
    r.where(r.x * r.x + r.y * r.y <= 10)
    return k.pointwise(hl.minimum(image[k.x + r.x + 3, k.y + r.y + 3]), np.uint16)


@kernel
def median(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.repeat_edge(k.image(np.uint8, WIDTH, HEIGHT))

    def middle(a: Any, b: Any, c: Any) -> Any:
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))

    columns = [[image[k.x + dx, k.y + dy] for dy in (-1, 0, 1)] for dx in (-1, 0, 1)]
    lows, middles, highs = ([f(*column) for column in columns] for f in (hl.min, middle, hl.max))
    return k.pointwise(middle(hl.max(*lows), middle(*middles), hl.min(*highs)), np.uint8)


@kernel
def max_pool(hl: Any, k: Kit) -> Built:
    image, r = k.image(np.int16, 2 * WIDTH + 1, 2 * HEIGHT + 1), hl.RDom([(0, 3), (0, 3)])
    return k.pointwise(hl.maximum(image[2 * k.x + r.x, 2 * k.y + r.y]), np.int16)


def _laplacian(k: Kit, image: Any) -> Any:
    x, y = k.x, k.y
    return image[x - 1, y] + image[x + 1, y] + image[x, y - 1] + image[x, y + 1] - 4 * image[x, y]


@kernel
def zero_outside(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.constant_exterior(k.image(np.float32, WIDTH, HEIGHT), 0.0)
    return k.pointwise(_laplacian(k, image), np.float32)


@kernel
def mirrored(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.mirror_interior(k.image(np.uint16, WIDTH, HEIGHT))
    return k.pointwise(_laplacian(k, image), np.uint16)


@kernel
def wrapped(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.repeat_image(k.image(np.uint8, WIDTH, HEIGHT))
    return k.pointwise(_laplacian(k, image), np.uint8)


@kernel
def short_rows(hl: Any, k: Kit) -> Built:
    image = hl.BoundaryConditions.repeat_edge(k.image(np.float32, 80, 2048))
    return k.pointwise(_laplacian(k, image), np.float32)[0], k.output(np.float32, 80, 2048)


@kernel
def guarded_tails(hl: Any, k: Kit) -> Built:
    image, out = k.image(np.uint16, 127, 2048), hl.Func("out")
    out[k.x, k.y] = image[k.x, k.y] / 4 + image[k.x + 2, k.y] / 2
    out.vectorize(k.x, k.lanes(np.uint16), hl.TailStrategy.GuardWithIf)
    return out, k.output(np.uint16, 125, 2048)


@kernel
def sliding_chain(hl: Any, k: Kit) -> Built:
    stages = [hl.BoundaryConditions.repeat_edge(k.image(np.uint16, WIDTH, HEIGHT))]
    for number in range(4):
        stages.append(hl.Func(f"stage{number}"))
        stages[-1][k.x, k.y] = _laplacian(k, stages[-2])
    out, array = k.pointwise(_laplacian(k, stages[-1]), np.uint16)
    out.tile(k.x, k.y, k.xi, k.yi, 8, 64)
    for stage in stages:
        stage.store_at(out, k.x).compute_at(out, k.yi).vectorize(
            stage.args()[0], k.lanes(np.uint16)
        )
    return out, array
