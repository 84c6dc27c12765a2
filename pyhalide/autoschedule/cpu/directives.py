"""The directives that give a pipeline the loop nests that the search chose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyhalide import graph
from pyhalide.autoschedule.cpu.homes import row_alignment
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.cpu.nests import Nest, Tasks, is_small
from pyhalide.autoschedule.names import Names
from pyhalide.autoschedule.nodes import Node, Stage, Tile
from pyhalide.autoschedule.script import Script
from pyhalide.autoschedule.sites import Site

_SHORT_LOOP = 4


def write_schedule(
    script: Script,
    names: Names,
    machine: Machine,
    blocks: Sequence[tuple[Sequence[Nest], Tasks | None]],
) -> None:
    parallel = {nests[0].stage: tasks for nests, tasks in blocks}
    funcs: dict[Node, list[Nest]] = {}
    for nest in (nest for nests, _ in blocks for nest in nests):
        funcs.setdefault(nest.stage.node, []).append(nest)
    loops: dict[Stage, _Loops] = {}

    def level(site: Site) -> str:
        return f"{script.func(site.host.node)}, {loops[site.host].sites[site.tile]}"

    for node in sorted(funcs, key=lambda node: node.rank):
        script.paragraph()
        first, calls = funcs[node][0], []
        site, store = first.placement.site, first.placement.store
        if node.layout is None:
            calls += [f"store_at({level(store)})"] if store and store is not site else []
            calls.append(f"compute_at({level(site)})" if site else "compute_root()")
        script.func(node)
        if node.copied:
            script.pack(node, {nest.stage for nests, _ in blocks for nest in nests})
        if node.layout is None:
            layout, width, *_ = first.kernel.home
            calls += script.storage(node, layout, row_alignment(node, width, machine))
        for nest in funcs[node]:
            stage = nest.stage
            if stage.factoring:
                script.factor(stage)
            loops[stage] = _Loops(script, names, machine, nest, parallel.get(stage))
            calls += loops[stage].calls
            is_forgotten = stage.number and not (calls or stage.factoring)
            script.chain(script.stage(stage), ["unscheduled()"] if is_forgotten else calls)
            calls = []


def _is_constant(nest: Nest, axis: int) -> bool:
    """Further in than the root, lowering might not prove that of a Var."""
    given = nest.stage.axes[axis]
    return given.is_constant and (given.dimension is None or nest.placement.site is None)


@dataclass
class _Rest:
    """What is left of an axis. Its `size` is the estimate, unless it `is_fixed`."""

    name: str
    is_rvar: bool
    size: int
    is_fixed: bool = False
    short_loop: str | None = None  # the one that steps by its size, if that has few iterations


class _Loops:
    """The `calls` that shape one stage's loops, and the loop at each of its tiles."""

    def __init__(
        self, script: Script, names: Names, machine: Machine, nest: Nest, tasks: Tasks | None
    ) -> None:
        self._script, self._names, self._stage = script, names, nest.stage
        self.calls: list[str] = []
        self.sites: dict[Tile, str] = {}
        if nest.stage.is_opaque:
            return
        stage, order, how = nest.stage, nest.kernel.order, nest.visit.arrangement
        self._rests = {
            n: _Rest(axis.name, axis.dimension is None, nest.extents[n], _is_constant(nest, n))
            for n, axis in enumerate(stage.axes)
        }
        self._nesting: list[str] = []  # outermost first
        unscheduled = sorted(self._rests, key=lambda n: stage.axes[n].dimension is not None)
        self._as_given = [self._variable(n) for n in reversed(unscheduled)]
        outer_first = (*reversed(order), *reversed(stage.ordered))

        marks: list[str] = []
        shared = (
            self._peel([n for n in outer_first if n in tasks.axes], tasks.tile) if tasks else []
        )
        for tile in nest.tiling.tiles:
            self._peel(outer_first, tile, fixes=is_small(stage, nest.extents, tile, machine))
            self.sites[tile] = (self._nesting or [script.loop(graph.OUTERMOST.name, False)])[-1]
        self._peel(reversed(how.loops(stage, order)), how.block, fixes=True, is_block=True)
        # Lowering leaves a short loop whole unless it is asked, with a guard on each unrolled copy.
        unrolled = (rest for axis, rest in self._rests.items() if axis != how.vector)
        if short := [rest.short_loop for rest in unrolled if rest.short_loop]:
            marks.append(f"always_partition([{', '.join(short)}])")
        for axis in (n for n in outer_first if n in self._rests):
            if axis != how.vector or how.copies(axis) > 1:
                loop = self._split(axis, how.lanes) if axis == how.vector else self._take(axis)
                marks.append(f"unroll({loop})")
        if how.vector is not None:
            marks.insert(0, f"vectorize({self._take(how.vector)})")
        if self._nesting != self._as_given:
            self.calls.append(f"reorder({', '.join(reversed(self._nesting))})")
        self.calls += marks
        if shared:
            self._run_in_parallel(shared)

    def _peel(
        self, axes: Iterable[int], tile: Tile, fixes: bool = False, is_block: bool = False
    ) -> list[tuple[str, bool]]:
        """Makes the loops from one `tile` to the next. If it `fixes`, its size is constant."""
        made = []
        for axis in (axis for axis in axes if axis in self._rests):
            rest, is_ordered = self._rests[axis], axis in self._stage.ordered
            is_next = not is_ordered or axis == max(self._rests.keys() & self._stage.ordered)
            if tile[axis] == 1 and (is_next or is_block):
                made.append((self._take(axis), rest.is_rvar))
            elif tile[axis] != rest.size or (
                fixes and not rest.is_fixed and (is_block or not is_ordered)
            ):
                made.append((self._split(axis, tile[axis]), rest.is_rvar))
        return made

    def _variable(self, axis: int) -> str:
        return self._script.loop(self._rests[axis].name, self._rests[axis].is_rvar)

    def _take(self, axis: int) -> str:
        """Makes a loop of all that is left of an axis."""
        self._nesting.append(self._variable(axis))
        del self._rests[axis]
        return self._nesting[-1]

    def _split(self, axis: int, size: int) -> str:
        """Makes a loop whose steps are `size` long."""
        rest, outer = self._rests[axis], self._variable(axis)
        inner = self._names.derived(rest.name, "i")
        self.calls.append(self._script.split(rest.name, inner, size, rest.is_rvar))
        is_short = rest.is_fixed and rest.size <= _SHORT_LOOP * size
        self._rests[axis] = _Rest(inner, rest.is_rvar, size, True, outer if is_short else None)
        self._as_given.insert(self._as_given.index(outer) + 1, self._variable(axis))
        self._nesting.append(outer)
        return outer

    def _run_in_parallel(self, loops: list[tuple[str, bool]]) -> None:
        innermost, _ = loops[-1]
        fused, calls = self._script.fuse(loops[::-1], self._names, "task")
        self.calls += *calls, f"parallel({fused})"
        self.sites = {tile: fused if at == innermost else at for tile, at in self.sites.items()}
