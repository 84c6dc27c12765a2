"""Compiles CUDA with NVRTC, which needs no device. The result is kept in the cache on disk."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from cuda.bindings import nvrtc

from pyhalide.engines import cache as disk
from pyhalide.errors import RunError

_REMEDY = "It comes with: pip install 'pyhalide[cuda]'"


def _call(function: Any, *arguments: Any) -> Any:
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the bindings load the library at the first call
        raise RunError(f"NVRTC could not be loaded: {error}\n{_REMEDY}") from None
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RunError(f"{function.__name__} failed with {status.name}.")
    return results[0] if len(results) == 1 else results


def compile_cuda(source: str, capability: int, driver_version: int, relaxed_floats: bool) -> bytes:
    """Machine code for a device of a compute capability such as 86, or PTX if it is too new."""
    known = [one for one in _call(nvrtc.nvrtcGetSupportedArchs) if one <= capability]
    major, minor = _call(nvrtc.nvrtcVersion)
    version = f"{major}.{minor}"
    if not known or driver_version < major:
        older = (
            f"a driver for CUDA {driver_version}"
            if known
            else f"compute capability {capability / 10}"
        )
        raise RunError(
            f"NVRTC {version} cannot compile for {older}. Install an older one: "
            'pip install "cuda-bindings<13" nvidia-cuda-nvrtc-cu12'
        )
    is_exact = capability in known
    options = [
        f"--gpu-architecture={'sm' if is_exact else 'compute'}_{max(known)}",
        f"--fmad={'true' if relaxed_floats else 'false'}",
        *("--ftz=false", "--prec-div=true", "--prec-sqrt=true", "--std=c++17", "-w"),
    ]
    key = repr(("nvrtc", version, options, source))
    if found := disk.fetch(key):
        return found[1]
    image = _compile(source, options, "CUBIN" if is_exact else "PTX")
    disk.store(key, b"", image)
    return image


def _compile(source: str, options: list[str], product: str) -> bytes:
    program = _call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernels.cu", 0, [], [])
    try:
        encoded = [option.encode() for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RunError(f"The kernels failed to build for CUDA, with {status.name}:\n{log}")
        return _fetch(program, product)
    finally:
        with suppress(RunError):
            _call(nvrtc.nvrtcDestroyProgram, program)


def _fetch(program: Any, product: str) -> bytes:
    data = bytearray(_call(getattr(nvrtc, f"nvrtcGet{product}Size"), program))
    _call(getattr(nvrtc, f"nvrtcGet{product}"), program, data)
    return bytes(data)
