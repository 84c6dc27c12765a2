"""What every test shares: a clean environment, seeded Hypothesis, and what may be skipped."""

import gc
import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

_UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow], "database": None}
settings.register_profile("seeded", derandomize=True, **_UNTIMED)
settings.register_profile("explore", derandomize=False, max_examples=2000, **_UNTIMED)
settings.load_profile("seeded")  # --hypothesis-profile=explore overrides it


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail a test that skips, unless it is marked as needing hardware",
    )


def pytest_configure(config):
    """Tests neither read nor fill the user's cache, and the user's settings do not reach them."""
    cache = tempfile.TemporaryDirectory(prefix="pyhalide-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["PYHALIDE_CACHE_DIR"] = cache.name
    for name in ("PYHALIDE_ENGINE", "PYHALIDE_FLOATS"):
        os.environ.pop(name, None)


def pytest_collection_finish():
    """Makes garbage collections rare, and spares each a second's walk over all the tests."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def _forbid_skip(report, node):
    is_excused = hasattr(report, "wasxfail") or node.get_closest_marker("hardware")
    if report.skipped and not is_excused and node.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may skip under --no-skips. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector)


@pytest.fixture
def compiler():
    from pyhalide.engines import native

    if not native.is_available():
        pytest.skip("there is no C compiler")


def _skip_without(api, reason):
    import pyhalide as hl

    if not hl.host_supports_target_device(hl.Target(f"host-{api}")):
        pytest.skip(reason)


@pytest.fixture
def opencl():
    _skip_without("opencl", "there is no OpenCL device")


@pytest.fixture
def cuda():
    _skip_without("cuda", "there is no NVIDIA GPU, so the CUDA launch path has not run on hardware")


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell's background job ignores Ctrl-C, and the tests that send one would wait for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
