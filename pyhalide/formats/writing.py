"""From a snapshot of a pipeline to the records of a file."""

from __future__ import annotations

from collections.abc import Iterator

from pyhalide import graph, ir
from pyhalide.api.freezing import Snapshot
from pyhalide.api.parameter_handle import Parameter, parameter_of
from pyhalide.api.parameters import ImageSource, OutputImageParam, Param
from pyhalide.api.sources import ParamSource
from pyhalide.api.state import FuncState, StageKey
from pyhalide.api.storage import Storage, dense_strides
from pyhalide.formats.limits import Unfit
from pyhalide.formats.read_parameters import image_param
from pyhalide.formats.schema import FORMAT_VERSION, HALIDE_VERSION, SHAPE_FIELDS, Record
from pyhalide.formats.types import write_type
from pyhalide.formats.write_expressions import Expressions, failure
from pyhalide.formats.write_schedules import Schedules
from pyhalide.formats.write_symbols import Names
from pyhalide.host.symbols import NativeFunction

_ONE = ir.const(ir.INT32, 1)


def write_pipeline(snapshot: Snapshot) -> tuple[Record, dict[str, Parameter]]:
    """The file, and the parameters that it only declares."""
    return _Writer(snapshot).write()


class _Writer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._pipeline = snapshot, snapshot.pipeline
        self._names = Names(snapshot)
        self._exprs, self._schedules = Expressions(self._names), Schedules(self._names)
        self._traced = {f"{image.name}_im" for image in self._pipeline.traced_inputs}

    def write(self) -> tuple[Record, dict[str, Parameter]]:
        names, pipeline = self._names, self._pipeline
        funcs = [self._func(*pair) for pair in names.funcs]
        requirements = [*map(self._requirement, pipeline.requirements)]
        buffers = [buffer for state, _ in names.funcs for buffer in self._output_buffers(state)]
        externals = {name: _parameter(source) for name, source in sorted(names.externals.items())}
        record = Record(
            "Pipeline",
            funcs=funcs,
            output_names=[*map(names.of, pipeline.outputs)],
            requirements=requirements,
            func_names_in_order=[func.name for func in funcs],
            parameters=[buffer for buffer in buffers if buffer.name not in externals],
            external_parameters=[
                Record(
                    "ExternalParameter",
                    is_buffer=parameter.is_buffer(),
                    type=write_type(parameter.type()._type),
                    dimensions=parameter.dimensions(),
                    name=name,
                )
                for name, parameter in externals.items()
            ],
            buffers=[
                self._buffer(one) for one in self._snapshot.inputs if isinstance(one, Storage)
            ],
            halide_version=HALIDE_VERSION,
            serialization_version=FORMAT_VERSION,
        )
        return record, externals

    def _func(self, state: FuncState, func: graph.Func) -> Record:
        name, tracing = self._names.of(func.array), func.tracing
        first, *updates = (
            self._definition(state, func, stage, (index, ()))
            for index, stage in enumerate(func.stages)
        )
        function = func.extern.function if func.extern else None
        if function is not None and not isinstance(function, NativeFunction):
            raise Unfit(f"Python computes its Func {func.name}, and a file holds no code.")
        return Record(
            "Func",
            name=name,
            origin_name=name,
            output_types=[*map(write_type, func.array.types)],
            required_types=[*map(write_type, state.required_types or ())],
            required_dims=-1 if state.required_dimensions is None else state.required_dimensions,
            args=[arg.name for arg in func.args],
            func_schedule=self._schedules.of_func(state, func),
            init_def=first,
            updates=updates,
            debug_file=func.debug_file,
            output_buffers_names=self._names.output_buffers(func),
            extern_arguments=self._extern_arguments(func.extern) if func.extern else [],
            extern_function_name=function and function.name,
            extern_mangling="CPlusPlus" if function and function.is_mangled else "Default",
            extern_function_device_api="Host",
            trace_loads=tracing.loads or func.name in self._traced,
            trace_stores=tracing.stores,
            trace_realizations=tracing.realizations,
            trace_tags=tracing.tags,
            frozen=True,
        )

    def _definition(
        self, state: FuncState, func: graph.Func, stage: graph.Stage, key: StageKey
    ) -> Record:
        (index, conditions), definition = key, stage.definition
        plain = Expressions(self._names, func.array)
        rvars = [
            Record(
                "ReductionVariable",
                var=r.var.name,
                min=plain.write(r.min),
                extent=plain.write(r.extent),
            )
            for r in definition.domain
        ]
        predicate = plain.write(definition.predicate)
        domain = Record(
            "ReductionDomain", defined=True, domain=rvars, predicate=predicate, frozen=True
        )
        exprs = Expressions(self._names, func.array, {r.var: domain for r in definition.domain})
        default = state.default_plan.stages[index]
        schedule = self._schedules.of_stage(
            func,
            stage.schedule,
            rvars,
            is_touched=stage.schedule != default.schedule
            or any(e.stage == index for e in state.plan.log),
            is_trusted=key in state.plan.trusted_atomics,
        )
        specializations = [
            Record(
                "Specialization",
                condition=plain.write(entry.condition),
                definition=self._definition(
                    state,
                    func,
                    entry.stage or graph.Stage(stage.written, definition, stage.schedule),
                    (index, (*conditions, entry.condition)),
                ),
                failure_message=entry.failure,
            )
            for entry in stage.specializations
        ]
        return Record(
            "Definition",
            is_init=index == 0,
            predicate=predicate,
            values=[*map(exprs.write, definition.values)],
            args=[*map(exprs.write, definition.args)],
            stage_schedule=schedule,
            specializations=specializations,
        )

    def _extern_arguments(self, extern: graph.Extern) -> list[Record]:
        assert isinstance(extern.function, NativeFunction)
        names, found = self._names, []
        for kind, given in zip(
            extern.function.signature.parameters, extern.arguments, strict=False
        ):
            source = names.owners.get(given) if isinstance(given, ir.Array) else None
            fields: dict[str, object]
            if isinstance(given, ir.Expr):
                assert isinstance(kind, ir.Type)
                fields = {"arg_type": "ExprArg", "expr": self._exprs.argument(given, kind)}
            elif isinstance(source, ImageSource):
                fields = {"arg_type": "ImageParamArg", "image_param_name": names.external(source)}
            elif isinstance(source, Storage):
                fields = {"arg_type": "BufferArg", "buffer_name": names.of(given)}
            else:
                fields = {"arg_type": "FuncArg", "func_index": names.index(given)}
            found.append(Record("ExternFuncArgument", **{"func_index": -1, **fields}))
        return found

    def _requirement(self, entry: graph.Requirement) -> Record:
        condition, values = (
            self._exprs.write(entry.condition),
            [*map(self._exprs.write, entry.values)],
        )
        return Record(
            "AssertStmt", condition=condition, message=failure(condition, entry.message, values)
        )

    def _output_buffers(self, state: FuncState) -> Iterator[Record]:
        array = state.array
        for k, name in enumerate(self._names.output_buffers(state)):
            yield Record(
                "Parameter",
                defined=True,
                is_buffer=True,
                type=write_type(array.types[k]),
                dimensions=array.dimensions,
                name=name,
                host_alignment=state.alignments.get(k, array.types[k].bytes),
                buffer_constraints=list(self._constraints(state, name, is_first=not k)),
            )

    def _constraints(self, state: FuncState, buffer: str, is_first: bool) -> Iterator[Record]:
        array, exprs = state.array, Expressions(self._names, state.array, buffer=buffer)
        is_output = array in self._pipeline.outputs
        demands = {shape: c.value for shape, c in state.constraints.items() if is_output}
        # Halide's default, unless another dimension is the dense one.
        if not any(shape.field == "stride" and value is _ONE for shape, value in demands.items()):
            demands.setdefault(ir.Shape(array, "stride", 0), _ONE)
        for d in range(array.dimensions):
            fields: dict[str, ir.Expr | None]
            fields = {field: demands.get(ir.Shape(array, field, d)) for field in SHAPE_FIELDS}
            fields["min_estimate"], fields["extent_estimate"] = state.estimates.get(d, (None, None))
            # Halide ties the mins and extents of a Tuple's later buffers to the first's.
            kept = fields if is_first else ["stride"]
            yield Record("BufferConstraint", **{key: exprs.maybe(fields[key]) for key in kept})

    def _buffer(self, storage: Storage) -> Record:
        """Halide's loader takes dimension 0 to be the innermost, whatever the strides say."""
        data, (mins, extents) = storage.elements, storage.region
        sides = zip(mins, extents, dense_strides(extents, range(data.ndim)), strict=True)
        return Record(
            "Buffer",
            defined=True,
            name=self._names.of(storage.array),
            type=write_type(storage.type),
            dimensions=data.ndim,
            dims=[Record("BufferDimension", min=a, extent=b, stride=c) for a, b, c in sides],
            data=data.astype(data.dtype.newbyteorder("<"), copy=False).tobytes("F"),
        )


def _parameter(source: ImageSource | ParamSource | FuncState) -> Parameter:
    if isinstance(source, FuncState):
        return parameter_of(OutputImageParam(source))
    if isinstance(source, ImageSource):
        return parameter_of(image_param(source))
    param = Param.__new__(Param)
    param._source, param._sources = source, frozenset((source,))
    return parameter_of(param)
