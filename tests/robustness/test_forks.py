"""A child has only the thread that forked it, and must not wait for any of the others."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api import variables
from pyhalide.engines import digest, native, vm
from pyhalide.engines.binding import Binding
from pyhalide.graph import Arguments, Region, View
from pyhalide.host import dumps, memo
from pyhalide.lower.workspace import workspace
from tests.codegen.vm.programs import at, loop, memory, program
from tests.engines.test_calls import invoke
from tests.robustness.pipelines import check, slope
from tests.robustness.processes import DEADLINE, in_forks


@pytest.fixture(autouse=True)
def several_workers(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")


@contextmanager
def another_thread_paused_in(work):
    """`work` is given a function, whose first call on either side of a fork is the pause."""
    has_paused, may_go_on = threading.Event(), threading.Event()

    def pause():
        if not has_paused.is_set():
            has_paused.set()
            may_go_on.wait()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, pause)
        try:
            assert has_paused.wait(DEADLINE)
            yield
        finally:
            may_go_on.set()
        future.result()


def test_parent_child_and_grandchild_each_run_parallel_loops(fast_engine):
    func = slope(1)

    def run(generations):
        check(func, 1, fast_engine, 1000, 1000)  # long enough to be shared
        assert not generations or in_forks(lambda: run(generations - 1)) == [0]
        check(func, 1, fast_engine, 1000, 1000)

    run(2)


@pytest.mark.parametrize(
    "held",
    [variables._vars_lock.here, memo._cache._lock.here, dumps._one_writer.here, workspace],
    ids=["vars", "memo", "dumps", "workspace"],
)
def test_a_lock_that_another_thread_holds(held, tmp_path):
    def hold(pause):
        with held():
            pause()

    def use_them_all():
        v, kept, dumped, out = hl.Var(), hl.Func(), hl.Func(), hl.Func()
        kept[v] = v * 2
        dumped[v] = kept[v] + 1
        out[v] = dumped[v]
        kept.compute_root().memoize()
        dumped.compute_root().debug_to_file(str(tmp_path / "dumped.npy"))
        assert np.asarray(out.realize([3], engine="vm")).tolist() == [1, 3, 5]
        assert gc.isenabled()

    with another_thread_paused_in(hold):
        assert in_forks(use_them_all) == [0]


def test_a_pipeline_that_another_thread_is_compiling(compiler, monkeypatch):
    """That thread is in a cached_property too."""
    func, real = slope(2), digest.digest

    def compile_it(pause):
        monkeypatch.setattr(digest, "digest", lambda pipeline: pause() or real(pipeline))
        check(func, 2, "native")

    with another_thread_paused_in(compile_it):
        assert in_forks(lambda: check(func, 2, "native")) == [0]


def test_an_atomic_update_that_another_thread_is_in(fast_engine):
    cells, pauses = memory("cells"), []
    stores = [ir.Store(cells, at(n), ir.Const(ir.INT32, 7)) for n in range(2)]
    update = ir.Atomic(ir.block(invoke(lambda: pauses[0]()), *stores))
    flat = program(loop(2, lambda _: update, ir.LoopKind.PARALLEL), {cells: np.zeros(2, np.int32)})
    code = Binding(flat, (vm if fast_engine == "vm" else native).compile_program(flat))

    def run():
        data, array = np.zeros(2, np.int32), cells.array
        code.run(Arguments({array: (View(data, (0,)),)}, {array: Region((0,), (2,))}, {}))
        assert data.tolist() == [7, 7]

    with another_thread_paused_in(lambda pause: pauses.append(pause) or run()):
        assert in_forks(run) == [0]
