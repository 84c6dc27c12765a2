"""What OpenCL and CUDA devices have in common: being chosen, and a pool of their memory."""

from __future__ import annotations

import importlib
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from pyhalide._locks import Lock
from pyhalide.errors import RunError

APIS = ("OpenCL", "CUDA")

_MOST_SPARE_BYTES = 1 << 30


class OutOfMemory(RunError):
    """A device has no room."""


class Block(NamedTuple):
    """Memory on a device."""

    handle: Any
    size: int


class Launch(NamedTuple):
    """`scalars` is a struct to pass by value, unless it is one of the `blocks`."""

    grid: Sequence[int]
    group: Sequence[int]
    shared_bytes: int | None
    blocks: Sequence[Block]
    scalars: bytes | None


class Device(ABC):
    """It does things in the order that they are asked. Each method raises only RunError."""

    api: str
    name: str
    memory_bytes: int
    is_a_cpu = False
    most_private_bytes = math.inf  # of all the threads of a block
    lacks: Container[str] = ()  # of the abilities in `codegen.gpu.dialects`

    def __init__(self) -> None:
        self.lock = threading.RLock()  # a finalizer may release memory in the midst of anything
        self.process = os.getpid()
        self._spare: list[Block] = []

    def __str__(self) -> str:
        return f"the {self.api} device {self.name}"

    @abstractmethod
    def build(self, source: str, relaxed_floats: bool, names: Sequence[str]) -> list[Any]:
        """The kernels that have these names."""

    @abstractmethod
    def write(self, block: Block, data: Any) -> None:
        """Copies a buffer of bytes, which may be changed as soon as this returns."""

    @abstractmethod
    def read(self, block: Block, data: Any) -> None:
        """Waits for all that came before, and fills a buffer of bytes."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def _launch(self, kernel: Any, launch: Launch) -> None: ...

    @abstractmethod
    def _allocate(self, size: int) -> Any: ...

    @abstractmethod
    def _free(self, handle: Any) -> None: ...

    def launch(self, kernel: Any, launch: Launch) -> None:
        with self.lock:
            self._launch(kernel, launch)

    def check_process(self) -> None:
        if self.process != os.getpid():
            raise RunError(
                f"This process was forked after {self} was opened, and no driver survives that. "
                'Start processes by multiprocessing\'s "spawn" method.'
            )

    def allocate(self, size: int, subject: object) -> Block:
        """Sizes are rounded up to one of eight a doubling, so that near ones share blocks."""
        step = 1 << max(size.bit_length() - 4, 8)
        rounded = max(-(-size // step), 1) * step
        with self.lock:
            for position in reversed(range(len(self._spare))):
                if self._spare[position].size == rounded:
                    return self._spare.pop(position)
            try:
                return self._allocate_afresh(rounded)
            except OutOfMemory as error:
                raise RunError(
                    f"Out of memory on {self}: could not allocate {size} bytes for {subject}. "
                    f"{error}\nRealize it in parts, or call device_free() on Buffers not in use."
                ) from None

    def _allocate_afresh(self, size: int) -> Block:
        if size > self.memory_bytes:
            raise OutOfMemory(f"It has {self.memory_bytes} in all.")
        try:
            return Block(self._allocate(size), size)
        except OutOfMemory:
            self.trim(0)
            return Block(self._allocate(size), size)

    def release(self, block: Block) -> None:
        """Kernels that are queued may still use it, since its next user will come after them."""
        self._spare.append(block)

    def trim(self, budget: int | None = None) -> None:
        """Frees the spare blocks that were released longest ago."""
        if budget is None:
            budget = min(self.memory_bytes // 4, _MOST_SPARE_BYTES)
        with self.lock:
            excess = sum(block.size for block in self._spare) - budget
            if excess > 0:
                self.wait()
            while excess > 0:
                block = self._spare.pop(0)
                excess -= block.size
                self._free(block.handle)


def _module(api: str) -> Any:
    extra = api.lower()
    try:
        return importlib.import_module(f"{__package__}.{extra}")
    except ImportError as error:
        raise RunError(
            f"{api} needs the {extra} extra ({error}): pip install 'pyhalide[{extra}]'"
        ) from None


def devices_of(api: str) -> list[str]:
    """The names of those that HL_GPU_DEVICE numbers. If there are none, the error says why."""
    names: list[str] = _module(api).names()
    return names


_opened: dict[str, Device] = {}
_opening = Lock()


def device_for(api: str) -> Device:
    """A process keeps the device that it first opens. A failure is not remembered."""
    if api not in _opened:
        with _opening.here():
            if api not in _opened:
                _opened[api] = _module(api).open_device(chosen_number(api))
    _opened[api].check_process()
    return _opened[api]


def chosen_number(api: str) -> int:
    """That of the device which would be opened, among `devices_of(api)`."""
    names, choice = devices_of(api), os.environ.get("HL_GPU_DEVICE") or "0"
    if choice not in map(str, range(len(names))):
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
        raise RunError(f"HL_GPU_DEVICE is {choice!r}, but the {api} devices are {listed}.")
    return int(choice)
