"""The runtime, driven by C that is written against the text which emitted code gets."""

import ctypes
import multiprocessing
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pyhalide import ir
from pyhalide._fast import runtime
from pyhalide.engines.kernel import C_INTERFACE, Kernel
from pyhalide.errors import RunError
from tests.engines.bare import call

needs_threads = pytest.mark.skipif(not runtime.has_openmp, reason="built without OpenMP")

SAYS_ITS_VALUE = ir.AssertStmt(ir.FALSE, ir.Message("failed with {0}"), (ir.Var("n", ir.INDEX),))
NO_ROOM = ir.Allocate(ir.Memory("scratch", ir.FLOAT64), ir.Var("n", ir.INDEX))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("runtime") / "kernels.so"
    source = C_INTERFACE + Path(__file__).with_name("kernels.c").read_text()
    command = ["cc", "-shared", "-fPIC", "-pthread", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    library = ctypes.CDLL(str(path))

    def run(name, *values, site=SAYS_ITS_VALUE, symbols=None):
        entry = ctypes.cast(getattr(library, name), ctypes.c_void_p).value
        symbols = symbols or [
            ir.Var("n", ir.INDEX) if isinstance(value, int) else ir.Memory("cells", ir.INT64)
            for value in values
        ]
        return call(Kernel(entry, [site]), symbols, dict(zip(symbols, values, strict=True)))

    return run


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")


@pytest.fixture
def ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def cells(count=1):
    return np.zeros(count, np.int64)


@pytest.mark.parametrize("threads", ["1", "2", "7"])
@pytest.mark.parametrize("first", [0, -5, 2**40])
@pytest.mark.parametrize("extent", [-3, 0, 1, 2, 13, 10_001])
def test_each_iteration_runs_once(run, monkeypatch, threads, first, extent):
    monkeypatch.setenv("HL_NUM_THREADS", threads)
    counts = cells(max(extent, 0) + 1)
    run("visit", counts, first, first + extent)
    assert counts.tolist() == [1] * extent + [0]


@needs_threads
@pytest.mark.parametrize("entry", ["meet", "meet_under_one"])
def test_tasks_run_at_once(run, entry):
    arrivals = cells()
    run(entry, arrivals, 3)
    assert arrivals[0] == 3


@needs_threads
def test_a_loop_that_was_brief_stays_with_the_caller_until_it_is_not(run):
    threads = cells(64)

    def caller_did_all(microseconds):
        run("dawdle", threads, microseconds)
        assert threads.all()
        return set(threads.tolist()) == {threading.get_ident()}

    def is_trusted():
        """Only then is a whole quarter of the loop one piece."""
        return caller_did_all(0) and run("dawdle", threads, 0) == 16

    assert any(is_trusted() for _ in range(10_000))
    assert not caller_did_all(2000)


def test_an_inner_parallel_loop_stays_on_its_thread(run):
    threads = cells(32)
    run("nest", threads)
    assert threads.all()
    assert (threads.reshape(4, 8) == threads[::8, None]).all()


def test_one_thread_means_the_callers(run, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "1")
    threads = cells(32)
    run("nest", threads)
    assert set(threads.tolist()) == {threading.get_ident()}


@needs_threads
def test_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.delenv("HL_NUM_THREADS")
    default = runtime.thread_count()
    for setting, count in [("5", 5), ("0", default), ("", default), ("9" * 30, 256)]:
        monkeypatch.setenv("HL_NUM_THREADS", setting)
        assert runtime.thread_count() == count


@pytest.mark.parametrize("setting", ["many", "-1", "2.5"])
def test_a_bad_thread_count_is_refused(run, monkeypatch, setting):
    monkeypatch.setenv("HL_NUM_THREADS", setting)
    with pytest.raises(RunError, match=f"HL_NUM_THREADS is '{setting}'"):
        run("visit", cells(), 0, 1)


def test_the_first_failure_wins_skips_the_rest_and_frees_everything(run):
    run("churn", cells(), 1, 1000, 1)
    started = cells()
    with pytest.raises(RunError, match=r"^failed with 1$"):
        run("fail_all", started)
    assert 1 <= started[0] <= 3
    assert runtime.spare_bytes() == 0
    assert run("churn", cells(), 1, 10, 1) == 10


def test_a_failure_carries_values_of_any_type(run):
    symbols = [ir.Var("v", type_) for type_ in (ir.INT8, ir.UINT64, ir.FLOAT32)]
    site = ir.AssertStmt(ir.FALSE, ir.Message("{0}: {1} {2} {3}", ("{f}",)), tuple(symbols))
    with pytest.raises(RunError) as caught:
        run("report", -7, 2**64 - 1, 0.25, site=site, symbols=symbols)
    assert str(caught.value) == "{f}: -7 18446744073709551615 0.25"


def test_a_kernel_cannot_give_up_unnoticed(run):
    with pytest.raises(SystemError, match="without saying why"):
        run("give_up")


@pytest.mark.parametrize("count", [0, 1, 223, 224, 225, 100_000])
def test_blocks_are_aligned_and_counted(run, count):
    addresses = cells(5)
    assert run("churn", addresses, 5, count, 2) == 5 * count * 2
    assert not (addresses % 64).any()
    assert np.diff(np.sort(addresses)).min() >= 64 + 2 * count


def test_scratch_is_reused_between_runs(run):
    first, second = cells(3), cells(3)
    run("churn", first, 3, 777_000, 1)
    kept = runtime.spare_bytes()
    run("churn", second, 3, 777_001, 1)
    assert set(first) == set(second)
    assert runtime.spare_bytes() == kept >= 3 * 777_000


@pytest.mark.parametrize("blocks", [1, 20])
def test_scratch_that_is_kept_is_bounded(run, blocks):
    size = 2 * runtime.SCRATCH_BUDGET // blocks
    assert run("churn", cells(blocks), blocks, size, 1) == blocks * size
    assert runtime.spare_bytes() <= runtime.SCRATCH_BUDGET


@pytest.mark.parametrize("count", [2**55, 2**61, 2**63 - 1])
def test_an_impossible_allocation_reports_its_true_size(run, count):
    with pytest.raises(RunError, match=f"could not allocate {8 * count} bytes"):
        run("churn", cells(), 1, count, 8, site=NO_ROOM)


def test_ctrl_c_stops_a_serial_loop(run, ctrl_c_raises):
    outcome = cells()
    with pytest.raises(KeyboardInterrupt):
        run("interrupt", outcome)
    assert outcome[0] == -1
    assert run("churn", cells(), 1, 10, 1) == 10


@needs_threads
def test_ctrl_c_is_heard_while_the_caller_waits_for_another_thread(run, ctrl_c_raises):
    outcome = cells()
    with pytest.raises(KeyboardInterrupt):
        run("interrupt_helper", cells(), 2, threading.get_ident(), outcome)
    assert outcome[0] == -1


def test_runs_from_several_threads_overlap(run):
    """Each run's lone task waits for the other runs', so none may hold the GIL."""
    arrivals, callers = cells(), 4
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda _: run("meet_alone", arrivals, callers), range(callers)))
    assert arrivals[0] == callers


@needs_threads
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_still_have_threads(run):
    run("meet", cells(), 3)
    child = multiprocessing.get_context("fork").Process(target=run, args=("meet", cells(), 3))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    run("meet", cells(), 3)
