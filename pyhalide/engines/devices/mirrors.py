"""A memory's copy on a device, and which of the two has its contents."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide.engines.devices.device import Block, Device


class Mirror:
    """The copy has the strides of `host`, and spans its lowest address to its highest.

    Contents that are on neither side are undefined, and cost no copy. With no `host`, they never
    leave the device.
    """

    def __init__(
        self, device: Device, subject: object, host: NDArray[Any] | None, size: int = 0
    ) -> None:
        self.block: Block | None = None
        self.device, self.host, self._subject, self._size = device, host, subject, size
        self.is_on_host, self.is_on_device = host is not None, False

    def __del__(self) -> None:
        self.free()

    def free(self) -> None:
        block, self.block, self.is_on_device = self.block, None, False
        if block:
            self.device.release(block)

    def allocate(self) -> Block:
        if self.block is None:
            size = self._size if self.host is None else self._span(is_read_only=True)[0].size
            self.block = self.device.allocate(size, self._subject)
        return self.block

    def to_device(self, writes: bool = False) -> None:
        if not self.is_on_device:
            with self.device.lock:  # threads may share an input
                block = self.allocate()
                if self.is_on_host and (span := self._span(is_read_only=True)[0]).size:
                    self.device.write(block, span)
                self.is_on_device = True
        if writes:
            self.is_on_host = False

    def to_host(self, writes: bool = False) -> None:
        if not self.is_on_host:
            self.device.check_process()
            with self.device.lock:
                if self.is_on_device and not self.is_on_host:
                    self._fetch()
                self.is_on_host = True
        if writes:
            self.is_on_device = False

    def _fetch(self) -> None:
        host, (span, origin) = self.host, self._span(is_read_only=False)
        assert self.block and host is not None
        if span.size == host.nbytes > 0:
            self.device.read(self.block, span)
        elif host.size:  # what lies between the elements is not ours
            self.device.read(self.block, span := np.empty_like(span))
            host[...] = np.ndarray(host.shape, host.dtype, span, origin, host.strides)

    def _span(self, is_read_only: bool) -> tuple[NDArray[np.uint8], int]:
        """The host's bytes, and where element 0 is among them."""
        from pyhalide._fast.runtime import lend_array

        assert self.host is not None
        if not self.host.size:
            return np.empty(0, np.uint8), 0
        loan = lend_array(self.host, is_read_only)
        return np.frombuffer(memoryview(loan), np.uint8), loan.origin
