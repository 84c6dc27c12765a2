"""Choosing an engine, and keeping what it compiles."""

import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api.internals import bound, frozen
from pyhalide.engines import auto, executable_for
from pyhalide.engines.executable import MOST_EXECUTABLES
from pyhalide.graph import Arguments, Pipeline, Region
from pyhalide.ir import INT32, Array

x, y = hl.Var("x"), hl.Var("y")


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))


def squares():
    f = hl.Func("squares")
    f[x] = x * x
    return hl.Pipeline(f)


def engine_that_runs(pipeline, engine=None):
    assert np.asarray(pipeline.realize([4], engine=engine)).tolist() == [0, 1, 4, 9]
    return executable_for(bound(pipeline, [4])[0]).last_engine


def python(script, **environment):
    return subprocess.check_output(
        [sys.executable, "-W", "error", "-c", script], env={**os.environ, **environment}, text=True
    )


def test_the_environment_chooses_and_the_argument_overrides_it(engine, monkeypatch):
    pipeline = squares()
    monkeypatch.setenv("PYHALIDE_ENGINE", engine)
    assert engine_that_runs(pipeline) == engine
    other = "vm" if engine == "algorithm" else "algorithm"
    assert engine_that_runs(pipeline, other) == other


@pytest.mark.parametrize("name", ["jit", "VM", "", 3])
def test_an_unknown_engine_is_refused(name):
    with pytest.raises(hl.HalideError, match=f"engine={name!r}.*algorithm, reference, vm, native"):
        squares().realize([4], engine=name)


@pytest.mark.parametrize("variable", ["PYHALIDE_ENGINE", "PYHALIDE_FLOATS"])
def test_an_unknown_setting_is_refused(variable, monkeypatch):
    monkeypatch.setenv(variable, "fast")
    with pytest.raises(hl.HalideError, match=f"{variable}='fast'"):
        squares().realize([4])


def test_auto_starts_on_the_vm_and_moves_once_that_has_cost_a_compile(compiler, monkeypatch):
    pipeline = squares()
    assert engine_that_runs(pipeline) == "vm"
    ticks = iter(range(100))
    for module in ("executable", "repeats"):
        monkeypatch.setattr(f"pyhalide.engines.{module}.perf_counter", lambda: next(ticks) / 25)
    engines = [engine_that_runs(pipeline) for _ in range(8)]
    assert engines == ["vm"] * 4 + ["native"] * 4


@pytest.mark.parametrize(
    ("size", "steps", "is_large"), [(9, 9, False), (10**6, 9, False), (10**6, 10**6, True)]
)
def test_auto_foresees_a_large_run(size, steps, is_large):
    length, f = hl.Param(hl.Int(32), "length"), hl.Func("f")
    f[x] = hl.sum(x ^ hl.RDom([(0, length)]).x)
    snapshot = frozen(f)
    requests = {snapshot.outputs[0]: Region((0,), (size,))}
    arguments = Arguments({}, requests, {snapshot.params[0].var: steps})
    assert auto.Ledger(snapshot).is_worth_compiling(arguments) == is_large


def test_auto_takes_native_code_that_is_on_disk(compiler):
    engine_that_runs(squares(), "native")
    assert engine_that_runs(squares()) == "native"


def test_auto_keeps_to_one_engine_when_floats_are_relaxed(compiler, monkeypatch):
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    assert engine_that_runs(squares()) == "native"


def test_auto_says_when_the_compiler_is_broken(tmp_path, monkeypatch):
    broken = tmp_path / "broken-cc"
    broken.write_text("#!/bin/sh\necho 'out of order' >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("CC", str(broken))
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    pipeline = squares()
    with pytest.warns(RuntimeWarning, match="(?s)staying on the vm.*out of order") as caught:
        assert [engine_that_runs(pipeline) for _ in range(2)] == ["vm", "vm"]
    assert len(caught) == 1
    with pytest.raises(hl.HalideError, match="out of order"):
        pipeline.realize([4], engine="native")


SQUARES = """
import sys, numpy as np, pyhalide as hl
x, f = hl.Var("x"), hl.Func("f")
f[x] = x * x
"""


def test_with_no_compiler_auto_runs_and_native_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    script = """
print(np.asarray(f.realize([4])))
try:
    f.realize([4], engine="native")
except hl.HalideError as error:
    print(error)
"""
    printed = python(SQUARES + script, PATH=str(tmp_path), PYHALIDE_FLOATS="relaxed")
    result, error = printed.split("\n", 1)
    assert result == "[0 1 4 9]"
    assert "install" in error.lower()
    assert "gcc" in error


def test_the_algorithm_engine_needs_neither_lowering_nor_the_extensions():
    script = "print(np.asarray(f.realize([4], engine='algorithm')), *sys.modules)"
    printed = python(SQUARES + script)
    assert printed.startswith("[0 1 4 9]")
    assert not {"pyhalide.lower", "pyhalide._fast"} & set(printed.split())


def test_a_repeat_call_compiles_and_evaluates_nothing(fast_engine, monkeypatch):
    pipeline = squares()
    engine_that_runs(pipeline, fast_engine)
    monkeypatch.delattr("pyhalide.engines.builds.Builds._compile_afresh")
    monkeypatch.delattr("pyhalide.engines.bounds.BoundsQuery._evaluate")
    monkeypatch.setattr(Pipeline, "__hash__", None)
    assert np.asarray(pipeline.realize([4], engine=fast_engine)).tolist() == [0, 1, 4, 9]


def test_equal_snapshots_share_an_executable_until_many_others_are_used():
    output = Array("f", (INT32,), 1)
    first = weakref.ref(executable_for(Pipeline((output,), ())))
    assert executable_for(Pipeline((output,), ())) is first()
    for _ in range(MOST_EXECUTABLES):
        executable_for(Pipeline((Array("g", (INT32,), 1),), ()))
    gc.collect()
    assert first() is None


def test_a_run_keeps_no_hold_on_its_buffers(engine):
    pipeline, array = squares(), np.zeros(4, np.int32)
    pipeline.realize(hl.Buffer(array), engine=engine)
    watcher = weakref.ref(array)
    del array
    gc.collect()
    assert watcher() is None


def test_threads_share_a_pipeline(fast_engine):
    rows, total = hl.Func("rows"), hl.Func("total")
    rows[x, y] = x * y
    total[x, y] = rows[x, y] + rows[x + 1, y]
    rows.compute_at(total.parallel(y), y)
    pipeline = hl.Pipeline(total)

    def is_right(size):
        result = np.asarray(pipeline.realize([size, 9], engine=fast_engine))
        return np.array_equal(result, np.outer(range(9), 2 * np.arange(size) + 1))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1, 200)))


@pytest.mark.parametrize("is_parallel", [False, True])
def test_ctrl_c_stops_a_run_that_would_take_years(fast_engine, is_parallel):
    script = f"""
import os, signal, threading, numpy as np, pyhalide as hl
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(60)
x, f, n = hl.Var("x"), hl.Func("f"), hl.Param(hl.Int(32), "n")
r = hl.RDom([(0, n), (0, n), (0, n)])
f[x] = hl.u32(x)
f[x] = f[x] * f[x] + hl.u32(r.x ^ r.y ^ r.z)
if {is_parallel}:
    f.parallel(x).update().parallel(x)
n.set(1)
f.realize([4])
n.set(10**6)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    f.realize([4])
except KeyboardInterrupt:
    n.set(1)
    print(np.asarray(f.realize([4])))
"""
    assert python(script, PYHALIDE_ENGINE=fast_engine) == "[0 1 4 9]\n"
