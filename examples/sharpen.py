"""Sharpens a photograph by a tiled, vectorized, parallel schedule, and checks the result.

The fast engines run the whole image. The reference interpreter runs the same schedule on a crop,
checking every load and store, and all of them must give the bits that the algorithm alone gives.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray

import pyhalide as hl

Image = NDArray[Any]  # indexed [c, y, x], which a Func sees as [x, y, c]

TILE_WIDTH, TILE_HEIGHT, LANES = 64, 16, 16
TAPS = {-2: 1 / 16, -1: 4 / 16, 0: 6 / 16, 1: 4 / 16, 2: 1 / 16}


def sharpen(photo: hl.Buffer, amount: float) -> hl.Func:
    """An unsharp mask: each channel gains the detail that a blur takes out of the brightness."""
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
    gray, blur_y, detail, sharp = map(hl.Func, ["gray", "blur_y", "detail", "sharp"])

    # The algorithm: what to compute.
    padded = hl.BoundaryConditions.repeat_edge(photo)
    red, green, blue = (hl.f32(padded[x, y, channel]) for channel in range(3))
    gray[x, y] = (77 * red + 150 * green + 29 * blue) / 256
    blur_y[x, y] = sum(tap * gray[x, y + offset] for offset, tap in TAPS.items())
    blurred = sum(tap * blur_y[x + offset, y] for offset, tap in TAPS.items())
    detail[x, y] = hl.f32(amount) * (gray[x, y] - blurred)
    sharp[x, y, c] = hl.u8(hl.clamp(padded[x, y, c] + detail[x, y] + 0.5, 0.0, 255.0))

    # The schedule: in what order, and where the values in between are kept.
    xi, yi = hl.Var("xi"), hl.Var("yi")
    sharp.bound(c, 0, 3).tile(x, y, xi, yi, TILE_WIDTH, TILE_HEIGHT).reorder(xi, c, yi, x, y)
    sharp.vectorize(xi, LANES).unroll(c).parallel(y)
    gray.compute_at(sharp, x).vectorize(x, LANES)
    blur_y.compute_at(sharp, yi).vectorize(x, LANES)
    detail.compute_at(sharp, yi).vectorize(x, LANES)
    return sharp


def run(sharp: hl.Func, engine: str, height: int, width: int, repeats: int) -> Image:
    """Computes the top left corner of the output, and prints how long that takes."""
    result = np.zeros((3, height, width), np.uint8)
    buffer = hl.Buffer(result)
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        sharp.realize(buffer, engine=engine)
        times.append(1000 * (time.perf_counter() - start))
    first, best = times[0], min(times[1:])
    print(f"{engine:10} {f'{width} x {height}':>12} {first:14.1f} {best:14.3f}", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default=Path(__file__).with_name("cat.png"), type=Path)
    parser.add_argument("--output", default=Path("sharpened.png"), type=Path)
    parser.add_argument("--amount", default=1.5, type=float, help="0 changes nothing")
    args = parser.parse_args()

    try:
        planes = np.ascontiguousarray(iio.imread(args.input, mode="RGB").transpose(2, 0, 1))
    except OSError as error:
        parser.error(f"cannot read {args.input}: {error}")
    _, height, width = planes.shape
    if width < TILE_WIDTH or height < TILE_HEIGHT:
        parser.error(f"the image must hold a tile of {TILE_WIDTH} x {TILE_HEIGHT} pixels")
    sharp = sharpen(hl.Buffer(planes), args.amount)

    print(f"{'engine':10} {'pixels':>12} {'first call ms':>14} {'later calls ms':>14}")
    answer = run(sharp, "algorithm", height, width, repeats=1)
    crop = min(height, TILE_HEIGHT + 5), min(width, TILE_WIDTH + 7)  # so that the tails run too
    results = {
        "reference": run(sharp, "reference", *crop, repeats=1),
        "vm": run(sharp, "vm", height, width, repeats=50),
        "native": run(sharp, "native", height, width, repeats=50),
    }
    for engine, result in results.items():
        if not np.array_equal(result, answer[:, : result.shape[1], : result.shape[2]]):
            raise SystemExit(f"The {engine} engine disagrees with the algorithm.")
    print("All four engines agree, bit for bit.")

    iio.imwrite(args.output, results["native"].transpose(1, 2, 0))
    print(f"Wrote {args.output}")


if __name__ == "__main__":
    main()
