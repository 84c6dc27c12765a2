"""Runs again what has run before, with nothing to work out but the addresses and the Params."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from pyhalide._fast.runtime import Call, Failure
from pyhalide.engines.buffers import Blueprint
from pyhalide.engines.outputs import window_of
from pyhalide.graph import Arguments
from pyhalide.ir import Array, Var

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pyhalide.engines.builds import Builds
    from pyhalide.engines.executable import Executable

__all__ = ["Call", "Order", "Repeat"]


class Order(NamedTuple):
    """The positions of a repeat's values. Outputs that it is to allocate have none."""

    params: Sequence[Var]
    buffers: Mapping[tuple[Array, int], int]  # each component, with the alignment that it needs


class Repeat:
    """A run on `arguments`, to be made again on other buffers of just the same layouts.

    `patience` says how long the vm may have run in all before the engine must be chosen afresh.
    """

    def __init__(
        self,
        executable: Executable,
        builds: Builds,
        engine: str,
        arguments: Arguments,
        order: Order,
        patience: float | None,
    ) -> None:
        _, touched, binding = builds.compile(engine)
        assert touched and binding
        self._executable, self._builds, self._binding = executable, builds, binding
        self._engine, self._patience = engine, patience
        self._new_outputs = []
        buffers = list(order.buffers)
        for array, region in arguments.requests.items():
            for component, view in enumerate(arguments.views[array]):
                if (array, component) not in buffers:
                    buffers.append((array, component))
                    blueprint = Blueprint.like(array, view.data)
                    self._new_outputs.append((blueprint, window_of(view, region)))
        # A repeat keeps the values that the code assumes, and those that size its new outputs.
        pinned: set[object] = {subject for subject, _ in builds.pipeline.assumed}
        if self._new_outputs:
            pinned.update(touched.params, *(c.value.vars for c in builds.pipeline.constraints))
        self._repeater = binding.repeater(
            arguments,
            {var: (position, var in pinned) for position, var in enumerate(order.params)},
            {one: (position, order.buffers.get(one, 1)) for position, one in enumerate(buffers)},
        )

    def run(self, call: Call, scalars: list[Any]) -> list[NDArray[Any]] | None:
        """Gives the outputs that it allocated, or else None without having run."""
        executable, results = self._executable, []
        for blueprint, window in self._new_outputs:
            call.add(data := blueprint.build())
            results.append(data[window] if window else data)
        try:
            if self._patience is None:
                peak_bytes = self._repeater.launch(call, scalars)
            elif self._builds.may_stay_on_vm(self._patience):
                start = perf_counter()
                peak_bytes = self._repeater.launch(call, scalars)
                self._builds.ledger.spent += perf_counter() - start
            else:
                return None
        except Failure as failure:
            raise self._binding.explain(failure) from None
        if peak_bytes is None:
            return None
        executable.last_engine, executable.peak_bytes = self._engine, peak_bytes
        return results
