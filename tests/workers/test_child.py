"""A Child outlives nobody, and nothing that happens in it reaches its caller but an exception."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pyhalide.workers import Child, Crashed, Hung, Raised, WorkersFailed, local_workers
from tests.workers import tasks
from tests.workers.tasks import eventually, is_gone, wait_for_the_end_of


def test_it_is_replaced_after_a_crash_and_kept_after_an_exception():
    with Child() as child:
        with pytest.raises(Crashed, match="exit status 3"):
            child.call(os._exit, 3)
        pid = child.call(os.getpid)
        with pytest.raises(Raised, match=r"ValueError.*twelve") as caught:
            child.call(int, "twelve")
        assert "Traceback" in str(caught.value.__cause__)
        assert child.call(os.getpid) == pid
    assert is_gone(pid)


def test_a_death_between_calls_is_not_the_next_call_s_fault():
    with Child() as child:
        os.kill(pid := child.call(os.getpid), signal.SIGKILL)
        eventually(lambda: is_gone(pid))
        assert child.call(abs, -2) == 2


def test_a_death_is_noticed_though_a_fork_lives_on():
    with Child() as child, pytest.raises(Crashed, match="exit status 7"):
        child.call(tasks.die_and_leave_a_fork)


def test_a_hang_is_stopped_with_all_that_it_started(tmp_path):
    with Child() as child:
        child.call(tasks.is_gone, os.getpid())
        with pytest.raises(Hung, match="no answer in 1 seconds"):
            child.call(tasks.hang_with_a_helper, tmp_path / "ids", seconds=1)
        wait_for_the_end_of(tmp_path / "ids")
        assert child.call(abs, -2) == 2


def test_a_hung_child_goes_when_its_parent_is_killed(tmp_path):
    script = (
        "import sys; from pyhalide.workers import Child; from tests.workers import tasks\n"
        "Child(600).call(tasks.hang_with_a_helper, sys.argv[1])"
    )
    ids, root = tmp_path / "ids", Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script, ids], cwd=root) as parent:
        try:
            eventually(ids.exists)
        finally:
            parent.kill()
    wait_for_the_end_of(ids)


def test_a_setup_that_fails_is_no_crash():
    with Child(setup=(int, "twelve")) as child, pytest.raises(ChildProcessError, match="twelve"):
        child.call(abs, 1)


def test_workers_outlast_a_crash_and_abandon_a_hang(tmp_path):
    with local_workers(2) as workers:
        workers.submit(tasks.call, tasks.hang_with_a_helper, tmp_path / "ids")
        futures = [workers.submit(tasks.call, *call) for call in [(os._exit, 3), (abs, -2)]]
        assert [*map(workers.result, futures)] == ["exit status 3", 2]
        with pytest.raises(WorkersFailed, match=r"could not run a task.*function"):
            workers.result(workers.submit(tasks.call))
        eventually((tmp_path / "ids").exists)
    wait_for_the_end_of(tmp_path / "ids")
