"""A kernel with one tiling, down to every loop and allocation, if the hardware can run that."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pyhalide.autoschedule.gpu import registers
from pyhalide.autoschedule.gpu.bounds import Bounds
from pyhalide.autoschedule.gpu.facts import Facts
from pyhalide.autoschedule.gpu.homes import Home, Memory, inner_home, shared_home
from pyhalide.autoschedule.gpu.kernels import Kernel, Kernels, Level, Member
from pyhalide.autoschedule.gpu.loops import Shape, shape_of
from pyhalide.autoschedule.gpu.machine import MOST_THREADS_ALONG_Z, Machine
from pyhalide.autoschedule.gpu.registers import Registers, Staging
from pyhalide.autoschedule.gpu.stencils import Stencil, Stencils, dot
from pyhalide.autoschedule.gpu.tilings import Tiling
from pyhalide.autoschedule.gpu.walks import Loops, Walk
from pyhalide.autoschedule.nodes import Node, Stage
from pyhalide.lower.gpu.grid import MOST_THREADS

_MOST_LOCAL_BYTES = 1 << 12  # of one allocation
_MOST_HELD_BYTES = 640  # in a thread's registers at once
_LEAST_REGISTERS, _MOST_FOR_LOADS = 24, 32  # besides those


class Touch(NamedTuple):
    """The loads of one stage from `node`, or its stores, which are made by `walk`."""

    node: Node
    stencils: tuple[Stencil, ...]
    walk: Walk
    is_store: bool = False


class Nest(NamedTuple):
    member: Member
    loops: Loops
    walk: Walk
    stagings: tuple[Staging, ...]
    touches: tuple[Touch, ...]


class Launch(NamedTuple):
    """A multiprocessor holds `resident` of its blocks at once."""

    nests: tuple[Nest, ...]
    group: tuple[int, ...]
    homes: dict[Node, Home]
    shared_bytes: int
    registers: int
    resident: int


class Launcher:
    """Launches share their Walks, and so what has been counted on those."""

    def __init__(
        self, facts: Facts, kernels: Kernels, stencils: Stencils, machine: Machine
    ) -> None:
        self._kernels, self._stencils, self._machine = kernels, stencils, machine
        self._bounds, self._registers = Bounds(facts), Registers(stencils)
        self._of_kernel = cache(Walk.of_kernel)
        self._in_block, self._in_thread = cache(Walk.in_block), cache(Walk.in_thread)

    def launch(self, kernel: Kernel, tiling: Tiling) -> Launch | None:
        machine = self._machine
        most = max(machine.block_shared_bytes, _MOST_LOCAL_BYTES)
        if not (shape := shape_of(kernel, tiling, self._bounds, most)):
            return None
        threads = math.prod(shape.group)
        if threads > MOST_THREADS or math.prod(shape.group[2:]) > MOST_THREADS_ALONG_Z:
            return None
        walks = self._walks(kernel, shape)
        homes = dict(self._homes(kernel, shape, walks))
        taken = {memory: [0] for memory in Memory}
        for node, home in homes.items():
            taken[home.memory].append(home.bytes(node))
        local, shared = taken[Memory.LOCAL], sum(taken[Memory.SHARED])
        if max(local) > _MOST_LOCAL_BYTES or sum(local) * threads > machine.block_local_bytes:
            return None
        held = Counter[Stage]()  # the stages that have threads take turns with the registers
        for member in kernel.members:
            node = member.stage.node
            if homes[node].memory is Memory.REGISTERS and not member.stage.number:
                held[[*kernel.threads_around(member)][-1]] += homes[node].bytes(node)
        nests = tuple(self._nest(kernel, m, shape, walks, homes, held) for m in kernel.members)
        loads = min(max(member.body.loads for member in kernel.members) // 2, _MOST_FOR_LOADS)
        count = _LEAST_REGISTERS + loads + max(held.values(), default=0) // 4
        resident = machine.blocks_at_once(threads, shared, count)
        return Launch(nests, shape.group, homes, shared, count, resident) if resident else None

    def _walks(self, kernel: Kernel, shape: Shape) -> dict[Stage, Walk]:
        root = kernel.root
        walks = {root.stage: self._of_kernel(shape.group, root.domain, shape.loops[root.stage])}
        for member in kernel.members[1:]:
            stage, (level, *_, host, demand) = member.stage, member.placement
            assert host is not None
            inside = self._in_block if level is Level.BLOCK else self._in_thread
            extents = shape.extents[stage.node]
            walks[stage] = inside(walks[host], stage, demand, extents, shape.loops[stage])
        return walks

    def _homes(
        self, kernel: Kernel, shape: Shape, walks: dict[Stage, Walk]
    ) -> Iterator[tuple[Node, Home]]:
        read = (node for member in kernel.members for node in member.body.reads)
        for node in (kernel.root.stage.node, *(one for one in read if one not in shape.extents)):
            yield node, self._kernels.usual_home(node)
        yield from kernel.homes
        for member in (member for member in kernel.members[1:] if not member.stage.number):
            node, placement = member.stage.node, member.placement
            extents = shape.extents[node]
            if placement.level is Level.BLOCK:
                assert placement.demand is not None
                pads = self._is_read_across_rows(kernel, member, walks)
                yield node, shared_home(placement.demand, extents, placement.innermost, pads)
            else:
                is_small = math.prod(extents) * node.cell_bytes <= registers.MOST_BYTES
                is_held = is_small and self._registers.can_hold(kernel, node, shape.loops)
                yield node, inner_home(Memory.REGISTERS if is_held else Memory.LOCAL, extents)

    def _is_read_across_rows(self, kernel: Kernel, first: Member, walks: dict[Stage, Walk]) -> bool:
        node = first.stage.node
        return any(
            dot(line.slopes, walks[reader.stage].motions[0])
            for reader in kernel.readers(node)
            for stencil in self._stencils[reader.stage, reader.body.reads[node]]
            for dimension, line in enumerate(stencil.lines)
            if dimension != first.placement.innermost
        )

    def _nest(
        self,
        kernel: Kernel,
        member: Member,
        shape: Shape,
        walks: dict[Stage, Walk],
        homes: dict[Node, Home],
        held: Counter[Stage],
    ) -> Nest:
        """It stages all that it can, while there are registers to be `held`."""
        stage, (*_, owner) = member.stage, kernel.threads_around(member)
        loops, walk, stagings = shape.loops[stage], walks[stage], []
        touches = {
            node: Touch(node, self._stencils[stage, edge], walk)
            for node, edge in member.body.reads.items()
        }
        for staging in self._registers.stagings(member, loops.unrolled):
            source, copy, stencil, demand, extents = staging
            is_far = homes[source].memory in (Memory.GLOBAL, Memory.SHARED)
            if is_far and held[owner] + staging.bytes <= _MOST_HELD_BYTES:
                held[owner] += staging.bytes
                stagings.append(staging)
                own = self._in_thread(walk, copy, demand, extents, Loops((), (), extents))
                touches[source] = Touch(source, (stencil,), own)
        stores = Touch(stage.node, self._stencils[stage, stage.writes], walk, is_store=True)
        return Nest(member, loops, walk, tuple(stagings), (*touches.values(), stores))
