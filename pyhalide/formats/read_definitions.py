"""Gives the Funcs of a file their definitions, with no schedule."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.buffer import buffer_of
from pyhalide.api.cells import with_cells_as_params
from pyhalide.api.context import caller
from pyhalide.api.definitions import define
from pyhalide.api.enums import DeviceAPI
from pyhalide.api.expr import invariant, invariant_int32, node_of, sources_of, wrap
from pyhalide.api.externs import NameMangling
from pyhalide.api.func import func_of
from pyhalide.api.references import components_of
from pyhalide.api.sources import DomainSource, Sources
from pyhalide.api.types import public_type
from pyhalide.api.variables import Var
from pyhalide.formats.limits import (
    MOST_DIMENSIONS,
    MOST_NESTED_SPECIALIZATIONS,
    Unfit,
    check_count,
    damaged,
)
from pyhalide.formats.promises import with_clamps
from pyhalide.formats.read_expressions import Expressions, invariant_in
from pyhalide.formats.read_parameters import image_param
from pyhalide.formats.read_symbols import Symbols, checked_var_name
from pyhalide.formats.schema import Record
from pyhalide.graph.directives import default_schedule


def root_names(func: Record, stage: Record) -> dict[str, str]:
    """What each RVar of a stage is called here. Halide 19's rfactor leaves whole ancestries."""
    names = {rvar.var: rvar.var.rpartition(".")[2] for rvar in stage.rvars}
    shorts = [*names.values(), *func.args]
    return {
        full: name if name and shorts.count(name) == 1 else full for full, name in names.items()
    }


def define_extern(symbols: Symbols, record: Record, allowed: Container[str]) -> None:
    """This comes before any other definition, since it gives the Func a new Array."""
    state, name = symbols.func(record.name), record.extern_function_name
    if name not in allowed:
        raise Unfit(
            f"its Func {state.name} calls the native function {name}. If you trust the file, pass "
            f"allow_externs=[{name!r}]."
        )
    arguments = [_extern_argument(symbols, argument) for argument in record.extern_arguments]
    types, state.cells = [*map(public_type, state.array.types)], None
    mangling, args = NameMangling[record.extern_mangling], [*map(Var, record.args)]
    device = (
        DeviceAPI.Host
        if record.extern_function_device_api in ("None", "Host")
        else DeviceAPI.Default_GPU
    )
    func_of(state).define_extern(name, arguments, types, args, mangling, device)


def is_extern(record: Record) -> bool:
    """What `copy_to_host` and `copy_to_device` leave is a plain copy here."""
    return record.extern_function_name not in ("", "halide_buffer_copy")


def _extern_argument(symbols: Symbols, record: Record) -> Any:
    match record.arg_type:
        case "FuncArg":
            return func_of(symbols.func(symbols.name_at(record.func_index)))
        case "BufferArg":
            return buffer_of(symbols.buffer(record.buffer_name))
        case "ImageParamArg":
            return image_param(symbols.image(record.image_param_name))
    return Expressions(symbols).expr(record.expr)


class Definer:
    """Defines one Func that is not extern."""

    def __init__(self, symbols: Symbols, record: Record) -> None:
        self._symbols, self._record, self._state = symbols, record, symbols.func(record.name)
        self._rvars: dict[tuple[Any, ...], graph.ReductionVar] = {}
        self._bound_sources: Sources = frozenset()

    def define(self) -> None:
        record = self._record
        if record.extern_function_name:
            self._append(self._copy())
            return
        for index, definition in enumerate((record.init_def, *record.updates)):
            stage = self._stage(definition, index)
            entries = tuple(self._specializations(definition, index, stage.written, 1))
            specialized = replace(stage, specializations=entries)
            # What rfactor made of just some cases is no schedule, so those are there for good.
            is_factored = any(one.definition != stage.definition for one in specialized.variants)
            self._append(specialized if is_factored else stage)

    def _append(self, stage: graph.Stage) -> None:
        state = self._state
        stages = (*state.plan.stages, stage)
        state.default_plan = replace(state.default_plan, stages=stages)
        state.revise(stages=stages)

    def _specializations(
        self, record: Record, index: int, written: graph.Definition, depth: int
    ) -> Iterator[graph.Specialization]:
        seen = set()
        for entry in record.specializations:
            owner = f"Func {self._state.name}"
            check_count(depth, MOST_NESTED_SPECIALIZATIONS, owner, "nested specializations")
            given = invariant_in(self._symbols, entry.condition)
            condition = invariant(given, f"A specialization of {owner}")
            self._state.sources |= sources_of(given)
            if entry.failure_message:
                yield graph.Specialization(ir.TRUE, None, entry.failure_message)
            elif condition not in seen:
                seen.add(condition)
                stage = self._stage(entry.definition, index)
                nested = self._specializations(entry.definition, index, written, depth + 1)
                own = written if stage.definition == written else stage.definition
                stage = graph.Stage(written, own, stage.schedule, tuple(nested))
                yield graph.Specialization(condition, stage, location=caller())

    def _stage(self, record: Record, index: int) -> graph.Stage:
        stage = self._update(record) if index else self._pure(record)
        # The order of the loops has been judged with the promises, which a clamp would hide.
        definition = with_clamps(stage.definition, self._symbols.promises)
        return graph.Stage(definition, definition, stage.schedule)

    def _scope(self) -> dict[str, ir.Var]:
        return {var.name: var for var in self._state.args}

    def _pure(self, record: Record) -> graph.Stage:
        reader = Expressions(self._symbols, self._scope())
        values = tuple(map(reader.node, record.values))
        self._state.sources |= reader.sources
        return self._pure_stage(values)

    def _copy(self) -> graph.Stage:
        state, given = self._state, self._record.extern_arguments
        if not given or given[0].arg_type in ("ExprArg", "UndefinedArg"):
            damaged(f"Func {state.name} is a copy of nothing")
        read = _extern_argument(self._symbols, given[0])[[Var(arg.name) for arg in state.args]]
        state.sources |= sources_of(read)
        return self._pure_stage(tuple(map(node_of, components_of(read))))

    def _pure_stage(self, values: tuple[ir.Expr, ...]) -> graph.Stage:
        state = self._state
        definition = graph.Definition(state.args, values, location=caller())
        if tuple(value.type for value in values) != state.array.types:
            damaged(f"the values of Func {state.name} do not have its types")
        if any(call.array is state.array for call in definition.calls):
            raise Unfit(f"it is cyclic: the pure definition of {state.name} reads itself.")
        if any(
            one.op is ir.Op.SCATTER_GATHER
            for value in values
            for one in ir.find(value, ir.Intrinsic, ir.Has.COMPOSITE)
        ):
            damaged(f"the pure definition of {state.name} has a gather")
        schedule = default_schedule(state.name, definition, state.args, ())
        return graph.Stage(definition, definition, schedule)

    def _update(self, record: Record) -> graph.Stage:
        """It goes through the API for its checks, and is then taken off again."""
        state, listed = self._state, record.stage_schedule.rvars
        check_count(listed, MOST_DIMENSIONS, f"an update of {state.name}", "RVars")
        names = root_names(self._record, record.stage_schedule)
        rvars = tuple(self._rvar(names[rvar.var], rvar) for rvar in listed)
        own = {given.var: rvar.var for given, rvar in zip(listed, rvars, strict=True)}
        reader = Expressions(self._symbols, self._scope() | own, self._record)
        args, values = ([*map(reader.node, nodes)] for nodes in (record.args, record.values))
        predicate = reader.node(record.predicate)
        if not predicate.type.is_bool or predicate.has & ir.Has.UNDEF:
            damaged(f"a predicate of Func {state.name} is not a plain bool")
        domain = DomainSource(state.name, rvars, self._bound_sources | reader.sources)
        domain.predicate = predicate
        sources, plans = domain.sources | {domain, state}, (state.plan, state.default_plan)
        site, value = ([wrap(node, sources=sources) for node in nodes] for nodes in (args, values))
        state.is_used = False
        define(state, site, value, domain)
        stage = state.plan.stages[-1]
        state.plan, state.default_plan = plans
        return stage

    def _rvar(self, name: str, record: Record) -> graph.ReductionVar:
        """Equal ones are one, so that a specialization has the very definition of its stage."""
        bounds = [Expressions(self._symbols).expr(side) for side in (record.min, record.extent)]
        key = (name, *(bound._node for bound in bounds))
        if key not in self._rvars:
            bounds = [*map(with_cells_as_params, bounds)]
            low, extent = (invariant_int32(bound, f"The bounds of {name}") for bound in bounds)
            self._rvars[key] = graph.ReductionVar(ir.Var(checked_var_name(name)), low, extent)
            self._bound_sources |= sources_of(*bounds)
        return self._rvars[key]
