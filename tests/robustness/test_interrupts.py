"""Ctrl-C ends a very long run within a second, and the next call works."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.robustness.interrupting import SHAPES, STRIP_SHAPES, seconds_to_stop
from tests.robustness.pipelines import check, slope
from tests.robustness.processes import DEADLINE, in_forks, python, started


def check_stop_within_a_second(shapes, engine):
    """A second of the processor's time, which a busy machine does not lengthen."""
    calls = (f"interrupt({one.__name__}, {engine!r}, clock=time.process_time)" for one in shapes)
    output = python(f"from tests.robustness.interrupting import *; print({', '.join(calls)})")
    assert max(map(float, output.split())) < 1, output


def test_a_run(engine):
    check_stop_within_a_second(SHAPES, engine)


def test_a_run_with_few_loops_for_its_work():
    check_stop_within_a_second(STRIP_SHAPES, "vm")


def test_a_run_on_a_device(opencl):
    python(
        "from tests.robustness.interrupting import *; interrupt(many_kernels, 'vm', 'host-opencl')"
    )


class StuckCompiler:
    """It starts another program, writes a file, and never ends."""

    def __init__(self, folder):
        self.record, self.scratch, script = folder / "record", folder / "scratch", folder / "stuck"
        self.scratch.mkdir()
        script.write_text(
            f'touch "$TMPDIR/left"; sleep {3 * DEADLINE} &\n'
            f"echo $$ $! > '{self.record}.new'; mv '{self.record}.new' '{self.record}'; wait"
        )
        self.command = f"sh '{script}'"

    def is_gone(self):
        processes = map(int, self.record.read_text().split())
        return not any(map(is_alive, processes)) and not any(self.scratch.iterdir())


@pytest.fixture
def stuck(cache_folder, monkeypatch, tmp_path):
    compiler = StuckCompiler(tmp_path)
    monkeypatch.setenv("TMPDIR", str(compiler.scratch))
    monkeypatch.setattr("tempfile.tempdir", None)
    return compiler


def compile_natively():
    check(slope(1), 1, "native")


def compile_an_object():
    slope(1).compile_to_object(os.devnull, [], "slope")


@pytest.mark.parametrize("work", [compile_natively, compile_an_object])
def test_a_compile_leaves_no_process_and_no_file(work, stuck, cache_folder, monkeypatch):
    def interrupt():
        with monkeypatch.context() as patch:
            patch.setenv("CC", stuck.command)
            seconds_to_stop(work, stuck.record.exists)
        assert not any(stuck.scratch.iterdir()) and not cache_folder.exists()
        wait_until(stuck.is_gone)
        work()

    assert in_forks(interrupt) == [0]


def test_nor_does_one_whose_whole_group_is_killed(stuck, monkeypatch):
    """That is how `fuzz` and `tune` end a candidate that takes too long."""
    monkeypatch.setenv("CC", stuck.command)
    with started(f"from {__name__} import *; compile_natively()"):
        wait_until(stuck.record.exists)
        assert not stuck.is_gone()
    wait_until(stuck.is_gone)


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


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
