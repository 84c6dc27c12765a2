"""Runs the cost model's pipelines on arrays, whatever the environment says of users' pipelines.

Floats stay strict, so a row gets the same bits in any batch, on any engine and on any machine.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

import pyhalide as hl
from pyhalide import graph
from pyhalide.api import internals
from pyhalide.engines.executable import Executable


class Runnable:
    """Nothing is bound to the ImageParams, so threads may share one."""

    def __init__(self, pipeline: hl.Pipeline, engine: str) -> None:
        self._executable, self._engine = Executable(internals.frozen(pipeline)), engine
        frozen, handles = self._executable.pipeline, internals.handles(pipeline).items()
        self._embedded = pipeline._runner.frozen().bind_inputs(all_needed=False)[0]
        self._images = {one.name(): a for a, one in handles if isinstance(one, hl.ImageParam)}
        self._params = {param.var.name: param.var for param in frozen.params}

    def __call__(self, inputs: Mapping[str, Any], *outputs: NDArray[Any]) -> None:
        """`inputs` has arrays and numbers by name. The axes are NumPy's, with x last."""
        arrays = {array: inputs[name] for name, array in self._images.items()}
        filled = dict(zip(self._executable.pipeline.outputs, outputs, strict=True))
        views = {
            a: (graph.View(data.T, (0,) * data.ndim),) for a, data in (arrays | filled).items()
        }
        requests = {a: graph.Region((0,) * data.ndim, data.T.shape) for a, data in filled.items()}
        params = {var: inputs[name] for name, var in self._params.items()}
        arguments = graph.Arguments({**self._embedded, **views}, requests, params)
        self._executable.run(arguments, self._engine)
