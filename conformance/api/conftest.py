"""The `hl` fixture, which runs a case on each of pyhalide's engines and on Halide itself."""

import pytest

ENGINES = ("algorithm", "reference", "vm", "native")

MARKERS = (
    "scheduled: the outcome depends on the schedule, which the algorithm engine ignores",
    "peer_fails(reason): Halide 21 gets this wrong, on some machines or on all",
    "ours_only(reason): Halide leaves this undefined, or ends the process",
)


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc):
    if "hl" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker
    implementations = list(ENGINES[1:] if marker("scheduled") else ENGINES)
    if fails := marker("peer_fails"):
        expected_failure = pytest.mark.xfail(reason=fails.args[0], strict=False)
        implementations.append(pytest.param("halide", marks=expected_failure))
    elif not marker("ours_only"):
        implementations.append("halide")
    metafunc.parametrize("hl", implementations, indirect=True)


@pytest.fixture
def hl(request, monkeypatch):
    """The module under test, with strict floats."""
    if request.param == "halide":
        monkeypatch.setenv("HL_JIT_TARGET", "host-strict_float")
        return pytest.importorskip("halide")
    import pyhalide

    if request.param == "native":
        from pyhalide.engines import native

        if not native.is_available():
            pytest.skip("there is no C compiler")
    monkeypatch.delenv("HL_JIT_TARGET", raising=False)
    monkeypatch.setenv("PYHALIDE_ENGINE", request.param)
    return pyhalide
