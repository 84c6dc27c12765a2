"""Leaving the schedule to a search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyhalide.api import tools
from pyhalide.api.target import Target

if TYPE_CHECKING:
    from pyhalide.api.running import Runner
    from pyhalide.api.tools import AutoSchedulerResults


class Autoschedulable:
    """What Funcs and Pipelines can both ask of an autoscheduler."""

    @property
    def _runner(self) -> Runner:
        raise NotImplementedError

    def autoschedule(
        self, sizes: Any = None, target: Target | None = None, **parameters: object
    ) -> AutoSchedulerResults:
        """Schedules the whole pipeline, which has no schedule yet, for this machine's threads.

        `sizes` is what `realize` takes. Without it, the sizes come from the estimates, or else from
        the inputs. `parameters` are those of Adams2019, such as `time_limit=5`.
        """
        return tools.autoschedule(self, sizes, target, parameters)
