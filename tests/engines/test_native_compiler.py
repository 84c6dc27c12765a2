"""A compiler that is missing, or that misbehaves."""

import shlex

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.aot import toolchain
from pyhalide.engines import native, tools


@pytest.fixture
def realize(monkeypatch, tmp_path):
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))
    x, f = hl.Var("x"), hl.Func()
    f[x] = x + 1
    return lambda: np.asarray(f.realize([2], engine="native")).tolist()


@pytest.fixture
def pretend_compiler(monkeypatch, tmp_path):
    def install(script):
        path = tmp_path / "pretend cc"
        path.write_text(script)
        path.chmod(0o700)
        monkeypatch.setenv("CC", f"'{path}'")

    return install


@pytest.mark.parametrize(
    ("setting", "words"),
    [("", "found none. Install gcc"), ("absent", "'absent' was not found. Install"), ("'", "CC=")],
)
def test_no_compiler(realize, monkeypatch, tmp_path, setting, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CC", setting)
    assert not native.is_available()
    assert not native.is_cached("digest")
    with pytest.raises(hl.HalideError, match=words):
        realize()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("#!/bin/sh\necho out of cheese >&2; exit 3", "(?s)failed with status 3.*out of cheese"),
        ("#!/bin/sh\nexit 0", "wrote no library"),
        ("no program at all", "could not be started"),
        ('#!/bin/sh\nfor x; do case $x in *.so) echo >"$x";; esac; done', "not be loaded"),
    ],
)
def test_a_failing_compiler_caches_nothing(realize, pretend_compiler, tmp_path, script, words):
    pretend_compiler(script)
    with pytest.raises(hl.HalideError, match=words):
        realize()
    assert not (tmp_path / "cache").exists()


def test_a_compiler_that_hangs_is_stopped_and_quoted(realize, pretend_compiler, monkeypatch):
    pretend_compiler("#!/bin/sh\necho waiting for a licence >&2; sleep 1000 & wait")
    for seconds in 0.2, 2, 60:  # on a busy machine, it may not have spoken yet
        monkeypatch.setattr(tools, "TIMEOUT_SECONDS", seconds)
        with pytest.raises(hl.HalideError, match=f"did not finish in {seconds} seconds") as error:
            realize()
        if is_quoted := str(error.value).endswith("\nwaiting for a licence"):
            break
    assert is_quoted


def test_no_room_for_working_files(compiler, realize, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(hl.HalideError, match="could not write its working files"):
        realize()


def test_a_failure_is_not_remembered(compiler, realize, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CC", "false")
        with pytest.raises(hl.HalideError, match="failed with status 1"):
            realize()
    assert realize() == [1, 2]


@pytest.mark.parametrize(
    ("setting", "words"),
    [("'", "AR=.* is not a command"), ("true", "wrote no archive"), ("absent", "not be started")],
)
def test_a_failing_archiver(monkeypatch, setting, words):
    monkeypatch.setenv("AR", setting)
    with pytest.raises(hl.HalideError, match=words):
        toolchain.archive(b"", "name")


def test_a_compiler_for_files_that_hangs_is_stopped(pretend_compiler, monkeypatch):
    pretend_compiler("#!/bin/sh\nsleep 1000 & wait")
    monkeypatch.setattr(tools, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(hl.HalideError, match=r"did not finish in 0\.1 seconds"):
        toolchain.compile_for(toolchain.Machine("x86", 64, "linux"), "", "name")


@pytest.mark.parametrize("option", ["-Ofast -ffast-math", "-funsafe-math-optimizations"])
def test_options_in_cc_leave_floats_strict(compiler, monkeypatch, option):
    monkeypatch.setenv("CC", shlex.join(native.find_compiler().command) + f" {option}")
    given = hl.Buffer(np.float32([1, np.nan]))
    x, f = hl.Var("x"), hl.Func()
    # The sine links libm, and with that the start-up code which would flush denormals.
    f[x] = hl.select(hl.is_nan(given[x]), 7, (given[x] + 1e8) - 1e8), hl.sin(given[x])
    assert np.asarray(f.realize([2], engine="native")[0]).tolist() == [0, 7]
    assert (np.uint32([1]).view(np.float32) * 2).view(np.uint32) == 2
