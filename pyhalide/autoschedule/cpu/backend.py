"""The search for a CPU's schedule, as the planner sees it."""

from __future__ import annotations

import random
from functools import partial
from typing import ClassVar

import numpy as np

from pyhalide.autoschedule import beam
from pyhalide.autoschedule.backends import Draft, Problem
from pyhalide.autoschedule.costs import CostModel, Featurization
from pyhalide.autoschedule.cpu.directives import write_schedule
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.space import Catalog, CpuSpace, Frontier, Move
from pyhalide.autoschedule.cpu.specializations import specialize
from pyhalide.autoschedule.cpu.thrift import affordable, unscheduled_bytes
from pyhalide.autoschedule.dag import build_dag
from pyhalide.autoschedule.factoring import Factorer
from pyhalide.autoschedule.script import Script

_PIECES_A_CORE = 8  # that rfactor cuts a reduction into


class CpuBackend:
    formula: ClassVar = FORMULA

    def __init__(self, problem: Problem) -> None:
        plan, estimates, images, self._names, target, settings, may_reorder_floats = problem
        self._settings = settings
        self._machine = Machine.of(target, settings.parallelism, settings.last_level_cache_size)
        pieces = _PIECES_A_CORE * settings.parallelism
        factorer = Factorer(self._names, pieces, self._machine.lanes, may_reorder_floats)
        dag = build_dag(plan, estimates, images, None if settings.disable_rfactor else factorer)
        self._catalog = Catalog(dag, self._machine, settings)

    def search(self, model: CostModel, count: int, deadline: float) -> list[Draft]:
        limit = self._settings.memory_limit
        found = (
            affordable(self._catalog, model) if limit >= 0 else (CpuSpace(self._catalog, model), [])
        )
        if not found:
            return [_write_nothing] if unscheduled_bytes(self._catalog) <= limit else []
        space, greedy = found
        states = beam.search_as_set(space, self._settings, deadline) or greedy
        return [partial(self._write, space, state) for state in states[:count]]

    def wander(self, model: CostModel, dice: random.Random, wildness: float) -> list[Draft]:
        space = CpuSpace(self._catalog, model, prunes=False)
        return [partial(self._write, space, state) for state in beam.wander(space, dice, wildness)]

    def _write(
        self, space: CpuSpace, state: beam.State[Frontier, Move], script: Script
    ) -> Featurization:
        blocks = space.blocks(state.moves())
        seconds, tasks = zip(*map(space.pricer.price, blocks), strict=True)
        write_schedule(script, self._names, self._machine, [*zip(blocks, tasks, strict=True)])
        specialize(script, [*zip(blocks, seconds, strict=True)])
        return space.pricer.featurization(blocks)


def _write_nothing(script: Script) -> Featurization:
    script.comment("Only the pipeline as it is, with no directive, is within memory_limit.")
    return Featurization(FORMULA, (), np.zeros(0), np.zeros((0, len(FORMULA.features))))
