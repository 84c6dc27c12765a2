"""The schedules of a DAG on a GPU, as a Space for the search. Each step places one Func.

It is inlined, or gets kernels of its own, or joins the one kernel that reads it: in each block, or
in each thread. No tiling is chosen yet. A kernel costs what the best of a few probes does, so one
that suits the consumer alone never stands in a producer's way.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pyhalide.autoschedule.beam import PASSES
from pyhalide.autoschedule.gpu.kernels import (
    Kernel,
    Level,
    Member,
    Placement,
    is_seen_by_an_extern,
    region_for,
)
from pyhalide.autoschedule.gpu.pricing import Catalog, Pricer
from pyhalide.autoschedule.layouts import LARGEST_ALLOCATION, innermost_dimensions
from pyhalide.autoschedule.nodes import Node, Stage

_LEAST_WIDTH = 8  # of a dimension, for it to be worth storing innermost
_TOLL = 1.003  # on a kernel's time for each stage, so that one which gains nothing is inlined

Frontier = frozenset[Kernel]  # those that read a Func which is yet to be placed
Context = tuple[Kernel, ...]  # those that read the one which is being placed


class Move(NamedTuple):
    """It puts `node` at a `level`, which replaces its `context` with `kernels`."""

    node: Node
    level: Level
    outline: tuple[int, ...]
    context: Context
    kernels: tuple[Kernel, ...]
    seconds: float = 0


class GpuSpace:
    """Each Func may go to its `levels`, and to the root if it can go to none of them."""

    def __init__(
        self, catalog: Catalog, pricer: Pricer, levels: Mapping[Node, Collection[Level]]
    ) -> None:
        self._funcs, self._facts, self._kernels = catalog.dag.funcs, catalog.facts, catalog.kernels
        self._pricer, self._levels = pricer, levels
        self._known: dict[tuple[Node, Context], list[Move]] = {}
        self.steps, self.start = len(self._funcs), Frontier()

    def moves(self, step: int, frontiers: Sequence[Frontier]) -> list[list[Move]]:
        node = self._funcs[step]
        return self._moves(node, [_context(node, frontier) for frontier in frontiers])

    def after(self, frontier: Frontier, move: Move) -> Frontier:
        live = frontier.difference(move.context).union(move.kernels)
        return frozenset(kernel for kernel in live if kernel.last_rank > move.node.rank)

    def kernels(self, moves: Sequence[Move]) -> list[Kernel]:
        """The schedule that some moves make, consumers first."""
        latest = {kernel.root.stage: kernel for move in moves for kernel in move.kernels}
        return sorted(latest.values(), key=_rank)

    def _moves(self, node: Node, contexts: Sequence[Context]) -> list[list[Move]]:
        new = [one for one in dict.fromkeys(contexts) if (node, one) not in self._known]
        levels = self._levels.get(node, (Level.ROOT, Level.BLOCK, Level.THREAD))
        options = [list(self._options(node, context, levels)) for context in new]
        self._pricer.probe(kernel for some in options for move in some for kernel in move.kernels)
        for context, some in zip(new, options, strict=True):
            moves = self._costed(some)
            if not moves:
                some = list(self._at_root(node, context))
                self._pricer.probe(kernel for move in some for kernel in move.kernels)
                moves = self._costed(some)
            self._known[node, context] = moves
        return [self._known[node, context] for context in contexts]

    def _costed(self, options: Iterable[Move]) -> list[Move]:
        costed = []
        for move in options:
            seconds = self._seconds(move.kernels) - self._seconds(move.context)
            if seconds < math.inf:
                costed += self._with_partials(move._replace(seconds=seconds))
        return sorted(costed, key=lambda move: move.seconds)

    def _seconds(self, kernels: Iterable[Kernel]) -> float:
        return sum(self._pricer.seconds(one) * _TOLL ** len(one.members) for one in kernels)

    def _with_partials(self, first: Move) -> list[Move]:
        """The partial results of an rfactor are placed at once, since its gain is all in them."""
        moves = [first]
        stages = (member.stage for kernel in first.kernels for member in kernel.members)
        for partial in [
            s.factoring.partial for s in stages if s.factoring and s.node is first.node
        ]:
            (following,) = self._moves(partial, [_context(partial, moves[0].kernels)])
            moves = [_then(moves[0], move) for move in following]
        return moves

    def _options(self, node: Node, context: Context, levels: Collection[Level]) -> Iterator[Move]:
        readers = [member for kernel in context for member in kernel.readers(node)]
        can_move = node.layout is None and not any(map(self._facts.needs_the_host, node.stages))
        can_inline = can_move and all(member.body.can_inline(node) for member in readers)
        if can_inline and node.can_inline and Level.INLINE in levels:
            kernels = self._kernels.inlining(node, context)
            yield Move(node, Level.INLINE, _outline(Level.INLINE), context, kernels)
            if node.bytes > LARGEST_ALLOCATION:
                levels = [level for level in levels if level is not Level.ROOT]
        if Level.ROOT in levels:
            yield from self._at_root(node, context)
        if can_move and len(context) == 1 and not self._facts.needs_the_host(context[0].root.stage):
            for placement in self._inside(node, context[0], readers, levels):
                level, _, innermost, is_atomic, host, _ = placement
                assert host is not None
                outline = _outline(level, innermost, is_atomic, host.node.rank, host.number)
                kernel = self._kernels.inside(node, placement, context[0])
                yield Move(node, level, outline, context, (kernel,))

    def _at_root(self, node: Node, context: Context) -> Iterator[Move]:
        readers = [member for kernel in context for member in kernel.readers(node)]
        region = region_for(node, readers)
        for innermost in _innermost_dimensions(node, readers):
            for number, (stages,) in enumerate(node.forms):
                for is_atomic in self._atomicities(stages):
                    placement = Placement(Level.ROOT, region, innermost, is_atomic)
                    kernels = self._kernels.at_root(stages, placement, context)
                    outline = _outline(Level.ROOT, innermost, is_atomic, number)
                    yield Move(node, Level.ROOT, outline, context, kernels)

    def _inside(
        self, node: Node, kernel: Kernel, readers: Sequence[Member], levels: Collection[Level]
    ) -> Iterator[Placement]:
        region = region_for(node, readers)
        if Level.THREAD in levels:
            first, *others = (list(kernel.threads_around(member)) for member in readers)
            for host in (host for host in first if all(host in path for path in others)):
                yield Placement(Level.THREAD, region, host=host)
        for innermost in _innermost_dimensions(node, readers) if Level.BLOCK in levels else ():
            for is_atomic in self._atomicities(node.stages):
                yield Placement(Level.BLOCK, region, innermost, is_atomic, kernel.root.stage)

    def _atomicities(self, stages: Sequence[Stage]) -> tuple[bool, ...]:
        return (False,) if self._facts.atomic.isdisjoint(stages) else (False, True)


def _rank(kernel: Kernel) -> tuple[int, int]:
    return kernel.root.stage.node.rank, kernel.root.stage.number


def _context(node: Node, kernels: Iterable[Kernel]) -> Context:
    return tuple(sorted((kernel for kernel in kernels if node in kernel.sources), key=_rank))


def _outline(level: Level, *details: int) -> tuple[int, ...]:
    return int(level), *[hash((int(level), *details))] * PASSES


def _then(first: Move, second: Move) -> Move:
    return first._replace(
        outline=tuple(map(hash, zip(first.outline, second.outline, strict=True))),
        kernels=(*(one for one in first.kernels if one not in second.context), *second.kernels),
        seconds=first.seconds + second.seconds,
    )


def _innermost_dimensions(node: Node, readers: Iterable[Member]) -> list[int]:
    if is_seen_by_an_extern(node):
        return [0]
    read_along: list[int] = []
    for member in readers:
        axes = [axis for axis in member.parallel if member.stage.extents[axis] >= _LEAST_WIDTH]
        read_along += member.body.reads[node].dimensions_along(axes[0]) if axes else []
    return innermost_dimensions(node, read_along, _LEAST_WIDTH, _LEAST_WIDTH)
