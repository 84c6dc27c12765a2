"""The `engine` fixture, which runs a case on each engine that takes statements."""

import pytest

from pyhalide.engines import native


@pytest.fixture(params=["reference", "vm", "native"])
def engine(request):
    if request.param == "native" and not native.is_available():
        pytest.skip("there is no C compiler")
    return request.param
