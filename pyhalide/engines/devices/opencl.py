"""OpenCL devices, through pyopencl. It and the drivers keep built kernels on disk."""

from __future__ import annotations

import resource
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from pyhalide.codegen.gpu import dialects
from pyhalide.engines.devices.device import Block, Device, Launch, OutOfMemory
from pyhalide.errors import RunError

_NO_ROOM = ("MEM_OBJECT_ALLOCATION_FAILURE", "INVALID_BUFFER_SIZE", "OUT_OF_HOST_MEMORY")
_MOST_STAGED = 1 << 18  # bytes that are quicker to copy than to wait for
_DRIVERS = "Install the GPU's driver, or PoCL to run on the CPU: apt install pocl-opencl-icd"


@contextmanager
def _reporting(problem: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        kind = OutOfMemory if any(code in str(error) for code in _NO_ROOM) else RunError
        raise kind(f"{problem}: {error}. {remedy}".rstrip()) from None


def _devices() -> list[Any]:
    """GPUs first."""
    with _reporting("No OpenCL driver was found", _DRIVERS):
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    if not found:
        raise RunError(f"No OpenCL device was found. {_DRIVERS}")
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def names() -> list[str]:
    return [device.name.strip() for device in _devices()]


def open_device(number: int) -> Device:
    with _reporting("The OpenCL device could not be opened"):
        return OpenCLDevice(_devices()[number])


class OpenCLDevice(Device):
    api = "OpenCL"

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.name, self.memory_bytes = device.name.strip(), device.global_mem_size
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._staged: list[Any] = []  # events, each of which keeps its data alive
        self.is_a_cpu = bool(device.type & cl.device_type.CPU)
        if self.is_a_cpu:  # a block runs on one stack, which nothing guards
            stack, _ = resource.getrlimit(resource.RLIMIT_STACK)
            self.most_private_bytes = (2 << 20 if stack == resource.RLIM_INFINITY else stack) // 2
        exact = cl.device_fp_config.DENORM | cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        extensions = device.extensions.split()
        abilities = {
            dialects.FLOAT64: "cl_khr_fp64" in extensions,
            dialects.STRICT_LIBM: "cl_khr_fp64" in extensions,
            dialects.WIDE_ATOMICS: "cl_khr_int64_base_atomics" in extensions,
            dialects.STRICT_FLOATS: device.single_fp_config & exact == exact,
        }
        self.lacks = {ability for ability, has in abilities.items() if not has}

    def build(self, source: str, relaxed_floats: bool, names: Sequence[str]) -> list[Any]:
        options = ["-w", "-cl-std=CL1.2"]
        if not relaxed_floats and dialects.STRICT_FLOATS not in self.lacks:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        with _reporting(f"The kernels failed to build for {self}"), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers always leave a log
            program = cl.Program(self._context, source).build(options)
            return [cl.Kernel(program, name) for name in names]

    def write(self, block: Block, data: Any) -> None:
        with _reporting("A copy to the OpenCL device failed"):
            if data.nbytes > _MOST_STAGED:
                cl.enqueue_copy(self._queue, block.handle, data)
            else:
                copy = cl.enqueue_copy(self._queue, block.handle, data.copy(), is_blocking=False)
                self._staged.append(copy)

    def read(self, block: Block, data: Any) -> None:
        with _reporting("A copy from the OpenCL device failed"):
            cl.enqueue_copy(self._queue, data, block.handle)

    def wait(self) -> None:
        with _reporting("A kernel failed on the OpenCL device"):
            self._queue.finish()
            self._staged = []

    def _launch(self, kernel: Any, launch: Launch) -> None:
        arguments = [block.handle for block in launch.blocks]
        if launch.scalars is not None:
            arguments.append(launch.scalars)
        if launch.shared_bytes is not None:
            arguments.append(cl.LocalMemory(max(launch.shared_bytes, 8)))
        threads = tuple(blocks * count for blocks, count in zip(*launch[:2], strict=True))
        with _reporting("The OpenCL device refused"):
            for position, argument in enumerate(arguments):
                kernel.set_arg(position, argument)
            cl.enqueue_nd_range_kernel(self._queue, kernel, threads, tuple(launch.group))

    def _allocate(self, size: int) -> Any:
        with _reporting("The driver says"):
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            # Drivers put off finding room until the first use, which would not say what it was for.
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self._queue, [buffer], undefined)
            return buffer

    def _free(self, handle: Any) -> None:
        with _reporting("Memory on the OpenCL device could not be freed"):
            handle.release()
