"""Loop transformations, as pure functions from one StageSchedule to the next.

Each raises ScheduleError unless the result computes what the original did.
"""

from pyhalide.graph.directives.context import Context, Name
from pyhalide.graph.directives.loops import (
    default_schedule,
    fuse,
    rename,
    reorder,
    set_kind,
    set_partition,
    split,
)

__all__ = [
    "Context",
    "Name",
    "default_schedule",
    "fuse",
    "rename",
    "reorder",
    "set_kind",
    "set_partition",
    "split",
]
