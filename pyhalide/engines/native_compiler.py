"""Finds the system's C compiler, and builds shared libraries with it."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.codegen.c.target import Target

TIMEOUT_SECONDS = 600.0
_MOST_DIAGNOSTICS = 2000  # characters

_ADVICE = (
    "Install gcc or clang (Debian and Ubuntu: apt install gcc; Fedora: dnf install gcc; macOS: "
    'xcode-select --install), or set CC to one. The engine "vm" needs no compiler.'
)

_FLAGS = (
    *("-std=gnu11", "-O2", "-w", "-pipe", "-fPIC", "-shared"),
    # The emitted code relies on these.
    *("-fwrapv", "-fno-strict-aliasing", "-flax-vector-conversions"),
    *("-fno-math-errno", "-fno-trapping-math"),
    "-fno-builtin",  # compilers evaluate libm's functions differently from libm
    # The schedule has said what to vectorize and unroll.
    *("-fno-tree-vectorize", "-fno-unroll-loops"),
    *("-fno-stack-protector", "-fno-asynchronous-unwind-tables"),
)
# gcc 12 can crash in this pass on vectors that are built from scalars. It gains nothing here.
_GCC_FLAGS = ("-fno-tree-pre", "-fno-code-hoisting")
_STRICT = ("-ffp-contract=off",)
# NaNs and infinities keep their meaning, so a comparison still guards a conversion to an integer.
_RELAXED = ("-ffp-contract=fast", "-fassociative-math", "-fno-signed-zeros")


class Compiler(NamedTuple):
    """A command that takes gcc's options."""

    command: tuple[str, ...]

    def identity(self) -> str:
        """Changes when the compiler does. Running it to ask would cost more than a cache hit."""
        files = [os.path.realpath(path) for path in map(shutil.which, self.command) if path]
        stamps = [(file, os.stat(file).st_size, os.stat(file).st_mtime_ns) for file in files]
        return repr((self.command, stamps))

    def build(
        self, text: str, library: Path, target: Target, relaxed_floats: bool, uses_libm: bool
    ) -> None:
        """Compiles C source into the shared library at `library`."""
        floats = _RELAXED if relaxed_floats else _STRICT
        # Linking the C library takes as long as compiling a small pipeline, and Python has it.
        libraries = ["-lm"] if uses_libm or sys.platform != "linux" else ["-nostdlib", "-lgcc"]
        is_clang = "clang" in self._run(["--version"], "")[1]
        flags = [*_FLAGS, *(() if is_clang else _GCC_FLAGS), *floats, *target.flags]
        status, output = self._run([*flags, "-o", str(library), "-x", "c", "-", *libraries], text)
        if status or not library.is_file():
            outcome = f"failed with status {status}" if status else "wrote no library"
            raise RunError(
                f"The C compiler {shlex.join(self.command)} {outcome}. The native engine needs "
                f"gcc or clang, which CC chooses.\n{output[:_MOST_DIAGNOSTICS]}".rstrip()
            )

    def _run(self, options: list[str], text: str) -> tuple[int, str]:
        name = shlex.join(self.command)
        try:
            # In a group of its own, so that the programs it starts can be stopped with it.
            process = subprocess.Popen(
                [*self.command, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise RunError(f"The C compiler {name} could not be started: {error}.") from None
        with process:
            try:
                output, _ = process.communicate(text, TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                raise RunError(
                    f"The C compiler {name} did not finish in {TIMEOUT_SECONDS:g} seconds. Inline "
                    'or unroll less, or use the engine "vm".'
                ) from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        return process.returncode, output


def find_compiler() -> Compiler:
    """The one that CC names, which may come with options, or else the first on the path."""
    setting = os.environ.get("CC", "").strip()
    if not setting:
        for name in ("cc", "gcc", "clang"):
            if shutil.which(name):
                return Compiler((name,))
        raise RunError(f"The native engine needs a C compiler, and found none. {_ADVICE}")
    try:
        command = tuple(shlex.split(setting))
    except ValueError as error:
        raise RunError(f"CC={setting!r} is not a command: {error}.") from None
    if not shutil.which(command[0]):
        raise RunError(
            f"The native engine needs a C compiler, and CC={setting!r} was not found. {_ADVICE}"
        )
    return Compiler(command)
