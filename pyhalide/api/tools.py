"""The one place where the API reaches the tools that are built on it. It imports each on use."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyhalide.api.running import Runner


def serialized(runner: Runner) -> bytes:
    """The contents of a .hlpipe file."""
    from pyhalide.api.pipeline import Pipeline
    from pyhalide.formats import serialize_pipeline

    pipeline = Pipeline()
    pipeline._held = runner
    return serialize_pipeline(pipeline)
