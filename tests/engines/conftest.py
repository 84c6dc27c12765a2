import pytest

from pyhalide.engines import ENGINES


@pytest.fixture
def compiler():
    from pyhalide.engines import native

    if not native.is_available():
        pytest.skip("needs a C compiler")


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
