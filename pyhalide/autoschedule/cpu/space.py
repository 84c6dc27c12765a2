"""The schedules of a DAG on a CPU, as a Space for the search. Each step decides one Func.

A Func is inlined, or computed at the root, or computed in a tile of a stage that all its readers
are inside. That tile may be new, so a stage is tiled only once a producer has a use for it.
Vectors, unrolling and parallel loops follow from the tiles: each Block gets the best they allow.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.bodies import Body
from pyhalide.autoschedule.costs import CostModel, Ledger
from pyhalide.autoschedule.cpu import placements
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.cpu.homes import Home, buffer_home, row_alignment
from pyhalide.autoschedule.cpu.kernels import Kernel, Kernels
from pyhalide.autoschedule.cpu.laps import lap_of
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.nests import Block, Nest, Placement, Tiling, tiles_in
from pyhalide.autoschedule.cpu.outlines import INLINED, Outline, inner_outline, root_outline
from pyhalide.autoschedule.cpu.pricing import Pricer
from pyhalide.autoschedule.cpu.tilings import Host, Tiler
from pyhalide.autoschedule.dag import Dag
from pyhalide.autoschedule.layouts import LARGEST_ALLOCATION
from pyhalide.autoschedule.nodes import Node, Stage
from pyhalide.autoschedule.settings import Settings
from pyhalide.autoschedule.sites import Sites

_DEEPEST_HOST = 3  # stages inside one another
_TOLL = 0.003  # of the time of a run
_INSTRUCTIONS_A_SECOND = 5e9
_MOST_ALIKE = 10  # of the moves that differ only in their sizes, the cheapest are kept

Nests = tuple[Nest, ...]  # the contents of a Block
Context = tuple[Block, ...]  # those that read the Func which is being decided


class Move(NamedTuple):
    """It replaces its `context` with `blocks`, and takes `memory` more bytes."""

    seconds: float
    outline: Outline
    context: Context
    blocks: tuple[Nests, ...]
    memory: int


class Frontier(NamedTuple):
    """The Blocks that have pending producers, and if there is a limit, the bytes so far."""

    blocks: frozenset[Block] = frozenset()
    memory: int = 0


class _Option(NamedTuple):
    """A Move whose visits are yet to be costed."""

    outline: Outline
    blocks: tuple[Nests, ...]
    memory: int = 0
    partials: Sequence[Node] = ()


class Catalog:
    """What is known of a DAG's schedules whatever the model, and so serves many searches."""

    def __init__(self, dag: Dag, machine: Machine, settings: Settings) -> None:
        self.dag, self.machine, self.settings = dag, machine, settings
        work = sum(s.points * Body.of(s).size for node in dag.funcs for s in node.stages)
        self.toll = _TOLL * work / (_INSTRUCTIONS_A_SECOND * machine.lanes * machine.cores)
        self.sites = Sites()
        self.kernels = Kernels(machine, work, not settings.disable_memoized_features)
        self.tiler = Tiler(self.sites, machine, may_subtile=not settings.disable_subtiling)


class CpuSpace:
    def __init__(
        self, catalog: Catalog, model: CostModel, prunes: bool = True, rent: float = 0
    ) -> None:
        """Unless it `prunes`, it also offers the moves that a like one beats.

        Each byte stored counts as `rent` seconds. With any, no recomputation is too much.
        """
        self._rent = rent
        self._dag, self._machine, self._settings = catalog.dag, catalog.machine, catalog.settings
        self._sites, self._kernels, self._tiler = catalog.sites, catalog.kernels, catalog.tiler
        self._toll, self._prunes = catalog.toll, prunes and self._settings.memory_limit < 0
        self._ledger, self._block = Ledger(FORMULA, model), cache(Block)
        self._known: dict[tuple[Node, Context], list[Move]] = {}
        self.pricer = Pricer(self._machine, self._ledger)
        self.steps, self.start = len(self._dag.funcs), Frontier()

    def moves(self, step: int, frontiers: Sequence[Frontier]) -> list[list[Move]]:
        node, limit = self._dag.funcs[step], self._settings.memory_limit
        found = self._moves(node, [_context(node, frontier.blocks) for frontier in frontiers])
        if limit < 0:
            return found
        pairs = zip(frontiers, found, strict=True)
        return [[m for m in moves if at.memory + m.memory <= limit] for at, moves in pairs]

    def after(self, frontier: Frontier, move: Move) -> Frontier:
        live = (block for block in map(self._block, move.blocks) if block.pending)
        memory = frontier.memory + move.memory if self._settings.memory_limit >= 0 else 0
        return Frontier(frontier.blocks.difference(move.context).union(live), memory)

    def blocks(self, moves: Sequence[Move]) -> list[Nests]:
        """The schedule that some moves make."""
        latest = {nests[0].stage: nests for move in moves for nests in move.blocks}
        return sorted(latest.values(), key=lambda nests: _rank(nests[0].stage))

    def _moves(self, node: Node, contexts: Sequence[Context]) -> list[list[Move]]:
        if self._settings.disable_memoized_blocks:
            self._known.clear()
        new = [one for one in dict.fromkeys(contexts) if (node, one) not in self._known]
        options = [list(self._options(node, context)) for context in new]
        self._ledger.settle()
        for context, some in zip(new, options, strict=True):
            before = sum(self._seconds(block.nests) for block in context)
            moves = [move for one in some for move in self._costed(one, context, before)]
            self._known[node, context] = self._worth_keeping(moves)
        return [self._known[node, context] for context in contexts]

    def _seconds(self, nests: Nests) -> float:
        """Each stage and tile has a toll, so that one which gains next to nothing is left out."""
        parts = sum([1 + len(nest.tiling.tiles) for nest in nests])
        return self.pricer.price(nests)[0] + parts * self._toll

    def _costed(self, option: _Option, context: Context, before: float) -> list[Move]:
        """The partial results of an rfactor are placed at once, since its gain is all in them."""
        seconds = sum(map(self._seconds, option.blocks)) - before + self._rent * option.memory
        moves = [Move(seconds, option.outline, context, option.blocks, option.memory)]
        for partial in option.partials:
            inner = _context(partial, list(map(self._block, moves[0].blocks)))
            moves = [_then(moves[0], move) for move in self._moves(partial, [inner])[0]]
        return moves

    def _worth_keeping(self, moves: list[Move]) -> list[Move]:
        moves.sort(key=lambda move: move.seconds)
        if not self._prunes:
            return moves
        counts: Counter[int] = Counter()
        kept = []
        for move in moves:
            counts[move.outline[1]] += 1
            if counts[move.outline[1]] <= _MOST_ALIKE:
                kept.append(move)
        return kept

    def _options(self, node: Node, context: Context) -> Iterator[_Option]:
        readers = [nest for block in context for nest in block.nests if node in nest.kernel.pending]
        can_inline = node.can_inline and all(nest.kernel.body.can_inline(node) for nest in readers)
        if can_inline:
            yield _Option(INLINED, tuple(self._deciding(b.nests, node, None) for b in context))
            if _gains_nothing_from_storage(node, readers):
                return
        innermosts = placements.innermost_dimensions(node, readers, self._machine)
        has_other = can_inline
        if len(context) == 1 and not node.is_extern:
            for option in self._inner_options(node, context[0], innermosts):
                has_other = True
                yield option
        placement = placements.at_root(node)
        if placement.bytes > LARGEST_ALLOCATION and has_other:
            return
        for innermost in innermosts:
            home = buffer_home(node) or placements.home_for(
                node, placement, innermost, 0, self._machine
            )
            readers_now = tuple(self._deciding(block.nests, node, home) for block in context)
            for number, form in enumerate(node.forms):
                own = ((nest,) for nest in self._nests(form.stages, placement, home))
                outline = root_outline(number, innermost)
                memory = self._padded(node, placement, home)
                yield _Option(outline, (*readers_now, *own), memory, form.partials)

    def _inner_options(self, node: Node, block: Block, innermosts: list[int]) -> Iterator[_Option]:
        neighbours: Counter[object] = Counter()
        for nest in block.nests:
            neighbours[nest.placement.store] += 0 if nest.stage.number else nest.placement.bytes
        for position, least in self._hosts(node, block):
            host = block.nests[position]
            shape = Host(host.stage, host.kernel.order, host.extents)
            for level in self._tiler.levels(shape, host.tiling, least, node):
                placement = placements.inside(node, host, level, self._sites, self._machine)
                if placement is None or placement.bytes > LARGEST_ALLOCATION:
                    continue
                if not self._rent and placements.is_wasteful(node, placement):
                    continue
                for innermost in innermosts:
                    if level.strip and placement.extents[innermost] == 1:
                        continue
                    home = placements.home_for(
                        node, placement, innermost, neighbours[placement.store], self._machine
                    )
                    nests = self._deciding(block.nests, node, home, host, level.tiling)
                    yield _Option(
                        inner_outline(host, level, innermost),
                        ((*nests, *self._nests(node.stages, placement, home)),),
                        self._padded(node, placement, home) * self._machine.cores,
                    )

    def _padded(self, node: Node, placement: Placement, home: Home) -> int:
        step = row_alignment(node, home.width, self._machine)
        return placement.bytes * (home.width + -home.width % step) // home.width

    def _hosts(self, node: Node, block: Block) -> Iterator[tuple[int, tuple[int, ...] | None]]:
        """Each nest that all the readers are in, with the smallest of its tiles that holds them."""
        positions = (n for n, nest in enumerate(block.nests) if node in nest.kernel.pending)
        paths = [dict(block.around(position)) for position in positions]
        common = [host for host in reversed(paths[0]) if all(host in path for path in paths)]
        for host in common[: 1 if self._settings.disable_subtiling else _DEEPEST_HOST]:
            if not block.nests[host].stage.is_opaque:
                tiles = (tile for path in paths if (tile := path[host]) is not None)
                yield host, max(tiles, key=math.prod, default=None)

    def _deciding(
        self,
        nests: Nests,
        node: Node,
        home: Home | None,
        host: Nest | None = None,
        tiling: Tiling | None = None,
    ) -> Nests:
        """Once `node` has that home or is inlined, and `host` has that tiling."""
        changed = list(nests)
        for position, nest in enumerate(nests):
            kernel = nest.kernel
            if node in kernel.pending:
                kernel = self._kernels.deciding(kernel, node, home)
            if tiling and nest is host:
                changed[position] = self._nest(kernel, nest.placement, tiling)
            elif kernel is not nest.kernel:
                visit = self._kernels.visit(kernel, nest.tile, nest.lap, self._ledger)
                changed[position] = Nest(kernel, *nest[1:5], visit, nest.repeats)
        return tuple(changed)

    def _nests(self, stages: Sequence[Stage], placement: Placement, home: Home) -> Nests:
        kernels = (self._kernels.of(stage, home) for stage in stages)
        return tuple([self._nest(kernel, placement, Tiling()) for kernel in kernels])

    def _nest(self, kernel: Kernel, placement: Placement, tiling: Tiling) -> Nest:
        stage, repeats, lap = kernel.stage, placement.times, placement.lap
        tile = extents = stage.extents_for(placement.extents)
        if tiling.tiles:
            tile = tiling.tiles[-1]
            repeats *= tiles_in(stage, extents, tile, self._machine)
            lap = lap_of(stage, kernel.order, extents, tiling.tiles, tile, repeats)
        else:
            lap = lap._replace(extents=stage.extents_for(lap.extents))
        visit = self._kernels.visit(kernel, tile, lap, self._ledger)
        return Nest(kernel, placement, extents, tiling, lap, visit, repeats)


def _rank(stage: Stage) -> tuple[int, int]:
    return stage.node.rank, stage.number


def _context(node: Node, blocks: Sequence[Block] | frozenset[Block]) -> Context:
    reading = (block for block in blocks if node in block.pending)
    return tuple(sorted(reading, key=lambda block: _rank(block.nests[0].stage)))


def _then(first: Move, second: Move) -> Move:
    replaced = [block.nests for block in second.context]
    return Move(
        first.seconds + second.seconds,
        tuple(map(hash, zip(first.outline, second.outline, strict=True))),
        first.context,
        (*(nests for nests in first.blocks if nests not in replaced), *second.blocks),
        first.memory + second.memory,
    )


def _gains_nothing_from_storage(node: Node, readers: Sequence[Nest]) -> bool:
    """Whether each of its points is read once, along its rows, and it hosts no reduction."""
    if not readers:
        return True
    edge, (stage,) = readers[0].kernel.body.reads[node], node.stages
    if readers[1:] or edge.accesses[1:] or readers[0].stage.points > 1.1 * stage.points:
        return False
    if any(source.is_reduction for source in stage.reads):
        return False
    along = [edge.dimensions_along(axis) for axis in readers[0].kernel.order[:1]]
    along += (other.dimensions_along(0) for other in stage.reads.values())
    return all(dimensions in ([], [0]) for dimensions in along)
