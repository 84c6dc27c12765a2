"""A run allocates what its schedule implies."""

from itertools import pairwise

import numpy as np
import pytest

import pyhalide as hl
from pyhalide._fast import runtime
from pyhalide.api.internals import frozen
from pyhalide.engines import executable_for

WIDTH, HEIGHT, THREADS = 20_000, 96, 2
ROW = 4 * WIDTH
WORKING_STORAGE = ROW // 2  # the vm's registers, for each thread

x, y, xi, yi, strip = map(hl.Var, ["x", "y", "xi", "yi", "strip"])


@pytest.fixture(autouse=True)
def known_threads(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", str(THREADS))


def chain(length):
    stages = [hl.Func(f"stage{n}") for n in range(length)]
    stages[0][x, y] = x + y
    for before, stage in pairwise(stages):
        stage[x, y] = before[x, y - 1] - before[x, y] + before[x, y + 1]
    for stage in stages:
        stage.vectorize(x, 8)
    return stages


def peak_bytes(output, engine, height=HEIGHT):
    pipeline = hl.Pipeline(output)
    result = np.asarray(pipeline.realize([WIDTH, height], engine=engine))
    np.testing.assert_array_equal(result, np.add.outer(range(height), range(WIDTH)))
    return executable_for(frozen(pipeline)).peak_bytes


def test_an_inlined_stage_takes_nothing(fast_engine):
    producer, output = hl.Func("producer"), hl.Func("output")
    producer[x, y] = x + y
    output[x, y] = producer[x, y - 1] + 1
    assert peak_bytes(output.vectorize(x, 8), fast_engine) <= WORKING_STORAGE


def test_a_root_stage_takes_its_whole_region(fast_engine):
    producer, output = chain(2)
    producer.compute_root()
    assert 0 <= peak_bytes(output, fast_engine) - (HEIGHT + 2) * ROW <= WORKING_STORAGE


def test_a_chain_at_the_root_holds_two_stages_at_a_time(fast_engine):
    *producers, output = chain(7)
    for producer in producers:
        producer.compute_root()
    rows = (HEIGHT + 12) + (HEIGHT + 10)
    assert 0 <= peak_bytes(output, fast_engine) - rows * ROW <= WORKING_STORAGE


@pytest.mark.parametrize("height", [HEIGHT, 4 * HEIGHT])
@pytest.mark.parametrize("fold", [None, 3, 4])
def test_a_sliding_window_takes_a_few_rows(fast_engine, fold, height):
    producer, output = chain(2)
    producer.store_root().compute_at(output, y)
    if fold:
        producer.fold_storage(y, fold)
    peak = peak_bytes(output, fast_engine, height)
    assert (fold or 3) * ROW <= peak <= (fold or 4) * ROW + WORKING_STORAGE


def test_parallel_strips_take_a_window_for_each_thread(fast_engine):
    producer, output = chain(2)
    output.split(y, strip, y, 8).parallel(strip)
    producer.store_at(output, strip).compute_at(output, y).fold_storage(y, 4)
    peak = peak_bytes(output, fast_engine)
    assert 4 * ROW <= peak <= THREADS * (4 * ROW + WORKING_STORAGE)


def test_repeated_runs_keep_no_more_than_the_first(fast_engine):
    producer, output = chain(2)
    producer.compute_root()
    peak_bytes(output, fast_engine)
    kept = runtime.spare_bytes()
    for _ in range(3):
        peak_bytes(output, fast_engine)
    assert runtime.spare_bytes() == kept >= HEIGHT * ROW
