"""Turns a file's schedule back into directives, so that each is checked, printed and undone."""

from __future__ import annotations

from typing import Any

from pyhalide import ir
from pyhalide.api.enums import MemoryType
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.func import Func, func_of
from pyhalide.api.levels import LoopLevel
from pyhalide.api.parameters import ImageParam
from pyhalide.api.placing import EvictionKey
from pyhalide.api.stages import LoopAlignStrategy, PrefetchBoundStrategy, StageDirectives, stage_of
from pyhalide.api.variables import RVar, Var
from pyhalide.formats.limits import MOST_NESTED_SPECIALIZATIONS, check_count, damaged
from pyhalide.formats.read_definitions import root_names
from pyhalide.formats.read_expressions import invariant_in
from pyhalide.formats.read_loops import Loops
from pyhalide.formats.read_parameters import image_param
from pyhalide.formats.read_symbols import Symbols, checked_var_name
from pyhalide.formats.schema import Record


class Scheduler:
    """Schedules one Func, whose wrappers are already in place."""

    def __init__(self, symbols: Symbols, name: str) -> None:
        self._symbols, self._record = symbols, symbols.records[name]
        self._func = func_of(symbols.func(name))

    def schedule(self) -> None:
        record, state = self._record, self._func._func
        self._place(record.func_schedule)
        self._bound(record.func_schedule)
        self._lay_out(record.func_schedule.storage_dims)
        definitions = (record.init_def, *record.updates)
        for index, definition in enumerate(definitions[: len(state.plan.stages)]):
            before = state.plan.log
            self._stage(stage_of(state, index) if index else self._func, definition, 1)
            if index and definition.stage_schedule.touched and state.plan.log is before:
                stage_of(state, index).unscheduled()

    def _expr(self, record: Record | None) -> Expr:
        return invariant_in(self._symbols, record)

    def _loop(self, func: Record, name: str, is_rvar: bool = False) -> Var | RVar:
        """A file may name a loop by any tail of its ancestry."""
        short = checked_var_name(name if name in func.args else name.rpartition(".")[2])
        return RVar(short) if is_rvar else Var(short)

    def _level(self, level: Record) -> tuple[Any, ...]:
        """The arguments that name it in a directive."""
        func = func_of(self._symbols.func(level.func_name))
        loop = self._loop(self._symbols.records[level.func_name], level.var_name, level.is_rvar)
        return (
            (func, loop) if level.stage_index < 0 else (LoopLevel(func, loop, level.stage_index),)
        )

    def _place(self, schedule: Record) -> None:
        func = self._func
        for level, at_root, at in (
            (schedule.compute_level, func.compute_root, func.compute_at),
            (schedule.store_level, func.store_root, func.store_at),
            (schedule.hoist_storage_level, func.hoist_storage_root, func.hoist_storage),
        ):
            if level.func_name:
                at(*self._level(level))
            elif level.var_name:
                at_root()
        if memory_type := MemoryType.__members__.get(schedule.memory_type, MemoryType.Auto).value:
            func.store_in(MemoryType(memory_type))
        if schedule.ring_buffer:
            func.ring_buffer(self._expr(schedule.ring_buffer))
        if schedule.is_async:
            func.async_()
        if schedule.memoized:
            key = schedule.memoize_eviction_key
            func.memoize(*[EvictionKey(_plain_key(self._expr(key)))] if key else [])

    def _bound(self, schedule: Record) -> None:
        func = self._func
        for bound in schedule.bounds:
            var = Var(checked_var_name(bound.var))
            if bound.min:
                func.bound(var, self._expr(bound.min), self._expr(bound.extent))
            elif bound.extent:
                func.bound_extent(var, self._expr(bound.extent))
            if bound.remainder:
                func.align_bounds(var, self._expr(bound.modulus), self._expr(bound.remainder))
            elif bound.modulus:
                func.align_extent(var, self._expr(bound.modulus))
        for bound in schedule.estimates:
            if bound.min and bound.extent:
                var = Var(checked_var_name(bound.var))
                func.set_estimate(var, self._expr(bound.min), self._expr(bound.extent))

    def _lay_out(self, dimensions: list[Record]) -> None:
        func, names = self._func, [dimension.var for dimension in dimensions]
        if sorted(names) != sorted(self._record.args):
            damaged(f"Func {func.name()} is not stored along its own Vars")
        if names != self._record.args:
            func.reorder_storage(*map(Var, names))
        for var, dimension in zip(map(Var, names), dimensions, strict=True):
            if dimension.alignment:
                func.align_storage(var, self._expr(dimension.alignment))
            if dimension.bound:
                func.bound_storage(var, self._expr(dimension.bound))
            if dimension.fold_factor:
                backwards = () if dimension.fold_forward else (False,)
                func.fold_storage(var, self._expr(dimension.fold_factor), *backwards)

    def _stage(self, stage: StageDirectives, definition: Record, depth: int) -> None:
        """Each specialization has a whole schedule, so it is made while the stage has none."""
        seen = set()
        for entry in definition.specializations:
            owner = f"Func {self._func.name()}"
            check_count(depth, MOST_NESTED_SPECIALIZATIONS, owner, "nested specializations")
            condition = self._expr(entry.condition)
            if entry.failure_message:
                if all(one.stage for one in stage._stage.specializations):
                    stage.specialize_fail(entry.failure_message)
            elif condition._node not in seen:
                seen.add(condition._node)
                self._stage(stage.specialize(condition), entry.definition, depth + 1)
        schedule = definition.stage_schedule
        if schedule.allow_race_conditions:
            stage.allow_race_conditions()
        if schedule.atomic:
            stage.atomic(*[True] if schedule.override_atomic_associativity_test else [])
        Loops(stage, root_names(self._record, schedule), self._expr).arrange(schedule)
        self._compute_with(stage, schedule.fuse_level)
        for prefetch in schedule.prefetches:
            self._prefetch(stage, prefetch)

    def _compute_with(self, stage: StageDirectives, fusion: Record) -> None:
        level = fusion.fuse_level
        if not level.func_name:
            return
        parent = func_of(self._symbols.func(level.func_name))
        names, strategies = fusion.align_dimension_names, fusion.align_strategies
        if len(names) != len(strategies) or not 0 <= level.stage_index < len(
            parent._func.plan.stages
        ):
            damaged(f"Func {self._func.name()} is computed with no stage of {level.func_name}")
        alignments = [
            (self._loop(self._record, name), LoopAlignStrategy[strategy])
            for name, strategy in zip(names, strategies, strict=True)
            if strategy != "Auto"
        ]
        other = stage_of(parent._func, level.stage_index) if level.stage_index else parent
        loop = self._loop(self._record, level.var_name, level.is_rvar)
        stage.compute_with(other, loop, *[alignments] if alignments else [])

    def _prefetch(self, stage: StageDirectives, record: Record) -> None:
        symbols, name = self._symbols, record.name
        read: Func | ImageParam
        if record.param_name or name in symbols.images:
            read = image_param(symbols.images.get(name) or symbols.image(record.param_name))
        elif name in symbols.funcs:
            read = func_of(symbols.funcs[name])
        else:
            return  # nothing reads it, so there is nothing to fetch
        at, along = (self._loop(self._record, loop) for loop in (record.at, record.along))
        strategy = PrefetchBoundStrategy[record.strategy]
        stage.prefetch(read, at, along, self._expr(record.offset), strategy)


def _plain_key(key: Expr) -> Expr:
    """Halide wraps an eviction key in conversions to a tagged uint64."""
    node = key._node
    while isinstance(node, (ir.Cast, ir.Reinterpret, ir.Intrinsic)) and node.children:
        is_wrapping = not isinstance(node, ir.Intrinsic) or node.op is ir.Op.MEMOIZE_TAG
        if not (is_wrapping and node.type.bits == 64 and node.children[0].type.is_integer):
            break
        node = node.children[0]
    return wrap(node, key)
