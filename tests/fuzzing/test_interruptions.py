"""Whatever is killed halfway, each seed is counted once."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.workers.tasks import eventually, is_gone

COUNT, STALLING = 8, 4
FUZZ = f"fuzz p.py:blur --size 5x3 --engine vm --no-reference --count {COUNT} --json"


@pytest.fixture
def start(blur, python, at_startup, tmp_path):
    """Gives the command once a seed has stalled, with the ids of that child and of its parent."""
    at_startup("keep_to_loopback()", f"in_children(log_seeds, {str(tmp_path)!r}, {STALLING})")

    def start(*options):
        process = python("-m", "pyhalide", *FUZZ.split(), *options)
        eventually(lambda: (tmp_path / "stalled").exists() or process.poll() is not None)
        return process, *map(int, (tmp_path / "stalled").read_text().split())

    return start


def state_in(folder):
    return json.loads((folder / "fuzz-p-blur/state.json").read_text())


def assert_each_seed_counts_once(folder, printed):
    state, drawn = state_in(folder), [*map(int, (folder / "seeds").read_text().split())]
    assert (state["next_seed"], state["ahead"]) == (COUNT, [])
    assert (printed["ok"], printed["candidates"]) == (True, COUNT)
    assert printed["counts"]["passed"] == COUNT
    assert set(drawn) == set(range(COUNT)) and drawn.count(STALLING) == 2


def test_a_local_process_is_killed(start, tmp_path):
    process, child, _ = start("--jobs", "2")
    os.kill(child, signal.SIGKILL)
    assert_each_seed_counts_once(tmp_path, json.load(process.stdout))


def test_a_dask_worker_is_killed(start, python, tmp_path, tmp_path_factory):
    cluster = python("-m", "tests.workers.cluster", "2", cwd=tmp_path_factory.mktemp("elsewhere"))
    try:
        process, child, worker = start("--scheduler", cluster.stdout.readline().strip())
        assert worker not in (process.pid, cluster.pid)
        (tmp_path / "p.py").unlink()  # workers need none of our files
        os.kill(worker, signal.SIGKILL)
        assert_each_seed_counts_once(tmp_path, json.load(process.stdout))
        assert eventually(lambda: is_gone(child))
    finally:
        cluster.communicate()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl_c", "kill"])
def test_the_command_is_stopped_and_resumed(how, start, command, tmp_path):
    process, child, _ = start("--jobs", "2")
    eventually(lambda: state_in(tmp_path)["next_seed"] == STALLING)
    eventually(lambda: len(state_in(tmp_path)["ahead"]) == COUNT - STALLING - 1)
    assert "Another run is using fuzz-p-blur" in command(FUZZ.removesuffix("--json")).refusal
    process.send_signal(how)
    if how == signal.SIGINT:
        printed = json.load(process.stdout)
        assert (process.wait(), printed["ok"], printed["candidates"]) == (130, False, COUNT - 1)
    assert eventually(lambda: is_gone(child))
    Path("fuzz-p-blur/state.json.partial").write_text('{"format": "pyhal')
    assert_each_seed_counts_once(tmp_path, command(FUZZ).json)
    assert len((tmp_path / "seeds").read_text().split()) == COUNT + 1
