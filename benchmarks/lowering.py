"""Time lowering, and show how it grows with the length of a chain of stencils.

Each figure is the least of several lowerings, each of a newly built pipeline.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence

import pyhalide as hl
from pyhalide.api.internals import frozen
from pyhalide.lower import STRIP_PASSES, VECTOR_PASSES, Pass, lower


def chain(length: int, placement: str) -> hl.Pipeline:
    """Five-point stencils over a clamped image, each computed at the root or for each tile."""
    image = hl.ImageParam(hl.Float(32), 2, "image")
    x, y, xi, yi = map(hl.Var, ["x", "y", "xi", "yi"])
    stages = [hl.BoundaryConditions.repeat_edge(image)]
    for n in range(length):
        f, stage = stages[-1], hl.Func(f"stage{n}")
        stage[x, y] = (f[x - 1, y] + f[x + 1, y] + f[x, y - 1] + f[x, y + 1]) / 8 + f[x, y] / 2
        stages.append(stage)
    output = stages[-1].tile(x, y, xi, yi, 64, 32).vectorize(xi, 8).parallel(y)
    for stage in stages[1:-1]:
        if placement == "root":
            stage.compute_root().parallel(y)
        else:
            stage.compute_at(output, x)
        stage.vectorize(x, 8)
    return hl.Pipeline(output)


def milliseconds(length: int, placement: str, passes: Sequence[Pass], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        snapshot = frozen(chain(length, placement))
        start = time.process_time()
        lower(snapshot, passes)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, metavar="N")
    repeats = parser.parse_args().repeats
    print("engine  computed   5 stages ms  10 stages ms  100 stages ms  100 over 10")
    for engine, passes in (("native", VECTOR_PASSES), ("vm", STRIP_PASSES)):
        for placement in ("root", "tile"):
            five, ten, hundred = (milliseconds(n, placement, passes, repeats) for n in (5, 10, 100))
            cells = f"{five:12.1f}  {ten:12.1f}  {hundred:13.1f}  {hundred / ten:11.1f}"
            print(f"{engine:6}  {placement:8}  {cells}", flush=True)


if __name__ == "__main__":
    main()
