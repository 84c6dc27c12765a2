import pytest

from pyhalide.workers import Child


@pytest.fixture(scope="session")
def child():
    """A process for Halide to run in."""
    pytest.importorskip("halide")
    with Child() as child:
        yield child
