"""Gives the machine to one timing at a time, among all of a user's processes that are tuning.

Any number may compile or search at once, but none while a timing runs or waits. The locks are the
kernel's, so a process that dies lets go of them.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Not TMPDIR, which clusters set anew for each worker.
FOLDER = Path("/tmp")

_PAUSE = 0.01  # seconds between tries


@contextmanager
def held(alone: bool, is_cancelled: Callable[[], bool] = bool) -> Iterator[None]:
    """Whoever waits for the machine stands in the gate, so that none can overtake."""
    with ExitStack() as stack:
        with _locked("gate", fcntl.LOCK_EX, is_cancelled):
            mode = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
            stack.enter_context(_locked("machine", mode, is_cancelled))
        yield


@contextmanager
def _locked(name: str, mode: int, is_cancelled: Callable[[], bool]) -> Iterator[None]:
    path = FOLDER / f"pyhalide-{os.geteuid()}-{name}.lock"
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        while not _try(descriptor, mode):
            if is_cancelled():
                raise CancelledError
            time.sleep(_PAUSE)
        yield
    finally:
        os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
