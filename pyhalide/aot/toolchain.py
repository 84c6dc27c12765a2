"""Objects, assembly and archives, made from C by the system's tools."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from pyhalide.engines.native_compiler import find_compiler
from pyhalide.engines.tools import Tool, WorkingFolder, split_command, working_folder
from pyhalide.errors import RunError

_FLAGS = ("-std=gnu11", "-O2", "-fPIC", "-fno-math-errno")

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
    compiler = Tool("C compiler", find_compiler().command, if_slow="Inline or unroll less.")
    with working_folder() as folder:
        _check_builds_for(machine, compiler, folder)
        code, result = folder.path / f"{name}.c", folder.path / "result"
        code.write_text(source, encoding="ascii")
        return folder.make(compiler, [*flags, "-o", result, code], result, "code").read_bytes()


def _check_builds_for(machine: Machine, compiler: Tool, folder: WorkingFolder) -> None:
    processor = _PROCESSORS.get((machine.arch, machine.bits), machine.arch)
    actual = folder.run(compiler, ["-dumpmachine"]).strip()  # a wrapper may print lines of its own
    if not re.search(f"(?m)^(?:{processor}).*(?:{_SYSTEMS.get(machine.os, machine.os)})", actual):
        raise RunError(
            f"The target is {'-'.join(map(str, machine))}, but the C compiler "
            f"{shlex.join(compiler.command)} builds for {actual}. Set CC to a cross-compiler, such "
            "as aarch64-linux-gnu-gcc, or use compile_to_c()."
        )


def archive(code: bytes, name: str) -> bytes:
    """A static library of one object, made by the program that AR names."""
    archiver = Tool("archiver", split_command("AR") or ("ar",))
    with working_folder() as folder:
        member, result = folder.path / f"{name}.o", folder.path / "result.a"
        member.write_bytes(code)
        return folder.make(archiver, ["rcs", result, member], result, "archive").read_bytes()
