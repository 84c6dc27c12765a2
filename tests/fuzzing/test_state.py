"""The folder: its format, what it refuses, and the limits that a run keeps to."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from pyhalide.fuzzing import search
from pyhalide.fuzzing.plan import Result, Verdict, version
from pyhalide.fuzzing.state import State
from pyhalide.workers import Crashed, folders

QUICK = "--engine vm --no-reference"
STATE = Path("fuzz-random/state.json")


@pytest.fixture
def version_1(command):
    """Seeds 0, 1 and 3 are done. One failure has its script, and one waits to be shrunk."""
    saved = json.loads(Path(__file__).with_name("state_1.json").read_text())
    saved["identity"]["pyhalide"] = version()
    STATE.parent.mkdir()
    STATE.write_text(json.dumps(saved))
    return saved


def test_version_1_is_written_as_it_is_read(version_1):
    head = {key: version_1[key] for key in ("format", "version", "identity")}
    assert json.loads(json.dumps(head | State.from_json(version_1, 0).as_json())) == version_1


def test_version_1_is_resumed(version_1, command, mishaps):
    found = command(f"fuzz {QUICK} --count 5 --json").json
    assert (found["candidates"], found["counts"]["passed"]) == (5, 3)
    assert [failure["seeds"] for failure in found["failures"]] == [[1], [3]]
    assert Path(found["failures"][1]["script"]).exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "is of version 2, and this pyhalide reads 1"),
        ({"format": "other"}, "is not the state of pyhalide fuzz"),
        ({"identity": None}, "is damaged"),
        ({"ahead": []}, "do not match its seeds"),
        ({"failures": [1]}, "is damaged"),
        ({"next_seed": float("inf")}, "is damaged"),
        ({"seconds": float("nan")}, "has run for nan seconds"),
        ({"version": "1"}, "is of version '1', and"),
        ('{"format": "pyh', "is damaged"),
        ("[]", "is not the state of"),
    ],
)
def test_a_bad_state_is_refused_and_left_alone(change, cause, version_1, command):
    text = change if isinstance(change, str) else json.dumps(version_1 | change)
    STATE.write_text(text)
    assert cause in command(f"fuzz {QUICK}").refusal
    assert STATE.read_text() == text


def test_only_the_same_search_is_resumed(command, blur, mishaps):
    np.save("a.npy", np.zeros((2, 3), np.uint8))
    np.save("b.npy", np.ones((2, 3), np.uint8))
    start = "fuzz p.py:blur --output out --count 1 --engine vm"
    same = f"{start} --size 3x2 --input a.npy"
    assert command(same).ok
    for other, cause in {
        f"{start} --size 3x2 --input b.npy": "the pipeline with its inputs was",
        f"{same} --param gain=2": "the pipeline with its inputs was",
        "fuzz --output out --engine vm": "and is now random",
        f"{start} --size 2x2 --input a.npy": "the size was 3x2, and is now 2x2",
        f"{same} --no-reference": "the reference was on, and is now off",
        f"{same} --seed 1": "--seed was 0, and is now 1",
    }.items():
        assert cause in command(other).refusal

    text = Path("p.py").read_text()
    Path("p.py").write_text("\n\n" + text.replace("compute_root", "compute_inline"))
    assert "2 passed" in command(f"{same} --count 2 --timeout 200 --jobs 2").ok.out
    Path("p.py").write_text(text.replace("x + 1", "x + 2"))
    assert "the pipeline with its inputs was" in command(same).refusal


def test_a_write_that_fails_halfway_loses_nothing(command, mishaps, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    assert command(f"fuzz {QUICK} --count 1").ok
    before = STATE.read_text()
    with monkeypatch.context() as patch:
        patch.setattr(folders.os, "fsync", fail)
        assert "No space left" in command(f"fuzz {QUICK} --count 2").refusal
    assert STATE.read_text() == before
    assert "2 passed" in command(f"fuzz {QUICK} --count 2").ok.out


def test_shrinking_that_is_interrupted_is_taken_up_again(command, blur, mishaps, monkeypatch):
    def die(*_):
        raise Crashed("exit status -11")

    def interrupt(*_):
        raise KeyboardInterrupt

    mishaps.append(die)
    arguments = f"fuzz p.py:blur {QUICK} --count 1"
    with monkeypatch.context() as patch:
        patch.setattr(search.tasks, "reduce", interrupt)
        ended = command(arguments)
    assert ended.status == 130 and "not yet shrunk" in ended.out
    ended = command(arguments)
    (saved,) = Path("fuzz-p-blur").glob("*.py")
    assert ended.status == 1 and str(saved) in ended.out and "1 failed" in ended.out


def test_failures_that_shrink_to_the_same_are_one():
    state = State(0)
    for seed, signature in enumerate("abc"):
        state.record(seed, Verdict(Result.FAILED, signature=signature))
    assert (state.rename("a", "b"), state.rename("b", "d"), state.rename("c", "a")) == (*"bdd",)
    state.record(3, Verdict(Result.FAILED, signature="a"))
    assert {name: sorted(one.seeds) for name, one in state.failures.items()} == {"d": [0, 1, 2, 3]}


def test_it_stops_when_the_time_is_up(command, mishaps, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    def take_ten_seconds(*_):
        search.time.now += 10

    monkeypatch.setattr(search, "time", Clock())
    mishaps.append(take_ten_seconds)
    found = command(f"fuzz {QUICK} --seconds 35 --json").ok.json
    assert (found["candidates"], found["seconds"]) == (4, 40)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--size 4x4", "--size needs a PIPELINE"),
        ("--jobs 0", "from 1 to 1,024"),
        ("--seconds nan", "number of seconds"),
        ("--jobs 2 --scheduler tcp://127.0.0.1:1", "not allowed with"),
        ("--scheduler 127.0.0.1:port", "Can't reach a Dask scheduler at 127.0.0.1:port"),
        ("--output p.py", "Can't use the folder p.py"),
    ],
)
def test_wrong_usage(options, cause, command, blur):
    assert cause in command(f"fuzz {options}").refusal


def test_the_extra_for_a_cluster_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pyhalide[cluster]" in command("fuzz --scheduler tcp://127.0.0.1:1").refusal
