"""The predicted time of a Kernel, and the search for its best tiling."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.beam import TOLERABLE
from pyhalide.autoschedule.costs import CostModel, Ledger, Work
from pyhalide.autoschedule.dag import Dag
from pyhalide.autoschedule.gpu.facts import Facts
from pyhalide.autoschedule.gpu.features import Row, host_row, row_of
from pyhalide.autoschedule.gpu.formula import FORMULA
from pyhalide.autoschedule.gpu.kernels import Kernel, Kernels
from pyhalide.autoschedule.gpu.launches import Launcher
from pyhalide.autoschedule.gpu.machine import Machine
from pyhalide.autoschedule.gpu.stencils import Stencils
from pyhalide.autoschedule.gpu.tilings import Tiling, Tilings
from pyhalide.autoschedule.settings import Settings

_STARTS = 2  # probes that a descent sets out from
_LEAST_GAIN = 0.995  # of a step of it
_LONGEST_STROLL = 6


class Catalog:
    """What is known of a DAG's schedules whatever the model, and so serves many searches."""

    def __init__(self, dag: Dag, facts: Facts, settings: Settings) -> None:
        self.dag, self.facts, self.settings = dag, facts, settings
        self._machine, stencils = Machine.of(settings), Stencils()
        self.kernels = Kernels(facts, stencils)
        self.launcher = Launcher(facts, self.kernels, stencils, self._machine)
        self.row: Callable[[Kernel, Tiling | None], Row | None] = cache(self._row)

    def tilings(self, kernel: Kernel) -> Tilings | None:
        """A stage that runs on the host has none."""
        if self.facts.needs_the_host(kernel.root.stage):
            return None
        return Tilings(kernel, self._machine, not self.settings.disable_subtiling)

    def _row(self, kernel: Kernel, tiling: Tiling | None) -> Row | None:
        if tiling is None:
            return host_row(kernel)
        launch = self.launcher.launch(kernel, tiling)
        return row_of(launch, self._machine) if launch else None


class Tiled(NamedTuple):
    seconds: float
    kernel: Kernel
    tiling: Tiling | None
    row: Row


class Pricer:
    def __init__(self, catalog: Catalog, model: CostModel) -> None:
        self._catalog, self._ledger = catalog, Ledger(FORMULA, model)
        self._probed: dict[Kernel, list[Tiled]] = {}
        self._descended: dict[Kernel, list[Tiled]] = {}

    def probe(self, kernels: Iterable[Kernel]) -> None:
        """Costs their probes as one batch."""
        new = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self._probed]
        self._probed.update({kernel: [] for kernel in new})
        pairs: list[tuple[Kernel, Tiling | None]] = []
        for kernel in new:
            tilings = self._catalog.tilings(kernel)
            pairs += [(kernel, one) for one in tilings.probes()] if tilings else [(kernel, None)]
        for tiled in self._priced(pairs):
            self._probed[tiled.kernel].append(tiled)

    def seconds(self, kernel: Kernel) -> float:
        """Those of its best probe, and infinity if none is within the limits."""
        probes = self._probed[kernel]
        return probes[0].seconds if probes else math.inf

    def descend(self, kernel: Kernel, dice: random.Random, deadline: float) -> list[Tiled]:
        """All the tilings that it costs on the way downhill from the best probes, best first."""
        if kernel not in self._descended:
            seen = {tiled.tiling: tiled for tiled in self._probed[kernel]}
            for here in self._probed[kernel][:_STARTS]:
                while time.monotonic() < deadline:
                    options = self._neighbours(here)
                    if self._catalog.settings.randomize_tilings:
                        options = _sampled(options, dice)
                    near = self._priced((kernel, tiling) for tiling in options)
                    seen.update({tiled.tiling: tiled for tiled in near})
                    if not near or near[0].seconds > here.seconds * _LEAST_GAIN:
                        break
                    here = near[0]
            self._descended[kernel] = sorted(seen.values(), key=lambda tiled: tiled.seconds)
        return self._descended[kernel]

    def stroll(self, kernel: Kernel, dice: random.Random) -> Tiled:
        """Some random steps from a random probe."""
        most = TOLERABLE * self.seconds(kernel)
        here = dice.choice([tiled for tiled in self._probed[kernel] if tiled.seconds <= most])
        for _ in range(dice.randint(1, _LONGEST_STROLL)):
            if options := self._neighbours(here):
                step = self._priced([(kernel, dice.choice(options))])
                here = step[0] if step and step[0].seconds <= most else here
        return here

    def _neighbours(self, tiled: Tiled) -> list[Tiling]:
        tilings = self._catalog.tilings(tiled.kernel)
        return tilings.neighbours(tiled.tiling) if tilings and tiled.tiling else []

    def _priced(self, pairs: Iterable[tuple[Kernel, Tiling | None]]) -> list[Tiled]:
        """Those that are within the limits, best first."""
        rows = [(*pair, row) for pair in pairs if (row := self._catalog.row(*pair))]
        works = [self._ledger.enter(Work([r.features], [r.weight * r.markup])) for *_, r in rows]
        self._ledger.settle()
        priced = (Tiled(work.seconds, *entry) for work, entry in zip(works, rows, strict=True))
        return sorted(priced, key=lambda tiled: tiled.seconds)


def _sampled(tilings: Sequence[Tiling], dice: random.Random) -> list[Tiling]:
    """Of each n that are alike but for their sizes, about log2(n)."""
    buckets: dict[tuple[bool, ...], list[Tiling]] = {}
    for tiling in tilings:
        buckets.setdefault(tiling.structure, []).append(tiling)
    counts = (max(round(math.log2(len(bucket))), 1) for bucket in buckets.values())
    return [one for samples in map(dice.sample, buckets.values(), counts) for one in samples]
