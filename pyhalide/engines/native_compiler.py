"""Finds the system's C compiler, and builds shared libraries with it."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.codegen.c.program import Source
    from pyhalide.codegen.c.target import Target

TIMEOUT_SECONDS = 600.0
_MOST_DIAGNOSTICS = 2000  # characters
_SMALLEST_SHARE = 10_000  # characters of C

_NEEDS = "The native engine needs gcc or clang, which CC chooses."
_ADVICE = (
    "Install gcc or clang (Debian and Ubuntu: apt install gcc; Fedora: dnf install gcc; macOS: "
    'xcode-select --install), or set CC to one. The engine "vm" needs no compiler.'
)

_FLAGS = (
    *("-std=gnu11", "-w", "-pipe", "-fPIC"),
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

    def build(self, source: Source, library: Path, target: Target, relaxed_floats: bool) -> None:
        """Makes the shared library at `library`. Its folder takes the working files."""
        run = partial(self._run, library.parent)
        is_clang = "clang" in run([["--version"]])
        # The level comes first, since clang lets it undo an earlier -fno-tree-vectorize.
        flags = [*(_CLANG_FLAGS if is_clang else _GCC_FLAGS), *_FLAGS, *target.flags]
        flags += _RELAXED if relaxed_floats else _STRICT
        inputs = []
        for number, functions in enumerate(_shares(source.functions)):
            path = library.with_name(f"part{number}.c")
            path.write_text(source.header + "".join(functions))
            inputs.append(str(path))
        if len(inputs) > 1:
            run([[*flags, "-c", "-o", f"{path}.o", path] for path in inputs])
            inputs = [f"{path}.o" for path in inputs]
        # Linking the C library takes as long as compiling a small pipeline, and Python has it.
        needs_libc = source.uses_libm or sys.platform != "linux"
        libraries = ["-lm"] if needs_libc else ["-nostdlib", "-lgcc"]
        run([[*flags, "-shared", "-o", str(library), *inputs, *libraries]])
        if not library.is_file():
            raise self._error(f"wrote no library. {_NEEDS}")

    def _run(self, folder: Path, jobs: Sequence[Sequence[str]]) -> str:
        """Runs once for each list of options, all at the same time, and gives what they print."""
        deadline, outputs = time.monotonic() + TIMEOUT_SECONDS, []
        with ExitStack() as stack:
            for process in [stack.enter_context(self._start(folder, job)) for job in jobs]:
                try:
                    outputs.append(process.communicate(timeout=deadline - time.monotonic())[0])
                except subprocess.TimeoutExpired as expiry:
                    so_far = (expiry.output or b"").decode(errors="replace")[:_MOST_DIAGNOSTICS]
                    raise self._error(
                        f"did not finish in {TIMEOUT_SECONDS:g} seconds. Inline or unroll less, "
                        f'or use the engine "vm".\n{so_far}'
                    ) from None
                if status := process.returncode:
                    diagnostics = outputs[-1][:_MOST_DIAGNOSTICS]
                    raise self._error(f"failed with status {status}. {_NEEDS}\n{diagnostics}")
        return "".join(outputs)

    @contextmanager
    def _start(self, folder: Path, options: Sequence[str]) -> Iterator[subprocess.Popen[str]]:
        try:
            # In a group of its own, so that the programs it starts can be stopped with it.
            process = subprocess.Popen(
                [*self.command, *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,
                env={**os.environ, "TMPDIR": str(folder)},  # if stopped, it leaves files behind
            )
        except OSError as error:
            raise self._error(f"could not be started: {error}.") from None
        with process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()

    def _error(self, outcome: str) -> RunError:
        return RunError(f"The C compiler {shlex.join(self.command)} {outcome}".rstrip())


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
