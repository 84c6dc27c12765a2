"""The forms that rfactor can give a Func's associative updates.

A form may cut a reduction into *pieces* that run on different cores, or give each of some *lanes* a
total of its own. With neither, it only moves the reduction into a new Func, whose totals can be in
registers where those of an output could not.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.associativity import reduction_in
from pyhalide.autoschedule.coordinates import Coordinates, axis_var, moved
from pyhalide.autoschedule.names import Names
from pyhalide.autoschedule.nodes import Axis, Factoring, Form, Node, Stage
from pyhalide.autoschedule.operations import Operations
from pyhalide.lower.plan import Nest, Production

_LEAST_POINTS = 2048  # in a stage, for any form to be worth a look
_LEAST_TERMS = 16  # for each cell of the result


class Cuts(NamedTuple):
    """An axis to cut into pieces of some length, and one to deal out to so many lanes."""

    pieces: tuple[int, int] | None
    lanes: tuple[int, int] | None


@dataclass(frozen=True)
class Factorer:
    """It aims at this many `pieces`, and at `lanes` or a few times as many."""

    names: Names
    pieces: int
    lanes: int
    may_reorder_floats: bool

    def forms(self, node: Node, production: Production, coordinates: Coordinates) -> list[Form]:
        """Each treats all the updates that it suits alike."""
        pairs = zip(node.stages, production.stages, strict=True)
        options = {stage: self._options(stage, nest) for stage, nest in pairs}
        return [
            Form(
                tuple(
                    self._merge(stage, cuts[kind], coordinates) if kind in cuts else stage
                    for stage, cuts in options.items()
                )
            )
            for kind in itertools.product((False, True), repeat=2)
            if any(kind in cuts for cuts in options.values())
        ]

    def _options(self, stage: Stage, nest: Nest) -> dict[tuple[bool, bool], Cuts]:
        """By whether they have pieces, and lanes."""
        node, cells = stage.node, math.prod(stage.node.extents)
        is_large = stage.points >= max(_LEAST_POINTS, _LEAST_TERMS * cells)
        has_floats = any(type_.is_float for type_ in node.array.types)
        if not (stage.ordered and is_large) or stage.is_opaque or stage.has_effects:
            return {}
        if has_floats and not self.may_reorder_floats:
            return {}
        if not (reduction := reduction_in(node.array, nest.body.stage.definition)):
            return {}
        options = {}
        scatters = not stage.writes.axes.isdisjoint(stage.ordered)
        if not scatters and stage.free:
            options[False, False] = Cuts(None, None)
        # Once an RVar is split, a predicate on it may no longer narrow what is read.
        if nest.accesses.limits:
            return options
        lanes = self._lanes(stage) if reduction.is_commutative and not scatters else None
        candidates = stage.ordered if reduction.is_commutative else stage.ordered[-1:]
        if lanes:
            options[False, True] = Cuts(None, lanes)
        if pieces := self._pieces(stage, candidates, None):
            options[True, False] = Cuts(pieces, None)
        if lanes and (pieces := self._pieces(stage, candidates, lanes)):
            options[True, True] = Cuts(pieces, lanes)
        return options

    def _lanes(self, stage: Stage) -> tuple[int, int] | None:
        """Several vectors of totals hide the time that one addition takes."""
        for axis in stage.ordered:
            if (extent := stage.extents[axis]) >= 2 * self.lanes:
                return axis, self.lanes * (4 if extent >= 16 * self.lanes else 1)
        return None

    def _pieces(
        self, stage: Stage, candidates: tuple[int, ...], lanes: tuple[int, int] | None
    ) -> tuple[int, int] | None:
        if math.prod(stage.extents[axis] for axis in stage.free) >= self.pieces * self.lanes:
            return None  # there is enough to share out as it is
        axis = max(reversed(candidates), key=lambda axis: min(stage.extents[axis], self.pieces))
        step = lanes[1] if lanes and lanes[0] == axis else 1
        length = step * math.ceil(stage.extents[axis] / (self.pieces * step))
        return (axis, length) if length < stage.extents[axis] else None

    def _merge(self, stage: Stage, cuts: Cuts, coordinates: Coordinates) -> Stage:
        """The stage that takes the place of an update, with the new Func that it reads."""
        node, rank = stage.node, len(stage.node.region)
        axes, added = list(stage.axes), list[tuple[str, Axis]]()
        positions = [axis_var(n) if n in stage.free else index.ZERO for n in range(len(axes))]
        splits: list[tuple[str, str, int]] = []
        strides = dict.fromkeys(stage.ordered, 1)

        def preserve(rvar: str, var: str, extent: int, n: int, stride: int) -> None:
            positions[n] = index.add(positions[n], index.multiply(axis_var(len(axes)), stride))
            axes.append(Axis(self.names.fresh(var), (0, extent - 1), rank + len(added)))
            added.append((rvar, axes[-1]))

        if cuts.pieces:
            n, length = cuts.pieces
            whole, inner = axes[n], self.names.derived(axes[n].name, "i")
            splits.append((whole.name, inner, length))
            axes[n] = Axis(inner, (0, length - 1), is_ordered=True, is_constant=True)
            preserve(whole.name, "piece", math.ceil(whole.extent / length), n, length)
        if cuts.lanes:
            n, strides[n] = cuts.lanes
            whole, inner = axes[n], self.names.derived(axes[n].name, "l")
            splits.append((whole.name, inner, strides[n]))
            axes[n] = whole._replace(span=(0, math.ceil(whole.extent / strides[n]) - 1))
            preserve(inner, "lane", strides[n], n, 1)
        for n, stride in strides.items():
            start = stage.axes[n].span[0] - axes[n].span[0]
            positions[n] = index.add(positions[n], index.multiply(axis_var(n), stride), start)

        region = (*node.region, *(axis.span for _, axis in added))
        array = ir.Array(f"{node.array.name}_intm", node.array.types, len(region))
        pure = {axis.dimension for axis in stage.axes}
        partial = Node(array, region, frozenset(range(rank)) - pure)
        whole_cell = [coordinates.identity(len(region))]
        own = [axis._replace(is_ordered=False) for axis in node.stages[0].axes]
        every = (*own, *(axis for _, axis in added))
        start_stage = Stage(partial, 0, every, Operations(), {}, partial.edge(whole_cell))

        point = list(map(coordinates.coordinate, positions))
        extra = coordinates.identity(len(axes))[len(stage.axes) :]
        cell = partial.edge((*moved(access, point), *extra) for access in stage.writes.accesses)
        reads = {
            other: other.edge(moved(access, point) for access in edge.accesses)
            for other, edge in stage.reads.items()
            if other is not node
        }
        update = Stage(partial, 1, tuple(axes), stage.operations, {partial: cell, **reads}, cell)
        partial.forms.append(Form((start_stage, update)))

        # The merge walks its RVars as they were nested: the lanes inside the pieces, or not.
        walked = [Axis(rvar, axis.span, is_ordered=True) for rvar, axis in added]
        order = list(range(len(added)))
        if cuts.pieces and cuts.lanes and cuts.lanes[0] <= cuts.pieces[0]:
            order.reverse()
        at = coordinates.identity(len(region))
        result = node.edge([at[:rank]])
        return Stage(
            node,
            stage.number,
            (*own, *(walked[k] for k in order)),
            Operations(simple=len(array.types), simple_bytes=node.cell_bytes),
            {node: result, partial: partial.edge([(*at[:rank], *(at[rank + k] for k in order))])},
            result,
            factoring=Factoring(
                partial, tuple(splits), tuple((rvar, axis.name) for rvar, axis in added)
            ),
        )
