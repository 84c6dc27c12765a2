"""The `hl` fixture, which runs a case on each of pyhalide's engines and on Halide itself."""

import pytest

ENGINES = ("algorithm", "reference", "vm", "native")

MARKERS = (
    "scheduled: the outcome depends on the schedule, which the algorithm engine ignores",
    "peer_fails(reason): Halide 21 gets this wrong, on some machines or on all",
    "ours_only(reason): Halide leaves this undefined, or ends the process",
    "on_a_device: the case takes a gpu_target, and that must name a device",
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
    if "gpu_target" not in metafunc.fixturenames:
        metafunc.parametrize("hl", implementations, indirect=True)
        return
    ours = [] if marker("on_a_device") else [(engine, "CPU") for engine in ENGINES[1:]]
    launchers = ["vm", "native", *["halide"] * ("halide" in implementations)]
    opencl = [(one, "OpenCL") for one in launchers]
    cuda = [pytest.param(one, "CUDA", marks=pytest.mark.hardware) for one in launchers]
    metafunc.parametrize(("hl", "gpu_target"), [*ours, *opencl, *cuda], indirect=True)


@pytest.fixture
def gpu_target(request, hl):
    """A target for GPU loops. Only pyhalide can run them with no device."""
    target = hl.get_jit_target_from_environment()
    if request.param == "CPU":
        return target
    request.getfixturevalue(request.param.lower())
    return target.with_feature(getattr(hl.TargetFeature, request.param))


@pytest.fixture
def hl(request, monkeypatch):
    """The module under test, with strict floats."""
    if request.param == "halide":
        monkeypatch.setenv("HL_JIT_TARGET", "host-strict_float")
        return pytest.importorskip("halide")
    import pyhalide

    if request.param == "native":
        request.getfixturevalue("compiler")
    monkeypatch.delenv("HL_JIT_TARGET", raising=False)
    monkeypatch.setenv("PYHALIDE_ENGINE", request.param)
    return pyhalide
