"""What makes a burst of compiling quicker, and changes none of its results."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyhalide.analysis.linear import forget_results

_outermost = threading.Lock()


@contextmanager
def workspace() -> Iterator[None]:
    """Pauses the cycle collector, which would spend a fifth of the time on nodes that are in use.

    At the end it also lets go of the nodes that index arithmetic has remembered.
    """
    if not _outermost.acquire(blocking=False):
        yield
        return
    was_collecting = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        forget_results()
        if was_collecting:
            gc.enable()
        _outermost.release()
