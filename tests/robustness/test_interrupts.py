"""Ctrl-C ends what would take hours, and the next call works."""

import json
import os
import signal

import psutil
import pytest

import pyhalide as hl
from tests.robustness.interrupting import seconds_to_stop
from tests.robustness.pipelines import check, slope
from tests.robustness.processes import DEADLINE, in_forks, python, started


def test_a_run(engine):
    python(
        "from tests.robustness.interrupting import *\n"
        f"for shape in SHAPES: interrupt(shape, {engine!r})"
    )


def test_a_run_on_a_device():
    if not hl.host_supports_target_device(hl.Target("host-opencl")):
        pytest.skip("there is no OpenCL device")
    python(
        "from tests.robustness.interrupting import *; interrupt(many_kernels, 'vm', 'host-opencl')"
    )


def test_a_compile_leaves_no_process_and_no_file(cache_folder, monkeypatch, tmp_path):
    stuck, record, scratch = tmp_path / "stuck", tmp_path / "record", tmp_path / "scratch"
    stuck.write_text(
        f'touch "$TMPDIR/left"; sleep {3 * DEADLINE} &\n'
        f"echo $$ $! > '{record}.new'; mv '{record}.new' '{record}'; wait"
    )
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", None)

    def interrupt():
        func = slope(1)
        with monkeypatch.context() as patch:
            patch.setenv("CC", f"sh '{stuck}'")
            seconds_to_stop(lambda: check(func, 1, "native"), record.exists)
        assert not any(scratch.iterdir()) and not cache_folder.exists()
        shell, sleeper = map(int, record.read_text().split())
        assert not psutil.pid_exists(shell)
        while is_alive(sleeper):
            os.sched_yield()
        check(func, 1, "native")

    assert in_forks(interrupt) == [0]


def is_alive(process):
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_command_while_it_is_being_imported():
    script = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def press(event, details):
    if event == "import" and details[0] == "numpy":
        os.kill(os.getpid(), {signal.SIGINT:d})
sys.addaudithook(press)
sys.argv[1:] = "info", "--json"
from _pyhalide_command import main
sys.exit(main())
"""
    with started(script) as process:
        output, errors = process.communicate(timeout=DEADLINE)
    assert (process.returncode, errors) == (130, "pyhalide: interrupted.\n")
    assert json.loads(output) == {"version": 1, "ok": False, "error": "interrupted."}
