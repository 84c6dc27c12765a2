"""The function DAG: a Node for each Func and input, and an Edge for what a stage reads of one."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.autoschedule.coordinates import Coordinates, wraps
from pyhalide.autoschedule.estimates import Estimates
from pyhalide.autoschedule.factoring import Factorer
from pyhalide.autoschedule.nodes import Axis, Form, Node, Stage
from pyhalide.autoschedule.operations import Operations, has_phases, operations_in
from pyhalide.autoschedule.survey import Box, can_inline
from pyhalide.lower.plan import Nest, Plan, Production


@dataclass(frozen=True)
class Dag:
    """`funcs` come consumers first. The partial results of their other forms are not among them."""

    funcs: tuple[Node, ...]
    inputs: tuple[Node, ...]


def build_dag(
    plan: Plan,
    estimates: Estimates,
    images: Collection[ir.Array],
    factorer: Factorer | None,
    copies_stencils: bool = False,
) -> Dag:
    """`images` are the inputs that a schedule may read through a copy, if that could gain."""
    builder = _Builder(plan, estimates)
    productions = plan.root.productions
    funcs = [builder.nodes[production.array] for production in productions]
    for node, production in zip(funcs, productions, strict=True):
        node.forms.append(Form(tuple(builder.stage(node, nest) for nest in production.stages)))
    inputs = [builder.nodes[array] for array in plan.pipeline.inputs]
    # A copy is a wrapper for the Funcs that read the image, so each must have a Node.
    hidden = (func for one in productions for nest in one.stages for func in nest.body.inlined)
    images = set(images) - {c.array for func in hidden for c in func.stages[0].definition.calls}
    images = {image for image in images if _is_wanted_whole(plan, image)}
    for node in inputs:
        readers = [stage for func in funcs for stage in func.stages if node in stage.reads]
        builder.size_input(node, readers)
        if node.array in images and _may_gain_from_a_copy(node, readers, copies_stencils):
            funcs.append(builder.copy(node, readers))
    ranked: list[Node] = []
    for node, production in zip(funcs, productions, strict=False):
        if factorer:
            node.forms += factorer.forms(node, production, builder.coordinates)
    for node in funcs:
        ranked += [node, *(partial for form in node.forms for partial in form.partials)]
    for rank, node in enumerate([*ranked, *inputs]):
        node.rank = rank
        for stage in dict.fromkeys(stage for form in node.forms for stage in form.stages):
            for producer, edge in stage.reads.items():
                if producer is not node:
                    producer.readers.append((stage, edge))
    return Dag(tuple(funcs), tuple(inputs))


class _Builder:
    def __init__(self, plan: Plan, estimates: Estimates) -> None:
        self._plan, self._estimates = plan, estimates
        self.coordinates = Coordinates(estimates)
        self.nodes = {one.array: self._func(one) for one in plan.root.productions}
        for array in plan.pipeline.inputs:
            self.nodes[array] = Node(array, ((0, 0),) * array.dimensions)
        for array in plan.interface.buffers:
            self._lay_out(self.nodes[array])

    def _func(self, production: Production) -> Node:
        func, dimensions = production.func, range(production.array.dimensions)
        rigid = {bound.dimension for bound in func.schedule.bounds}
        rigid.update(d for nest in production.stages for d in dimensions if d not in nest.body.pure)
        return Node(
            production.array,
            _at_least_a_point(self._estimates.box(production.computed)),
            frozenset(rigid),
            frozenset(d for d, side in enumerate(production.computed) if _is_constant(side)),
            can_inline=can_inline(self._plan.pipeline, func),
            is_extern=func.extern is not None,
        )

    def _lay_out(self, node: Node) -> None:
        dimensions = range(node.array.dimensions)
        shapes = (ir.Shape(node.array, "stride", dimension) for dimension in dimensions)
        node.strides = tuple(abs(self._estimates.number(shape)) for shape in shapes)
        node.layout = tuple(sorted(dimensions, key=lambda d: node.strides[d] or math.inf))

    def stage(self, node: Node, nest: Nest) -> Stage:
        body = nest.body
        variables = [*body.pure.values(), *body.domain]
        sides = tuple(nest.iteration.domain[var] for var in variables)
        domain = dict(zip(variables, _at_least_a_point(self._estimates.box(sides)), strict=True))
        ordered = {loop.axis.name for loop in body.stage.schedule.loops if loop.is_ordered}
        dimensions = {var: dimension for dimension, var in body.pure.items()}
        axes = tuple(
            Axis(
                var.name,
                domain[var],
                dimensions.get(var),
                var.name in ordered,
                _is_constant(side),
            )
            for var, side in zip(variables, sides, strict=True)
        )

        sites = {array: [call.coordinates for call in calls] for array, calls in body.calls.items()}
        hosts = bool(nest.scopes[-1].productions)
        if body.func.extern or hosts:  # it may read anywhere in what is needed of its sources
            sites = {array: [(index.ZERO,) * array.dimensions] for array in self._sources(nest)}
        if hosts:  # nothing here says what moving it or its sources would cost
            for pinned in (node, *(self.nodes[array] for array in sites)):
                pinned.can_inline = False
                pinned.rigid = frozenset(range(pinned.array.dimensions))
        for array, some in sites.items():
            self.nodes[array].rigid |= {
                d for site in some for d, at in enumerate(site) if wraps(at)
            }
        stored = [store.args for store in body.stores]
        every = [*stored, *(site for some in sites.values() for site in some)]
        converted = self.coordinates.convert(every, domain, nest.accesses.contents)
        access_at = dict(zip(every, converted, strict=True))
        reads = {
            self.nodes[array]: self.nodes[array].edge(access_at[site] for site in some)
            for array, some in sites.items()
        }
        is_opaque = bool(body.func.extern) or hosts or not body.ever_runs
        exprs = (body.predicate, *(e for args, values in body.stores for e in (*args, *values)))
        return Stage(
            node,
            body.number,
            axes,
            Operations() if is_opaque else operations_in(exprs),
            reads,
            node.edge(access_at[site] for site in stored),
            is_opaque,
            has_effects=bool(body.effects),
            has_phases=not is_opaque and has_phases(exprs),
        )

    def _sources(self, nest: Nest) -> dict[ir.Array, None]:
        """What it reads that has a Node, directly or through reductions that stay inlined."""
        found = dict.fromkeys(array for array in nest.body.calls if array in self.nodes)
        for production in nest.scopes[-1].productions:
            for inner in production.stages:
                found |= self._sources(inner)
        return found

    def size_input(self, node: Node, readers: list[Stage]) -> None:
        if boxes := [stage.reads[node].touched(stage.domain) for stage in readers]:
            node.region = _at_least_a_point(
                tuple(
                    (min(low for low, _ in sides), max(high for _, high in sides))
                    for sides in zip(*boxes, strict=True)
                )
            )

    def copy(self, image: Node, readers: list[Stage]) -> Node:
        """Puts a Func between an input and its readers. Inlined, it is as if it were not there."""
        rank = image.array.dimensions
        array = ir.Array(f"{image.array.name}_im", image.array.types, rank)
        node = Node(array, image.region, image.rigid, can_inline=True, copied=image.array)
        axes = tuple(Axis(f"_{d}", span, d) for d, span in enumerate(image.region))
        same = [self.coordinates.identity(rank)]
        stage = Stage(node, 0, axes, Operations(), {image: image.edge(same)}, node.edge(same))
        node.forms.append(Form((stage,)))
        for reader in readers:
            reader.reads[node] = node.edge(reader.reads.pop(image).accesses)
        return node


def _is_constant(side: Interval) -> bool:
    return index.as_int(side.extent) is not None


def _at_least_a_point(box: Box) -> Box:
    return tuple((low, max(low, high)) for low, high in box)


def _is_wanted_whole(plan: Plan, image: ir.Array) -> bool:
    """If a select can skip only some readers, a copy would still read what those would."""
    nests = (nest for production in plan.root.productions for nest in production.stages)
    return len({nest.wanted for nest in nests if image in nest.body.calls}) <= 1


def _may_gain_from_a_copy(image: Node, readers: list[Stage], for_stencils: bool) -> bool:
    """Whether a reduction reads it again and again, or some stage reads across its rows."""

    def may_gain(stage: Stage) -> bool:
        edge, free = stage.reads[image], [n for n in stage.free if stage.extents[n] > 1]
        if not (free and image.layout):
            return False
        is_reread = not edge.axes.issuperset(free) and not edge.axes.isdisjoint(stage.ordered)
        is_reread |= for_stencils and (len(edge.accesses) > 1 or not edge.axes.issuperset(free))
        return is_reread or any(d != image.layout[0] for d in edge.dimensions_along(free[0]))

    is_known = not any(stage.is_opaque or stage.reads[image].has_data for stage in readers)
    return is_known and any(map(may_gain, readers))
