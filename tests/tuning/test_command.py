"""`pyhalide tune` from end to end, with real processes and real code."""

import json
import runpy
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model import load_weights
from pyhalide.tuning import tasks
from pyhalide.tuning.bench import Bench
from pyhalide.tuning.proposals import Proposer
from pyhalide.workers import Child
from tests.workers.tasks import eventually

TUNE = "tune p.py:counts --size 16 --threads 2 --timeout 600 --json"
FOLDER = Path("tune-p-counts")


@pytest.fixture(autouse=True)
def histogram(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script("""
        photo = hl.Buffer((np.arange(2560) ** 2 // 500).astype("B").reshape(40, 64), "photo")
        bins, counts, r = hl.Func("bins"), hl.Func("counts"), hl.RDom([(0, 64), (0, 40)], "r")
        bins[x, y] = hl.i32(photo[x, y] / 16)
        counts[x] = 0
        counts[bins[r.x, r.y]] += 1
    """)


def candidates():
    paths = sorted(FOLDER.glob("candidate-*.json"))
    return [json.loads(path.read_text())["samples"][0] for path in paths]


def on_running(hook):
    """A schedule that compiles, and then does that when it is run."""
    return f"import tests.tuning.hooks as h, pyhalide.tuning.bench as b; b.Bench.run = h.{hook}"


def test_bad_candidates_are_recorded_and_skipped(command, monkeypatch):
    racing = (
        "f = pipeline.get_func(1); f.update().allow_race_conditions().vectorize(f.rvars()[0], 8)"
    )
    planted = [on_running("crash"), on_running("hang"), racing, "pipeline.get_func(99)", "pass"]
    untuned, call, found = Proposer.untuned, Child.call, []

    def impatient_with_the_hang(self, function, *args, seconds):
        is_doomed = args == (Bench.run, on_running("hang"))
        return call(self, function, *args, seconds=0.2 if is_doomed else seconds)

    def first(self):
        found.append(untuned(self))
        return found[0]

    def propose(self, samples, deadline):
        return replace(found[0], source=planted.pop(0)) if planted else None

    monkeypatch.setattr(Proposer, "untuned", first)
    monkeypatch.setattr(Proposer, "next", propose)
    monkeypatch.setattr(Child, "call", impatient_with_the_hang)
    monkeypatch.setattr(tasks, "_LEEWAY", 600)
    printed = command(f"{TUNE} --count 9").ok.json
    reasons = [failure["reason"] for failure in printed["failures"]]
    assert "Running it kills its process, with exit status -6" in reasons[0]
    assert "Running it gives no answer in 0.2 seconds" in reasons[1]
    assert "wrong answer. counts is wrong in" in reasons[2]
    assert "only 2 functions" in reasons[3]
    assert [bool(one["seconds"]) for one in candidates()] == [True, *[False] * 4, True]
    assert printed["tuned_run_seconds"] <= printed["search_run_seconds"]
    assert load_weights(FORMULA, FOLDER / "weights.json").timings == (
        load_weights(FORMULA).timings + 2
    )


def test_a_killed_run_resumes_on_a_cluster(
    command, python, at_startup, own_machine, tmp_path_factory
):
    at_startup(
        "keep_to_loopback()",
        "import sys",
        "from tests.tuning.hooks import be_patient, hang_after",
        f"if 'serve.py' not in str(sys.orig_argv): be_patient({str(own_machine)!r})",
        "if '--jobs' in sys.orig_argv: hang_after(2)",
    )
    cluster = python("-m", "tests.workers.cluster", "1", cwd=tmp_path_factory.mktemp("elsewhere"))
    try:
        process = python("-m", "pyhalide", *TUNE.split(), "--count", "9", "--jobs", "2")
        eventually(lambda: Path("stuck").exists() or process.poll() is not None)
        assert "Another run is using" in command(TUNE.removesuffix(" --json")).refusal
        process.send_signal(signal.SIGKILL)
        process.wait()
        before, address = candidates(), cluster.stdout.readline().strip()
        options = f"--count {len(before) + 1} --scheduler {address}"
        printed = json.load(python("-m", "pyhalide", *f"{TUNE} {options}".split()).stdout)
    finally:
        cluster.communicate()
    assert (printed["ok"], printed["candidates"], printed["failures"]) == (
        True,
        len(before) + 1,
        [],
    )
    sources = [one["source"] for one in candidates()]
    assert sources[:-1] == [one["source"] for one in before] and sources[-1] not in sources[:-1]

    variables = runpy.run_path("p.py")
    counts, wanted = variables["counts"], np.bincount(np.asarray(variables["photo"]).ravel() // 16)
    alone = counts.autoschedule([16], parallelism=2).schedule_source
    assert sources[0] == alone
    hl.strategies.Schedule.reset(counts)
    runpy.run_path(printed["schedule"], {"pipeline": hl.Pipeline(counts)})
    assert hl.strategies.Schedule.of(counts).directives
    assert np.asarray(counts.realize([16])).tolist() == wanted.tolist()
    assert (
        "--threads was 2, and is now 1" in command("tune p.py:counts --size 16 --threads 1").refusal
    )


def test_ctrl_c_leaves_a_folder_to_resume(command, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Proposer, "untuned", interrupt)
    ended = command("tune p.py:counts --size 16")
    assert ended.status == 130 and f"resume from {FOLDER}" in ended.out


def test_definitions_with_no_answer_are_refused(command, script):
    script('f = hl.Func("f"); f[x] = hl.Buffer(np.zeros(4, "f"), "few")[x]')
    refusal = command("tune p.py:f --size 16").refusal
    assert "no right answer" in refusal and "few" in refusal


def test_what_cannot_start_is_refused_before_any_folder_is_made(command, monkeypatch):
    Path("w").write_text("{}")
    assert (
        "weights in w: It is damaged" in command("tune p.py:counts --size 16 --weights w").refusal
    )
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "needs a C compiler" in command("tune p.py:counts --size 16").refusal
    assert not FOLDER.exists()
