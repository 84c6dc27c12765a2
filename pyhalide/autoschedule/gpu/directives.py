"""The directives that give a pipeline the kernels that the search chose."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyhalide import graph
from pyhalide.autoschedule.gpu.homes import Home, Memory
from pyhalide.autoschedule.gpu.kernels import Level, Member
from pyhalide.autoschedule.gpu.launches import Launch, Nest
from pyhalide.autoschedule.gpu.machine import MOST_BLOCKS_ALONG_Y, MOST_DIMENSIONS
from pyhalide.autoschedule.gpu.reductions import rfactors_of
from pyhalide.autoschedule.gpu.walks import Loops
from pyhalide.autoschedule.names import Names
from pyhalide.autoschedule.nodes import Node, Stage, extents_of
from pyhalide.autoschedule.script import Script

_MEMORY_TYPES = {Memory.SHARED: "GPUShared", Memory.LOCAL: "Stack", Memory.REGISTERS: "Register"}


def write_schedule(
    script: Script,
    names: Names,
    launches: Sequence[Launch],
    on_host: Sequence[tuple[Member, Home]],
) -> None:
    stages: list[tuple[Member, Home, Nest | None]] = [(*pair, None) for pair in on_host]
    for launch in launches:
        stages += ((n.member, launch.homes[n.member.stage.node], n) for n in launch.nests)
    writer = _Writer(script, names, {member.stage for member, *_ in stages})
    for entry in sorted(
        stages, key=lambda entry: (entry[0].stage.node.rank, entry[0].stage.number)
    ):
        writer.write(*entry)


class _Writer:
    """It is given consumers before their producers."""

    def __init__(self, script: Script, names: Names, stored: set[Stage]) -> None:
        self._script, self._names, self._stored = script, names, stored
        self._loops: dict[Stage, _Loops] = {}
        self._partials: set[Node] = set()

    def write(self, member: Member, home: Home, nest: Nest | None) -> None:
        script, stage, calls = self._script, member.stage, []
        script.func(stage.node)
        if not stage.number:
            script.paragraph()
            if stage.node.copied:
                script.pack(stage.node, self._stored)
            calls += self._placing(member, home) if stage.node.layout is None else []
        if stage.factoring and stage.node not in self._partials:
            for merge in rfactors_of(stage):
                script.factor(merge)
            self._partials.add(stage.factoring.partial)
        if nest:
            loops = self._loops[stage] = _Loops(script, self._names, stage, nest.loops)
            calls += ["atomic()"] if member.is_atomic else []
            is_root = member.placement.level is Level.ROOT
            calls += loops.of_kernel(extents_of(member.domain)) if is_root else loops.inside()
        is_forgotten = stage.number and not calls
        script.chain(script.stage(stage), ["unscheduled()"] if is_forgotten else calls)
        for source, copy, _, _, extents in nest.stagings if nest else ():
            wrapper = script.stage_through(source, member.callers(source))
            calls = [self._at(stage, Level.THREAD), "store_in(hl.MemoryType.Register)"]
            own = Loops(tuple(range(len(extents))), (), extents)
            script.chain(wrapper, [*calls, *_Loops(script, self._names, copy, own).inside()])

    def _at(self, host: Stage, level: Level) -> str:
        loops = self._loops[host]
        site = loops.block if level is Level.BLOCK else loops.tile
        return f"compute_at({self._script.func(host.node)}, {site})"

    def _placing(self, member: Member, home: Home) -> list[str]:
        (level, *_, host, _), stage, script = member.placement, member.stage, self._script
        calls = [self._at(host, level) if host else "compute_root()"]
        if home.memory in _MEMORY_TYPES:
            calls.append(f"store_in(hl.MemoryType.{_MEMORY_TYPES[home.memory]})")
        calls += script.storage(stage.node, home.layout, home.alignment)
        for dimension in home.layout if home.memory is Memory.SHARED else ():
            variable = script.loop(stage.axes[dimension].name, False)
            calls.append(f"bound_storage({variable}, {home.slots[dimension]})")
        return calls


class _Loops:
    """Shapes a stage. `block` is then its innermost block loop, and `tile` its last rolled one."""

    def __init__(self, script: Script, names: Names, stage: Stage, loops: Loops) -> None:
        self._script, self._names, self._stage, self._given = script, names, stage, loops
        self.block = self.tile = script.loop(graph.OUTERMOST.name, False)
        self._calls: list[str] = []
        self._outer = [self._variable(axis) for axis in loops.parallel]
        self._threads: list[str] = []
        self._unrolled: list[str] = []
        self._rolled: list[str] = []
        # All of these lists are innermost first.
        is_pure = [axis.dimension is not None for axis in stage.axes]
        self._as_written = list(
            map(self._variable, sorted(range(len(is_pure)), key=is_pure.__getitem__))
        )
        counts = dict(loops.threads)
        for axis in loops.parallel:
            # In this order, a thread with no points to compute skips their producers too.
            if loops.unrolled[axis] > 1:
                self._unrolled.append(self._split(axis, "s", loops.unrolled[axis]))
            if axis in counts:
                self._threads.append(self._split(axis, "t", counts[axis]))
        for axis in (axis for axis in stage.ordered if axis not in loops.parallel):
            is_unrolled = loops.unrolled[axis] > 1 or not (self._rolled or axis in loops.rolled)
            (self._unrolled if is_unrolled else self._rolled).append(self._variable(axis))

    def inside(self) -> list[str]:
        """For a stage inside a kernel. Each thread goes round its outer loops."""
        self._nest([*self._rolled, *self._outer, *self._threads])
        return self._calls

    def of_kernel(self, extents: Sequence[int]) -> list[str]:
        if not self._threads:
            self._threads.append(self._split_off("thread"))
        blocks = self._outer or [self._split_off("block")]
        self._nest([*self._rolled, *self._threads, *blocks])
        tile, axes = self._given.round(), self._given.parallel
        counts = [-(-extents[axis] // tile[axis]) for axis in axes]
        kept = MOST_DIMENSIONS - 1
        if max(math.prod(counts[1:kept]), math.prod(counts[kept:])) > MOST_BLOCKS_ALONG_Y:
            kept = 0
        if blocks[kept + 1 :]:
            rest = [*zip(blocks, map(self._is_rvar, axes), strict=True)][kept:]
            fused, calls = self._script.fuse(rest, self._names, "block")
            blocks, self._calls = [*blocks[:kept], fused], self._calls + calls
        self.block = blocks[0]
        return [*self._calls, f"gpu_blocks({', '.join(blocks)})"]

    def _nest(self, rolled: list[str]) -> None:
        if (order := [*self._unrolled, *rolled]) != self._as_written:
            self._calls.append(f"reorder({', '.join(order)})")
        self._calls += (f"unroll({loop})" for loop in self._unrolled)
        self._calls += [f"gpu_threads({', '.join(self._threads)})"] if self._threads else []
        self.tile = rolled[0] if rolled else self.tile

    def _is_rvar(self, axis: int) -> bool:
        return self._stage.axes[axis].dimension is None

    def _variable(self, axis: int, name: str | None = None) -> str:
        return self._script.loop(name or self._stage.axes[axis].name, self._is_rvar(axis))

    def _split(self, axis: int, suffix: str, size: int) -> str:
        """It gives the inner loop. The outer one keeps its name."""
        name = self._stage.axes[axis].name
        inner = self._names.derived(name, suffix)
        self._calls.append(self._script.split(name, inner, size, self._is_rvar(axis)))
        position = self._as_written.index(self._variable(axis))
        self._as_written.insert(position, self._variable(axis, inner))
        return self._as_written[position]

    def _split_off(self, name: str) -> str:
        """A new loop of one iteration, around all the others."""
        inner = self._names.fresh(name)
        self._calls.append(self._script.split(graph.OUTERMOST.name, inner, 1, False))
        self._as_written.append(self._script.loop(inner, False))
        return self._as_written[-1]
