"""Runs a test on each engine that follows the schedule."""

import pytest


@pytest.fixture(params=["reference", "vm", "native"])
def engine(request, monkeypatch):
    monkeypatch.setenv("PYHALIDE_ENGINE", request.param)
    return request.param
