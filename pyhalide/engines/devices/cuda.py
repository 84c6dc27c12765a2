"""CUDA devices, through NVIDIA's bindings of the driver.

All work goes to the default stream of the primary context, which other libraries share. The context
is current only during each call, so any thread may call, and theirs is left as it was.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cuda.bindings import driver

from pyhalide.engines.devices.device import Block, Device, Launch, OutOfMemory
from pyhalide.engines.devices.nvrtc import compile_cuda
from pyhalide.errors import RunError

_MOST_BLOCKS = (2**31 - 1, 65535, 65535)
# What a kernel can do that the driver never recovers from.
_FATAL = {
    driver.CUresult.CUDA_ERROR_LAUNCH_TIMEOUT: "ran for longer than a GPU with a display allows",
    driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS: "went outside its memory",
    driver.CUresult.CUDA_ERROR_LAUNCH_FAILED: "crashed",
}


def _call(function: Any, *arguments: Any) -> Any:
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the bindings load the driver at the first call
        raise RunError(f"No CUDA driver was found: {error}") from None
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise RunError(f"No CUDA device was found: {function.__name__} failed with {status.name}.")
    if status != driver.CUresult.CUDA_SUCCESS:
        problem = f"The CUDA driver's {function.__name__} failed with {status.name}."
        if status in _FATAL:
            problem += f"\nA kernel {_FATAL[status]}. To use CUDA again, restart the process."
        kind = OutOfMemory if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RunError
        raise kind(problem)
    return results[0] if results else None


def _name(number: int) -> str:
    name: bytes = _call(driver.cuDeviceGetName, 256, _call(driver.cuDeviceGet, number))
    return name.partition(b"\0")[0].decode(errors="replace")


def names() -> list[str]:
    _call(driver.cuInit, 0)
    count = _call(driver.cuDeviceGetCount)
    if not count:
        raise RunError("No CUDA device was found.")
    return [_name(number) for number in range(count)]


def open_device(number: int) -> Device:
    return CUDADevice(number)


class _Module:
    """Loaded code lasts as long as this does."""


class _Kernel(NamedTuple):
    function: Any
    module: _Module


class CUDADevice(Device):
    api = "CUDA"

    def __init__(self, number: int) -> None:
        super().__init__()
        device, kinds = _call(driver.cuDeviceGet, number), driver.CUdevice_attribute
        self.name, self.memory_bytes = _name(number), _call(driver.cuDeviceTotalMem, device)
        major, minor = (
            _call(driver.cuDeviceGetAttribute, kind, device)
            for kind in (
                kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self._capability = 10 * major + minor
        self._context = _call(driver.cuDevicePrimaryCtxRetain, device)
        # Stream 0 may be set to mean each thread's own, and the pool of memory needs one order.
        self._stream = driver.CUstream(int(driver.CU_STREAM_LEGACY))
        self._driver_version = _call(driver.cuDriverGetVersion) // 1000

    def _call(self, function: Any, *arguments: Any) -> Any:
        _call(driver.cuCtxPushCurrent, self._context)
        try:
            return _call(function, *arguments)
        finally:
            driver.cuCtxPopCurrent()

    def build(self, source: str, relaxed_floats: bool, names: Sequence[str]) -> list[Any]:
        image = compile_cuda(source, self._capability, self._driver_version, relaxed_floats)
        loaded, module = self._call(driver.cuModuleLoadData, image), _Module()
        weakref.finalize(module, self._unload, loaded).atexit = False
        functions = (self._call(driver.cuModuleGetFunction, loaded, x.encode()) for x in names)
        return [_Kernel(function, module) for function in functions]

    def _unload(self, module: Any) -> None:
        with suppress(RunError):
            self._call(driver.cuModuleUnload, module)

    def write(self, block: Block, data: Any) -> None:
        self._call(driver.cuMemcpyHtoD, block.handle, data, data.nbytes)

    def read(self, block: Block, data: Any) -> None:
        self._call(driver.cuMemcpyDtoH, data, block.handle, data.nbytes)

    def wait(self) -> None:
        self._call(driver.cuStreamSynchronize, self._stream)

    def _launch(self, kernel: Any, launch: Launch) -> None:
        if any(count > most for count, most in zip(launch.grid, _MOST_BLOCKS, strict=True)):
            raise RunError("CUDA allows at most 65535 blocks along y and z.")
        values: list[Any] = [ctypes.c_uint64(int(block.handle)) for block in launch.blocks]
        if launch.scalars is not None:
            values.append(ctypes.create_string_buffer(launch.scalars))
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = *launch.grid, *launch.group, launch.shared_bytes or 0
        address = ctypes.addressof(pointers)
        self._call(driver.cuLaunchKernel, kernel.function, *sizes, self._stream, address, 0)

    def _allocate(self, size: int) -> Any:
        return self._call(driver.cuMemAlloc, size)

    def _free(self, handle: Any) -> None:
        self._call(driver.cuMemFree, handle)
