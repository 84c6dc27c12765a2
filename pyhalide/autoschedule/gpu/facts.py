"""What a GPU's schedule has to know of a pipeline, and the DAG's numbers do not say."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis.associativity import reduction_in
from pyhalide.autoschedule.dag import Dag
from pyhalide.autoschedule.estimates import Estimates
from pyhalide.autoschedule.gpu.homes import Home, Memory
from pyhalide.autoschedule.nodes import Node, Stage
from pyhalide.lower.plan import Nest, Plan, Production


class Freedom(NamedTuple):
    """Whether the order of a reduction may change, by the type that it reduces."""

    integers: bool
    floats: bool


class Facts:
    """`images` are the inputs that have a Func, which can be wrapped.

    The partial results of an rfactor count as the Func that they come from, in `productions`, and
    their update as the one that it stands for, in `nests`.
    """

    def __init__(
        self,
        dag: Dag,
        plan: Plan,
        estimates: Estimates,
        images: Collection[ir.Array],
        freedom: Freedom,
    ) -> None:
        by_array = {production.array: production for production in plan.productions}
        self.productions: dict[Node, Production] = {}
        self.nests: dict[Stage, Nest] = {}
        self.atomic: set[Stage] = set()  # those that may be
        self._split: set[Stage] = set()
        for node in (node for node in dag.funcs if not node.copied):
            production = self.productions[node] = by_array[node.array]
            self.nests.update(zip(node.stages, production.stages, strict=True))
            self.atomic.update(s for s in node.stages if _may_be_atomic(s, self.nests[s], freedom))
            for merge in (stage for form in node.forms for stage in form.stages):
                self._adopt_partial(merge, production, node.stages[merge.number])
        self._bare = {node for node in dag.inputs if node.array not in images}
        buffers = (node for node in (*dag.funcs, *dag.inputs) if node.layout is not None)
        self.buffers = {node: _buffer_home(node, estimates) for node in buffers}

    def _adopt_partial(self, merge: Stage, production: Production, original: Stage) -> None:
        if not merge.factoring:
            return
        partial = merge.factoring.partial
        update = partial.stages[1]
        self.productions[partial] = production
        if original in self.atomic:
            self.atomic.update(stage for stage in (merge, update) if stage.ordered)
        if update.factoring:
            self._adopt_partial(update, production, original)
        else:
            self.nests[update] = self.nests[original]
            self._split.update([update] if merge.factoring.splits else [])

    def needs_the_host(self, stage: Stage) -> bool:
        """A kernel can fail an assertion, but can't call Python."""
        effects = self.nests[stage].body.effects if stage in self.nests else ()
        return stage.is_opaque or any(not isinstance(e.action, ir.Message) for e in effects)

    def unstageable(self, stage: Stage) -> frozenset[Node]:
        """What it reads of these might not be the fixed box that it seems, or can't be wrapped."""
        others = {node for other in stage.node.stages if other is not stage for node in other.reads}
        if stage not in self.nests:
            return frozenset() if stage.node.copied else frozenset(stage.reads)
        body = self.nests[stage].body
        if body.inlined or body.predicate is not ir.TRUE or stage in self._split:
            return frozenset(stage.reads)
        axes = set(body.axes.values())

        def has_params(node: Node) -> bool:
            calls = body.calls.get(node.copied or node.array, ())
            return any(not at.vars <= axes for call in calls for at in call.coordinates)

        return frozenset({stage.node, *others, *self._bare, *filter(has_params, stage.reads)})


def _may_be_atomic(stage: Stage, nest: Nest, freedom: Freedom) -> bool:
    """Every device can update one 32-bit cell, if no data decides whether it does."""
    (type_, *others), body = stage.node.array.types, nest.body
    if others or type_.bytes != 4 or not (freedom.floats if type_.is_float else freedom.integers):
        return False
    if not stage.ordered or stage.is_opaque or body.effects or body.stores[1:]:
        return False
    reduction = reduction_in(stage.node.array, body.stage.definition)
    return bool(reduction and reduction.is_commutative and not body.predicate.has & ir.Has.READ)


def _buffer_home(node: Node, estimates: Estimates) -> Home:
    dimensions = range(node.array.dimensions)
    mins, strides = (
        tuple(estimates.number(ir.Shape(node.array, field, d)) for d in dimensions)
        for field in ("min", "stride")
    )
    return Home(Memory.GLOBAL, node.layout or (), node.extents, strides, mins)
