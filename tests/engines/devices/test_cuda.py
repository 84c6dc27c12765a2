"""NVRTC needs no device. The launch code runs on a mock of the driver, and on hardware if any."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from tests.engines.devices.pipelines import ALL, SIZES, check_values, guarded, many_params, x, xi

HERE = Path(__file__).parent
TARGET = hl.Target("host-cuda")


def build_library(source, path):
    flags = ["-std=c++17", "-w", "-shared", "-fPIC", "-pthread", "-ffp-contract=off", f"-I{HERE}"]
    subprocess.run(["g++", *flags, "-xc++", "-", "-o", path], input=source.encode(), check=True)


def exercise():
    for make in (*ALL, many_params):
        check_values(make, "host-cuda")
    with pytest.raises(hl.HalideError, match=r"too far: 2\.50* -3"):
        guarded(hl.Param(hl.Int(32), "limit", 5)).realize(SIZES, TARGET)


def exercise_the_mock(folder):
    """NVRTC compiles each source for real, and g++ compiles it again for the mock to run."""
    from pyhalide.engines.devices import cuda

    compile_cuda = cuda.compile_cuda

    def compile_twice(source, *options):
        path = os.environ["MOCK_KERNELS"] = f"{folder}/kernels{len(os.listdir(folder))}.so"
        launchers = "".join(f"LAUNCHER({name})\n" for name in re.findall(r"(kernel\d+)\(", source))
        build_library(f'#include "mock_kernels.h"\n{source}{launchers}', path)
        return compile_cuda(source, *options)

    cuda.compile_cuda = compile_twice
    os.environ["MOCK_HAS_NO_DEVICE"] = "1"
    with pytest.raises(hl.HalideError, match="No CUDA device was found"):
        check_values(ALL[0], "host-cuda")
    del os.environ["MOCK_HAS_NO_DEVICE"]
    exercise()
    f = hl.Func()
    f[x] = x
    with pytest.raises(hl.HalideError, match=r"Out of memory on the CUDA device Mock.*OUT_OF_MEM"):
        f.gpu_tile(x, xi, 4).realize([1 << 20], TARGET)
    assert np.asarray(f.realize([4], TARGET)).tolist() == [0, 1, 2, 3]


def test_launches_through_the_real_bindings_on_a_mock_driver(tmp_path):
    pytest.importorskip("cuda.bindings")
    build_library((HERE / "mock_driver.cpp").read_text(), tmp_path / "libcuda.so.1")
    script = f"from tests.engines.devices.test_cuda import *; exercise_the_mock({str(tmp_path)!r})"
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=HERE.parents[2], check=True)


@pytest.mark.hardware
def test_launches_on_hardware(cuda):
    exercise()


def test_an_error_that_the_driver_never_recovers_from_says_so():
    cuda = pytest.importorskip("pyhalide.engines.devices.cuda")
    codes = cuda.driver.CUresult
    with pytest.raises(hl.HalideError, match=r"LAUNCH_TIMEOUT\.\nA kernel ran .* restart"):
        cuda._call(lambda: (codes.CUDA_ERROR_LAUNCH_TIMEOUT,))
    with pytest.raises(hl.HalideError, match=r"INVALID_VALUE\.$"):
        cuda._call(lambda: (codes.CUDA_ERROR_INVALID_VALUE,))


def test_a_kernel_that_fails_to_build_gives_the_log():
    nvrtc = pytest.importorskip("pyhalide.engines.devices.nvrtc")
    with pytest.raises(hl.HalideError, match=r"(?s)failed to build.*nonsense"):
        nvrtc.compile_cuda("nonsense", 86, 13, False)
    assert b".target sm_" in nvrtc.compile_cuda("__global__ void f() {}", 999, 13, False)


def test_a_driver_or_a_device_that_is_too_old_is_named():
    nvrtc = pytest.importorskip("pyhalide.engines.devices.nvrtc")
    with pytest.raises(hl.HalideError, match="cannot compile for a driver for CUDA 11"):
        nvrtc.compile_cuda("", 86, 11, False)
    with pytest.raises(hl.HalideError, match=r"cannot compile for compute capability 3\.5"):
        nvrtc.compile_cuda("", 35, 13, False)
