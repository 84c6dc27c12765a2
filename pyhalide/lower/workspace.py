"""What makes a burst of compiling quicker, and changes none of its results."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyhalide.analysis.linear import forget_results

_outermost = threading.Lock()
_has_paused_collector = False


@contextmanager
def workspace() -> Iterator[None]:
    """Pauses the cycle collector, which would spend a fifth of the time on nodes that are in use.

    At the end it also lets go of the nodes that index arithmetic has remembered.
    """
    global _has_paused_collector
    if not _outermost.acquire(blocking=False):
        yield
        return
    try:
        _has_paused_collector = gc.isenabled()
        gc.disable()
        yield
    finally:
        try:
            forget_results()
        finally:
            _resume_collector()
            _outermost.release()


def _resume_collector() -> None:
    global _has_paused_collector
    if _has_paused_collector:
        gc.enable()
    _has_paused_collector = False


# The thread that paused it may not be there in a child.
os.register_at_fork(after_in_child=_resume_collector)
