"""From schedules to their records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyhalide import graph, ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.state import FuncState
from pyhalide.formats.limits import LONGEST_VAR, Unfit, check_count
from pyhalide.formats.schema import ENUMS, Record
from pyhalide.formats.write_expressions import Expressions
from pyhalide.formats.write_symbols import Names
from pyhalide.graph.directives.lineage import descendants, outputs
from pyhalide.ir import LoopKind
from pyhalide.ir.building import cast

_FOR_TYPES = {
    LoopKind.SERIAL: "Serial",
    LoopKind.PARALLEL: "Parallel",
    LoopKind.VECTORIZED: "Vectorized",
    LoopKind.UNROLLED: "Unrolled",
    LoopKind.GPU_BLOCK: "GPUBlock",
    LoopKind.GPU_THREAD: "GPUThread",
    LoopKind.GPU_LANE: "GPULane",
}
_ONE = ir.const(ir.INT32, 1)


class Schedules:
    def __init__(self, names: Names) -> None:
        self._names, self._exprs = names, Expressions(names)
        funcs = [func for _, func in names.funcs]
        self._reductions = {
            (func.array, loop.axis.name)
            for func in funcs
            for stage in func.stages
            for variant in stage.variants
            for loop in variant.schedule.loops
            if loop.is_reduction
        }
        levels = (level for func in funcs for level in (func.schedule.compute, func.schedule.store))
        self._hosts = {(level.func, level.loop) for level in levels if level}

    def of_func(self, state: FuncState, func: graph.Func) -> Record:
        schedule, maybe, names = func.schedule, self._exprs.maybe, self._names
        key = schedule.memo.eviction_key if schedule.memo else None
        return Record(
            "FuncSchedule",
            store_level=self._level(schedule.store),
            compute_level=self._level(schedule.compute),
            hoist_storage_level=self._level(schedule.hoist),
            storage_dims=[self._storage(state, entry) for entry in schedule.storage],
            bounds=[
                self._bound(func, b.dimension, b.min, b.extent, b.modulus, b.remainder)
                for b in schedule.bounds
            ],
            estimates=[
                self._bound(func, d, *pair) for d, pair in state.estimates.items() if all(pair)
            ],
            wrappers=[
                Record(
                    "WrapperRef",
                    func_name=names.of(entry.consumer) if entry.consumer else "",
                    func_index=names.index(entry.wrapper),
                )
                for entry in schedule.wrappers
            ],
            memory_type=ENUMS["MemoryType"][schedule.memory_type.value],
            memoized=schedule.memo is not None,
            is_async=schedule.asynchronous is not None,
            ring_buffer=maybe(schedule.ring.buffers if schedule.ring else None),
            memoize_eviction_key=maybe(cast(ir.UINT64, key) if key else None),
        )

    def _level(self, level: graph.Level | None, *, is_locked: bool = False) -> Record:
        return Record(
            "LoopLevel",
            func_name=self._names.of(level.func) if level and level.func else "",
            stage_index=-1 if level is None or level.stage is None else level.stage,
            var_name="" if level is None else level.loop if level.func else "__root",
            is_rvar=level is not None and (level.func, level.loop) in self._reductions,
            locked=is_locked,
        )

    def _storage(self, state: FuncState, entry: graph.StorageDimension) -> Record:
        var, maybe = state.args[entry.dimension], self._exprs.maybe
        return Record(
            "StorageDim",
            var=var.name,
            alignment=maybe(entry.alignment),
            bound=maybe(entry.bound),
            fold_factor=maybe(entry.fold),
            fold_forward=entry.fold is not None and _folds_forward(state, var),
        )

    def _bound(self, func: graph.Func, dimension: int, *values: ir.Expr | None) -> Record:
        fields = zip(
            ("min", "extent", "modulus", "remainder"), map(self._exprs.maybe, values), strict=False
        )
        return Record("Bound", var=func.args[dimension].name, **dict(fields))

    def of_stage(
        self,
        func: graph.Func,
        schedule: graph.StageSchedule,
        rvars: Sequence[Record],
        *,
        is_touched: bool,
        is_trusted: bool,
    ) -> Record:
        _check_loop_names(func, schedule)
        names = _final_names(schedule.steps)
        extern = self._extern_loops(func, schedule) if func.extern else 0
        dims = [
            Record(
                "Dim",
                var=str(loop.axis),
                for_type="Extern" if at < extern else _FOR_TYPES[loop.kind],
                device_api=loop.device or "None",
                dim_type=ENUMS["DimType"][loop.is_reduction + loop.is_ordered],
                partition_policy=ENUMS["Partition"][loop.partition.value],
            )
            for at, loop in enumerate(schedule.loops)
        ]
        reductions = descendants(schedule.steps, (graph.Axis((rvar.var,)) for rvar in rvars))
        return Record(
            "StageSchedule",
            rvars=rvars,
            splits=list(self._splits(schedule.steps, names, reductions)),
            dims=dims,
            prefetches=[*map(self._prefetch, schedule.prefetches)],
            fuse_level=self._fusion(schedule),
            touched=is_touched,
            allow_race_conditions=schedule.allow_races,
            atomic=schedule.atomic,
            override_atomic_associativity_test=is_trusted,
        )

    def _extern_loops(self, func: graph.Func, schedule: graph.StageSchedule) -> int:
        """How many of the innermost loops the function itself covers."""
        halves = (step.outer for step in schedule.steps if isinstance(step, graph.Split))
        outer = descendants(schedule.steps, (graph.OUTERMOST, *halves))
        return next(
            at
            for at, loop in enumerate(schedule.loops)
            if loop.axis in outer
            or loop.kind is not LoopKind.SERIAL
            or (func.array, loop.axis.name) in self._hosts
        )

    def _splits(
        self, steps: Sequence[graph.Step], names: dict[graph.Axis, str], reductions: set[graph.Axis]
    ) -> Iterator[Record]:
        for step in steps:
            if isinstance(step, graph.Fuse):
                fields = {"inner": str(step.inner), "outer": str(step.outer), "exact": True}
                yield Record("Split", old_var=names[step.fused], split_type="FuseVars", **fields)
            elif isinstance(step, graph.Split):
                yield Record(
                    "Split",
                    old_var=str(step.old),
                    outer=names[step.outer],
                    inner=names[step.inner],
                    factor=self._exprs.write(step.factor),
                    exact=step.old in reductions,
                    tail=ENUMS["TailStrategy"][step.tail.value],
                )
            elif step.old not in names:
                yield Record(
                    "Split",
                    old_var=str(step.old),
                    outer=names[step.new],
                    factor=self._exprs.write(_ONE),
                    exact=step.old in reductions,
                    split_type="RenameVar",
                )

    def _prefetch(self, entry: graph.Prefetch) -> Record:
        """Halide cannot load a prefetch of an ImageParam, so as it does, this names its Func."""
        is_image = isinstance(self._names.owners.get(entry.array), ImageSource)
        return Record(
            "PrefetchDirective",
            name=self._names.of(entry.array) + "_im" * is_image,
            at=entry.at,
            along=entry.along,
            offset=self._exprs.write(entry.offset),
            strategy=entry.strategy,
        )

    def _fusion(self, schedule: graph.StageSchedule) -> Record:
        fusion = schedule.fusion
        if fusion is None:
            return Record("FuseLoopLevel", fuse_level=self._level(None, is_locked=True))
        alignments = dict(fusion.alignments)
        level = graph.Level(fusion.func, fusion.loop, fusion.stage)
        return Record(
            "FuseLoopLevel",
            fuse_level=self._level(level, is_locked=True),
            align_dimension_names=list(alignments),
            align_strategies=[ENUMS["LoopAlignStrategy"][one.value] for one in alignments.values()],
        )


def _check_loop_names(func: graph.Func, schedule: graph.StageSchedule) -> None:
    """A file joins the names that a loop has had with dots, so a new one cannot hold any."""
    made = [axis.name for step in schedule.steps for axis in outputs(step)]
    own = (name for loop in schedule.loops for name in loop.axis.path)
    for name in (*own, *made, *(arg.name for arg in func.args)):
        check_count(name, LONGEST_VAR, f"the name of a loop of {func.name}", "characters")
    for name in (name for name in made if "." in name):
        raise Unfit(f"the loop {name} of {func.name} has a dot in its name. Give it another.")


def _final_names(steps: Sequence[graph.Step]) -> dict[graph.Axis, str]:
    """For each axis that a step makes, its name after any renames, which Halide folds into it."""
    names: dict[graph.Axis, str] = {}
    renamed = {step.old: step.new for step in steps if isinstance(step, graph.Rename)}
    for step in reversed(steps):
        for axis in outputs(step):
            names[axis] = names[renamed[axis]] if axis in renamed else str(axis)
    return names


def _folds_forward(state: FuncState, var: ir.Var) -> bool:
    """pyhalide infers the direction, but Halide must be told what the directive said."""
    for entry in reversed(state.plan.log):
        if entry.name == "fold_storage":
            names = ("dim", "extent", "fold_forward")
            given = dict(zip(names, entry.arguments, strict=False)) | entry.keywords
            if given["dim"]._node is var:
                return bool(given.get("fold_forward", True))
    return True
