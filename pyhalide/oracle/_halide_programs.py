"""What Halide is given to run: the user's own file where that can be, and otherwise source."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pyhalide import graph, ir
from pyhalide._halide_side import Program
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ParamSource
from pyhalide.api.target import options_of
from pyhalide.api.target_queries import answers_to_queries
from pyhalide.formats.limits import Unfit
from pyhalide.formats.origin import Origin
from pyhalide.host.symbols import NativeFunction
from pyhalide.oracle._subject import Subject
from pyhalide.source.settings import free_strides
from pyhalide.strategies import Schedule
from pyhalide.strategies._spelling import quoted
from pyhalide.strategies._values import type_text


class Offer(NamedTuple):
    """`variables` has that of each ImageParam, by its ir.Array, and each Param, by its ir.Var."""

    program: Program
    variables: Mapping[Any, str]


def from_source(subject: Subject, schedule: Schedule, pipeline: graph.Pipeline) -> Offer:
    """Raises ValueError for what source cannot hold."""
    # Halide's Target has more features than ours, which must not change what is computed.
    answers = _answers(subject)
    script = subject.script(schedule, strided=pipeline.strided, values=answers, is_quiet=True)
    program = Program(script.text("halide"), _target(subject), libraries=_libraries(pipeline))
    return Offer(program, script.parameters)


def from_file(subject: Subject, origin: Origin, pipeline: graph.Pipeline) -> Offer:
    """Raises Unfit if Halide may not have the file, or would take it to mean something else."""
    if _answers(subject):
        raise Unfit("its values depend on the Target")
    sources = {name: parameter._either._source for name, parameter in origin.parameters.items()}
    if len(set(sources.values())) < len(sources):
        raise Unfit("one Parameter stands for two of its own")
    free, outputs = {*free_strides(pipeline), *pipeline.strided}, set(pipeline.outputs)
    lines, variables = ["import halide as hl", "given = {}"], dict[Any, str]()
    for name, source in sources.items():
        variable = f"parameter{len(variables)}"
        if isinstance(source, ParamSource):
            variables[source.var] = variable
            type_ = "hl.Handle()" if source.type is ir.HANDLE else type_text(source.type)
            lines.append(f"{variable} = hl.Param({type_}, {quoted(name)}, 0)")
        elif isinstance(source, ImageSource) and not _is_an_outputs(name, outputs):
            array, variables[source.array] = source.array, variable
            args = f"{type_text(array.types[0])}, {array.dimensions}, {quoted(name)}"
            lines.append(f"{variable} = hl.ImageParam({args})")
            if array in free and array.dimensions:
                lines.append(f"{variable}.dim(0).set_stride(hl.Expr())")
        else:
            continue
        lines.append(f"given[{quoted(name)}] = {variable}.parameter()")
    lines.append("pipeline = hl.deserialize_pipeline(data, given)")
    for n, array in enumerate(pipeline.outputs):
        for k in range(len(array.types)) if array in pipeline.strided else ():
            lines.append(
                f"pipeline.outputs()[{n}].output_buffers()[{k}].dim(0).set_stride(hl.Expr())"
            )
    program = Program("\n".join(lines), _target(subject), origin.for_halide(), _libraries(pipeline))
    return Offer(program, variables)


def _is_an_outputs(name: str, outputs: set[ir.Array]) -> bool:
    """A file declares the buffer of an output whose shape it uses."""
    return any(name in (array.name, f"{array.name}.0") for array in outputs)


def _target(subject: Subject) -> str | None:
    return None if subject.target is None else str(subject.target)


def _answers(subject: Subject) -> dict[ir.Expr, ir.Expr]:
    stages = (stage for func in subject.frozen.snapshot.pipeline.funcs for stage in func.stages)
    return answers_to_queries(
        tuple(s.written for s in stages), options_of(subject.target)[2].target()
    )


def _libraries(pipeline: graph.Pipeline) -> tuple[str, ...]:
    """Those that this process has loaded for the extern stages."""
    functions = (func.extern.function for func in pipeline.funcs if func.extern)
    natives = (one for one in functions if isinstance(one, NativeFunction))
    return tuple(dict.fromkeys(path for one in natives for path in _library_of(one)))


def _library_of(function: NativeFunction) -> Iterator[str]:
    info = (ctypes.c_char_p * 4)()  # a Dl_info, whose first field is the path
    if ctypes.CDLL(None).dladdr(function._entry, info):
        yield os.fsdecode(info[0] or b"")
