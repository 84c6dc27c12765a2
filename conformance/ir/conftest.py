"""The `engine` fixture, which runs a case on each engine that takes statements."""

import pytest


@pytest.fixture(params=["reference", "vm", "native"])
def engine(request):
    if request.param == "native":
        request.getfixturevalue("compiler")
    return request.param
