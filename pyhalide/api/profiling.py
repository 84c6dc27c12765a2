"""The profiler's results as data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyhalide.engines.profiles import FuncProfile, Profile, collected

__all__ = ["FuncProfile", "Profile", "collect_profiles"]


@contextmanager
def collect_profiles() -> Iterator[list[Profile]]:
    """Gives a list that gains a Profile for each profiled run, in place of the printed table.

    A run is profiled if its Target has the Profile feature and its engine is `vm` or `native`.
    Only the runs that this thread starts inside the `with` block are collected.
    """
    profiles: list[Profile] = []
    token = collected.set(profiles)
    try:
        yield profiles
    finally:
        collected.reset(token)
