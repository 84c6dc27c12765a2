"""The parts of a Target, and how a target string spells them."""

from __future__ import annotations

import functools
import re

from pyhalide.api.enums import Enum


class TargetOS(Enum):
    """An operating system."""

    OSUnknown = 0
    Linux = 1
    Windows = 2
    OSX = 3
    Android = 4
    IOS = 5
    QuRT = 6
    NoOS = 7
    wasmrt = 9


class TargetArch(Enum):
    """An instruction set."""

    ArchUnknown = 0
    X86 = 1
    ARM = 2
    Hexagon = 3
    POWERPC = 4
    WebAssembly = 5
    RISCV = 6


class TargetProcessorTune(Enum):
    """A processor to tune for. It has no effect."""

    TuneGeneric = 0
    TuneK8 = 1
    TuneK8_SSE3 = 2
    TuneAMDFam10 = 3
    TuneBtVer1 = 4
    TuneBdVer1 = 5
    TuneBdVer2 = 6
    TuneBdVer3 = 7
    TuneBdVer4 = 8
    TuneBtVer2 = 9
    TuneZnVer1 = 10
    TuneZnVer2 = 11
    TuneZnVer3 = 12
    TuneZnVer4 = 13
    TuneZnVer5 = 14


class TargetFeature(Enum):
    """An option of a Target. `Target` says which have an effect."""

    JIT = 0
    Debug = 1
    EnableBacktraces = 2
    NoAsserts = 3
    NoBoundsQuery = 4
    SSE41 = 5
    AVX = 6
    AVX2 = 7
    AVXVNNI = 8
    FMA = 9
    FMA4 = 10
    F16C = 11
    ARMv7s = 12
    NoNEON = 13
    VSX = 14
    POWER_ARCH_2_07 = 15
    CUDA = 16
    CUDACapability30 = 17
    CUDACapability32 = 18
    CUDACapability35 = 19
    CUDACapability50 = 20
    CUDACapability61 = 21
    CUDACapability70 = 22
    CUDACapability75 = 23
    CUDACapability80 = 24
    CUDACapability86 = 25
    OpenCL = 26
    CLDoubles = 27
    CLAtomics64 = 28
    UserContext = 29
    Profile = 30
    NoRuntime = 31
    Metal = 32
    CPlusPlusMangling = 33
    LargeBuffers = 34
    HVX_128 = 35
    HVX = 35
    HVX_v62 = 36
    FuzzFloatStores = 37
    SoftFloatABI = 38
    MSAN = 39
    AVX512 = 40
    AVX512_KNL = 41
    AVX512_Skylake = 42
    AVX512_Cannonlake = 43
    AVX512_Zen4 = 44
    AVX512_Zen5 = 45
    AVX512_SapphireRapids = 46
    TraceLoads = 47
    TraceStores = 48
    TraceRealizations = 49
    TracePipeline = 50
    HVX_v65 = 51
    HVX_v66 = 52
    HVX_v68 = 53
    CLHalf = 54
    StrictFloat = 55
    TSAN = 56
    ASAN = 57
    D3D12Compute = 58
    CheckUnsafePromises = 59
    HexagonDma = 60
    EmbedBitcode = 61
    EnableLLVMLoopOpt = 62
    WasmMvpOnly = 63
    WasmSimd128 = 64
    WasmThreads = 65
    WasmBulkMemory = 66
    WebGPU = 67
    SVE = 68
    SVE2 = 69
    EGL = 70
    ARMDotProd = 71
    ARMFp16 = 72
    LLVMLargeCodeModel = 73
    RVV = 74
    ARMv8a = 75
    ARMv81a = 76
    ARMv82a = 77
    ARMv83a = 78
    ARMv84a = 79
    ARMv85a = 80
    ARMv86a = 81
    ARMv87a = 82
    ARMv88a = 83
    ARMv89a = 84
    SanitizerCoverage = 85
    ProfileByTimer = 86
    SPIRV = 87
    Vulkan = 88
    VulkanInt8 = 89
    VulkanInt16 = 90
    VulkanInt64 = 91
    VulkanFloat16 = 92
    VulkanFloat64 = 93
    VulkanV10 = 94
    VulkanV12 = 95
    VulkanV13 = 96
    Semihosting = 97
    AVX10_1 = 98
    X86APX = 99
    Simulator = 100
    FeatureEnd = 101


_IRREGULAR_SPELLINGS = {
    "ARMDotProd": "arm_dot_prod",
    "ARMFp16": "arm_fp16",
    "CPlusPlusMangling": "c_plus_plus_name_mangling",
    "D3D12Compute": "d3d12compute",
    "HVX_128": "hvx",
    "OpenCL": "opencl",
    "WasmMvpOnly": "wasm_mvponly",
    "WebAssembly": "wasm",
    "WebGPU": "webgpu",
}

_FAMILIES = {
    "x86": "SSE41|AVX2?|AVXVNNI|AVX512.*|FMA4?|F16C",
    "arm": "ARMv7s|ARMv81a|ARMDotProd|ARMFp16|NoNEON|SVE2?",
    "wasm": "Wasm.*",
    "hexagon": "HVX.*",
    "others": "VSX|POWER_ARCH_2_07|RVV",
}
_FOREIGN_FAMILIES = {
    TargetArch.X86: ("arm", "wasm", "others"),
    TargetArch.ARM: ("x86", "wasm", "others"),
    TargetArch.WebAssembly: ("x86", "arm", "hexagon", "others"),
}


def is_foreign(feature: TargetFeature, arch: TargetArch) -> bool:
    """Whether Halide refuses the feature as that of another instruction set."""
    families = _FOREIGN_FAMILIES.get(arch, ())
    return any(re.fullmatch(_FAMILIES[family], feature.name) for family in families)


@functools.cache
def spelling(member: Enum) -> str:
    """How a target string writes it: NoAsserts is no_asserts."""
    name = member.name
    if name in _IRREGULAR_SPELLINGS:
        return _IRREGULAR_SPELLINGS[name]
    if isinstance(member, TargetProcessorTune):
        return f"tune_{name[4:].lower()}"
    if isinstance(member, TargetFeature) or name.endswith("Unknown"):
        name = re.sub("^Vulkan(?=.)", "Vk", name).replace("Capability", "Capability_")
        name = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name)
    return name.lower().replace("sapphire_", "sapphire")


@functools.cache
def members_by_spelling() -> dict[str, Enum]:
    kinds: list[type[Enum]] = [TargetArch, TargetOS, TargetProcessorTune, TargetFeature]
    found = {spelling(member): member for kind in kinds for member in kind}
    del found[spelling(TargetFeature.FeatureEnd)]
    return found | {"hvx_128": TargetFeature.HVX}
