"""Many calls and many pipelines. As a command, it runs the full numbers and shows what grew."""

import gc
import os
import sys
import tempfile
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil

import pyhalide as hl
from pyhalide import ir
from tests.robustness.pipelines import check, slope


class Usage(NamedTuple):
    blocks: int  # of Python's memory
    nodes: int
    libraries: int  # of compiled pipelines
    files: int
    threads: int
    heap_kib: int  # what C has allocated
    resident_kib: int

    @staticmethod
    def now():
        while gc.collect():
            pass
        process = psutil.Process()
        paths = (each.path for each in process.memory_maps())
        libraries = sum("/pyhalide-" in path and "/_fast/" not in path for path in paths)
        counts = (len(ir.node._table), libraries, process.num_fds(), process.num_threads())
        heap = psutil.heap_info()
        sizes = (heap.heap_used + heap.mmap_used, process.memory_info().rss)
        return Usage(sys.getallocatedblocks(), *counts, *(size >> 10 for size in sizes))


def growth(step, first, further, settle=lambda: None):
    """What `further` steps add, once the `first` have filled whatever has a bound."""
    usages = []
    for numbers in range(first), range(first, first + further):
        for number in numbers:
            step(number)
        settle()
        usages.append(Usage.now())
    return Usage(*(after - before for before, after in zip(*usages, strict=True)))


def calls(engine):
    """Repeats, calls with sizes and Params that never come again, and calls that fail."""
    x, y, rows, total = hl.Var("x"), hl.Var("y"), hl.Func(), hl.Func()
    image, shift = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32))
    rows[x, y] = image[x - shift] + y
    total[x, y] = rows[x, y] + rows[x, y + 1]
    rows.compute_at(total.parallel(y), y)

    def call(number):
        first = number if number % 4 == 1 else 0
        image.set(hl.Buffer(np.full(3, number, np.int32)))
        shift.set(first + (number % 4 == 2))
        result = hl.Buffer(hl.Int(32), [3, 2])
        result.set_min([first, 0])
        with suppress(*[hl.RunError] * (number % 4 == 2)):
            made = total.realize([3, 2] if number % 4 == 3 else result, engine=engine)
            assert number % 4 != 2 and (made or result)[first, 1] == 2 * number + 3

    return call


def pipelines(engine):
    return lambda number: check(slope(number), number, engine, 4, 2)


RUNS = ("calls", calls, 2000, 100_000), ("pipelines", pipelines, 300, 5000)
MOST_KIB = 8 << 10


def main(engines):
    for engine in engines:
        for what, steps, first, count in RUNS:
            grown = growth(steps(engine), first, count)
            print(f"{engine}, {count:,} {what}: {grown}", flush=True)
            assert grown.resident_kib < MOST_KIB and grown.files == grown.libraries == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["PYHALIDE_CACHE_DIR"]:
        main(sys.argv[1:] or ["vm", "native"])
