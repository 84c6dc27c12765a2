"""From the records of a file to a Pipeline: symbols, definitions, wrappers, and then schedules."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping

from pyhalide import graph, ir
from pyhalide.api.context import warn_python
from pyhalide.api.func import func_of
from pyhalide.api.parameter_handle import Parameter
from pyhalide.api.parameters import OutputImageParam
from pyhalide.api.pipeline import Pipeline
from pyhalide.formats.limits import damaged
from pyhalide.formats.origin import Origin, origins
from pyhalide.formats.read_definitions import Definer, define_extern, is_extern
from pyhalide.formats.read_expressions import Expressions, invariant_in
from pyhalide.formats.read_parameters import constrain_like
from pyhalide.formats.read_schedules import Scheduler
from pyhalide.formats.read_symbols import Symbols
from pyhalide.formats.read_wrappers import in_order, wrap_funcs
from pyhalide.formats.schema import SHAPE_FIELDS, Record


def read_pipeline(
    record: Record,
    given: Mapping[str, Parameter],
    allowed_externs: Collection[str],
    allowed_files: Collection[str | os.PathLike[str]],
) -> Pipeline:
    symbols = Symbols(record, given)
    _define(symbols, allowed_externs)
    for name in wrap_funcs(symbols):
        Scheduler(symbols, name).schedule()
    paths = {os.fspath(path) for path in allowed_files}
    for func in symbols.records.values():
        _observe(symbols, func, paths)
    for parameter in record.parameters:
        if parameter.name in symbols.output_buffers:
            _constrain(symbols, parameter)
    for name in symbols.output_buffers.keys() & symbols.parameters.keys() & given.keys():
        # An output whose shape is used is only declared, so the caller has its constraints.
        constrain_like(symbols.output_buffers[name][0], given[name]._shape._source)
    pipeline = Pipeline([func_of(symbols.func(name)) for name in symbols.outputs])
    for requirement in record.requirements:
        if requirement is None:
            damaged("a requirement is missing")
        reader = Expressions(symbols)
        pipeline.add_requirement(
            reader.expr(requirement.condition), *reader.failure(requirement.message)
        )
    loaded = pipeline._runner.frozen().snapshot.pipeline
    origins[pipeline._runner] = Origin(record, symbols.parameters, loaded)
    return pipeline


def _define(symbols: Symbols, allowed_externs: Collection[str]) -> None:
    externs = {name: record for name, record in symbols.records.items() if is_extern(record)}
    needs = {
        name: {
            symbols.name_at(a.func_index)
            for a in record.extern_arguments
            if a.arg_type == "FuncArg"
        }
        for name, record in externs.items()
    }
    for name in in_order(needs):
        if name in externs:
            define_extern(symbols, externs[name], allowed_externs)
    for name, record in symbols.records.items():
        if name not in externs:
            Definer(symbols, record).define()
        state = symbols.funcs[name]
        state.is_used = True
        if record.updates and re.search(r"_intm(\$\d+)*$", name):
            state.caveat = (
                f"{name} came from a file, already factored, so its rfactor was not checked: the "
                "update that it replaced is not in the file."
            )


def _observe(symbols: Symbols, record: Record, allowed_files: set[str]) -> None:
    state, path = symbols.funcs[record.name], record.debug_file
    flags = record.trace_loads, record.trace_stores, record.trace_realizations
    state.tracing = graph.Tracing(*flags, tuple(record.trace_tags))
    if record.trace_loads and (image := symbols.images.get(record.name)):
        image.is_traced = True
        image.touch()
    if path and path in allowed_files:
        func_of(state).debug_to_file(path)
    elif path:
        warn_python(
            f"The file asks to write Func {record.name!r} to {path!r}, which will not be done. If "
            f"you trust it, pass allow_files=[{path!r}]."
        )


def _constrain(symbols: Symbols, record: Record) -> None:
    state, component = symbols.output_buffers[record.name]
    buffer = OutputImageParam(state, component)
    if record.host_alignment != buffer.host_alignment():
        buffer.set_host_alignment(record.host_alignment)
    own_shape = {  # Halide leaves these Variables without a parameter
        f"{record.name}.{field}.{d}": ir.Shape(state.array, field, d)
        for field in SHAPE_FIELDS
        for d in range(state.array.dimensions)
    }
    for d, side in enumerate(record.buffer_constraints):
        dimension = buffer.dim(d)
        for field in SHAPE_FIELDS:
            value = invariant_in(symbols, getattr(side, field), own_shape)
            # Halide demands that first stride by default, and pyhalide takes any.
            is_default = (field, d) == ("stride", 0) and value.same_as(1)
            if value.defined() and not is_default:
                dimension._constrain({field: value})
            elif (field, d) == ("stride", 0):
                state.takes_any_stride = not is_default
        if side.min_estimate and side.extent_estimate:
            estimates = (side.min_estimate, side.extent_estimate)
            dimension.set_estimate(*(invariant_in(symbols, one, own_shape) for one in estimates))
