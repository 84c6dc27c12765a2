"""NAME_argv and NAME_metadata, by which a program can call a function that it knows nothing of."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.aot.library import Buffer, Library, Scalar, halide_type
from pyhalide.aot.names import Names
from pyhalide.codegen.c.source import commas, literal
from pyhalide.codegen.halves import bits_of
from pyhalide.codegen.types import scalar_name


def reflection(library: Library, names: Names) -> str:
    name, table = library.name, names.named(f"{library.name}.arguments", is_global=True)
    passed = (
        f"arguments[{k}]" if isinstance(one, Buffer) else f"*({one.c_type}*)arguments[{k}]"
        for k, one in enumerate(library.parameters)
    )
    rows = "".join(f"  {{{_row(one, names)}}},\n" for one in library.parameters)
    fields = [1, len(library.parameters), table, *map(names.string, (library.target_name, name))]
    return (
        f"int {name}_argv(void **arguments) {{\n  return {name}({commas(passed)});\n}}\n\n"
        f"static const struct halide_filter_argument_t {table}[] = {{\n{rows}}};\n\n"
        f"const struct halide_filter_metadata_t *{name}_metadata(void) {{\n"
        f"  static const struct halide_filter_metadata_t metadata = {{{commas(fields)}}};\n"
        "  return &metadata;\n}\n"
    )


def _row(one: Scalar | Buffer, names: Names) -> str:
    if isinstance(one, Scalar):
        kind, dimensions, hints = "input_scalar", 0, [*map(_scalar, one.hints), "0"]
    else:
        kind, dimensions = f"{'output' if one.is_output else 'input'}_buffer", one.dimensions
        numbers = (
            f"&(const int64_t){{{x.value}}}" if isinstance(x, ir.Const) else "0"
            for x in one.estimates
        )
        estimates = f"(const int64_t *const[]){{{commas(numbers)}}}"
        hints = [*"0000", estimates if any(one.estimates) else "0"]
    name, type_ = names.string(one.name), halide_type(one.type)
    return commas([name, f"halide_argument_kind_{kind}", dimensions, type_, *hints])


def _scalar(hint: ir.Expr | None) -> str:
    if not isinstance(hint, ir.Const):
        return "0"
    if hint.type.is_half:
        hint = ir.Const(ir.UINT16, bits_of(hint.type, hint.value))
    member, value = scalar_name(hint.type), literal(hint.type, hint.value)
    return f"&(const struct halide_scalar_value_t){{{{.{member} = {value}}}}}"
