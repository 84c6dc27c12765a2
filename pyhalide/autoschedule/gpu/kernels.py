"""What each kernel computes, and where. Its tiling is left open."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, reduce
from typing import NamedTuple

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.gpu.facts import Facts
from pyhalide.autoschedule.gpu.homes import Home, global_home
from pyhalide.autoschedule.gpu.stencils import Demand, Stencils, Use
from pyhalide.autoschedule.layouts import layout_with
from pyhalide.autoschedule.nodes import Node, Stage
from pyhalide.autoschedule.survey import Box, hull


class Level(enum.IntEnum):
    """Each is the number of its bit in `search_space_options`."""

    ROOT, INLINE, BLOCK, THREAD = range(4)


class Placement(NamedTuple):
    """A Func is computed for each block of its `host`, or for each unrolled tile of a thread.

    `region` is what one run needs of it, and `demand` what one such tile does.
    """

    level: Level
    region: Box
    innermost: int = 0
    is_atomic: bool = False
    host: Stage | None = None
    demand: Demand | None = None


class Member(NamedTuple):
    """A stage, with the Funcs that it has `inlined`. Its `parallel` axes come innermost first."""

    body: Body
    placement: Placement
    parallel: tuple[int, ...]
    unstageable: frozenset[Node]
    inlined: frozenset[Node] = frozenset()

    @property
    def stage(self) -> Stage:
        return self.body.stage

    @property
    def domain(self) -> Box:
        return self.body.stage.domain_for(self.placement.region)

    @property
    def is_atomic(self) -> bool:
        return len(self.parallel) > len(self.body.stage.free)

    def callers(self, node: Node) -> list[Node]:
        """The Funcs whose own definitions read `node`."""
        sources = {node, *(copy for copy in self.inlined if copy.copied is node.array)}
        stages = (self.stage, *(one.stages[0] for one in self.inlined if not one.copied))
        reading = (stage.node for stage in stages if not sources.isdisjoint(stage.reads))
        return sorted(reading, key=lambda caller: caller.rank)


class Kernel:
    """A stage at the root, and then all that is computed inside it, consumers first.

    Any Func in global memory has its usual home, unless it is among the `homes`.
    """

    def __init__(self, members: tuple[Member, ...], homes: frozenset[tuple[Node, Home]]) -> None:
        self.members, self.homes, self.root = members, homes, members[0]

    @cached_property
    def sources(self) -> frozenset[Node]:
        """The Funcs that it reads, and does not compute."""
        read = {node for member in self.members for node in member.body.reads if node.forms}
        return frozenset(read.difference(member.stage.node for member in self.members))

    @cached_property
    def last_rank(self) -> int:
        return max((node.rank for node in self.sources), default=-1)

    @cached_property
    def by_stage(self) -> dict[Stage, Member]:
        return {member.stage: member for member in self.members}

    def readers(self, node: Node) -> list[Member]:
        return [m for m in self.members if node in m.body.reads and m.stage.node is not node]

    def threads_around(self, member: Member) -> Iterator[Stage]:
        """It, and the hosts that it is inside within one thread."""
        yield member.stage
        while member.placement.level is Level.THREAD and (host := member.placement.host):
            yield host
            member = self.by_stage[host]


class Kernels:
    """Makes one Kernel for each content."""

    def __init__(self, facts: Facts, stencils: Stencils) -> None:
        self._facts, self._stencils = facts, stencils
        self._kernel, self._body, self._demand = cache(Kernel), cache(Body.of), cache(Demand)
        self._usual: dict[Node, Home] = dict(facts.buffers)

    def usual_home(self, node: Node) -> Home:
        """Until a Func is placed, its readers take it to be there."""
        if node not in self._usual:
            self._usual[node] = _home(node, Placement(Level.ROOT, node.region))
        return self._usual[node]

    def at_root(
        self, stages: Sequence[Stage], placement: Placement, readers: Sequence[Kernel]
    ) -> tuple[Kernel, ...]:
        """The `readers` as they become, and then a kernel for each stage."""
        node = stages[0].node
        home = self._facts.buffers.get(node) or _home(node, placement)
        homes = frozenset([(node, home)] if home != self.usual_home(node) else [])
        return (
            *(self._kernel(kernel.members, kernel.homes | homes) for kernel in readers),
            *(self._kernel((self._member(stage, placement),), homes) for stage in stages),
        )

    def inside(self, node: Node, placement: Placement, kernel: Kernel) -> Kernel:
        assert placement.host is not None
        placement = placement._replace(demand=self._demand_of(node, kernel, placement.host))
        members = (self._member(stage, placement) for stage in node.stages)
        return self._kernel((*kernel.members, *members), kernel.homes)

    def inlining(self, node: Node, readers: Sequence[Kernel]) -> tuple[Kernel, ...]:
        """A wrapper of what it reads would serve every stage that it is inlined into."""
        (stage,) = node.stages
        is_private = bool(node.copied) or sum(len(one.readers(node)) for one in readers) == 1
        own = self._facts.unstageable(stage)

        def taking_it_in(member: Member) -> Member:
            if node not in member.body.reads:
                return member
            is_plain = is_private and node not in member.unstageable
            return member._replace(
                body=member.body.inlining(node),
                unstageable=member.unstageable.union(own - {node} if is_plain else stage.reads),
                inlined=member.inlined | {node},
            )

        return tuple(self._kernel(tuple(map(taking_it_in, k.members)), k.homes) for k in readers)

    def _member(self, stage: Stage, placement: Placement) -> Member:
        is_atomic = placement.is_atomic and stage in self._facts.atomic
        parallel = _parallel_axes(stage, placement.innermost, is_atomic)
        return Member(self._body(stage), placement, parallel, self._facts.unstageable(stage))

    def _demand_of(self, node: Node, kernel: Kernel, host: Stage) -> Demand:
        demands: dict[Node, Demand | None] = {host.node: None}
        for one in dict.fromkeys((*(member.stage.node for member in kernel.members), node)):
            readers = kernel.readers(one)
            is_inside = all(m.stage is host or demands.get(m.stage.node) for m in readers)
            if readers and is_inside:
                uses = (
                    Use(m.stage, self._stencils[m.stage, m.body.reads[one]], demands[m.stage.node])
                    for m in readers
                )
                demands[one] = self._demand(one, tuple(uses))
        demand = demands[node]
        assert demand is not None
        return demand


def region_for(node: Node, readers: Sequence[Member]) -> Box:
    """Inlining can make it smaller than the DAG says."""
    if node.layout is not None or not readers or any(m.stage.is_opaque for m in readers):
        return node.region
    read = reduce(hull, (member.body.reads[node].touched(member.domain) for member in readers))
    sides = ((max(a, c), min(b, d)) for (a, b), (c, d) in zip(read, node.region, strict=True))
    return tuple(
        node.region[d] if d in node.rigid or low > high else (low, high)
        for d, (low, high) in enumerate(sides)
    )


def _home(node: Node, placement: Placement) -> Home:
    box = placement.region
    if node.rigid:
        updates = [(stage, stage.domain_for(box)) for stage in node.stages[1:]]
        box = reduce(hull, (stage.writes.touched(domain) for stage, domain in updates), box)
    return global_home(node, box, placement.innermost, may_align=not is_seen_by_an_extern(node))


def is_seen_by_an_extern(node: Node) -> bool:
    return node.is_extern or any(stage.node.is_extern for stage, _ in node.readers)


def _parallel_axes(stage: Stage, innermost: int, is_atomic: bool) -> tuple[int, ...]:
    """In the order of what it writes, or if it is atomic, first those along rows that it reads."""
    layout = stage.node.layout or layout_with(len(stage.node.region), innermost)
    rows = {
        axis
        for source, edge in stage.reads.items()
        if is_atomic and source is not stage.node and source.region
        for axis, _ in edge.reaches[(source.layout or (0,))[0]].slopes
    }

    def position(axis: int) -> tuple[bool, int]:
        written = map(layout.index, stage.writes.dimensions_along(axis))
        return axis not in rows, min(written, default=len(layout))

    return tuple(sorted(range(len(stage.axes)) if is_atomic else stage.free, key=position))
