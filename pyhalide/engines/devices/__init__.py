"""Running kernels on OpenCL and CUDA devices. A fast engine runs the rest of a program."""

from pyhalide.engines.devices.device import APIS, Device, device_for, devices_of
from pyhalide.engines.devices.mirrors import Mirror

__all__ = ["APIS", "Device", "Mirror", "device_for", "devices_of"]
