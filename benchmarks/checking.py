"""Time `check` of a five-stage stencil at 64 x 64, and of the same with its sizes left out.

Each figure is the least of several checks, each of a newly built pipeline, with the C compiler's
time included.
"""

from __future__ import annotations

import argparse
import resource
import time
from typing import Any

import pyhalide as hl


def stencil(placement: str) -> hl.Func:
    """Five-point stencils over a clamped image, vectorized and parallel."""
    image = hl.ImageParam(hl.Float(32), 2, "image")
    x, y, yi = map(hl.Var, ["x", "y", "yi"])
    stages = [hl.BoundaryConditions.repeat_edge(image)]
    for n in range(5):
        f, stage = stages[-1], hl.Func(f"stage{n}")
        stage[x, y] = (f[x - 1, y] + f[x + 1, y] + f[x, y - 1] + f[x, y + 1]) / 8 + f[x, y] / 2
        stages.append(stage)
    output = stages[-1].split(y, y, yi, 32).vectorize(x, 8).parallel(y)
    for stage in stages[1:-1]:
        if placement == "root":
            stage.compute_root().parallel(y)
        else:
            stage.store_at(output, y).compute_at(output, yi)
        stage.vectorize(x, 8)
    return output


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(placement: str, repeats: int, **options: Any) -> tuple[float, float]:
    """By the clock, and of the processor."""
    elapsed, used = [], []
    for _ in range(repeats):
        output = stencil(placement)
        start, start_used = time.perf_counter(), processor_seconds()
        hl.check(output, progress=False, **options).raise_if_failed()
        elapsed.append(time.perf_counter() - start)
        used.append(processor_seconds() - start_used)
    return min(elapsed), min(used)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, metavar="N")
    repeats = parser.parse_args().repeats
    variants: dict[str, dict[str, Any]] = {
        "64 x 64": {"sizes": [64, 64]},
        "64 x 64, reference=False": {"sizes": [64, 64], "reference": False},
        "sizes left out": {},
    }
    print(f"{'check':26}{'schedule':10}{'seconds':>8}{'processor':>11}")
    for name, options in variants.items():
        for placement in ("root", "sliding"):
            elapsed, used = seconds(placement, repeats, **options)
            print(f"{name:26}{placement:10}{elapsed:8.2f}{used:11.2f}", flush=True)


if __name__ == "__main__":
    main()
