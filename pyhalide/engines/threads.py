"""Says when parallel loops will not be. The build says so too, but pip hides what it prints."""

from __future__ import annotations

import os
import warnings

from pyhalide._fast import runtime
from pyhalide.graph import Pipeline
from pyhalide.ir import LoopKind


def warn_if_serial(pipeline: Pipeline) -> None:
    if runtime.has_openmp or os.environ.get("HL_NUM_THREADS") == "1":
        return
    stages = (one for func in pipeline.funcs for stage in func.stages for one in stage.variants)
    if any(loop.kind is LoopKind.PARALLEL for stage in stages for loop in stage.schedule.loops):
        warnings.warn(
            "pyhalide was built without OpenMP, so parallel loops run on one thread. Install it "
            "again with a C compiler that has OpenMP, or set HL_NUM_THREADS=1.",
            RuntimeWarning,
            stacklevel=1,
        )
