"""Runs machine code in a forked process, so that a crash is a finding and not the end."""

from __future__ import annotations

import faulthandler
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Callable
from typing import NoReturn


class Killed(Exception):
    """The process died. The message is the name of the signal."""


def run_in_child(work: Callable[[], object]) -> None:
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
            message = outcome.read()
        except BaseException:
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            raise
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status:
        raise Killed(signal.Signals(-status).name if status < 0 else f"exit status {status}")
    if message:
        raise pickle.loads(message)


def _serve(work: Callable[[], object], pipe: int) -> NoReturn:
    status = 1
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            work()
        except BaseException as error:
            with open(pipe, "wb") as outcome:
                pickle.dump(error, outcome)
        status = 0
    finally:
        os._exit(status)
