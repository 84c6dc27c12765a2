"""The function that callers link to. It checks its arguments, and then runs or answers a query."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping

import numpy as np

from pyhalide import graph, ir
from pyhalide.aot import programs
from pyhalide.aot.functions import ReadableUnit, define
from pyhalide.aot.library import Buffer, Library, Scalar, type_value
from pyhalide.aot.names import Names
from pyhalide.aot.tidy import WIDTH
from pyhalide.codegen.c.expressions import Symbol
from pyhalide.codegen.c.source import commas, unsigned
from pyhalide.codegen.types import scalar_name

Variables = Mapping[Scalar | Buffer, str]


def variables_for(library: Library, names: Names) -> Variables:
    return {
        one: names.named(f"{one.name}.buffer" if isinstance(one, Buffer) else one.name)
        for one in library.parameters
    }


def prototype(library: Library, variables: Variables) -> str:
    declared = (
        f"{'const ' * (one is library.user_context)}{one.c_type}{name}"
        for one, name in variables.items()
    )
    return f"int {library.name}({commas(declared)})"


def define_entry(library: Library, unit: ReadableUnit) -> None:
    """Adds it to the unit, after all that it calls."""
    variables, program = dict(variables_for(library, unit.names)), programs.lowered(library)
    for one in library.parameters:  # a Param has one name in all the functions
        if isinstance(one, Scalar) and one.var:
            variables[one] = unit.name_for(one.var)
    arguments = dict(_arguments(library, unit, program, variables))
    run = define(unit, f"{library.name}.run", program.body, arguments)
    subjects = {one: unit.names.string(one.subject) for one in library.buffers}
    user_context = f"(void *){variables[library.user_context]}" if library.user_context else "0"
    lines = [f"Context context[1] = {{{{{user_context}, 0}}}};"]
    for one, name in variables.items():
        if not (one.var if isinstance(one, Scalar) else one.array) and one != library.user_context:
            lines.append(f"(void){name};")
    for one, subject in subjects.items():
        lines.append(f"TRY(check_shape(context, {variables[one]}, {subject}, {one.dimensions}));")
    if library.answers_queries:
        lines += _query(library, unit, program, variables, arguments)
    limit = "1LL << 48" if library.pipeline.large_buffers else "INT32_MAX"
    firsts = {one.array: one for one in library.buffers if not one.component}
    for one, subject in subjects.items():
        common, type_ = f"context, {variables[one]}, {subject}", type_value(one.type)
        lines.append(f"TRY(check_cells({common}, {type_}, {one.alignment}, {limit}));")
        if one.component:
            lines.append(f"TRY(check_same_region({common}, {variables[firsts[one.array]]}));")
    body = "".join(f"  {line}\n" for line in (*lines, f"return {run};"))
    unit.functions.append(f"{prototype(library, variables)} {{\n{body}}}\n")


def _query(
    library: Library,
    unit: ReadableUnit,
    program: ir.Program,
    variables: Variables,
    arguments: Mapping[Symbol, str],
) -> Iterator[str]:
    askers, arguments = {}, dict(arguments)
    for one in library.buffers:
        is_query = ir.Var(f"{one.name}.is_query", ir.BOOL)
        askers[one] = programs.Asker(is_query, ir.Memory(f"{one.name}.dim", ir.INT32))
        arguments[is_query] = f"is_query({variables[one]})"
        arguments[askers[one].dimensions] = f"{variables[one]}->dim"
    body = programs.bounds_query(library, program, askers)
    yield f"if ({' || '.join(arguments[asker.is_query] for asker in askers.values())}) {{"
    yield f"  TRY({define(unit, f'{library.name}.query', body, arguments)});"
    for one in library.buffers:
        yield f"  if (is_query({variables[one]})) {variables[one]}->type = {type_value(one.type)};"
    yield "  return 0;"
    yield "}"


def _arguments(
    library: Library, unit: ReadableUnit, program: ir.Program, variables: Variables
) -> Iterator[tuple[Symbol, str]]:
    """Each symbol that the program is given, with its value in the entry point."""
    for one, name in variables.items():
        if isinstance(one, Scalar) and one.var:
            yield one.var, f"(uintptr_t){name}" if one.type is ir.HANDLE else name
    given = {(one.array, one.component): variables[one] for one in library.buffers}
    for buffer in program.buffers:
        name = given.get((buffer.array, buffer.component), "")
        view = library.constants.get(buffer.array)
        yield buffer.memory, _constant(unit, buffer.array, view) if view else f"{name}->host"
        stride = 1
        for d, side in enumerate(zip(buffer.mins, buffer.extents, buffer.strides, strict=True)):
            if view:
                yield from zip(
                    side, map(str, (view.mins[d], view.data.shape[d], stride)), strict=True
                )
                stride *= view.data.shape[d]
            else:
                fields = (f"{name}->dim[{d}].{field}" for field in ("min", "extent", "stride"))
                yield from zip(side, fields, strict=True)


def _constant(unit: ReadableUnit, array: ir.Array, view: graph.View) -> str:
    """Defines a dense copy of a Buffer. What C has no exact literals for is given as bits."""
    (type_,), cells = array.types, view.data.ravel("F")
    if type_.is_float and not type_.is_half and np.isfinite(cells).all():
        words = [f"{cell!s}{'f' * (type_.bits == 32)}" for cell in cells]
    elif type_.is_float or type_.bits == 64:
        type_ = unsigned(type_)
        words = list(map(hex, cells.view(type_.dtype).tolist()))
    else:
        words = [str(int(cell)) for cell in cells.tolist()]
    name = unit.names.named(f"{array.name}.cells", is_global=True)
    rows = textwrap.indent(textwrap.fill(commas(words) or "0", WIDTH - 2), "  ")
    unit.functions.append(f"static const {scalar_name(type_)} {name}[] UNUSED = {{\n{rows}\n}};\n")
    return name
