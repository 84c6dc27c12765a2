"""The one place where the API reaches the tools that are built on it. It imports each on use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyhalide.api.generator_context import AutoschedulerParams
    from pyhalide.api.running import Runner
    from pyhalide.api.target import Target
    from pyhalide.autoschedule import AutoSchedulerResults as AutoSchedulerResults


def serialized(runner: Runner) -> bytes:
    """The contents of a .hlpipe file."""
    from pyhalide.api.pipeline import Pipeline
    from pyhalide.formats import serialize_pipeline

    pipeline = Pipeline()
    pipeline._held = runner
    return serialize_pipeline(pipeline)


def apply_autoscheduler(
    subject: Any, target: Target, params: AutoschedulerParams
) -> AutoSchedulerResults:
    from pyhalide.autoschedule import apply_autoscheduler

    return apply_autoscheduler(subject, target, params)


def autoschedule(
    subject: Any, sizes: Any, target: Target | None, parameters: Mapping[str, object]
) -> AutoSchedulerResults:
    from pyhalide.autoschedule import autoschedule

    return autoschedule(subject, sizes, target, parameters)
