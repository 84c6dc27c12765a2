"""The pipeline that is being tuned, built again from its Plan, with the buffers that it runs on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from pyhalide import graph
from pyhalide.api import context, internals
from pyhalide.api.func import Func
from pyhalide.api.parameters import ImageParam
from pyhalide.api.pipeline import Pipeline
from pyhalide.api.running import destinations_in
from pyhalide.api.target import Target
from pyhalide.engines.buffers import Blueprint
from pyhalide.engines.executable import Executable
from pyhalide.engines.outputs import new_output
from pyhalide.errors import HalideError
from pyhalide.oracle._noise import noise
from pyhalide.strategies._schedule import execute
from pyhalide.tuning.plan import Plan

_PERIOD = 4099  # elements of noise, which then repeats


class Subject:
    """`plain` has the simplest schedule that repeats no work, on the CPU. All get `arguments`."""

    def __init__(self, plan: Plan) -> None:
        context._uses_of_name.clear()  # get_func goes by names, which must be as the user's were
        variables: dict[str, Any] = {}
        execute(plan.source, variables)
        self._pipeline: Pipeline = variables["pipeline"]
        self._sizes, self._given = plan.sizes, destinations_in(variables.get("outputs", []))
        self.device = plan.device
        self._target = Target(f"host-{plan.device.lower()}") if plan.device else None
        self.plain, self.arguments = self._bound()
        self.plain = self._at_root() or self.plain
        if self._given is None:
            self.arguments = self._with_new_outputs()
        self._starts = {
            array: [view.data.copy("K") for view in self.arguments.views[array]]
            for array in self.plain.outputs
        }

    def scheduled(self, source: str) -> graph.Pipeline:
        with self._for_now():
            execute(source, {"pipeline": self._pipeline})
            return replace(self._bound()[0], device=self.device)

    def rewind(self) -> None:
        """Gives the outputs the contents that they started with."""
        for array, starts in self._starts.items():
            for view, start in zip(self.arguments.views[array], starts, strict=True):
                view.data[...] = start

    def with_other_outputs(self) -> graph.Arguments:
        """With outputs of their own, which have the same layout and starting contents."""
        views = dict(self.arguments.views)
        for array, starts in self._starts.items():
            views[array] = tuple(
                view._replace(data=Blueprint.like(array, view.data).build())
                for view in views[array]
            )
            for view, start in zip(views[array], starts, strict=True):
                view.data[...] = start
        return replace(self.arguments, views=views)

    def _bound(self) -> tuple[graph.Pipeline, graph.Arguments]:
        frozen = self._pipeline._runner.frozen()
        executable, arguments = frozen.bind_shapes(self._given, self._sizes, self._target)
        return replace(executable.pipeline, is_profiled=False, device=""), arguments

    def _at_root(self) -> graph.Pipeline | None:
        """A Func that is read at an unbounded coordinate can only be inlined."""
        with self._for_now():
            try:
                for handle in internals.handles(self._pipeline).values():
                    if isinstance(handle, Func):
                        handle.compute_root()
                pipeline, known = self._bound()
                Executable(pipeline).touched(known.requests, known.views, known.params)
            except HalideError:
                return None
            return pipeline

    def _with_new_outputs(self) -> graph.Arguments:
        """They hold noise, so that a missing store shows."""
        known, views = self.arguments, dict(self.arguments.views)
        touched = Executable(self.plain).touched(known.requests, known.views, known.params)
        for array in self.plain.outputs:
            views[array] = new_output(self.plain, array, touched.get(array), known)
            for type_, (data, _) in zip(array.types, views[array], strict=True):
                data[...] = np.resize(noise(type_, (_PERIOD,), 0, 0), data.T.shape).T
        return replace(known, views=views)

    @contextmanager
    def _for_now(self) -> Iterator[None]:
        handles = internals.handles(self._pipeline).values()
        plans = [
            (one, internals.plan_of(one)) for one in handles if isinstance(one, Func | ImageParam)
        ]
        try:
            yield
        finally:
            for handle, plan in plans:
                internals.restore_plan(handle, plan)
