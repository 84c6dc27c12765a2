"""The base of the public enumerations, and those that several parts of the API share."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING


class Enum(enum.Enum):
    """An enumeration that converts to int, as those of Halide's module do."""

    def __int__(self) -> int:
        return int(self.value)

    __index__ = __int__
    __hash__ = object.__hash__  # Enum's own is written in Python, and each run hashes a Target


class DeviceAPI(Enum):
    """Where a loop runs. One member is called None, so it is written `DeviceAPI["None"]`."""

    if not TYPE_CHECKING:
        vars()["None"] = 0
    Host = 1
    Default_GPU = 2
    CUDA = 3
    OpenCL = 4
    Metal = 5
    Hexagon = 6
    Vulkan = 9


class MemoryType(Enum):
    """Where storage is allocated."""

    Auto = 0
    Heap = 1
    Stack = 2
    Register = 3
    GPUShared = 4
    GPUTexture = 5
    LockedCache = 6
    VTCM = 7


class LinkageType(Enum):
    """Who can see a function that is compiled to a file."""

    External = 0
    ExternalPlusMetadata = 1
    ExternalPlusArgv = 2
    Internal = 3


class OutputFileType(Enum):
    """A kind of file that a pipeline is compiled to."""

    assembly = 0
    bitcode = 1
    c_header = 2
    c_source = 3
    compiler_log = 4
    cpp_stub = 5
    featurization = 6
    function_info_header = 7
    hlpipe = 8
    llvm_assembly = 9
    object = 10
    python_extension = 11
    pytorch_wrapper = 12
    registration = 13
    schedule = 14
    static_library = 15
    stmt = 16
    conceptual_stmt = 17
    stmt_html = 18
    conceptual_stmt_html = 19
    device_code = 20
