"""The directives that give one stage the loops that a file lists.

A file calls a loop by its whole ancestry, such as x.xo.xoi, where a directive says xoi. It keeps
the splits in order, but of reorders and markings only the outcome.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

from pyhalide import graph, ir
from pyhalide.api.enums import DeviceAPI
from pyhalide.api.expr import Expr
from pyhalide.api.scheduling import Partition, TailStrategy
from pyhalide.api.stages import StageDirectives
from pyhalide.api.variables import RVar, Var
from pyhalide.formats.limits import MOST_STEPS, check_count, damaged
from pyhalide.formats.read_symbols import checked_var_name
from pyhalide.formats.schema import Record

# Every device's loops run on the CPU, so those that the API does not name lose nothing.
_STAND_INS = {"HexagonDma": "Hexagon", "D3D12Compute": "Default_GPU", "WebGPU": "Default_GPU"}
_GPU_DIRECTIVES = {"GPUBlock": "gpu_blocks", "GPUThread": "gpu_threads", "GPULane": "gpu_lanes"}
_CPU_DIRECTIVES = {"Parallel": "parallel", "Vectorized": "vectorize", "Unrolled": "unroll"}


class Loops:
    """`roots` has the names of the RVars, and `read` turns a record into an Expr."""

    def __init__(
        self,
        stage: StageDirectives,
        roots: Mapping[str, str],
        read: Callable[[Record | None], Expr],
    ) -> None:
        self._stage, self._read = stage, read
        self._title = stage._func.stage_name(stage._index)
        pure = {loop.axis.name: loop.axis.name for loop in self._loops if not loop.is_reduction}
        self._names = {**pure, **roots}  # from the file's name for each loop to ours
        self._wanted: dict[str, str] = {}  # the same, for those that had to take another for now

    @property
    def _loops(self) -> tuple[graph.Loop, ...]:
        return self._stage._stage.schedule.loops

    def arrange(self, schedule: Record) -> None:
        check_count(schedule.splits, MOST_STEPS, self._title, "splits")
        for split in schedule.splits:
            if split.split_type == "SplitVar":
                self._split(split)
            elif split.split_type == "FuseVars":
                self._fuse(split)
            elif split.split_type == "RenameVar":
                self._rename(split.old_var, split.outer)
        for full, name in self._wanted.items():
            if full in self._names and name not in self._names.values():
                self._stage.rename(self._var(full), self._like(self._loop(full), name))
                self._names[full] = name
        order = [dim.var for dim in schedule.dims]
        if sorted(order) != sorted(self._names):
            damaged(f"the loops of {self._title} are not those that its splits make")
        self._reorder([*map(self._loop, order)])
        for dim in schedule.dims:
            self._mark(dim)

    def _loop(self, full: str) -> graph.Loop:
        found = (loop for loop in self._loops if loop.axis.name == self._names.get(full))
        return next(found, None) or damaged(f"{self._title} has no loop {full}")

    def _like(self, loop: graph.Loop, name: str) -> Var | RVar:
        return RVar(name) if loop.is_reduction else Var(name)

    def _var(self, full: str) -> Var | RVar:
        loop = self._loop(full)
        return self._like(loop, loop.axis.name)

    def _named(self, full: str, name: str) -> str:
        """Gives a new loop this name, or for as long as another has it, one like it."""
        names = itertools.chain(
            [checked_var_name(name)], (f"{name}${n}" for n in itertools.count(1))
        )
        self._names.pop(full, None)
        taken = set(self._names.values())
        self._names[full] = next(one for one in names if one not in taken)
        if self._names[full] == name:
            self._wanted.pop(full, None)
        else:
            self._wanted[full] = name
        return self._names[full]

    def _ancestry(self, old: str, new: str) -> list[str]:
        """The names that a loop has had since `old`. Halide folds renames into the step before."""
        names = new.removeprefix(f"{old}.").split(".")
        check_count(names, MOST_STEPS, f"a loop of {self._title}", "names")
        if new in self._names:
            damaged(f"{self._title} has two loops called {new}")
        return names

    def _follow(self, full: str, later: list[str]) -> None:
        for name in later:
            loop, old = self._loop(full), self._var(full)
            self._stage.rename(old, self._like(loop, self._named(full, name)))

    def _split(self, split: Record) -> None:
        loop, old, factor = (
            self._loop(split.old_var),
            self._var(split.old_var),
            self._read(split.factor),
        )
        del self._names[split.old_var]
        ancestries, halves = {}, []
        for full in (split.outer, split.inner):
            first, *ancestries[full] = self._ancestry(split.old_var, full)
            halves.append(self._like(loop, self._named(full, first)))
        # A factor of one has no tail, and Halide's choice for gpu_single_thread is not ours.
        is_single = loop.axis.path[0] == graph.OUTERMOST.name and factor._node is ir.const(
            ir.INT32, 1
        )
        tail = TailStrategy.Auto if is_single else TailStrategy[split.tail]
        self._stage.split(old, halves[0], halves[1], factor, tail)
        for full, later in ancestries.items():
            self._follow(full, later)

    def _fuse(self, split: Record) -> None:
        inner, outer = self._loop(split.inner), self._loop(split.outer)
        given = self._var(split.inner), self._var(split.outer)
        if outer.is_ordered and not inner.is_ordered:  # it must not leave its place among RVars
            others = [loop for loop in self._loops if loop is not inner]
            at = others.index(outer)
            self._reorder([*others[:at], inner, *others[at:]])
        first, *later = self._ancestry(split.inner, split.old_var)
        self._names = {k: v for k, v in self._names.items() if k not in (split.inner, split.outer)}
        name = self._named(split.old_var, first)
        self._stage.fuse(*given, self._like(inner if inner.is_reduction else outer, name))
        self._follow(split.old_var, later)

    def _rename(self, old: str, new: str) -> None:
        self._loop(old)
        names = self._ancestry(old, new)
        self._names[new] = self._names.pop(old)
        self._follow(new, names)

    def _reorder(self, loops: list[graph.Loop]) -> None:
        moved = [
            at for at, pair in enumerate(zip(loops, self._loops, strict=True)) if pair[0] != pair[1]
        ]
        if moved:
            span = loops[moved[0] : moved[-1] + 1]
            self._stage.reorder(*(self._like(loop, loop.axis.name) for loop in span))

    def _mark(self, dim: Record) -> None:
        stage, var = self._stage, self._var(dim.var)
        device = DeviceAPI[_STAND_INS.get(dim.device_api, dim.device_api)]
        is_on_gpu = device.name not in ("None", "Host", "Hexagon")
        if dim.for_type in _GPU_DIRECTIVES or is_on_gpu:
            offload = getattr(stage, _GPU_DIRECTIVES.get(dim.for_type, "gpu_threads"))
            offload(var, *[] if device is DeviceAPI.Default_GPU else [device])
        elif device is DeviceAPI.Hexagon:
            stage.hexagon(var)
        if dim.for_type in _CPU_DIRECTIVES:
            getattr(stage, _CPU_DIRECTIVES[dim.for_type])(var)
        elif is_on_gpu and dim.for_type not in _GPU_DIRECTIVES:
            stage.serial(var)
        if dim.partition_policy != "Auto":
            stage.partition(var, Partition[dim.partition_policy])
