"""A Kernel is a Body together with the homes of what it reads and writes.

That, a tile and a lap decide the features of a visit, which are worked out once for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.costs import Ledger, Work
from pyhalide.autoschedule.cpu.arrangements import (
    Arrangement,
    natural_lanes,
    storage_order,
    unrolled_whole,
    variations,
    vectorizations,
)
from pyhalide.autoschedule.cpu.features import Featurizer
from pyhalide.autoschedule.cpu.homes import Home, buffer_home
from pyhalide.autoschedule.cpu.laps import Lap
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.walks import Homes, Walk, Walker
from pyhalide.autoschedule.nodes import Node, Stage, Tile

_UNROLLING, _A_COPY, _MOST_MARKUP = 1.02, 0.002, 2


class Visit(Work):
    """A kernel's pass over one tile, in whichever of some arrangements is the fastest."""

    __slots__ = ("options",)
    options: Sequence[Arrangement]

    @property
    def arrangement(self) -> Arrangement:
        return self.options[self.best]


class Kernel:
    """`homes` has the Func's own, and None for each producer that is still `pending`."""

    def __init__(self, body: Body, homes: Homes, order: tuple[int, ...], lanes: int) -> None:
        self.body, self.stage, self.homes = body, body.stage, homes
        self.order, self.lanes = order, lanes
        self.pending = frozenset(node for node, home in homes.items() if home is None)
        self.visits: dict[tuple[Tile, Lap], Visit] = {}
        self.successors: dict[tuple[Node, Home | None], Kernel] = {}

    @property
    def home(self) -> Home:
        home = self.homes[self.stage.node]
        assert home is not None
        return home


class Kernels:
    """Makes one Kernel for each content. `work` is that of the whole pipeline."""

    def __init__(self, machine: Machine, work: float, memoizes: bool) -> None:
        self._machine, self._work, self._memoizes = machine, work, memoizes
        self._walker, self._featurizer = Walker(machine), Featurizer()
        self._bodies: dict[Stage, Body] = {}
        self._starts: dict[tuple[Stage, Home], Kernel] = {}

    def of(self, stage: Stage, home: Home) -> Kernel:
        """With nothing inlined."""
        if (stage, home) not in self._starts:
            body = self._bodies.setdefault(stage, Body.of(stage))
            order = storage_order(stage, home)
            self._starts[stage, home] = self._kernel(body, {stage.node: home}, order)
        return self._starts[stage, home]

    def deciding(self, kernel: Kernel, node: Node, home: Home | None) -> Kernel:
        """Once a pending producer has that home, or with none, is inlined."""
        if (successor := kernel.successors.get((node, home))) is None:
            if home is None:
                successor = self._kernel(kernel.body.inlining(node), kernel.homes, kernel.order)
            else:
                homes = {**kernel.homes, node: home}
                successor = Kernel(kernel.body, homes, kernel.order, kernel.lanes)
            kernel.successors[node, home] = successor
        return successor

    def _kernel(self, body: Body, known: Homes, order: tuple[int, ...]) -> Kernel:
        nodes = (body.stage.node, *body.reads)
        homes = {node: known.get(node) or buffer_home(node) for node in nodes}
        return Kernel(body, homes, order, natural_lanes(body, self._machine))

    def visit(self, kernel: Kernel, tile: Tile, lap: Lap, ledger: Ledger) -> Visit:
        """It has a time once `ledger` is settled."""
        visit = kernel.visits.get((tile, lap))
        if visit is None or not self._memoizes:
            visit = kernel.visits.setdefault((tile, lap), Visit(()))
            self._featurize(kernel, tile, lap, visit)
        if visit.ledger is not ledger:
            ledger.enter(visit)
        return visit

    def _featurize(self, kernel: Kernel, tile: Tile, lap: Lap, visit: Visit) -> None:
        body, homes, order, walker = kernel.body, kernel.homes, kernel.order, self._walker
        has_totals = any(node.is_reduction and home and home.cells for node, home in homes.items())
        is_smooth = partial(walker.is_smooth, body, homes)
        vectors = vectorizations(body, order, tile, kernel.lanes, is_smooth)
        # Totals stay in registers only if every access to them is unrolled.
        whole = unrolled_whole(vectors, body, tile, self._machine) if has_totals else []
        visit.options = whole or variations(vectors, body, order, tile, self._machine)
        walks = (Walk(walker, body, homes, order, tile, lap, one) for one in visit.options)
        visit.rows = list(map(self._featurizer.row, walks))
        # Unrolled code takes long to compile, so it must gain something for the whole pipeline.
        share = min(body.stage.points * body.size / self._work, 1)
        markups = (_UNROLLING + one.unrolled * _A_COPY / share for one in visit.options)
        visit.markups = [
            1 if whole or one in vectors else min(markup, _MOST_MARKUP)
            for one, markup in zip(visit.options, markups, strict=True)
        ]
