"""Runs a test on each engine that follows the schedule."""

import pytest


@pytest.fixture
def engine(scheduled_engine, monkeypatch):
    monkeypatch.setenv("PYHALIDE_ENGINE", scheduled_engine)
    return scheduled_engine
