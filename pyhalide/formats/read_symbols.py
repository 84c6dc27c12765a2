"""What the names in a file stand for: its parameters, Buffers and Funcs, before any definition."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from pyhalide import graph, ir
from pyhalide.api.context import caller
from pyhalide.api.parameter_handle import Parameter
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ArraySource, ParamSource
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage, allocate, check_region
from pyhalide.api.variables import PLACEHOLDER, var_named
from pyhalide.formats.limits import LONGEST_VAR, MOST_DIMENSIONS, check_count, damaged
from pyhalide.formats.read_parameters import by_name, read_parameters
from pyhalide.formats.schema import Record
from pyhalide.formats.types import read_type

USER_CONTEXT = "__user_context"


def checked_var_name(name: str) -> str:
    if not 0 < len(name) <= LONGEST_VAR or name == PLACEHOLDER.name():
        damaged(f"a Var is called {name[:40]!r}")
    return name


class Symbols:
    """Every Func is declared at once, since a definition may use the shape of a later output.

    `images` has the ImageParam behind each Func that merely reads one, and that nothing schedules.
    Such a Func is left out, as it is from a pipeline that is written in Python. `promises` gains
    those that the author made, as against rfactor's.
    """

    def __init__(self, pipeline: Record, given: Mapping[str, Parameter]) -> None:
        self.records = by_name(pipeline.funcs, "Func")
        self.funcs = {name: _declared(record) for name, record in self.records.items()}
        self.buffers = {n: _embedded(r) for n, r in by_name(pipeline.buffers, "Buffer").items()}
        self.outputs: list[str] = pipeline.output_names
        if not self.outputs:
            damaged("it has no output")
        self.output_buffers = {
            f"{name}.{k}" if len(state.array.types) > 1 else name: (state, k)
            for name in self.outputs
            for state in [self.func(name)]
            for k in range(len(state.array.types))
        }
        self.parameters = read_parameters(pipeline, given)
        self.promises: set[ir.Expr] = set()
        self._names = list(self.records)
        self.images: dict[str, ImageSource] = {}
        for name, record in self.records.items():
            if (image := self._copied_image(record)) and self._is_left_alone(record):
                self.images[name] = image

    def func(self, name: str) -> FuncState:
        return self.funcs.get(name) or damaged(f"it names a Func {name} that it does not hold")

    def name_at(self, index: int) -> str:
        if not 0 <= index < len(self._names):
            damaged(f"it names Func number {index}, but holds {len(self._names)}")
        return self._names[index]

    def buffer(self, name: str) -> Storage:
        return self.buffers.get(name) or damaged(f"it names a Buffer {name} that it does not hold")

    def _source(self, name: str) -> object:
        if name not in self.parameters:
            damaged(f"it uses a parameter {name} that it does not declare")
        return self.parameters[name]._either._source

    def scalar(self, name: str) -> ParamSource:
        source = self._source(name)
        return source if isinstance(source, ParamSource) else damaged(f"{name} is not a scalar")

    def image(self, name: str) -> ImageSource:
        source = self._source(name)
        return source if isinstance(source, ImageSource) else damaged(f"{name} is not an input")

    def shaped(self, name: str) -> ArraySource:
        """The input or output whose buffer has this name."""
        return self.output_buffers[name][0] if name in self.output_buffers else self.image(name)

    def _copied_image(self, func: Record) -> ImageSource | None:
        """The ImageParam, if this is the Func through which Halide reads it."""
        values = func.init_def.values
        if func.updates or len(values) != 1 or not values[0] or values[0].table != "Call":
            return None
        (read,) = values
        site = [
            arg and arg.table == "Variable" and not arg.param_name and arg.name for arg in read.args
        ]
        is_copy = read.call_type == "Image" and site == func.args
        is_named_so = func.name == f"{read.param_name}_im"
        return self.image(read.param_name) if is_copy and is_named_so else None

    def _is_left_alone(self, func: Record) -> bool:
        schedule = func.func_schedule
        return not (
            schedule.compute_level.var_name or schedule.wrappers or func.name in self.outputs
        )


def _declared(record: Record) -> FuncState:
    name, types = record.name, tuple(map(read_type, record.output_types))
    check_count(record.args, MOST_DIMENSIONS, f"Func {name}", "dimensions")
    if not types or len(set(record.args)) < len(record.args):
        damaged(f"Func {name} has no type, or has a Var twice")
    args = tuple(var_named(checked_var_name(arg)) for arg in record.args)
    state = FuncState(name)
    state.declare(ir.Array(name, types, len(args), caller()), args)
    return state


def _embedded(record: Record) -> Storage:
    """The data is dense, with its dimensions nested in the order of their original strides."""
    name, type_, sides = record.name, read_type(record.type), record.dims
    check_count(sides, MOST_DIMENSIONS, f"Buffer {name}", "dimensions")
    mins, extents = tuple(side.min for side in sides), [side.extent for side in sides]
    check_region(f"Buffer {name}", mins, extents)
    if (size := math.prod(extents) * type_.bytes) != len(record.data):
        damaged(f"Buffer {name} has {len(record.data)} bytes, but its shape needs {size}")
    if math.prod(max(extent, 1) for extent in extents) > ir.INT32.max:
        damaged(f"Buffer {name} is empty, but has the extents {extents}")
    order = sorted(range(len(sides)), key=lambda d: sides[d].stride)
    values = np.frombuffer(
        record.data, np.uint8 if type_.is_bool else type_.dtype.newbyteorder("<")
    )
    nested = values.reshape([extents[d] for d in order], order="F")
    data = allocate(type_, extents, range(len(sides))) if size else np.empty(extents, type_.dtype)
    data.transpose(order)[...] = nested
    storage = Storage(name, type_, graph.View(data, mins))
    storage.owns_memory = True
    return storage
