"""The `auto` engine: the vm, until its time adds up to that of a compile, and then native code.

Renting until the rent would have paid the price costs at most twice the better choice.
"""

from __future__ import annotations

import math
from contextlib import suppress

from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Definition, Pipeline
from pyhalide.ir import Var, postorder

# Rough costs in seconds. They decide only when to compile, never a result.
_COMPILE = 0.1
_COMPILE_A_STAGE = 0.05
_COMPILE_AN_OPERATION = 5e-4
_VM_OPERATION = 2.5e-11  # for each lane


class Ledger:
    """Weighs a pipeline's time on the vm against the time that compiling it would take."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._definitions = _as_written(pipeline)
        self._operations = [sum(1 for _ in postorder(*d.expressions)) for d in self._definitions]
        stages = (max(_COMPILE_A_STAGE, _COMPILE_AN_OPERATION * n) for n in self._operations)
        self.price = _COMPILE + sum(stages)
        self._last_requests: object = None
        self._foreseen = 0.0
        self.spent = 0.0

    def is_worth_compiling(self, arguments: Arguments) -> bool:
        """Counts the run that is about to start, so that a huge one never goes to the vm."""
        return self.spent >= self.patience(arguments)

    def patience(self, arguments: Arguments) -> float:
        """How much may have been spent, for a run on these arguments still to go to the vm."""
        if arguments.requests != self._last_requests:
            self._foreseen = self._foresee(arguments)
            self._last_requests = dict(arguments.requests)
        return self.price - self._foreseen

    def _foresee(self, arguments: Arguments) -> float:
        """Takes each pure dimension to be as long as that dimension of the largest output."""
        extents = max((each.extents for each in arguments.requests.values()), key=math.prod)
        total = 0
        for definition, operations in zip(self._definitions, self._operations, strict=True):
            reduced = [each.var for each in definition.domain]
            points = math.prod(
                extent
                for arg, extent in zip(definition.args, extents, strict=False)
                if isinstance(arg, Var) and arg not in reduced
            )
            for each in definition.domain:
                with suppress(RunError):  # the run itself reports it better
                    points *= max(evaluate_size(each.extent, arguments), 0)
            total += operations * points
        return min(total, 1 << 62) * _VM_OPERATION


def _as_written(pipeline: Pipeline) -> list[Definition]:
    """The user's definitions. Those that a schedule derives from them repeat the same work."""
    definitions = []
    pending, seen = list(pipeline.outputs), set(pipeline.inputs)
    while pending:
        if (array := pending.pop()) not in seen:
            seen.add(array)
            for stage in pipeline.func_of[array].stages:
                definitions.append(stage.written)
                pending += (call.array for call in stage.written.calls)
    return definitions
