"""Target. Code always runs on this machine; only StrictFloat and LargeBuffers change it."""

from __future__ import annotations

import functools
import os
import platform
import re
import struct
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from pyhalide import engines
from pyhalide.api.context import expect, explain, refuse
from pyhalide.api.types import VALUE_TYPES, Enum, Type
from pyhalide.errors import RunError

_FEATURE_NAMES = """
    JIT Debug EnableBacktraces NoAsserts NoBoundsQuery SSE41 AVX AVX2 AVXVNNI FMA FMA4 F16C ARMv7s
    NoNEON VSX POWER_ARCH_2_07 CUDA CUDACapability30 CUDACapability32 CUDACapability35
    CUDACapability50 CUDACapability61 CUDACapability70 CUDACapability75 CUDACapability80
    CUDACapability86 OpenCL CLDoubles CLAtomics64 UserContext Profile NoRuntime Metal
    CPlusPlusMangling LargeBuffers HVX HVX_v62 FuzzFloatStores SoftFloatABI MSAN AVX512 AVX512_KNL
    AVX512_Skylake AVX512_Cannonlake AVX512_Zen4 AVX512_Zen5 AVX512_SapphireRapids TraceLoads
    TraceStores TraceRealizations TracePipeline HVX_v65 HVX_v66 HVX_v68 CLHalf StrictFloat TSAN ASAN
    D3D12Compute CheckUnsafePromises HexagonDma EmbedBitcode EnableLLVMLoopOpt WasmMvpOnly
    WasmSimd128 WasmThreads WasmBulkMemory WebGPU SVE SVE2 EGL ARMDotProd ARMFp16 LLVMLargeCodeModel
    RVV ARMv8a ARMv81a ARMv82a ARMv83a ARMv84a ARMv85a ARMv86a ARMv87a ARMv88a ARMv89a
    SanitizerCoverage ProfileByTimer SPIRV Vulkan VulkanInt8 VulkanInt16 VulkanInt64 VulkanFloat16
    VulkanFloat64 VulkanV10 VulkanV12 VulkanV13 Semihosting AVX10_1 X86APX Simulator
"""
_TUNE_NAMES = """
    TuneGeneric TuneK8 TuneK8_SSE3 TuneAMDFam10 TuneBtVer1 TuneBdVer1 TuneBdVer2 TuneBdVer3
    TuneBdVer4 TuneBtVer2 TuneZnVer1 TuneZnVer2 TuneZnVer3 TuneZnVer4 TuneZnVer5
"""

if TYPE_CHECKING:
    TargetFeature: TypeAlias = Any
    TargetProcessorTune: TypeAlias = Any
else:
    TargetFeature = Enum("TargetFeature", _FEATURE_NAMES, start=0, module=__name__)
    TargetProcessorTune = Enum("TargetProcessorTune", _TUNE_NAMES, start=0, module=__name__)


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


_Feature: Any = TargetFeature
_Tune: Any = TargetProcessorTune
_GPU_FEATURES = [
    _Feature[name] for name in ("CUDA", "OpenCL", "Metal", "D3D12Compute", "Vulkan", "WebGPU")
]
_IRREGULAR_SPELLINGS = {
    "ARMDotProd": "arm_dot_prod",
    "ARMFp16": "arm_fp16",
    "CPlusPlusMangling": "c_plus_plus_name_mangling",
    "D3D12Compute": "d3d12compute",
    "OpenCL": "opencl",
    "WasmMvpOnly": "wasm_mvponly",
    "WebAssembly": "wasm",
    "WebGPU": "webgpu",
}
_MACHINES = {"x86|amd64|i.86": "X86", "arm|aarch": "ARM", "ppc": "POWERPC", "riscv": "RISCV"}
_SYSTEMS = {"linux": "Linux", "darwin": "OSX", "win32": "Windows"}
_CPU_FLAGS = {
    "SSE41": "SSE41",
    "AVX": "AVX",
    "AVX2": "AVX2",
    "F16C": "F16C",
    "FMA3": "FMA",
    "AVX512F": "AVX512",
    "AVX512_SKX": "AVX512_Skylake",
}


def _spelling(member: Enum) -> str:
    """How a target string writes it: NoAsserts is no_asserts."""
    name = member.name
    if name in _IRREGULAR_SPELLINGS:
        return _IRREGULAR_SPELLINGS[name]
    if isinstance(member, _Tune):
        return f"tune_{name[4:].lower()}"
    if isinstance(member, _Feature) or name.endswith("Unknown"):
        name = re.sub("^Vulkan(?=.)", "Vk", name).replace("Capability", "Capability_")
        name = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name)
    return name.lower().replace("sapphire_", "sapphire")


@functools.cache
def _members_by_spelling() -> dict[str, Any]:
    return {_spelling(m): m for kind in (TargetArch, TargetOS, _Tune, _Feature) for m in kind}


def _checked(feature: object) -> Any:
    if not isinstance(feature, _Feature):
        raise TypeError(f"Expected a TargetFeature, not {type(feature).__name__}.")
    return feature


class Target:
    """A machine and its features: `Target("host-strict_float")` or `Target(os, arch, bits)`."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        os: TargetOS | str = TargetOS.OSUnknown,
        arch: TargetArch = TargetArch.ArchUnknown,
        bits: int = 0,
        *rest: Any,
    ) -> None:
        self.os = os if isinstance(os, TargetOS) else TargetOS.OSUnknown
        self.arch, self.bits, self.processor_tune = arch, bits, _Tune.TuneGeneric
        self._features: frozenset[Any] = frozenset()
        if isinstance(os, str):
            if not self._parse(os):
                refuse(
                    f"Did not understand Halide target {os}.",
                    'Write arch-bits-os or "host", and then features: "host-strict_float".',
                )
        elif not isinstance(os, TargetOS) or not isinstance(arch, TargetArch):
            raise TypeError("Target() takes a string, or a TargetOS, a TargetArch and bits.")
        for item in rest:
            if isinstance(item, _Tune):
                self.processor_tune = item
            else:
                self.set_features(item)

    def _parse(self, text: str) -> bool:
        words, given = (text or "host").split("-"), []
        if words[0] == "host":
            vars(self).update(vars(get_host_target()))
        for word in words[words[0] == "host" :]:
            member = int(word) if word in ("0", "32", "64") else _members_by_spelling().get(word)
            if isinstance(member, _Feature):
                self.set_feature(member)
                continue
            fields = {TargetArch: "arch", int: "bits", TargetOS: "os", _Tune: "processor_tune"}
            field = fields.get(type(member))
            if field is None or field in given:
                return False
            given.append(field)
            setattr(self, field, member)
        return words[0] == "host" or {"arch", "bits", "os"} <= set(given)

    @staticmethod
    def validate_target_string(name: str) -> bool:
        return Target()._parse(expect(str, name))

    def to_string(self) -> str:
        tune = [] if self.processor_tune is _Tune.TuneGeneric else [_spelling(self.processor_tune)]
        machine = [_spelling(self.arch), str(self.bits), _spelling(self.os), *tune]
        return "-".join(machine + sorted(map(_spelling, self._features)))

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<halide.Target {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and vars(self) == vars(other)

    def has_feature(self, feature: TargetFeature) -> bool:
        return _checked(feature) in self._features

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        return any(map(self.has_feature, features))

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        return all(map(self.has_feature, features))

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        self.set_features([f], value)

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        given = frozenset(map(_checked, features))
        self._features = self._features | given if value else self._features - given

    def with_feature(self, feature: TargetFeature) -> Target:
        return Target(
            self.os, self.arch, self.bits, self.processor_tune, {*self._features, feature}
        )

    def without_feature(self, feature: TargetFeature) -> Target:
        features = self._features - {_checked(feature)}
        return Target(self.os, self.arch, self.bits, self.processor_tune, features)

    def has_gpu_feature(self) -> bool:
        return self.features_any_of(_GPU_FEATURES)

    def has_large_buffers(self) -> bool:
        return self.bits == 64 and self.has_feature(_Feature.LargeBuffers)

    def maximum_buffer_size(self) -> int:
        return 2**63 - 1 if self.has_large_buffers() else 2**31 - 1

    def supported(self) -> bool:
        """Whether pipelines can run for it, which is so of this machine alone."""
        return (self.os, self.arch, self.bits) == _host_machine() and not self.has_gpu_feature()

    def supports_type(self, type: Type) -> bool:
        return expect(Type, type)._type.element in VALUE_TYPES

    def natural_vector_size(self, type: Type) -> int:
        """How many values of a type fill a vector register."""
        if TargetOS.OSUnknown is self.os or TargetArch.ArchUnknown is self.arch or not self.bits:
            refuse(
                "natural_vector_size cannot be used on a Target with Unknown values.",
                "Start from hl.get_host_target().",
            )
        type = expect(Type, type)
        names = {feature.name for feature in self._features if self.arch is TargetArch.X86}
        wide = {name for name in names if name.startswith("AVX512")}
        if wide if type.is_float() else wide - {"AVX512", "AVX512_KNL"}:
            return 64 // type.bytes()
        has_avx = wide or "AVX2" in names or (type.is_float() and "AVX" in names)
        return (32 if has_avx else 16) // type.bytes()


@functools.cache
def _host_machine() -> tuple[TargetOS, TargetArch, int]:
    machine = platform.machine().lower()
    arch = next((name for key, name in _MACHINES.items() if re.match(key, machine)), "ArchUnknown")
    system = _SYSTEMS.get(sys.platform, "OSUnknown")
    return TargetOS[system], TargetArch[arch], 8 * struct.calcsize("P")


def get_host_target() -> Target:
    """This machine, with the vector instruction sets that NumPy detects on it."""
    core: Any = sys.modules.get("numpy._core") or sys.modules["numpy.core"]
    detected = core._multiarray_umath.__cpu_features__
    features = [_Feature[name] for flag, name in _CPU_FLAGS.items() if detected.get(flag)]
    return Target(*_host_machine(), features)


def get_target_from_environment() -> Target:
    """What HL_TARGET says, or else the host."""
    return Target(os.environ.get("HL_TARGET", ""))


def get_jit_target_from_environment() -> Target:
    """What HL_JIT_TARGET says, or else the host, with the JIT feature."""
    return Target(os.environ.get("HL_JIT_TARGET", "")).with_feature(_Feature.JIT)


@functools.lru_cache(maxsize=64)
def _options(machine: tuple[Any, ...], features: frozenset[Any]) -> tuple[bool, bool]:
    target = Target(*machine, features)
    if not target.supported():
        problem = f"Can't run a pipeline for the target {target} on this machine's CPU."
        raise RunError(explain(problem, "Start from hl.get_host_target(), and add no GPU feature."))
    return not target.has_feature(_Feature.StrictFloat), target.has_large_buffers()


def options_of(target: Target | None) -> tuple[bool, bool]:
    """`relaxed_floats` and `large_buffers` for a run."""
    if target is None or (isinstance(target, Target) and not target.bits and not target._features):
        text = os.environ.get("HL_JIT_TARGET")
        if not text:
            return engines.relaxed_floats(), False
        target = Target(text)
    if not isinstance(target, Target):
        raise TypeError(f"Expected a Target, not {type(target).__name__}.")
    may_relax, large = _options((target.os, target.arch, target.bits), target._features)
    return may_relax and engines.relaxed_floats(), large
