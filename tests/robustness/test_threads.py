"""Eight threads, which Python switches between as often as it can."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.engines import ENGINES, auto, builds
from tests.robustness.pipelines import check, last_engine, slope
from tests.robustness.processes import DEADLINE, python

THREADS = 8


def at_once(work):
    """The results of `work(number)` on each thread."""
    barrier, interval = threading.Barrier(THREADS, timeout=DEADLINE), sys.getswitchinterval()

    def start(number):
        barrier.wait()
        return work(number)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def define_and_run(number):
    for engine in (*ENGINES, "auto")[number % 5], "vm":
        check(slope(number), number, engine)


def test_each_imports_defines_lowers_and_runs_its_own_in_a_new_process(cache_folder):
    python(f"from {__name__} import *; at_once(define_and_run)")


def test_they_agree_on_nodes_that_come_and_go_and_never_on_a_name():
    def build(_):
        sums, names = [], []
        for number in range(200):
            hl.Var("passing") * 3 + number % 2  # it dies at once, as another thread asks for it
            sums.append((hl.Var("passing") * 3 + number % 50 + 2)._node)
            names += (hl.Func().name(), hl.Func("popular").name(), hl.Var().name())
        return sums, names

    sums, names = zip(*at_once(build), strict=True)
    assert all(isinstance(node, ir.Add) for node in sums[0])
    assert len({id(node) for row in sums for node in row}) == 50
    assert len({name for row in names for name in row}) == THREADS * 600


@pytest.fixture
def compiles(monkeypatch):
    """The name of the engine, for each."""
    names, compile_afresh = [], builds.Builds._compile_afresh

    def note(self, name):
        names.append(name)
        return compile_afresh(self, name)

    monkeypatch.setattr(builds.Builds, "_compile_afresh", note)
    return names


def test_one_pipeline_that_has_never_run(engine):
    func = slope(1)

    def run(number):
        for turn in range(4):  # the later ones are repeats, but for a size that is new
            check(func, 1, engine, width=1 + number % 3 + turn // 3)

    at_once(run)


def test_auto_moves_to_native_under_them_with_one_compile(cache_folder, compiles, monkeypatch):
    monkeypatch.setattr(auto, "_COMPILE", 1e9)
    func = slope(2)
    check(func, 2, "auto")
    (executable,) = func._runner.frozen().executables.values()

    def run(number):
        for turn in range(20):
            if turn >= 10 + number % 2:
                executable.variants.general.ledger.spent = 2e9
            check(func, 2, "auto", width=1 + number % 3)

    at_once(run)
    assert (compiles, last_engine(func)) == (["vm", "native"], "native")


def test_a_broken_compiler_is_tried_once(compiles, monkeypatch, recwarn):
    monkeypatch.setenv("CC", "false")
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")  # so that auto wants native code at once
    monkeypatch.setattr(auto, "_COMPILE", 0)
    func = slope(3)
    func.compile_jit(engine="vm")
    at_once(lambda _: check(func, 3, "auto"))
    assert compiles == ["vm", "native"]
    assert len([each for each in recwarn if "staying on the vm" in str(each.message)]) == 1


def test_one_callable_keeps_their_arguments_and_their_failures_apart(fast_engine):
    x, image, shift = hl.Var("x"), hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32))
    doubled, shifted = hl.Func(), hl.Func()
    doubled[x] = image[x] * 2
    shifted[x] = doubled[x + shift]
    doubled.compute_root().parallel(x, 8, hl.TailStrategy.GuardWithIf).memoize()
    run = partial(shifted.compile_to_callable([image, shift]), engine=fast_engine)

    def call(number):
        cells, result = np.arange(40, dtype=np.int32) + number % 2, np.zeros(30, np.int32)
        for _ in range(10):
            run(cells, number, result)
            assert np.array_equal(result, cells[number:][:30] * 2)
            with pytest.raises(hl.RunError, match=f"accessed at {129 + number}, "):
                run(cells, 100 + number, result)

    at_once(call)
