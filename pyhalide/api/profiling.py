"""Asking for the profiler, and its results as data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pyhalide.api.target import Target
from pyhalide.api.target_names import TargetFeature

if TYPE_CHECKING:
    from pyhalide.engines.profiles import Profile


def is_profiled(target: Target) -> bool:
    return target.features_any_of((TargetFeature.Profile, TargetFeature.ProfileByTimer))


@contextmanager
def collect_profiles() -> Iterator[list[Profile]]:
    """Gives a list that gains a Profile for each profiled run, in place of the printed table.

    A run is profiled if its Target has the Profile feature and its engine is `vm` or `native`.
    Only the runs that this thread starts inside the `with` block are collected.
    """
    from pyhalide.engines.profiles import collected

    profiles: list[Profile] = []
    token = collected.set(profiles)
    try:
        yield profiles
    finally:
        collected.reset(token)
