"""Locks that a forked child finds free. It has none of the other threads, to release them."""

from __future__ import annotations

import os
import sys
import threading
from functools import cached_property


class Lock:
    """Taken by `with lock.here():`. It is reentrant, so a signal handler may take it too.

    A fork can come at any point, so what it guards must be usable after every step.
    """

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def here(self) -> threading.RLock:
        """This process's own. Being Python's lock, it is released wherever Ctrl-C lands."""
        return self._by_process.setdefault(os.getpid(), threading.RLock())


if sys.version_info < (3, 12):  # a cached_property then has one lock for all instances
    _had_threads = False

    def _note_threads() -> None:
        global _had_threads
        _had_threads = len(sys._current_frames()) > 1

    def _free_cached_properties() -> None:
        modules = [*sys.modules.items()] if _had_threads else []
        ours = (module for name, module in modules if module and name.startswith("pyhalide."))
        classes = {one for module in ours for one in vars(module).values() if isinstance(one, type)}
        for member in (member for one in classes for member in vars(one).values()):
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()

    os.register_at_fork(before=_note_threads, after_in_child=_free_cached_properties)
