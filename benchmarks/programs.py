"""Count the random scheduled programs a second that are built, lowered and run once.

The vm and Halide's JIT get the same programs, in turns. Each runs in a child process, since
Halide can crash. A program counts only if both run it and their outputs are equal.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide.strategies import Program
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program

Timed = tuple[float, list[NDArray[Any]]]


def programs(funcs: range) -> Iterator[Program]:
    """Their inputs have fixed sizes, or else Halide would compile each a second time."""
    for seed in itertools.count():
        program = draw_program(Recorded(seed), Scope(approximate_math=False, portable=True))
        if program.definitions.count("hl.Func(") in funcs:
            boxes = program.build()._input_boxes()
            roomy = {name: tuple((a - 32, n + 64) for a, n in box) for name, box in boxes.items()}
            yield program._with_input_boxes(roomy)


def timed(module: str, program: Program) -> Timed | None:
    hl = importlib.import_module(module)
    start = time.perf_counter()
    try:
        outputs = program.build(hl).run()
    except (hl.HalideError, ValueError):
        return None
    return time.perf_counter() - start, outputs


def _prepare() -> None:
    os.environ.update(PYHALIDE_ENGINE="vm", HL_JIT_TARGET="host-strict_float")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # both warn of odd schedules


class Side:
    """A child that has run `warm_up`, so that imports and Halide's runtime are not timed."""

    def __init__(self, module: str, warm_up: Program) -> None:
        self.module, self.warm_up = module, warm_up
        self._start()

    def _start(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)
        self.pool.submit(timed, self.module, self.warm_up).result()

    def run(self, program: Program) -> Timed | None:
        try:
            return self.pool.submit(timed, self.module, program).result()
        except BrokenProcessPool:
            self._start()
            return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=100, metavar="N")
    count = parser.parse_args().programs
    drawn = programs(funcs=range(4, 7))
    warm_up = next(drawn)
    vm, halide = Side("pyhalide", warm_up), Side("halide", warm_up)
    pairs = []
    for program in itertools.islice(drawn, count):
        ours, theirs = vm.run(program), halide.run(program)
        if ours and theirs and all(map(np.array_equal, ours[1], theirs[1])):
            pairs.append((ours[0], theirs[0]))
    print(f"{len(pairs)} of {count} programs of 4 to 6 Funcs ran alike on both.")
    print("engine  programs a second  median ms")
    columns = list(zip(*pairs, strict=True))
    for name, times in zip(("vm", "Halide"), columns, strict=True):
        print(f"{name:6}  {len(times) / sum(times):17.1f}  {1000 * statistics.median(times):9.1f}")
    print(f"The vm handles {sum(columns[1]) / sum(columns[0]):.1f} times as many.")


if __name__ == "__main__":
    main()
