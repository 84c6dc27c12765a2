"""Measure the memory that three schedules of a blur take, beyond the input and the output.

"allocated" is the runtime's count. "resident" is the system's: how far the peak of a fresh process
rises during the run, so it would also show memory that the runtime does not know of.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pyhalide as hl
from pyhalide.api.internals import frozen
from pyhalide.engines import executable_for

SCHEDULES = ("root", "sliding", "sliding strips")


def blur(image: hl.ImageParam, schedule: str) -> hl.Pipeline:
    x, y, strip = map(hl.Var, ["x", "y", "strip"])
    across, blurred = hl.Func("across"), hl.Func("blurred")
    across[x, y] = (image[x, y] + image[x + 1, y] + image[x + 2, y]) // 3
    blurred[x, y] = (across[x, y] + across[x, y + 1] + across[x, y + 2]) // 3
    blurred.vectorize(x, 16)
    across.vectorize(x, 16)
    if schedule == "root":
        across.compute_root()
    elif schedule == "sliding":
        across.store_root().compute_at(blurred, y).fold_storage(y, 4)
    else:
        blurred.split(y, strip, y, 64).parallel(strip)
        across.store_at(blurred, strip).compute_at(blurred, y).fold_storage(y, 4)
    return hl.Pipeline(blurred)


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(engine: str, schedule: str, side: int) -> tuple[int, int]:
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    pipeline = blur(image, schedule)
    pixels = np.random.default_rng(0).integers(0, 4096, (side + 2, side + 2), np.uint16)
    result = np.full((side, side), 65535, np.uint16)
    image.set(hl.Buffer(pixels))
    pipeline.realize([64, 64], engine=engine)  # compiles

    before = peak_resident_bytes()
    pipeline.realize(hl.Buffer(result), engine=engine)
    resident = peak_resident_bytes() - before

    for top in range(0, side, 256):
        rows = pixels[top : top + 258]
        across = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) // 3
        expected = (across[:-2] + across[1:-1] + across[2:]) // 3
        np.testing.assert_array_equal(result[top : top + 256], expected)
    allocated = executable_for(frozen(pipeline)).peak_bytes
    assert allocated is not None
    return allocated, resident


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000, help="the width and height, from 64")
    side = parser.parse_args().side
    print(f"{side} x {side} pixels of uint16, so a row takes {2 * side} bytes")
    print("engine  schedule        allocated bytes      rows  resident bytes")
    for engine in ("native", "vm"):
        for schedule in SCHEDULES:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                allocated, resident = fresh.submit(measure, engine, schedule, side).result()
            cells = f"{allocated:15,}  {allocated / (2 * side):8.1f}  {resident:14,}"
            print(f"{engine:6}  {schedule:14}  {cells}", flush=True)


if __name__ == "__main__":
    main()
