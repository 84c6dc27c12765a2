"""Hypothesis strategies for pipelines, legal schedules and buffers, and the values they draw.

`Schedule` and `Program` can be used without Hypothesis, which is imported on first need.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyhalide.strategies._program import Instance, Program
from pyhalide.strategies._schedule import Directive, Schedule

if TYPE_CHECKING:
    from pyhalide.strategies._hypothesis import buffers, pipelines, schedules

__all__ = ["Directive", "Instance", "Program", "Schedule", "buffers", "pipelines", "schedules"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        import hypothesis  # noqa: F401
    except ImportError as error:
        raise ImportError(f"{__name__}.{name} needs Hypothesis: pip install hypothesis") from error
    from pyhalide.strategies import _hypothesis

    return getattr(_hypothesis, name)
