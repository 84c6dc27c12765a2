"""The predicted time of a Block, and the rows that it is the sum of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from operator import mul

import numpy as np

from pyhalide.autoschedule.costs import Featurization, Ledger, Work
from pyhalide.autoschedule.cpu.contention import Contention, contention_of
from pyhalide.autoschedule.cpu.formula import FORMULA, row_of
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.nests import Nest, Tasks, tasks_for


class Pricer:
    """The visits of the nests that it is given must have been settled."""

    def __init__(self, machine: Machine, ledger: Ledger) -> None:
        self._cores, self._tasks_for = machine.cores, cache(tasks_for)
        self._allocation, self._launch, self._task, *self._contention = (
            ledger.enter(Work([row_of(**{name: 1})]))
            for name in ("allocations", "launches", "tasks", *Contention._fields)
        )
        ledger.settle()
        self._contention_seconds = [work.seconds for work in self._contention]

    def price(self, nests: Sequence[Nest]) -> tuple[float, Tasks | None]:
        """The seconds, and the parallel loop if that is faster than none."""
        work = allocations = 0.0
        for nest in nests:
            work += nest.repeats * nest.visit.seconds
            if not nest.kernel.stage.number:
                allocations += nest.placement.allocations
        work += allocations * self._allocation.seconds
        root = nests[0]
        if self._cores == 1 or root.stage.is_opaque:
            return work, None
        how = root.visit.arrangement
        unit = root.tiling.tiles[0] if root.tiling.tiles else how.block
        tasks = self._tasks_for(root.extents, unit, how, root.kernel.order, self._cores)
        shared = work + tasks.number * self._task.seconds
        shared += sum(map(mul, contention_of(nests, tasks), self._contention_seconds))
        shared = shared * tasks.share + self._launch.seconds
        return (shared, tasks) if shared < work else (work, None)

    def featurization(self, blocks: Sequence[Sequence[Nest]]) -> Featurization:
        entries = [entry for nests in blocks for entry in self._entries(nests)]
        return Featurization(
            FORMULA,
            tuple(label for label, _, _ in entries),
            np.array([weight for _, weight, _ in entries], np.float64),
            np.array([work.row for _, _, work in entries], np.float64),
        )

    def _entries(self, nests: Sequence[Nest]) -> Iterator[tuple[str, float, Work]]:
        _, tasks = self.price(nests)
        share = tasks.share if tasks else 1
        for nest in nests:
            name = f"{nest.stage.node.array.name}.s{nest.stage.number}"
            yield name, nest.repeats * share, nest.visit
            if nest.placement.allocations and not nest.stage.number:
                yield f"{name} allocation", nest.placement.allocations * share, self._allocation
            if tasks and nest is nests[0]:
                yield f"{name} launch", 1, self._launch
                yield f"{name} task", tasks.number * share, self._task
                counts = contention_of(nests, tasks)._asdict().items()
                for (term, count), work in zip(counts, self._contention, strict=True):
                    if count:
                        yield f"{name} {term}", count * share, work
