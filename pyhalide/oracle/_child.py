"""Runs machine code in a forked process, so that a crash or a hang is a finding and not the end."""

from __future__ import annotations

import faulthandler
import os
import pickle
import resource
import select
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_LONGEST_WAIT = 1e6  # seconds; the system's timers take little more


class Killed(Exception):
    """The process died. The message is the name of the signal."""


class Hung(Exception):
    """The process was stopped. The message says how long it had."""


def run_in_child(work: Callable[[], object], seconds: float) -> None:
    """Raises what `work` does. Only its stores to shared memory are kept."""
    reading, writing = os.pipe()
    with open(reading, "rb") as outcome:
        # Ctrl-C is for the parent alone, or the child could unwind into the caller's code.
        mask, child = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]), 0
        try:
            try:
                with open(writing, "wb"), warnings.catch_warnings():
                    # The child takes no lock that another thread could have held.
                    warnings.simplefilter("ignore", DeprecationWarning)
                    child = os.fork() or _serve(work, writing)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            watcher = select.poll()
            watcher.register(outcome, select.POLLIN)
            if not watcher.poll(1000 * min(seconds, _LONGEST_WAIT)):
                raise Hung(f"{seconds:g} seconds")
            has_answered = bool(outcome.peek())
            error = pickle.load(outcome) if has_answered else None
        except BaseException:
            if child:
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
                _ending_of(child)
            raise
    ending = _ending_of(child)
    if not has_answered:
        raise Killed(ending)
    if error is not None:
        raise error


def _ending_of(child: int) -> str:
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:  # SIGCHLD is ignored, or its handler came first
        return "an unknown status"
    return signal.Signals(-status).name if status < 0 else f"exit status {status}"


def _serve(work: Callable[[], object], pipe: int) -> NoReturn:
    status = 1
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            work()
            answer = pickle.dumps(None)
        except BaseException as error:
            answer = pickle.dumps(error)
        with open(pipe, "wb") as outcome:
            outcome.write(answer)
        status = 0
    finally:
        os._exit(status)
