"""The installed Halide, in a process of its own, since it can crash and hang."""

from __future__ import annotations

import re
import signal
import tempfile
from contextlib import ExitStack, suppress
from typing import Any

from numpy.typing import NDArray

from pyhalide import _halide_side as side
from pyhalide import graph, ir
from pyhalide.engines.outputs import crop
from pyhalide.oracle._answer import Results
from pyhalide.oracle._graphs import measured
from pyhalide.oracle._halide_programs import Offer
from pyhalide.oracle._report import Fault
from pyhalide.oracle._trial import Trial
from pyhalide.source.buffers import HELPERS, dims_of, dtype_code
from pyhalide.workers import Child, Crashed, Hung, Raised

_LONGEST_MESSAGE = 600
_LAST_WORDS = re.compile(
    r"Error:|ERROR:|what\(\)|free\(\)|malloc\(\)|corrupt"
)  # among its progress


class Declined(Exception):
    """Halide gives no values, and says why. That is no fault of anyone's."""


class NotLoaded(Declined):
    """It got no further than reading the file, or running the source."""


class Halide:
    """A process with Halide in it. Entering raises ModuleNotFoundError if there is none."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def __enter__(self) -> Halide:
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.NamedTemporaryFile(prefix="pyhalide-"))
            setup = side.start, self._log.name, HELPERS["new_buffer"].format("new_buffer")
            self._child = stack.enter_context(Child(self._timeout, setup))
            try:
                self.name = f"Halide {self._child.call(side.version, seconds=300)}".strip()
            except Crashed as error:
                raise ModuleNotFoundError(
                    f"Checking against Halide needs its Python module, but importing that gives "
                    f"{error}. Install it with: pip install 'pyhalide[halide]'",
                    name="halide",
                ) from None
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def run(self, offer: Offer, trial: Trial, arguments: graph.Arguments) -> Results | Fault:
        """A Fault is a crash. Raises Declined."""
        pipeline, views = trial.build.pipeline, arguments.views
        if any(ir.BFLOAT16 in array.types for array in views):
            raise Declined("Halide's Python module takes no buffers of bfloat16.")
        params = {
            offer.variables[v]: n for v, n in arguments.params.items() if v in offer.variables
        }
        free = set(trial.case.made_up) - measured(pipeline)
        inputs = {
            offer.variables[array]: _array(array.types[0], *views[array], may_grow=array in free)
            for array in pipeline.inputs
            if array in offer.variables
        }
        slots = [
            (a, t, v) for a in pipeline.outputs for t, v in zip(a.types, views[a], strict=True)
        ]
        outputs = [_array(type_, view, is_junk=trial.is_fresh) for _, type_, view in slots]
        is_reusable = not any(func.schedule.memo for func in pipeline.funcs)
        self._log.truncate(0)
        try:
            outcome = self._child.call(
                side.run, offer.program, params, inputs, outputs, is_reusable
            )
        except Raised:
            raise
        except Crashed as crash:
            return _crash(pipeline, f"{self.name} {self._ending(crash)}")
        if isinstance(outcome, side.Failure):
            message = _tidy(outcome.message)
            if outcome.is_of_loading and offer.program.data:
                raise NotLoaded(message)
            if message.startswith("Internal error"):
                return _crash(pipeline, f"{self.name} fails in itself: {message}")
            raise Declined(message)
        results: dict[ir.Array, tuple[NDArray[Any], ...]] = dict.fromkeys(pipeline.outputs, ())
        for (array, _, view), data in zip(slots, outcome, strict=True):
            results[array] += (crop(graph.View(data.T, view.mins), arguments.requests[array]).data,)
        return results

    def _ending(self, crash: Crashed) -> str:
        if isinstance(crash, Hung):
            return f"gives {crash}."
        how = str(crash)
        with suppress(ValueError):
            how = signal.Signals(-int(how.split()[-1])).name
        self._log.seek(0)
        last = self._log.read().decode(errors="replace").strip().splitlines()[-2:]
        words = "\n".join(filter(_LAST_WORDS.search, last))
        return f"kills its process, with {how}.\n{_tidy(words)}".strip()


def _array(
    type_: ir.Type, view: graph.View, *, is_junk: bool = False, may_grow: bool = False
) -> side.Array:
    return side.Array(dtype_code(type_), dims_of(view), None if is_junk else view.data.T, may_grow)


def _crash(pipeline: graph.Pipeline, explanation: str) -> Fault:
    return Fault("crash", pipeline.outputs[0].name, (), pipeline.outputs[0].location, explanation)


def _tidy(message: str) -> str:
    """Without Halide's prefix, the folder that it was built in, or pages of IR."""
    text = re.sub(r"^((User|Runtime) error at .*?)?Error:|(?<=error at )\S*/", "", message)
    text = text.strip().removesuffix(" Error:")
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."
