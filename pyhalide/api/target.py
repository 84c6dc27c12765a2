"""Target: a machine and its features. Code always runs on this machine."""

from __future__ import annotations

import functools
import operator
import os
import platform
import re
import struct
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, overload

from pyhalide import engines
from pyhalide.api.context import expect, explain, refuse
from pyhalide.api.enums import DeviceAPI
from pyhalide.api.target_names import TargetArch as TargetArch
from pyhalide.api.target_names import TargetFeature as TargetFeature
from pyhalide.api.target_names import TargetOS as TargetOS
from pyhalide.api.target_names import TargetProcessorTune as TargetProcessorTune
from pyhalide.api.target_names import is_foreign, members_by_spelling, spelling
from pyhalide.api.types import Type
from pyhalide.errors import RunError

_F = TargetFeature
_GPUS = frozenset((_F.CUDA, _F.OpenCL, _F.Metal, _F.D3D12Compute, _F.Vulkan, _F.WebGPU))
_DEVICES = (_F.OpenCL, _F.CUDA)  # of a target that has both, Halide too takes the first
_TRACE_ALL = frozenset((_F.TraceLoads, _F.TraceStores, _F.TraceRealizations))
_FEATURE_OF_DEVICE = {
    DeviceAPI.CUDA: _F.CUDA,
    DeviceAPI.OpenCL: _F.OpenCL,
    DeviceAPI.Metal: _F.Metal,
    DeviceAPI.Hexagon: _F.HVX,
    DeviceAPI.Vulkan: _F.Vulkan,
}
# The types that a device lacks, each with the feature that brings it, if any does.
_LACKING: dict[TargetFeature, dict[str, TargetFeature | None]] = {
    _F.OpenCL: {"float64": _F.CLDoubles},
    _F.Metal: dict.fromkeys(("float64", "int64")),
    _F.D3D12Compute: dict.fromkeys(("float64", "int64")),
    _F.WebGPU: dict.fromkeys(("float64", "int64")),
    _F.Vulkan: {
        "float16": _F.VulkanFloat16,
        "float64": _F.VulkanFloat64,
        "int8": _F.VulkanInt8,
        "int16": _F.VulkanInt16,
        "int64": _F.VulkanInt64,
    },
}
_FIELD_OF_KIND = {
    TargetArch: "arch",
    int: "bits",
    TargetOS: "os",
    TargetProcessorTune: "processor_tune",
}
_KIND_OF_FIELD = {field: kind for kind, field in _FIELD_OF_KIND.items()}
_MACHINES = {"x86|amd64|i.86": "X86", "arm|aarch": "ARM", "ppc": "POWERPC", "riscv": "RISCV"}
_SYSTEMS = {"linux": "Linux", "darwin": "OSX", "win32": "Windows"}
_CPU_FLAGS = {
    "SSE41": _F.SSE41,
    "AVX": _F.AVX,
    "AVX2": _F.AVX2,
    "F16C": _F.F16C,
    "FMA3": _F.FMA,
    "AVX512F": _F.AVX512,
    "AVX512_SKX": _F.AVX512_Skylake,
    "AVX512VBMI": _F.AVX512_Cannonlake,
}


class Target:
    """A machine and its features: `Target("host-strict_float")` or `Target(os, arch, bits)`.

    OpenCL, CUDA, StrictFloat, LargeBuffers, Profile and the Trace features change a run. The others
    show only in `natural_vector_size` and the `target_*` functions.
    """

    __hash__ = None  # type: ignore[assignment]
    os: TargetOS = TargetOS.OSUnknown
    arch: TargetArch = TargetArch.ArchUnknown
    bits: int = 0
    processor_tune: TargetProcessorTune = TargetProcessorTune.TuneGeneric
    _features: frozenset[TargetFeature] = frozenset()
    _vector_bits = 0  # of a scalable instruction set

    @overload
    def __init__(self, name: str = ..., /) -> None: ...
    @overload
    def __init__(
        self, os: TargetOS, arch: TargetArch, bits: int, features: Iterable[TargetFeature] = (), /
    ) -> None: ...
    @overload
    def __init__(
        self,
        os: TargetOS,
        arch: TargetArch,
        bits: int,
        processor_tune: TargetProcessorTune,
        features: Iterable[TargetFeature] = (),
        /,
    ) -> None: ...
    def __init__(self, *args: Any) -> None:
        if len(args) == 1 and isinstance(args[0], str):
            if not self._parse(args[0]):
                refuse(
                    f"Did not understand Halide target {args[0]}.",
                    'Write arch-bits-os or "host", and then features: "host-strict_float".',
                )
        elif args:
            try:
                self.os, self.arch, self.bits, *rest = args
                if rest and isinstance(rest[0], TargetProcessorTune):
                    self.processor_tune = rest.pop(0)
                (features,) = rest or [()]
                self.set_features(features)
            except (TypeError, ValueError):
                raise TypeError(
                    f"Target{args} has incompatible constructor arguments. Give a string, or a "
                    "TargetOS, a TargetArch and bits, and then a tuning or a list of features."
                ) from None
        for feature in sorted(self._features, key=int):
            if is_foreign(feature, self.arch):
                refuse(
                    f"Target feature {spelling(feature)} is incompatible with the Target's "
                    f"architecture: {self}.",
                    "Leave the feature out.",
                )

    def __setattr__(self, name: str, value: Any) -> None:
        kind = _KIND_OF_FIELD.get(name, object)
        super().__setattr__(name, operator.index(value) if kind is int else expect(kind, value))

    def _parse(self, text: str) -> bool:
        words, given = (text or "host").split("-"), []
        is_host = words[0] == "host"
        if is_host:
            vars(self).update(vars(get_host_target()))
        for word in words[is_host:]:
            member = int(word) if word in ("32", "64") else members_by_spelling().get(word)
            field = _FIELD_OF_KIND.get(type(member))
            if isinstance(member, TargetFeature):
                self.set_feature(member)
            elif word == "trace_all":
                self.set_features(_TRACE_ALL)
            elif width := re.fullmatch("vector_bits_([0-9]+)", word):
                self._vector_bits = int(width[1])
            elif field is None or field in given:
                return False
            else:
                given.append(field)
                setattr(self, field, member)
        return not self._has_unknowns()

    def _has_unknowns(self) -> bool:
        return self.os is TargetOS.OSUnknown or self.arch is TargetArch.ArchUnknown or not self.bits

    def _key(self) -> TargetKey:
        machine = self.os, self.arch, self.bits
        return TargetKey(*machine, self.processor_tune, self._features, self._vector_bits)

    @staticmethod
    def validate_target_string(name: str) -> bool:
        """Whether `Target(name)` understands it."""
        return Target()._parse(expect(str, name))

    def to_string(self) -> str:
        """The text that `Target` parses: arch-bits-os, and then the features in order."""
        words = [spelling(self.arch), str(self.bits), spelling(self.os)]
        if self.processor_tune is not TargetProcessorTune.TuneGeneric:
            words.append(spelling(self.processor_tune))
        words += sorted(map(spelling, self._features - {_F.FeatureEnd}))
        if self._vector_bits:
            words.append(f"vector_bits_{self._vector_bits}")
        return "-".join(words).replace("trace_loads-trace_realizations-trace_stores", "trace_all")

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<halide.Target {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self._key() == other._key()

    def has_feature(self, feature: TargetFeature) -> bool:
        """Whether the feature is set."""
        return expect(TargetFeature, feature) in self._features

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        """Whether any of them is set."""
        return any(map(self.has_feature, features))

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        """Whether all of them are set."""
        return all(map(self.has_feature, features))

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        """Sets or clears a feature."""
        self.set_features([f], value)

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        """Sets or clears each of them."""
        given = frozenset(expect(TargetFeature, feature) for feature in features)
        self._features = self._features | given if value else self._features - given

    def with_feature(self, feature: TargetFeature) -> Target:
        """A copy that has the feature."""
        result = self._key().target()
        result.set_feature(feature)
        return result

    def without_feature(self, feature: TargetFeature) -> Target:
        """A copy that lacks the feature."""
        result = self._key().target()
        result.set_feature(feature, False)
        return result

    def has_gpu_feature(self) -> bool:
        """Whether it has CUDA, OpenCL, Metal, D3D12Compute, Vulkan or WebGPU."""
        return bool(self._features & _GPUS)

    def has_large_buffers(self) -> bool:
        """Whether a buffer may exceed 2 GiB."""
        return self.bits == 64 and self.has_feature(_F.LargeBuffers)

    def maximum_buffer_size(self) -> int:
        """The most bytes that a buffer may have."""
        return 2**63 - 1 if self.has_large_buffers() else 2**31 - 1

    def supported(self) -> bool:
        """Whether pipelines can be lowered for it, which is so of any CPU, OpenCL and CUDA."""
        return not self._features & (_GPUS - {*_DEVICES}) and not self.has_feature(_F.HVX)

    def supports_device_api(self, device: DeviceAPI) -> bool:
        """Whether it has the feature that loops on this device need."""
        if expect(DeviceAPI, device) is DeviceAPI.Default_GPU:
            return self.has_gpu_feature()
        return device not in _FEATURE_OF_DEVICE or self.has_feature(_FEATURE_OF_DEVICE[device])

    def supports_type(self, type: Type, device: DeviceAPI | None = None) -> bool:
        """Whether a device has the type. With no device, whether all of the target's have it."""
        kind = "float" if expect(Type, type).is_float() else "int"
        if device is None and type.bits() < 64:
            return True
        devices = self._features
        if device not in (None, DeviceAPI.Default_GPU):
            devices = frozenset((target_feature_for_device_api(expect(DeviceAPI, device)),))
        lacking = (_LACKING.get(feature, {}) for feature in devices)
        name = f"{kind}{type.bits()}"
        return all(name not in types or types[name] in self._features for types in lacking)

    def natural_vector_size(self, type: Type) -> int:
        """How many values of a type fill a vector register."""
        if self._has_unknowns():
            refuse(
                "natural_vector_size cannot be used on a Target with Unknown values.",
                "Start from hl.get_host_target().",
            )
        return max(self._vector_bytes(expect(Type, type).is_float()) // type.bytes(), 1)

    def _vector_bytes(self, of_floats: bool) -> int:
        has = self._features.__contains__
        match self.arch:
            case TargetArch.X86:
                wide = {feature for feature in self._features if feature.name.startswith("AVX512")}
                if wide if of_floats else wide - {_F.AVX512, _F.AVX512_KNL}:
                    return 64
                return 32 if wide or has(_F.AVX2) or (of_floats and has(_F.AVX)) else 16
            case TargetArch.ARM if self._vector_bits and (has(_F.SVE) or has(_F.SVE2)):
                return self._vector_bits // 8
            case TargetArch.RISCV:
                return self._vector_bits // 8 if has(_F.RVV) else 0
            case TargetArch.WebAssembly if not has(_F.WasmSimd128):
                return 0
            case TargetArch.Hexagon if of_floats:
                return 0
            case TargetArch.Hexagon:
                if not has(_F.HVX):
                    refuse("Target uses hexagon arch without target feature hvx set.", "Add it.")
                return 128
        return 16


class TargetKey(NamedTuple):
    """A Target as an immutable value."""

    os: TargetOS
    arch: TargetArch
    bits: int
    processor_tune: TargetProcessorTune
    features: frozenset[TargetFeature]
    vector_bits: int

    def target(self) -> Target:
        result = Target()
        result.os, result.arch, result.bits, result.processor_tune = self[:4]
        result._features, result._vector_bits = self.features, self.vector_bits
        return result


@functools.cache
def _host() -> TargetKey:
    machine = platform.machine().lower()
    arch = next((name for key, name in _MACHINES.items() if re.match(key, machine)), "ArchUnknown")
    system = _SYSTEMS.get(sys.platform, "OSUnknown")
    core: Any = sys.modules.get("numpy._core") or sys.modules["numpy.core"]
    detected = core._multiarray_umath.__cpu_features__
    features = frozenset(feature for flag, feature in _CPU_FLAGS.items() if detected.get(flag))
    bits, tune = 8 * struct.calcsize("P"), TargetProcessorTune.TuneGeneric
    return TargetKey(TargetOS[system], TargetArch[arch], bits, tune, features, 0)


def get_host_target() -> Target:
    """This machine, with the vector instruction sets that NumPy detects on it."""
    return _host().target()


def get_target_from_environment() -> Target:
    """What HL_TARGET says, or else the host."""
    text = os.environ.get("HL_TARGET")
    return Target(text) if text else get_host_target()


def get_jit_target_from_environment() -> Target:
    """What HL_JIT_TARGET says, or else the host, with the JIT feature."""
    return _jit_key(os.environ.get("HL_JIT_TARGET")).target()


@functools.lru_cache(maxsize=16)
def _jit_key(text: str | None) -> TargetKey:
    key = (Target(text) if text else get_host_target()).with_feature(_F.JIT)._key()
    if key[:3] != _host()[:3]:
        problem = (
            f"HL_JIT_TARGET must match the host OS, architecture, and bit width, but is {text}."
        )
        raise RunError(explain(problem, 'Write "host", and then features.'))
    return key


def host_supports_target_device(target: Target) -> bool:
    """Whether pipelines can run on the target's device here. That is so if it has none."""
    from pyhalide.engines.devices import device_for

    try:
        if api := device_of(expect(Target, target)._key()):
            device_for(api)
    except RunError:
        return False
    return target.supported()


def device_of(key: TargetKey) -> str:
    """The name of the DeviceAPI that runs GPU loops, or "" if the CPU does."""
    return next((feature.name for feature in _DEVICES if feature in key.features), "")


def target_feature_for_device_api(device: DeviceAPI) -> TargetFeature:
    """The feature that loops on this device need, or FeatureEnd if there is no one such."""
    return _FEATURE_OF_DEVICE.get(expect(DeviceAPI, device), _F.FeatureEnd)


def _resolved(target: Target | None) -> TargetKey:
    if target is not None and not expect(Target, target)._has_unknowns():
        return target._key()
    key = _jit_key(os.environ.get("HL_JIT_TARGET"))
    return key if target is None else key._replace(features=key.features | target._features)


def target_to_run(target: Target | None) -> Target:
    """The Target that an argument means. With no machine, it adds to that of the environment."""
    return _resolved(target).target()


class Options(NamedTuple):
    """All that a Target and the environment decide about a pipeline."""

    relaxed_floats: bool
    large_buffers: bool
    target: TargetKey


@functools.lru_cache(maxsize=64)
def _options(key: TargetKey, may_relax: bool, to_run: bool) -> Options:
    target = key.target()
    if target.has_gpu_feature() and not device_of(key):
        problem = f"The GPU of the target {target} is not available: pyhalide has no such back end."
        raise RunError(explain(problem, "Use OpenCL or CUDA."))
    if to_run and key[:3] != _host()[:3]:
        problem = f"Can't run a pipeline for the target {target} on this machine's CPU."
        raise RunError(explain(problem, "Start from hl.get_host_target()."))
    relaxed = may_relax and not target.has_feature(_F.StrictFloat)
    return Options(relaxed, target.has_large_buffers(), key)


def options_of(target: Target | None, *, to_run: bool = True) -> Options:
    return _options(_resolved(target), engines.relaxed_floats(), to_run)
