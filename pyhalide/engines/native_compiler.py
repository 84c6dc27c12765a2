"""Finds the system's C compiler, and builds shared libraries with it."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyhalide.engines.tools import Tool, WorkingFolder, split_command
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.codegen.c.program import Source
    from pyhalide.codegen.c.target import Target

_SMALLEST_SHARE = 10_000  # characters of C

_NEEDS = "The native engine needs gcc or clang, which CC chooses."
_IF_SLOW = 'Inline or unroll less, or use the engine "vm".'
_ADVICE = (
    "Install gcc or clang (Debian and Ubuntu: apt install gcc; Fedora: dnf install gcc; macOS: "
    'xcode-select --install), or set CC to one. The engine "vm" needs no compiler.'
)

_FLAGS = (
    *("-std=gnu11", "-w", "-pipe", "-fPIC"),
    # CC may bring options that change results, or link code that makes the process flush denormals.
    *("-fno-fast-math", "-fno-unsafe-math-optimizations"),
    # The emitted code relies on these.
    *("-fwrapv", "-fno-strict-aliasing", "-flax-vector-conversions"),
    *("-fno-math-errno", "-fno-trapping-math"),
    "-fno-builtin",  # compilers evaluate libm's functions differently from libm
    # The schedule has said what to vectorize and unroll.
    *("-fno-tree-vectorize", "-fno-unroll-loops"),
    *("-fno-stack-protector", "-fno-asynchronous-unwind-tables"),
)
_CLANG_FLAGS = ("-O2",)
# On code this explicit, the rest of gcc's -O2 doubles the compile time and gains nothing.
_GCC_FLAGS = (
    "-O1",
    "-fexpensive-optimizations",  # finds fused multiply-adds, and clears AVX state for calls
    "-fpredictive-commoning",  # keeps a scan's last value in a register
    "-fcaller-saves",  # keeps a sum in a register although its loop polls
    *("-fno-tree-dominator-opts", "-fno-thread-jumps", "-fno-tree-bit-ccp", "-fno-tree-slsr"),
    *("-fno-tree-reassoc", "-fno-ssa-backprop", "-fno-shrink-wrap", "-fno-dse"),
)
_STRICT = ("-ffp-contract=off",)
# Reassociating too measured no faster, and undoes the range reduction in exp and sin.
_RELAXED = ("-ffp-contract=fast",)


class Compiler(NamedTuple):
    """A command that takes gcc's options."""

    command: tuple[str, ...]

    def identity(self) -> str:
        """Changes when the compiler does. Running it to ask would cost more than a cache hit."""
        files = [os.path.realpath(path) for path in map(shutil.which, self.command) if path]
        stamps = [(file, os.stat(file).st_size, os.stat(file).st_mtime_ns) for file in files]
        return repr((self.command, stamps))

    def build(
        self, source: Source, folder: WorkingFolder, target: Target, relaxed_floats: bool
    ) -> Path:
        """Makes a shared library in `folder`."""
        tool = Tool("C compiler", self.command, _NEEDS, _IF_SLOW)
        is_clang = "clang" in folder.run(tool, ["--version"])
        # The level comes first, since clang lets it undo an earlier -fno-tree-vectorize.
        flags = [*(_CLANG_FLAGS if is_clang else _GCC_FLAGS), *_FLAGS, *target.flags]
        flags += _RELAXED if relaxed_floats else _STRICT
        inputs = []
        for number, functions in enumerate(_shares(source.functions)):
            path = folder.path / f"part{number}.c"
            path.write_text(source.header + "".join(functions))
            inputs.append(str(path))
        if len(inputs) > 1:
            folder.run(tool, *([*flags, "-c", "-o", f"{path}.o", path] for path in inputs))
            inputs = [f"{path}.o" for path in inputs]
        # Linking the C library takes as long as compiling a small pipeline, and Python has it.
        needs_libc = source.uses_libm or sys.platform != "linux"
        libraries = ["-lm"] if needs_libc else ["-nostdlib", "-lgcc"]
        library = folder.path / "pipeline.so"
        options = [*flags, "-shared", "-o", str(library), *inputs, *libraries]
        return folder.make(tool, options, library, "library")


def _shares(functions: Sequence[str]) -> list[list[str]]:
    """Groups of about equal length, one for each CPU that is worth starting a compiler on."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(cpus, len(functions), sum(map(len, functions)) // _SMALLEST_SHARE)
    shares: list[list[str]] = [[] for _ in range(max(count, 1))]
    for function in sorted(functions, key=len, reverse=True):
        min(shares, key=lambda share: sum(map(len, share))).append(function)
    return shares


def find_compiler() -> Compiler:
    """The one that CC names, which may come with options, or else the first on the path."""
    command = split_command("CC")
    if not command:
        for name in ("cc", "gcc", "clang"):
            if shutil.which(name):
                return Compiler((name,))
        raise RunError(f"The native engine needs a C compiler, and found none. {_ADVICE}")
    if not shutil.which(command[0]):
        raise RunError(
            f"The native engine needs a C compiler, and CC={os.environ['CC']!r} was not found. "
            + _ADVICE
        )
    return Compiler(command)
