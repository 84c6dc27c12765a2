"""Autoscheduling: a beam search over loop nests, guided by a cost model.

`survey` and `dag` turn a pipeline into numbers, `beam` searches any Space of schedules, `costs` is
what a Space and a model agree on, and `script` prints the result. None of them knows the device.
The `cpu` and `gpu` packages are the two `backends`, and `planner` joins the parts.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from pyhalide.api.context import expect
from pyhalide.api.generator_context import AutoschedulerParams
from pyhalide.api.realizing import Realizable
from pyhalide.api.target import Target, get_jit_target_from_environment
from pyhalide.autoschedule.backends import backend_for
from pyhalide.autoschedule.model import load_model
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import check_plugin, settings_for

_MULTIPROCESSORS = 80  # of the V100, which the other defaults describe too


@dataclass(repr=False)
class AutoSchedulerResults:
    """What an autoscheduler did.

    `schedule_source` is Python that gives the unscheduled `pipeline` the same schedule.
    `featurization` has the bytes of what the cost model saw of it.
    """

    target: Target = field(default_factory=Target)
    autoscheduler_params: AutoschedulerParams = field(default_factory=AutoschedulerParams)
    schedule_source: str = ""
    featurization: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        return "<halide.AutoSchedulerResults>"


def load_plugin(lib_name: str | os.PathLike[str]) -> None:
    """Accepts the name of an autoscheduler's plugin. They are built in, so it loads nothing."""
    check_plugin(expect(str, os.fspath(lib_name)))


def apply_autoscheduler(
    subject: Realizable, target: Target, params: AutoschedulerParams, sizes: Any = None
) -> AutoSchedulerResults:
    has_gpu = expect(Target, target).has_gpu_feature()
    settings = settings_for(expect(AutoschedulerParams, params).name, params.extra, has_gpu)
    deadline = time.monotonic() + settings.time_limit
    model = load_model(backend_for(settings).formula, settings.weights_path)
    planner = Planner(subject, target, settings, sizes)
    (best,) = planner.best(model, deadline=deadline)
    planner.apply(best)
    featurization = list(best.featurization.to_bytes())
    return AutoSchedulerResults(deepcopy(target), deepcopy(params), best.source, featurization)


def autoschedule(
    subject: Realizable, sizes: Any, target: Target | None, parameters: Mapping[str, object]
) -> AutoSchedulerResults:
    chosen = get_jit_target_from_environment() if target is None else expect(Target, target)
    return apply_autoscheduler(subject, chosen, usual_params(chosen, parameters), sizes)


def usual_params(target: Target, parameters: Mapping[str, object]) -> AutoschedulerParams:
    """For a GPU if the target has one, and else for this machine's threads. None is the default."""
    from pyhalide._fast.runtime import thread_count

    given = {key: value for key, value in parameters.items() if value is not None}
    if target.has_gpu_feature():
        return AutoschedulerParams("Anderson2021", {"parallelism": _MULTIPROCESSORS, **given})
    return AutoschedulerParams("Adams2019", {"parallelism": thread_count(), **given})
