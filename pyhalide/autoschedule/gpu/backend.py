"""The search for a GPU's schedule: first where each Func goes, and then each kernel's tiling."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from pyhalide.autoschedule import beam
from pyhalide.autoschedule.backends import Draft, Problem
from pyhalide.autoschedule.costs import CostModel, Featurization
from pyhalide.autoschedule.dag import build_dag
from pyhalide.autoschedule.gpu.directives import write_schedule
from pyhalide.autoschedule.gpu.facts import Facts, Freedom
from pyhalide.autoschedule.gpu.formula import FORMULA
from pyhalide.autoschedule.gpu.kernels import Level
from pyhalide.autoschedule.gpu.machine import WARP
from pyhalide.autoschedule.gpu.pricing import Catalog, Pricer, Tiled
from pyhalide.autoschedule.gpu.reductions import GpuFactorer
from pyhalide.autoschedule.gpu.space import GpuSpace
from pyhalide.autoschedule.nodes import Node
from pyhalide.autoschedule.script import Script

_TILED = 4  # of the best placements, at least so many get their tilings
_RUNNERS_UP = 3  # tilings of each kernel


class GpuBackend:
    formula: ClassVar = FORMULA

    def __init__(self, problem: Problem) -> None:
        plan, estimates, images = problem.plan, problem.estimates, problem.images
        self._names, self._settings = problem.names, problem.settings
        may_reorder = not self._settings.disable_rfactor
        freedom = Freedom(may_reorder, may_reorder and problem.may_reorder_floats)
        factorer = GpuFactorer(self._names, self._settings.parallelism, WARP, freedom.floats)
        dag = build_dag(
            plan, estimates, images, factorer if may_reorder else None, copies_stencils=True
        )
        self._catalog = Catalog(dag, Facts(dag, plan, estimates, images, freedom), self._settings)
        bits = self._settings.search_space_options[::-1]
        levels = [level for level in Level if bits[level] == "1"]
        self._levels: dict[Node, Collection[Level]] = dict.fromkeys(dag.funcs, levels)

    def search(self, model: CostModel, count: int, deadline: float) -> list[Draft]:
        settings, pricer = self._settings, Pricer(self._catalog, model)
        frozen = self._frozen(pricer, deadline) if settings.freeze_inline_compute_root else {}
        space = GpuSpace(self._catalog, pricer, self._levels | frozen)
        dice, schedules = random.Random(settings.random_dropout_seed), list[list[Tiled]]()
        for state in beam.search_as_set(space, settings, deadline)[: max(_TILED, count // _TILED)]:
            kernels = space.kernels(state.moves())
            schedules += _variations([pricer.descend(kernel, dice, deadline) for kernel in kernels])
        schedules.sort(key=lambda schedule: sum(tiled.seconds for tiled in schedule))
        return [partial(self._write, schedule) for schedule in schedules[:count]]

    def wander(self, model: CostModel, dice: random.Random, wildness: float) -> list[Draft]:
        pricer = Pricer(self._catalog, model)
        space = GpuSpace(self._catalog, pricer, self._levels)
        (state,) = beam.wander(space, dice, wildness)
        schedule = [
            pricer.stroll(kernel, dice)
            if dice.random() < wildness
            else pricer.descend(kernel, dice, math.inf)[0]
            for kernel in space.kernels(state.moves())
        ]
        return [partial(self._write, schedule)]

    def _frozen(self, pricer: Pricer, deadline: float) -> dict[Node, Collection[Level]]:
        """What a search among inline and root alone decides, for all but the costliest Funcs."""
        outer = {Level.ROOT, Level.INLINE}
        levels = {node: outer.intersection(some) for node, some in self._levels.items()}
        space = GpuSpace(self._catalog, pricer, levels)
        best, *_ = beam.search_as_set(space, self._settings, deadline)
        moves = sorted(best.moves(), key=lambda move: -move.seconds)
        return {move.node: [move.level] for move in moves[max(round(math.log2(len(moves))), 1) :]}

    def _write(self, schedule: Sequence[Tiled], script: Script) -> Featurization:
        catalog, launches, on_host = self._catalog, [], []
        for _, kernel, tiling, _ in schedule:
            if tiling and (launch := catalog.launcher.launch(kernel, tiling)):
                launches.append(launch)
            else:
                node = kernel.root.stage.node
                on_host.append(
                    (kernel.root, dict(kernel.homes).get(node, catalog.kernels.usual_home(node)))
                )
        write_schedule(script, self._names, launches, on_host)
        stages = (tiled.kernel.root.stage for tiled in schedule)
        return Featurization(
            FORMULA,
            tuple(f"{stage.node.array.name}.s{stage.number}" for stage in stages),
            np.array([tiled.row.weight for tiled in schedule], np.float64),
            np.array([tiled.row.features for tiled in schedule], np.float64),
        )


def _variations(choices: Sequence[Sequence[Tiled]]) -> Iterator[list[Tiled]]:
    """With the best tiling of every kernel, and with a runner-up for any one."""
    best = [options[0] for options in choices]
    yield best
    for n, options in enumerate(choices):
        yield from ([*best[:n], tiled, *best[n + 1 :]] for tiled in options[1 : 1 + _RUNNERS_UP])
