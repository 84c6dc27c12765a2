"""Build and run very large pipelines, and show how time and memory grow with their size.

Each figure is from a process of its own, and includes defining, lowering and compiling.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import resource
import tempfile
from collections.abc import Callable

import numpy as np

import pyhalide as hl

x, y = hl.Var("x"), hl.Var("y")

IMAGE = (np.arange(64, dtype=np.float32) % 7).reshape(8, 8)
SIZES = [8, 2]


def _source() -> hl.Func:
    return hl.BoundaryConditions.repeat_edge(hl.Buffer(IMAGE))


def chain(length: int, step: Callable[[hl.Func], hl.Expr]) -> list[hl.Func]:
    stages = [_source()]
    for number in range(length):
        stages.append(hl.Func(f"stage{number}"))
        stages[-1][x, y] = step(stages[-2])
    return stages[1:]


def inlined_funcs(count: int) -> hl.Func:
    return chain(count, lambda f: f[x + 1, y] * 0.5 + 1)[-1]


def stored_funcs(count: int) -> hl.Func:
    stages = chain(count, lambda f: f[x, y] * 0.5 + f[1, y] * 0.25 + 1)
    for stage in stages:
        stage.compute_root().vectorize(x, 4)
    return stages[-1]


def sliding_funcs(count: int) -> hl.Func:
    *stages, output = chain(count, lambda f: f[x, y + 1] * 0.5 + 1)
    for stage in stages:
        stage.store_root().compute_at(output, y)
    return output


def updates(count: int) -> hl.Func:
    source, output = _source(), hl.Func("output")
    output[x, y] = 0.0
    for number in range(count):
        output[x, y] = output[x, y] * 0.5 + source[x + number, y]
    return output


def _deep(depth: int, step: Callable[[hl.Expr, int], hl.Expr]) -> hl.Func:
    value, output = _source()[x, y] + 1, hl.Func("output")
    for number in range(depth):
        value = step(value, number)
    output[x, y] = value
    return output.vectorize(x, 4)


def deep_arithmetic(depth: int) -> hl.Func:
    """Each step is three deep and uses the last one twice, so as a tree it is exponential."""
    return _deep(depth // 3, lambda value, number: (value + value * 0.5) / 1.5)


def deep_selects(depth: int) -> hl.Func:
    return _deep(depth, lambda value, number: hl.select(x == number + 3, hl.f32(number), value))


SHAPES = {
    inlined_funcs: 1000,
    stored_funcs: 1000,
    sliding_funcs: 1000,
    updates: 1000,
    deep_arithmetic: 10_000,
    deep_selects: 10_000,
}


def _used() -> tuple[float, float]:
    """CPU seconds and peak megabytes, those of the C compiler included."""
    own, compiler = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = sum(one.ru_utime + one.ru_stime for one in (own, compiler))
    return seconds, (own.ru_maxrss + compiler.ru_maxrss) / 1024


def _cost(shape: Callable[[int], hl.Func], size: int, engine: str) -> tuple[float, float]:
    shape(3).realize(SIZES, engine=engine)  # imports
    before = _used()
    shape(size).realize(SIZES, engine=engine)
    after = _used()
    return after[0] - before[0], after[1] - before[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="vm")
    engine = parser.parse_args().engine
    print("pipeline           size  seconds  over a tenth's      MB  over a tenth's")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYHALIDE_CACHE_DIR"] = cache
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for shape, size in SHAPES.items():
                small, large = (pool.apply(_cost, (shape, n, engine)) for n in (size // 10, size))
                pairs = zip(large, small, strict=True)
                cells = "".join(f"{a:9.1f}{a / b if b else np.inf:15.1f}" for a, b in pairs)
                print(f"{shape.__name__:16}{size:7}{cells}", flush=True)


if __name__ == "__main__":
    main()
