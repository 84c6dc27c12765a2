"""`check --against halide`. The oracle's own tests have all of Halide's known faults."""

import runpy
import sys
from pathlib import Path

import pytest

import pyhalide as hl
from tests.oracle import halide_faults

QUICKLY = ("--against", "halide", "--engine", "vm")


def test_halide_is_caught_on_a_script(command):
    script = f"{halide_faults.__file__}:subtracting_a_wrapped_product"
    ended = command("check", script, "--size", "32", *QUICKLY, "--reproducer", "fault.py", "--json")
    (fault,) = ended.json["faults"]
    assert (ended.status, fault["kind"], fault["blame"]["after"]) == (1, "wrong_value", "halide")
    assert "vectorize" in fault["blame"]["schedule"]
    with pytest.raises(AssertionError, match="Halide"):
        runpy.run_path(ended.json["reproducer"])


def test_halide_is_caught_on_its_own_file_that_run_refuses(command):
    import halide

    func = halide_faults.fuse_that_reorders_an_update(halide)
    halide.serialize_pipeline(halide.Pipeline(func), "p.hlpipe")
    ended = command("check", "p.hlpipe", "--size", "5", *QUICKLY)
    assert ended.status == 1 and "Halide" in ended.out and ".fuse(" in ended.out
    assert command("run p.hlpipe --size 5").refusal.startswith("Can't load p.hlpipe")


def test_a_script_that_imports_halide_still_meets_the_real_one(command):
    Path("p.py").write_text("import halide as hl\nx, f = hl.Var(), hl.Func()\nf[x] = x")
    ended = command("check", "p.py:f", "--size", "3", *QUICKLY, "--reproducer", "r.py", "--json")
    assert "halide" in ended.ok.json["runs"][0]["checks"] and not Path("r.py").exists()
    assert sys.modules.get("halide") is not hl


def test_a_missing_halide_is_named_with_its_extra(command, blur, monkeypatch):
    Path("hidden").mkdir()
    Path("hidden/halide.py").write_text("raise ModuleNotFoundError('halide')")
    monkeypatch.syspath_prepend(Path("hidden").resolve())
    monkeypatch.setenv("PYTHONPATH", str(Path("hidden").resolve()))
    assert "pyhalide[halide]" in command("check p.py:blur --against halide").refusal
    assert "seconds above 0" in command("check p.py:blur --timeout nan").refusal
