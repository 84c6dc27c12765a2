"""It finds real failures and shrinks them, and takes nothing else for one."""

import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pyhalide.cli import fuzz
from pyhalide.cli.main import make_parser
from pyhalide.fuzzing import tasks, trials
from pyhalide.oracle import CheckFailed
from pyhalide.workers import Crashed, Hung

QUICK = "--engine vm --no-reference --json"
STENCILS = """
    photo = hl.ImageParam(hl.UInt(8), 2, "photo")
    rows, blur = hl.Func("rows"), hl.Func("blur")
    rows[x, y] = hl.i32(photo[x, y]) + photo[x + 1, y]
    blur[x, y] = rows[x, y] + 2 * rows[x, y + 1]
"""


def only_failure(ended):
    assert ended.status == 1, ended
    (failure,) = ended.json["failures"]
    return failure, Path(failure["script"]).read_text()


def first_seed(arguments, *tests):
    """The first from which the schedules pass these tests in turn, whatever a number draws."""
    plan = fuzz._plan(make_parser().parse_args(arguments.split()))
    return next(
        seed
        for seed in range(2000)
        if all(test(str(trials.draw(plan, n)[0])) for n, test in enumerate(tests, seed))
    )


def ending_of(script, **environment):
    """The exit status and standard error of a saved script."""
    ran = subprocess.run(
        [sys.executable, script], capture_output=True, env=os.environ | environment
    )
    return ran.returncode, ran.stderr.decode()


def test_a_planted_bug_is_found_and_shrunk(command, script, at_startup, tmp_path):
    script(STENCILS)
    planting = f"plant, 'split_count_rounds_down', {str(tmp_path / 'cache')!r}"
    at_startup(f"in_children({planting})")
    failure, text = only_failure(command("fuzz p.py:blur --size 7x3 --engine vm --count 3 --json"))
    assert failure["signature"] == "uninitialized after build_loop_nest"
    calls = [line for line in text.splitlines() if line.startswith(("rows.", "blur."))]
    assert 1 <= len(calls) <= 2 and "[1, 1]" in text.splitlines()[-1], text

    Path("p.py").unlink()
    assert ending_of(failure["script"]) == (0, "")
    at_startup(planting.replace(", ", "(", 1) + ")")
    status, error = ending_of(failure["script"])
    assert status == 1 and "after the pass build_loop_nest" in error


@pytest.mark.skipif(not importlib.util.find_spec("halide"), reason="halide is not installed")
def test_a_fault_of_halide_is_found_and_shrunk(command, script, mishaps, monkeypatch):
    monkeypatch.setattr(tasks, "_SHRINKING_TRIALS", 0)  # each would start Halide
    script("""
        squares, out = hl.Func("squares"), hl.Func("out")
        squares[x] = x * x + 1000
        out[x] = squares[hl.max(x, 0)] + squares[x + 1] * 3
    """)
    arguments = f"fuzz p.py:out --size 3 --against halide --count 1 {QUICK}"

    def slides_among_other_things(calls):
        window = "compute_at(out, x)\nsquares.store_root()\nsquares.store_in("
        return window in calls and "out." not in calls

    seed = first_seed(arguments, slides_among_other_things)
    failure, text = only_failure(command(f"{arguments} --seed {seed}"))
    assert failure["signature"].startswith("wrong_value in Halide with compute_at, store_")
    assert text.count("\nsquares.") == 2
    with pytest.raises(CheckFailed, match="Halide"):
        runpy.run_path(failure["script"])


def test_random_pipelines_pass(command, mishaps):
    ended = command("fuzz --engine vm --count 6").ok
    assert ended.out.startswith("fuzz: ok.\n6 candidates in ") and "6 passed." in ended.out


def test_tails_that_outgrow_a_given_input_are_no_failure(command, script, mishaps):
    script(STENCILS)
    np.save("photo.npy", np.arange(32, dtype=np.uint8).reshape(4, 8))
    overcomputing = []
    mishaps.append(lambda schedule, _: overcomputing.append("RoundUp" in str(schedule)))
    arguments = f"fuzz p.py:blur --input photo.npy --size 7x3 --count 6 {QUICK}"
    rounds_up = re.compile(r"^rows\.\w+\([xy], .*[358], hl.TailStrategy.RoundUp\)", re.M)
    ended = command(f"{arguments} --seed {first_seed(arguments, rounds_up.search)}").ok
    assert ended.json["counts"]["passed"] == 6 and any(overcomputing)
    assert len(overcomputing) > 6, "none had to be drawn again"

    failure, _ = only_failure(
        command(f"fuzz p.py:blur --input photo.npy --size 8x3 --count 2 --output more {QUICK}")
    )
    assert failure["signature"] == "out_of_bounds of photo in the definitions"


def test_outputs_keep_their_own_sizes_and_starting_contents(command, script, mishaps):
    script("""
        total, ramp = hl.Func("total"), hl.Func("ramp")
        total[x] = hl.undef(hl.Int(32))
        total[x] += x
        ramp[x, y] = x * y
        both = [total, ramp]
    """)
    np.savez("both.npz", init_0=np.ones(5, np.int32), out_1=np.ones((2, 3), np.int32))
    ended = command(f"fuzz p.py:both --inputs both.npz --count 8 {QUICK}").ok
    assert ended.json["counts"]["passed"] == 8


def test_any_name_and_any_schedule_of_its_own_will_do(command, script, mishaps):
    script("""
        f, r = hl.Func("outputs"), hl.RDom([(0, 2), (0, 2)])
        f[x] = hl.Param(hl.UInt(32), "pipeline")
        f[x] = f[x] * 31 + hl.u32(r.x + 7 * r.y)
        f.update().fuse(r.y, r.x, hl.RVar("reordered"))
    """)
    assert command(f"fuzz p.py:f --size 3 --count 2 {QUICK}").ok.json["counts"]["passed"] == 2


def test_a_name_stays_text_in_a_script(command, script, mishaps):
    script(r"""
        f = hl.Func("f\nraise SystemExit(9)\r\x1b coding: rot13")
        f[x] = hl.undef(hl.Int(32))
        f[x] += 1
    """)
    ended = command("fuzz p.py:f --size 2 --count 1 --engine vm")
    assert ended.status == 1 and "\x1b" not in ended.out + ended.err
    with pytest.raises(CheckFailed, match="uninitialized"):
        runpy.run_path(*Path("fuzz-p-f").glob("*.py"))


def test_a_process_that_dies_is_a_failure_and_the_search_goes_on(
    command, script, at_startup, monkeypatch
):
    monkeypatch.setenv("PYHALIDE_FLOATS", "strict")  # drawing sets it for good
    script("f = hl.Func('f')\nf[x] = x")
    at_startup("in_children(abort_on, '.vectorize(')")
    arguments = f"fuzz p.py:f --size 4 --count 2 {QUICK}"
    seed = first_seed(arguments, lambda one: ".vectorize(" in one, lambda one: "vector" not in one)
    ended = command(f"{arguments} --seed {seed}")
    failure, text = only_failure(ended)
    assert (
        failure["signature"] == "death with exit status -6"
        and text.count(".vectorize(") == 1
        and ".split(" not in text
    )
    assert 0 < ended.json["counts"]["passed"] == 2 - len(failure["seeds"])


def test_a_random_pipeline_that_hangs_is_shrunk(command, mishaps):
    def hang_on_splits(program, _):
        if ".split(" in str(program):
            raise Hung("no answer in 9 seconds")

    mishaps.append(hang_on_splits)
    failure, text = only_failure(command(f"fuzz --count 3 {QUICK}"))
    assert failure["signature"] == "no answer" and len(failure["seeds"]) > 1
    assert text.count(".split(") == 1 and text.count("hl.Func(") <= 2
    assert ".vectorize(" not in text
    runpy.run_path(failure["script"])


@pytest.mark.parametrize(
    ("is_slow", "result", "status"),
    [
        (lambda checks: checks.reference, "passed_without_reference", 0),
        (lambda checks: True, "too_slow", 2),
        (lambda checks: checks.engines, "failed", 1),
    ],
)
def test_slow_is_told_from_hung(is_slow, result, status, command, blur, mishaps):
    def rule(_, checks):
        if is_slow(checks):
            raise Hung("no answer in 9 seconds")

    mishaps.append(rule)
    ended = command("fuzz p.py:blur --size 3x2 --engine vm --count 1 --json")
    assert (ended.status, ended.json["counts"][result]) == (status, 1)


def test_a_failure_that_does_not_show_again_is_kept_and_says_so(command, blur, mishaps):
    deaths = iter(range(4))  # each of the two looks is taken twice

    def rule(*_):
        if next(deaths, None) is not None:
            raise Crashed("exit status -11")

    mishaps.append(rule)
    failure, text = only_failure(command(f"fuzz p.py:blur --size 3x2 --count 1 {QUICK}"))
    assert "# It did not show again" in text
    runpy.run_path(failure["script"])


def test_a_failure_that_no_script_can_hold_does_not_stop_the_search(
    command, blur, mishaps, monkeypatch
):
    def apply(schedule, pipeline, real=trials.Schedule.apply):
        if schedule.directives:
            raise KeyError("lost")
        real(schedule, pipeline)

    monkeypatch.setattr(trials.Schedule, "apply", apply)
    failure, text = only_failure(command(f"fuzz p.py:blur --size 3x2 --count 3 {QUICK}"))
    assert "# KeyError" in text
    with pytest.raises(SystemExit, match="No script could be made"):
        runpy.run_path(failure["script"])


def test_a_worker_with_another_version_is_an_error_and_no_failure(command, mishaps, monkeypatch):
    trials._candidates.cache_clear()
    monkeypatch.setattr(trials, "version", lambda: "0.0.1")
    assert "It has pyhalide 0.0.1" in command("fuzz --count 1").refusal
