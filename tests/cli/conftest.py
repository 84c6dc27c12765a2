"""Runs the command in this process, in an empty folder."""

import json
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

from pyhalide.api import context
from pyhalide.cli.main import main

PREAMBLE = """\
import numpy as np
import pyhalide as hl
x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
"""


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def ok(self):
        assert self.status == 0, self.out + self.err
        return self

    @property
    def refusal(self):
        """The message of a usage error, which is one line and all that there is."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        return self.err.removeprefix("pyhalide: ").rstrip("\n")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYHALIDE_ENGINE", "vm")
    monkeypatch.setattr(sys, "path", sys.path)  # a script's folder stays on it

    def run(*arguments):
        """One string is split at its spaces."""
        monkeypatch.setattr(context, "_uses_of_name", {})  # as in a new process
        capsys.readouterr()
        status = main(arguments[0].split() if len(arguments) == 1 else arguments)
        return Ended(int(status), *capsys.readouterr())

    return run


@pytest.fixture
def script(tmp_path):
    def write(text, name="p.py"):
        """The text starts on line 4."""
        Path(tmp_path, name).write_text(PREAMBLE + dedent(text).lstrip("\n"), encoding="utf-8")

    return write


@pytest.fixture
def blur(script):
    """p.py:blur, which scales the sums of pairs of neighbours in `photo` by `gain`."""
    script("""
        photo, gain = hl.ImageParam(hl.UInt(8), 2, "photo"), hl.Param(hl.Int(32), "gain")
        wide, blur = hl.Func("wide"), hl.Func("blur")
        wide[x, y] = hl.i32(hl.BoundaryConditions.repeat_edge(photo)[x, y]) * gain
        blur[x, y] = wide[x, y] + wide[x + 1, y]
        wide.compute_root()
        blur.vectorize(x, 2)
    """)
