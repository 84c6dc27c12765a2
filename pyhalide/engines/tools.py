"""Runs the system's build tools, so that neither they nor their files outlast the caller."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pyhalide.errors import RunError

TIMEOUT_SECONDS = 600.0
_MOST_DIAGNOSTICS = 2000  # characters

# Its input ends when this process does, even by SIGKILL. The last line has the groups at work.
_CLEAR_UP = """
while read -r line; do groups=$line; done
kill -s KILL -- $groups
command -p rm -rf -- "$1"
"""


class Tool(NamedTuple):
    """`role` is what errors call it. They add the advice `if_failed` or `if_slow`."""

    role: str
    command: tuple[str, ...]
    if_failed: str = ""
    if_slow: str = ""

    def error(self, outcome: str, output: str = "") -> RunError:
        problem = f"The {self.role} {shlex.join(self.command)} {outcome}".rstrip()
        return RunError(f"{problem}\n{output[:_MOST_DIAGNOSTICS]}".rstrip())


def split_command(variable: str) -> tuple[str, ...]:
    """The words of an environment variable that names a tool, and may give it options."""
    setting = os.environ.get(variable, "")
    try:
        return tuple(shlex.split(setting))
    except ValueError as error:
        raise RunError(f"{variable}={setting!r} is not a command: {error}.") from None


@contextmanager
def working_folder() -> Iterator[WorkingFolder]:
    try:
        with ExitStack() as stack:
            path = tempfile.mkdtemp(prefix="pyhalide-")
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            janitor = subprocess.Popen(
                ["/bin/sh", "-c", _CLEAR_UP, "pyhalide-janitor", path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of what stops this process's group
            )
            stack.enter_context(janitor)
            stack.callback(janitor.kill)
            assert janitor.stdin
            yield WorkingFolder(Path(path), janitor.stdin.fileno())
    except OSError as error:
        raise RunError(f"The build could not write its working files: {error}.") from None


class WorkingFolder:
    """A temporary folder, and the tools that are running in it."""

    def __init__(self, path: Path, janitor: int) -> None:
        self.path, self._janitor = path, janitor
        self._groups: list[int] = []

    def run(self, tool: Tool, *jobs: Sequence[str | Path]) -> str:
        """Runs once for each list of options, all at the same time, and gives what they print."""
        deadline, outputs = time.monotonic() + TIMEOUT_SECONDS, []
        with ExitStack() as stack:
            for process in [stack.enter_context(self._start(tool, job)) for job in jobs]:
                try:
                    outputs.append(process.communicate(timeout=deadline - time.monotonic())[0])
                except subprocess.TimeoutExpired as expiry:
                    outcome = f"did not finish in {TIMEOUT_SECONDS:g} seconds. {tool.if_slow}"
                    so_far = (expiry.output or b"").decode(errors="replace")
                    raise tool.error(outcome, so_far) from None
                if status := process.returncode:
                    raise tool.error(f"failed with status {status}. {tool.if_failed}", outputs[-1])
        return "".join(outputs)

    def make(self, tool: Tool, options: Sequence[str | Path], product: Path, kind: str) -> Path:
        """Runs a job that is to write the file `product`, which is a `kind`."""
        output = self.run(tool, options)
        if not product.is_file():
            raise tool.error(f"wrote no {kind}. {tool.if_failed}", output)
        return product

    @contextmanager
    def _start(self, tool: Tool, options: Sequence[str | Path]) -> Iterator[subprocess.Popen[str]]:
        try:
            # In a group of its own, so that the programs it starts can be stopped with it.
            process = subprocess.Popen(
                [*tool.command, *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,
                env={**os.environ, "TMPDIR": str(self.path)},  # if stopped, it leaves files behind
            )
        except OSError as error:
            raise tool.error(f"could not be started: {error}.") from None
        with process:
            try:
                self._tell_janitor([*self._groups, process.pid])
                yield process
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                self._tell_janitor([group for group in self._groups if group != process.pid])

    def _tell_janitor(self, groups: list[int]) -> None:
        self._groups = groups
        with suppress(BrokenPipeError):
            os.write(self._janitor, f"{' '.join(f'-{group}' for group in groups)}\n".encode())
