"""Loop transformations, as pure functions from one StageSchedule to the next.

Each raises ScheduleError unless the result computes what the original did.
"""

from pyhalide.graph.directives.context import Context, Name
from pyhalide.graph.directives.loops import (
    default_schedule,
    fuse,
    rename,
    reorder,
    set_device,
    set_kind,
    set_partition,
    split,
)
from pyhalide.graph.directives.specializations import (
    check_fusible,
    specialize,
    specialize_fail,
    specialized,
    with_specialized,
)

__all__ = [
    "Context",
    "Name",
    "check_fusible",
    "default_schedule",
    "fuse",
    "rename",
    "reorder",
    "set_device",
    "set_kind",
    "set_partition",
    "specialize",
    "specialize_fail",
    "specialized",
    "split",
    "with_specialized",
]
