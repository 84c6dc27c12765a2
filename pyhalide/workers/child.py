"""Runs functions in another process, which is free to crash or hang."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_SERVE = Path(__file__).with_name("serve.py")
_TICK = 0.1  # seconds
_SECONDS_TO_START = 300


class Crashed(Exception):
    """A call gave no result."""


class Hung(Crashed):
    """The call took too long, and its process was stopped."""


class Raised(Crashed):
    """The function raised an exception. The message is its repr, and its traceback is the cause."""


class Child:
    """A process that serves one call after another, and is replaced if it dies.

    It is a new Python and not a fork, which OpenMP would not survive. Nor is it one of
    `multiprocessing`, which Dask's workers may not start. It takes whatever it has started with it
    when it goes, and its output is discarded.

    `setup` is a function and its arguments, which each new process calls first, untimed.
    """

    def __init__(self, seconds: float = 60, setup: tuple[Any, ...] = (int,)) -> None:
        self._seconds, self._setup = seconds, setup
        self._process: subprocess.Popen[bytes] | None = None
        self.is_cancelled = False  # another thread may set this, and calls raise CancelledError

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[..., T], *args: Any, seconds: float | None = None) -> T:
        """`function` must be one that can be imported by its name."""
        if self._process is None or self._process.poll() is not None:
            self._start()
        result: T = self._ask(function, args, self._seconds if seconds is None else seconds)
        return result

    def close(self) -> None:
        """Stops the process. Another call would start a new one."""
        process, self._process = self._process, None
        if process:
            with process, self._connection, suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _start(self) -> None:
        for is_last in (False, True):  # it may have been killed from outside
            self.close()
            self._connection, theirs = Pipe()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, _SERVE, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
                self._connection.send(sys.path)
            try:
                self._ask(self._setup[0], self._setup[1:], _SECONDS_TO_START)
                return
            except Crashed as crash:  # which is no failure of the caller's function
                self.close()
                if is_last:
                    raise ChildProcessError(f"A process could not be set up: {crash}") from crash

    def _ask(self, function: Callable[..., Any], args: tuple[Any, ...], seconds: float) -> Any:
        assert self._process
        try:
            self._connection.send((function, args))
            self._wait(self._process, seconds)
            result, error = self._connection.recv()
        except (EOFError, OSError):
            process = self._process
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            self.close()
            raise Crashed(f"exit status {process.returncode}") from None
        except BaseException:
            self.close()  # or the next call would get this one's answer
            raise
        if error:
            raise Raised(error[0]) from Exception(error[1])
        return result

    def _wait(self, process: subprocess.Popen[bytes], seconds: float) -> None:
        """It counts ticks and reads no clock, so time that passes while suspended is free."""
        ticks = 0
        while not self.is_cancelled:
            if self._connection.poll(_TICK):
                return
            if process.poll() is not None:  # and a fork of it holds the connection open
                raise EOFError
            ticks += 1
            if ticks * _TICK >= seconds:
                raise Hung(f"no answer in {seconds:g} seconds")
        raise CancelledError
