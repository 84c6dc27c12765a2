"""`check`, `profile`, `show` and `info`, and what all the subcommands share."""

import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.cli import info
from pyhalide.cli.main import COMMANDS, main, make_parser
from tests.replay.pipelines import data_of

DOCS = Path(__file__).parents[2] / "docs" / "command-line.md"
PYHALIDE = [sys.executable, "-m", "pyhalide"]

RACE = """
    counts, r = hl.Func("counts"), hl.RDom([(0, 4)], "r")
    counts[x] = 0
    counts[r / 2] += 1
    counts.vectorize(x, 2)
    counts.update().allow_race_conditions().parallel(r)
"""


def test_a_good_schedule_passes(command, blur):
    ended = command("check p.py:blur --engine vm").ok
    assert ended.out.startswith("check of blur: ok.\n") and not ended.err
    report = command("check p.py:blur --size 5x3 --no-reference --json").ok.json
    assert report["runs"] == [
        {"sizes": [5, 3], "mins": [0, 0], "checks": ["algorithm", "vm", "native"]}
    ]
    assert report["left_out"]["reference"].startswith("--no-reference, so")


def test_a_fault_has_status_1_and_its_blame(command, script):
    script(RACE)
    ended = command("check p.py:counts --size 2 --engine vm --json")
    (fault,) = ended.json["faults"]
    assert (ended.status, ended.json["ok"]) == (1, False)
    assert (fault["kind"], fault["func"], fault["coordinates"]) == ("race", "counts", [0])
    assert fault["location"] == {"file": "p.py", "line": 6}
    assert (
        "parallel" in fault["blame"]["schedule"] and "vectorize" not in fault["blame"]["schedule"]
    )
    assert (
        command("check p.py:counts --size 2 --no-blame --json").json["faults"][0]["blame"] is None
    )


def test_a_fault_in_a_file_points_at_no_line(command):
    scope = {"hl": hl, "x": hl.Var("x")}
    exec(RACE.replace("\n    ", "\n"), scope)
    hl.serialize_pipeline(hl.Pipeline(scope["counts"]), "p.hlpipe")
    ended = command("check p.hlpipe --size 2 --engine vm")
    assert ended.status == 1 and "\nrace in counts" in ended.out
    assert ".py" not in ended.out and "<unknown>" not in ended.out


def test_outputs_start_undefined_unless_they_are_given_a_start(command, script):
    script("f = hl.Func('f'); f[x] = hl.undef(hl.Int(32)); f[x] += x")
    np.savez("shape.npz", out_0=np.int32([1, 2]))
    np.savez("start.npz", init_0=np.int32([1, 2]))
    ended = command("check p.py:f --inputs shape.npz --engine vm")
    assert ended.status == 1 and "give --input OUTPUT=PATH" in ended.out
    assert command("check p.py:f --inputs start.npz --engine vm").ok


def test_a_check_of_nothing_is_neither_a_pass_nor_a_fault(command, script):
    script("f = hl.Func('f'); f[x] = x; f.bound(x, 0, 4)")
    ended = command("check p.py:f --size 9")
    assert ended.status == 2 and "nothing was checked" in ended.out


def test_an_illegal_schedule_is_a_fault(command, script):
    script(RACE.replace(".allow_race_conditions()", ""))
    ended = command("check p.py:counts --json")
    assert ended.status == 1 and ended.json["error"].startswith("p.py:8: ")


@pytest.mark.parametrize("engine", ["vm", "native"])
def test_a_profile_has_each_funcs_time_and_memory(command, blur, engine):
    profile = command(f"profile p.py:blur --size 500x400 --engine {engine} --runs 3 --json").ok.json
    funcs = {func["name"]: func for func in profile["funcs"]}
    assert (profile["engine"], profile["runs"], list(funcs)) == (engine, 3, ["wide", "blur"])
    assert funcs["wide"]["allocations"] == 1 and funcs["blur"]["peak_heap_bytes"] == 0
    assert 501 * 400 * 4 <= funcs["wide"]["peak_heap_bytes"] < 520 * 400 * 4
    assert 0 < sum(func["seconds"] for func in funcs.values()) <= profile["seconds"] * 1.001


def test_without_a_compiler(command, blur, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert re.search(
        "engine: vm.*wide:", command("profile p.py:blur --size 4x4 --runs 1").ok.out, re.S
    )
    for name in "run", "check", "profile":
        assert "needs a C compiler" in command(f"{name} p.py:blur --engine native").refusal
    about = command("info --json").ok.json
    assert (about["compiler"], about["engines"]) == (None, ["algorithm", "reference", "vm"])


def test_a_broken_compiler_is_no_fault_of_the_pipeline(command, blur, monkeypatch):
    monkeypatch.setenv("CC", "sh -c 'echo cannot execute cc1; exit 1'")
    for name in "check", "profile", "fuzz":
        assert "status 1" in command(f"{name} p.py:blur --engine native").refusal
    report = command("check p.py:blur --size 4x3 --json").ok.json
    assert report["left_out"]["native"].endswith("\ncannot execute cc1")
    assert "native" not in command("info --json").ok.json["engines"]


def test_nor_is_a_wrong_number_of_threads(command, blur, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "many")
    for name in "run", "check", "profile", "fuzz":
        assert "HL_NUM_THREADS is 'many'" in command(f"{name} p.py:blur --size 4x3").refusal


def test_info_follows_the_environment(command, blur, monkeypatch, tmp_path):
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    assert command("run p.py:blur --size 4x4 --engine native").ok
    about, (entry,) = command("info --json").ok.json, Path("cache").iterdir()
    cache = {"path": str(tmp_path / "cache"), "entries": 1, "bytes": entry.stat().st_size}
    assert (about["cache"], about["threads"]) == (cache, 3)
    assert "OpenCL" in [device["api"] for device in about["devices"]]
    assert f"pyhalide  {metadata.version('pyhalide')}," in command("info").ok.out


def test_the_loop_nest_and_the_ir(command, blur):
    assert command("show p.py:blur").ok.out.startswith("produce wide:\n  for y:\n")
    assert "ramp(" not in command("show p.py:blur --after build_loop_nest").ok.out
    assert "ramp(" in command("show p.py:blur --ir --json").ok.json["text"]
    assert command("show p.py:blur --after form_strips").ok.out.startswith("func blur(")
    assert "The passes are build_loop_nest, " in command("show p.py:blur --after x").refusal
    assert "goes with --ir" in command("show p.py:blur --c --after drop_hints").refusal
    assert "is the pipeline itself" in command("show p.py:blur -o p.py").refusal


def test_the_arguments_are_listed(command, script):
    script("""
        a, f = hl.ImageParam(hl.UInt(8), 1, "a"), hl.Func("f")
        f[x, c] = (a[x], hl.Param(hl.Float(32), "gain"))
        f.bound(c, 0, 3)
        a.dim(0).set_stride(2)
    """)
    assert command("show p.py:f --arguments -o -").ok.out.splitlines() == [
        "input   a     uint8    1 dimension, stride.0 = 2",
        "param   gain  float32",
        "output  f.0   uint8    2 dimensions, min.1 = 0, extent.1 = 3",
        "output  f.1   float32  2 dimensions, min.1 = 0, extent.1 = 3",
    ]


@pytest.mark.parametrize("start", ["show p.py:blur -o", "check p.py:blur --reproducer"])
def test_no_command_writes_over_its_input(command, blur, start):
    np.savez("a.npz", in_gain=1)
    assert command(f"{start} a.npz --inputs a.npz").refusal == "Can't write a.npz: it is an input."


def test_a_file_as_python_computes_the_same(command, blur):
    hl.serialize_pipeline(hl.Pipeline(runpy.run_path("p.py")["blur"]), "p.hlpipe")
    assert command("run p.py:blur --size 5x4 -o a.npz").ok
    assert command("show p.hlpipe --python -o plain.py").ok
    assert "vectorized" in command("show plain.py:pipeline").ok.out
    assert command("run plain.py:pipeline --inputs a.npz -o b.npy").ok
    assert command("show p.hlpipe --python --inputs a.npz -o whole.py").ok
    output = runpy.run_path("whole.py")["outputs"]
    for result in np.load("b.npy"), np.asarray(output):
        assert np.array_equal(result, np.load("a.npz")["out_0"])


def test_a_python_stage_has_no_source_and_the_report_survives_that(command, script):
    script("""
        f, g = hl.Func("f"), hl.Func("g")
        f.define_extern(lambda region: np.int32(region[0]), [], hl.Int(32), 1)
        g[x] = hl.undef(hl.Int(32))
        g[x] += f.compute_root()[x]
    """)
    assert "Python" in command("show p.py:g --python").refusal
    ended = command("check p.py:g --size 2 --reproducer fault.py --json")
    assert (ended.status, len(ended.json["faults"]), ended.json["reproducer"]) == (1, 1, None)
    assert "There is no reproducer." in ended.err and not Path("fault.py").exists()


def test_a_page_is_written_and_warns_of_its_limit(command, blur):
    assert command("show p.py:blur --html -o a.html").ok == (0, "", "")
    assert Path("a.html").read_bytes().lower().startswith(b"<!doctype html>")
    ended = command("show p.py:blur --size 20x20 --max-events 100").ok
    assert "blur at [20, 20]" in ended.out and "raise --max-events." in ended.err


def test_a_page_marks_a_fault_and_can_look_for_one(command, script):
    script("""
        table, f = hl.Buffer(np.arange(4, dtype=np.int32)), hl.Func("f")
        f[x] = table[hl.unsafe_promise_clamped(x, 0, 3)]
    """)
    assert command("show p.py:f --html --size 4 --check --json").ok.json["faults"] == []
    for flags in "--size 5", "--check":
        ended = command(f"show p.py:f --html {flags} --json -o a.html")
        (fault,) = ended.json["faults"]
        assert ended.status == 1 and fault["kind"] in ended.err
        page = SimpleNamespace(html=Path("a.html").read_text(encoding="utf-8"))
        assert [marked["kind"] for marked in data_of(page)["faults"]] == [fault["kind"]]


def test_the_c_compiles(command, blur):
    assert command("show p.py:blur --c -o blur.c").ok.out == ""
    subprocess.run(
        ["cc", "-fsyntax-only", "-march=native", "-flax-vector-conversions", "blur.c"], check=True
    )
    assert "pyhalide_entry" in Path("blur.c").read_text()


@pytest.mark.parametrize(
    "arguments", ["", "walk", "run", "run p.py:f --siz 4", "profile p --runs 0"]
)
def test_wrong_usage_points_at_the_help(command, arguments):
    assert command(arguments).refusal.endswith("--help.")
    ended = command(f"{arguments} --json")
    assert ended.json == {"version": 1, "ok": False, "error": ended.err[10:-1]}


def test_our_own_failure_is_not_taken_for_a_fault(command, monkeypatch):
    monkeypatch.setattr(info, "run", lambda _: 1 / 0)
    ended = command("info")
    assert ended.status == 3 and "Traceback" in ended.err


def test_a_name_cannot_command_the_terminal(command, script):
    script(r"f = hl.Func('f'); f[x] = hl.Param(hl.Int(32), '\x1b[2J')")
    assert command("run p.py:f --param k=1").refusal.endswith(r"Its Params: \x1b[2J.")


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_the_examples_in_the_help_parse(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*name.split(), "--help"])
    examples = re.findall(r"^  (?:\w+=\w+ )?pyhalide (.*)", capsys.readouterr().out, re.M)
    assert examples
    for example in (one for one in examples if "--help" not in one):
        assert make_parser().parse_args(shlex.split(example)).command.startswith(name)


def test_the_manual_has_each_flag(capsys):
    manual = DOCS.read_text()
    for name in "run", "check", "profile", "show":
        with pytest.raises(SystemExit):
            main([name, "--help"])
        flags = set(re.findall(r"--[a-z-]*[a-z]\b(?!-)", capsys.readouterr().out))
        assert {flag for flag in flags if not re.search(f"{flag}[` ]", manual)} == set()


def test_ctrl_c_ends_a_run_quietly(script, tmp_path):
    script("""
        f, r = hl.Func("f"), hl.RDom([(0, 2**30), (0, 2**30)])
        f[()] = hl.u32(0)
        f[()] = f[()] * 3 + hl.u32(hl.print_when((r.x == 0) & (r.y == 0), r.x))
    """)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    arguments = [*PYHALIDE, "run", "p.py:f", "--engine", "vm", "-o", "out.npy"]

    def heed_ctrl_c():  # a background job inherits a setting that ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(arguments, cwd=tmp_path, preexec_fn=heed_ctrl_c, **pipes) as process:
        try:
            assert process.stderr.readline() == "0\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120) == ("", "pyhalide: interrupted.\n")
        finally:
            process.kill()
    assert process.returncode == 130 and not (tmp_path / "out.npy").exists()


def test_the_installed_command_minds_no_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [Path(sys.executable).with_name("pyhalide"), "info"]
    ended = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_progress(command, blur, monkeypatch, is_terminal):
    monkeypatch.setattr("pyhalide.cli.profile._WORTH_A_BAR", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    ended = command("profile p.py:blur --size 4x4 --runs 3 --engine vm").ok
    assert ("%|" in ended.err) == is_terminal and "%|" not in ended.out
