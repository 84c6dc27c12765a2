"""Objects, assembly and archives, made from C by the system's tools."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pyhalide.engines.native_compiler import TIMEOUT_SECONDS, find_compiler
from pyhalide.errors import RunError

_FLAGS = ("-std=gnu11", "-O2", "-fPIC", "-fno-math-errno")
_MOST_DIAGNOSTICS = 2000  # characters

# How the name of the machine that a compiler builds for starts, and what it goes on to contain.
_PROCESSORS = {
    ("x86", 64): "x86_64|amd64",
    ("x86", 32): "i.86",
    ("arm", 64): "aarch64|arm64",
    ("arm", 32): "arm(?!64)",
    ("powerpc", 64): "powerpc64le|ppc64le",
    ("riscv", 64): "riscv64",
    ("riscv", 32): "riscv32",
    ("wasm", 32): "wasm32",
}
_SYSTEMS = {"osx": "darwin|macos", "windows": "windows|mingw|cygwin", "noos": "", "wasmrt": ""}


class Machine(NamedTuple):
    """As a target string spells it."""

    arch: str
    bits: int
    os: str


def compile_for(machine: Machine, source: str, name: str, *, to_assembly: bool = False) -> bytes:
    """An object file, or assembly, from the compiler that CC names."""
    flags = [*_FLAGS, *["-fopenmp"] * ("\n#pragma omp" in source), "-S" if to_assembly else "-c"]
    with tempfile.TemporaryDirectory(prefix="pyhalide-") as folder:
        code, result = Path(folder, f"{name}.c"), Path(folder, "result")
        code.write_text(source, encoding="ascii")
        _run([*_compiler_for(machine), *flags, "-o", str(result), str(code)])
        return result.read_bytes()


def _compiler_for(machine: Machine) -> Sequence[str]:
    command = find_compiler().command
    processor = _PROCESSORS.get((machine.arch, machine.bits), machine.arch)
    actual = _run([*command, "-dumpmachine"]).strip()
    if not re.match(f"(?:{processor}).*(?:{_SYSTEMS.get(machine.os, machine.os)})", actual):
        raise RunError(
            f"The target is {'-'.join(map(str, machine))}, but the C compiler "
            f"{shlex.join(command)} builds for {actual}. Set CC to a cross-compiler, such as "
            "aarch64-linux-gnu-gcc, or use compile_to_c()."
        )
    return command


def archive(code: bytes, name: str) -> bytes:
    """A static library of one object, made by the program that AR names."""
    with tempfile.TemporaryDirectory(prefix="pyhalide-") as folder:
        member, result = Path(folder, f"{name}.o"), Path(folder, "result.a")
        member.write_bytes(code)
        _run([*shlex.split(os.environ.get("AR") or "ar"), "rcs", str(result), str(member)])
        return result.read_bytes()


def _run(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"Could not run {command[0]}: {error}.") from None
    if done.returncode:
        raise RunError(
            f"{shlex.join(command)} failed with status {done.returncode}.\n"
            + done.stderr[:_MOST_DIAGNOSTICS]
        )
    return done.stdout
