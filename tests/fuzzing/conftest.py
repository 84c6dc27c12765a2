"""The command in this process, as the other commands' tests have it, or in one of its own."""

import os
import subprocess
import sys
from concurrent.futures import Executor, Future
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

from pyhalide.fuzzing import trials
from pyhalide.workers import Raised, Workers, executors
from tests.cli.conftest import blur, command, script  # noqa: F401

ROOT = Path(__file__).parents[2]


@pytest.fixture
def at_startup(tmp_path_factory, monkeypatch):
    """Has each new Python run some calls of the functions in `hooks`."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (site, ROOT))))

    def write(*lines):
        text = "\n".join(["from tests.fuzzing.hooks import *", *lines])
        (site / "sitecustomize.py").write_text(text)

    return write


@pytest.fixture
def python(tmp_path):
    """Starts a Python, which is killed if it is still there when the test ends."""
    with ExitStack() as stack:

        def start(*arguments, cwd=tmp_path):
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            process = subprocess.Popen([sys.executable, *arguments], cwd=cwd, text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


class _AtOnce(Executor):
    def submit(self, function, *args):
        future = Future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


@pytest.fixture
def mishaps(monkeypatch):
    """Stands in for the Child, which saves starting one.

    Each function in the list is given a candidate and its Checks, and may raise as a Child does.
    """
    rules = []

    class Here:
        is_cancelled = False

        def __init__(self, setup):
            pass

        def call(self, function, plan, *args, seconds):
            for rule in rules if function in (trials.examine, trials.explain) else ():
                rule(*args[:2])
            try:
                return function(plan, *args)
            except Exception as error:
                raise Raised(repr(error)) from error

    monkeypatch.setattr(executors, "Child", Here)
    monkeypatch.setattr(executors, "_idle", {})
    monkeypatch.setattr(
        "pyhalide.workers.local_workers", lambda _: nullcontext(Workers(_AtOnce(), lambda: 1))
    )
    monkeypatch.setenv("PYHALIDE_FLOATS", "strict")  # a Child sets it for good
    return rules
