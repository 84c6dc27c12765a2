import math
from contextlib import nullcontext

import pytest

from pyhalide.oracle import _blame, _halide_process


@pytest.fixture(autouse=True)
def endless_patience(monkeypatch):
    """Or on a busy machine, the search for directives would stop before it had the fewest."""
    monkeypatch.setattr(_blame, "PATIENCE", math.inf)


@pytest.fixture(scope="session")
def started_halide():
    with _halide_process.Halide(300) as halide:
        yield halide


@pytest.fixture
def one_halide(started_halide, monkeypatch):
    """Checks share a process, since starting one takes longer than most of them do."""
    monkeypatch.setattr(_halide_process, "Halide", lambda timeout: nullcontext(started_halide))
