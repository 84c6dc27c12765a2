"""Fixtures that run a test on each of several engines."""

import pytest

from pyhalide.engines import ENGINES


def _usable(request):
    if request.param == "native":
        request.getfixturevalue("compiler")
    return request.param


@pytest.fixture(params=ENGINES)
def engine(request):
    return _usable(request)


@pytest.fixture(params=["reference", "vm", "native"])
def scheduled_engine(request):
    return _usable(request)


@pytest.fixture(params=["vm", "native"])
def fast_engine(request):
    return _usable(request)
