"""A Buffer's copy on a device. There never is one, so only the two dirty flags hold any state."""

from __future__ import annotations

from typing import Any, NoReturn

from pyhalide.api.absent import refuse_gpu
from pyhalide.api.buffer_shape import Shaped
from pyhalide.api.context import expect, explain
from pyhalide.api.enums import DeviceAPI
from pyhalide.api.target import Target, target_feature_for_device_api, target_to_run
from pyhalide.errors import RunError

_SUCCESS = 0


class Mirrored(Shaped):
    """What a Buffer knows of devices."""

    __slots__ = ()

    def host_dirty(self) -> bool:
        """Whether it has been written to since a device's copy was made."""
        return self._storage.is_host_dirty

    def set_host_dirty(self, dirty: bool = True) -> None:
        """Says whether it has been written to since a device's copy was made."""
        self._storage.is_host_dirty = bool(dirty)

    def device_dirty(self) -> bool:
        """Whether a device has newer contents."""
        return self._storage.is_device_dirty

    def set_device_dirty(self, dirty: bool = True) -> None:
        """Says whether a device has newer contents. No pipeline takes a Buffer while one has."""
        self._storage.is_device_dirty = bool(dirty)

    def has_device_allocation(self) -> bool:
        """Whether a device has a copy of it, which is never so."""
        return False

    def copy_to_host(self) -> int:
        """Fetches a device's newer contents, and gives 0."""
        if self.device_dirty():
            problem = f"Buffer {self._storage.name} is dirty on device, but no device has a copy."
            raise RunError(explain(problem, "Call set_device_dirty(False) on it."))
        return _SUCCESS

    def device_sync(self) -> int:
        """Waits for the device that has a copy of it, if any, and gives 0."""
        return _SUCCESS

    def device_free(self) -> int:
        """Frees a device's copy of it, if any, and gives 0."""
        self.device_deallocate()
        return _SUCCESS

    def device_detach_native(self) -> int:
        """Forgets a device's copy of it, if any, without freeing that. It gives 0."""
        return _SUCCESS

    def device_deallocate(self) -> None:
        """Lets go of a device's copy of it, and so of any newer contents."""
        self.set_device_dirty(False)

    def copy_to_device(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """Copies it to a device of the target, by default its GPU. This version uses none."""
        _refuse_device("copy_to_device", device_api, target)

    def device_malloc(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """Makes room for it on a device of the target. This version uses none."""
        _refuse_device("device_malloc", device_api, target)


def _refuse_device(method: str, device: Any, target: Target | None) -> NoReturn:
    if isinstance(device, Target):
        device, target = None, device
    device = DeviceAPI.Default_GPU if device is None else expect(DeviceAPI, device)
    target = target_to_run(target)
    if device is DeviceAPI.Default_GPU and not target.has_gpu_feature():
        problem = f"requested a default GPU but no GPU feature is specified in target ({target})"
    elif device in (DeviceAPI["None"], DeviceAPI.Host):
        problem = f"requested unknown DeviceAPI ({device.name})"
    elif not target.supports_device_api(device):
        feature = target_feature_for_device_api(device).name
        problem = f"asked for a DeviceAPI that is not supported by target ({target}): {feature}"
    else:
        refuse_gpu(f"Buffer.{method}")
    raise RunError(
        explain(f"Buffer.{method} {problem}.", "Leave the call out: the CPU needs none.")
    )
