"""Keeping within `memory_limit`.

The search never takes a move that passes the limit, but early moves may leave too little for the
later ones. So memory has a rent, which is raised until a greedy pass gets through. If none does,
there is still the pipeline as it is, with each reduction computed for one point at a time.
"""

from __future__ import annotations

import math

from pyhalide import ir
from pyhalide.autoschedule import beam
from pyhalide.autoschedule.costs import CostModel
from pyhalide.autoschedule.cpu.space import Catalog, CpuSpace, Frontier, Move
from pyhalide.autoschedule.nodes import Node, Stage

_RENTS = (0, *(16**power for power in range(1, 7)))  # in tolls, for the whole of the limit


def affordable(
    catalog: Catalog, model: CostModel
) -> tuple[CpuSpace, list[beam.State[Frontier, Move]]] | None:
    """The space with the least rent in which a greedy pass finds a schedule, and that schedule."""
    for rent in _RENTS:
        space = CpuSpace(
            catalog, model, rent=rent * catalog.toll / (catalog.settings.memory_limit + 1)
        )
        if states := beam.search(space, 1):
            return space, states
    return None


def unscheduled_bytes(catalog: Catalog) -> float:
    """What the pipeline stores if it is given no directive. An extern stage needs some."""
    funcs = catalog.dag.funcs
    if any(node.is_extern for node in funcs):
        return math.inf
    written = {stage for node in funcs for stage in node.stages}

    def readers(node: Node) -> list[Stage]:
        return [stage for stage, _ in node.readers if stage in written]

    def through(stage: Stage) -> list[Stage]:
        return readers(stage.node) if stage.node.can_inline else []

    return sum(
        math.prod(catalog.sites[host, (1,) * len(host.axes)].extents(node)) * node.cell_bytes
        for node in funcs
        if node.layout is None and not node.can_inline
        for host in ir.postorder(*readers(node), beneath=through)
        if not host.node.can_inline
    )
