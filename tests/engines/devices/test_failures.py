"""Whatever keeps a device from running raises an error with the cause, and the next call works."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.engines.devices import device_for, modules
from tests.engines.devices.pipelines import x, xi

OPENCL = hl.Target("host-opencl")


def squares():
    f = hl.Func()
    f[x] = x * x
    return f.gpu_tile(x, xi, 4)


def works(f, target=OPENCL, **options):
    return np.asarray(f.realize([4], target, **options)).tolist() == [0, 1, 4, 9]


@pytest.fixture
def device(opencl):
    return device_for("OpenCL")


@pytest.fixture
def unopened(device, monkeypatch):
    """A patch, under which the devices are as in a new process."""
    with monkeypatch.context() as patch:
        patch.setattr("pyhalide.engines.devices.device._opened", {})
        yield patch


@pytest.mark.parametrize("engine", ["auto", "vm", "native"])
@pytest.mark.parametrize(("api", "package"), [("opencl", "pyopencl"), ("cuda", "cuda.bindings")])
def test_a_missing_extra(unopened, api, package, engine):
    unopened.delitem(sys.modules, f"pyhalide.engines.devices.{api}", raising=False)
    unopened.setitem(sys.modules, package, None)
    f, plain = squares(), hl.lambda_func(x, x * x)
    for func in (f, plain):  # neither may run on the CPU
        with pytest.raises(hl.HalideError, match=f"needs the {api} extra"):
            func.realize([4], hl.Target(f"host-{api}"), engine=engine)
    assert works(f, hl.Target(f"host-{api}"), engine="reference")
    unopened.undo()
    assert works(f, engine="vm")


def lacks(api, words):
    with pytest.raises(hl.HalideError, match=words):
        (f := squares()).realize([4], hl.Target(f"host-{api}"))
    assert works(f, hl.Target("host"), engine="vm")


@pytest.mark.parametrize(
    ("variable", "words"),
    [("OCL_ICD_VENDORS", "No OpenCL driver was found"), ("POCL_DEVICES", "No OpenCL device")],
)
def test_no_opencl_driver_or_no_device(device, tmp_path, variable, words):
    """The loader and PoCL read these once in a process. An empty folder names nothing to either."""
    (tmp_path / "empty").mkdir()
    (tmp_path / "pocl.icd").write_text("libpocl.so.2\n")
    settings = {"OCL_ICD_VENDORS": str(tmp_path), variable: str(tmp_path / "empty")}
    script = f"from tests.engines.devices.test_failures import lacks; lacks('opencl', {words!r})"
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, cwd=root, check=True)


@pytest.mark.hardware
def test_no_cuda_driver():
    pytest.importorskip("cuda.bindings")
    if ctypes.util.find_library("cuda"):
        pytest.skip("there is a CUDA driver")
    lacks("cuda", "No CUDA driver was found")


def test_a_device_that_is_not_listed(unopened):
    f = squares()
    unopened.setenv("HL_GPU_DEVICE", "99")
    with pytest.raises(hl.HalideError, match=r"HL_GPU_DEVICE is '99', but .* are 0 \("):
        works(f)
    unopened.undo()
    assert works(f)


def test_a_kernel_that_fails_to_build(device, monkeypatch):
    f, emit = squares(), modules.emit
    with monkeypatch.context() as patch:
        patch.setattr(modules, "emit", lambda *a, **k: emit(*a, **k)._replace(text="nonsense"))
        with pytest.raises(hl.HalideError, match=r"(?s)failed to build.*nonsense"):
            works(f)
    assert works(f)


def test_memory_that_runs_out_for_an_output(device, monkeypatch):
    f = squares()
    device.trim(0)
    with monkeypatch.context() as patch:
        patch.setattr(device, "memory_bytes", 1000)
        with pytest.raises(hl.HalideError, match=r"Out of memory on the OpenCL .* 12000 bytes"):
            f.realize([3000], OPENCL)
    assert f.realize([3000], OPENCL)[2999] == 2999**2


def test_memory_that_the_driver_refuses_for_a_stage(device, monkeypatch):
    """No device has four terabytes. Nothing is touched, so a host that has them is safe too."""
    monkeypatch.setattr(device, "memory_bytes", 1 << 50)
    y, step, wide, out = hl.Var("y"), hl.Param(hl.Int(32), "step", 1 << 20), *hl.funcs("wide out")
    wide[x, y] = x * x + y
    out[x] = wide[x, 0] + wide[step, step] * hl.select(step < 0, 1, 0)
    wide.compute_root().gpu_tile(x, xi, 4)
    target = OPENCL.with_feature(hl.TargetFeature.LargeBuffers)
    with pytest.raises(hl.HalideError, match=r"Out of memory .* for wide.* The driver says"):
        works(out.gpu_tile(x, xi, 4), target)
    step.set(1)
    assert works(out, target)
