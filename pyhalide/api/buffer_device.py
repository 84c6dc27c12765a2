"""A Buffer's copy on a device, and the flags that say which of the two is newer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyhalide.api.buffer_shape import Shaped
from pyhalide.api.context import expect
from pyhalide.api.enums import DeviceAPI
from pyhalide.api.ports import fail
from pyhalide.api.target import Target, device_of, target_feature_for_device_api, target_to_run

if TYPE_CHECKING:
    from pyhalide.engines.devices import Mirror

_SUCCESS = 0


class Mirrored(Shaped):
    """What a Buffer knows of devices. No call here is needed to get the right values."""

    __slots__ = ()

    def host_dirty(self) -> bool:
        """Whether it has been written to since a device's copy was made."""
        return self._storage.is_host_dirty

    def set_host_dirty(self, dirty: bool = True) -> None:
        """Says whether it has been written to since a device's copy was made."""
        storage = self._storage
        if dirty and storage.mirror and storage.is_device_dirty:
            fail(
                f"Cannot set host dirty when device is already dirty, as for {storage.name}.",
                "Call copy_to_host() first, or set_device_dirty(False) to drop the newer contents.",
            )
        if dirty:
            storage.bring_to_host(writes=True)
        storage.is_host_dirty = bool(dirty)

    def device_dirty(self) -> bool:
        """Whether a device has newer contents."""
        return self._storage.is_device_dirty

    def set_device_dirty(self, dirty: bool = True) -> None:
        """Says whether a device has newer contents. If it had, False drops them."""
        storage = self._storage
        if storage.mirror and bool(dirty) != storage.is_device_dirty:
            storage.mirror.is_on_host, storage.mirror.is_on_device = not dirty, bool(dirty)
        storage.is_device_dirty = bool(dirty)

    def has_device_allocation(self) -> bool:
        """Whether a device has room set aside for it."""
        return self._storage.mirror is not None

    def copy_to_host(self) -> int:
        """Fetches a device's newer contents, and gives 0."""
        storage = self._storage
        if storage.is_device_dirty:
            storage.check_is_on_host(f"Buffer {storage.name}")
        storage.bring_to_host()
        return _SUCCESS

    def device_sync(self) -> int:
        """Gives 0. There is nothing to wait for, since a run ends only when its kernels have."""
        return _SUCCESS

    def device_free(self) -> int:
        """Fetches any newer contents, frees the device's copy, and gives 0."""
        self.device_deallocate()
        return _SUCCESS

    def device_detach_native(self) -> int:
        """The same as `device_free`, since no memory on a device is ever the caller's."""
        return self.device_free()

    def device_deallocate(self) -> None:
        """Fetches any newer contents, and lets go of the device's copy."""
        self._storage.leave_device()
        self._storage.is_device_dirty = False

    def copy_to_device(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """Copies it to a device of the target, by default its GPU, and gives 0."""
        mirror = self._mirror("copy_to_device", device_api, target)
        try:
            mirror.to_device()
        finally:
            self._storage.settle()
        return _SUCCESS

    def device_malloc(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """Makes room for it on a device of the target, and gives 0."""
        mirror = self._mirror("device_malloc", device_api, target)
        try:
            mirror.allocate()
        finally:
            self._storage.settle()
        return _SUCCESS

    def _mirror(self, method: str, device: Any, target: Target | None) -> Mirror:
        from pyhalide.engines.devices import device_for

        api = _api(method, device, target)
        self._storage.check_is_on_host(f"Buffer {self._storage.name}")
        return self._storage.mirror_on(device_for(api))


def _api(method: str, device: Any, target: Target | None) -> str:
    if isinstance(device, Target):
        device, target = None, device
    device = DeviceAPI.Default_GPU if device is None else expect(DeviceAPI, device)
    target = target_to_run(target)
    api: str = device_of(target._key()) if device is DeviceAPI.Default_GPU else device.name
    if device is DeviceAPI.Default_GPU and not target.has_gpu_feature():
        problem = f"requested a default GPU but no GPU feature is specified in target ({target})"
    elif device in (DeviceAPI["None"], DeviceAPI.Host):
        problem = f"requested unknown DeviceAPI ({device.name})"
    elif not target.supports_device_api(device):
        feature = target_feature_for_device_api(device).name
        problem = f"asked for a DeviceAPI that is not supported by target ({target}): {feature}"
    elif api not in ("OpenCL", "CUDA"):
        problem = f"is not available for the device of the target {target}"
    else:
        return api
    fail(f"Buffer.{method} {problem}.", "Use a target with OpenCL or CUDA, or leave the call out.")
