"""What the tasks of a parallel loop cost one another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.cpu.homes import Rows
from pyhalide.autoschedule.cpu.machine import CACHE_LINE
from pyhalide.autoschedule.cpu.nests import Nest, Tasks
from pyhalide.autoschedule.cpu.traffic import footprint_of
from pyhalide.autoschedule.nodes import Edge, Tile

_DEMANDS = itemgetter(*map(FORMULA.features.index, ("far_bytes", "instructions")))
_STORES = itemgetter(
    *map(FORMULA.features.index, ("dense_stores", "scattered_lanes", "scalar_stores"))
)


class Contention(NamedTuple):
    """Each is a term of the formula."""

    parallel_bytes: float
    parallel_instructions: float
    shared_stores: float
    cut_runs: float


def contention_of(nests: Sequence[Nest], tasks: Tasks) -> Contention:
    far_bytes = instructions = 0.0
    for nest in nests:
        moved, issued = _DEMANDS(nest.visit.row)
        far_bytes += nest.repeats * moved
        instructions += nest.repeats * issued
    root = nests[0]
    shared, runs = _seams(root.stage.writes, root.kernel.home.rows, tasks.tile)
    stores = root.repeats * sum(_STORES(root.visit.row)) if shared and root.stage.ordered else 0
    return Contention(far_bytes, instructions, stores * shared, runs * tasks.number)


@lru_cache(maxsize=1 << 12)
def _seams(writes: Edge, rows: Rows, tile: Tile) -> tuple[float, float]:
    """The chance that another task stores to the same line, and the short runs that one writes."""
    length, runs, _ = footprint_of(writes, rows, tile)
    cuts_rows = rows.layout and writes.reaches[rows.layout[0]].over(tile) < rows.width
    return ((CACHE_LINE / length) ** 2, runs) if cuts_rows or length <= 4 * CACHE_LINE else (0, 0)
