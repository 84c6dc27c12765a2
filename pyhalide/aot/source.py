"""The C file for a pipeline. It states what it needs of the compiler, so it takes no flags."""

from __future__ import annotations

import re

from pyhalide.aot.entry import define_entry
from pyhalide.aot.functions import ReadableUnit
from pyhalide.aot.header import fixed_part
from pyhalide.aot.library import Library
from pyhalide.aot.metadata import reflection
from pyhalide.aot.names import words_in
from pyhalide.aot.tidy import wrapped
from pyhalide.codegen.c.target import Target
from pyhalide.lower.workspace import workspace

_TOP = """\
/* {name}: made by pyhalide for {target}.
 *
 * It is C for gcc or clang, as in `cc -O2 -fopenmp -c`. Link with `-fopenmp -lm`. Without OpenMP,
 * parallel loops run serially. The pipeline itself is under "The pipeline", below.
 */
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
"""

_STRICT = """\
/* Each operation on floats rounds once, in the order written. */
#if defined(__FAST_MATH__) || __FLT_EVAL_METHOD__ == 2
#error "This pipeline has strict floats: leave out -ffast-math, and do not use x87 arithmetic."
#endif
"""

_FUSION = """\
#ifdef __clang__
#pragma clang fp contract({mode})
#else
#pragma GCC optimize("fp-contract={mode}")
#endif
"""

_ENABLE = """\
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("{features}"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("{features}")
#endif
"""

_DISABLE = """\
#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
"""


class NameInUse(Exception):
    """The file has another use for the name of its function, or of one that it calls."""


def source(library: Library) -> str:
    unit = ReadableUnit(library.instructions)
    with workspace():
        define_entry(library, unit)
    code = "\n".join([*unit.stages.definitions, *unit.functions, reflection(library, unit.names)])
    is_relaxed = library.pipeline.relaxed_floats
    before = [
        _TOP.format(name=library.name, target=library.target_name),
        fixed_part("compiler.h"),
        _STRICT * (not is_relaxed) + _FUSION.format(mode="fast" if is_relaxed else "off"),
        fixed_part("types.h"),
        unit.prelude,
        *_support(unit, words_in(code)),
        _enabling(library.instructions),
        unit.definitions(),
    ]
    # Whichever pipeline is linked first supplies the hooks, so they keep to the base instructions.
    after = [
        _DISABLE * bool(library.instructions.flags),
        fixed_part("hooks.c") * library.has_runtime,
    ]
    around = "".join((*before, *after))
    declared = {"context", *_global_names(around)}
    if clashes := declared & {library.name, *unit.stages.symbols}:
        raise NameInUse(min(clashes))
    reserved = declared | _words_in_macros(around) | unit.stages.symbols
    pipeline = wrapped(unit.names.resolve(code, reserved, library.name))
    return "\n".join(filter(None, [*before, "/* The pipeline */\n", pipeline, *after]))


def runtime() -> str:
    """The hooks alone, for functions that were compiled without them."""
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdbool", "stddef", "stdint"))
    return "\n".join([includes, fixed_part("types.h"), fixed_part("hooks.c")])


def _support(unit: ReadableUnit, words: set[str]) -> list[str]:
    has_externs = bool(unit.stages.definitions)
    parts = [fixed_part("checks.h")]
    if "thread_count" in words:
        parts.append(fixed_part("threads.h"))
    if has_externs or "allocate" in words:
        parts.append(fixed_part("workspace.h"))
    if has_externs:
        dimensions = f"#define MOST_DIMENSIONS {unit.stages.most_dimensions}\n"
        parts.append(dimensions + fixed_part("externs.h"))
    return parts


def _enabling(target: Target) -> str:
    features = [flag.removeprefix("-m") for flag in target.flags if "=" not in flag]
    return _ENABLE.format(features=",".join(features)) if features else ""


def _words_in_macros(code: str) -> set[str]:
    """A variable with one of these names would change what a macro means."""
    macros = re.findall(r"#define \w+(\(.*?\))?(.*)", code)
    return set().union(*(words_in(body) - words_in(parameters) for parameters, body in macros))


def _global_names(code: str) -> set[str]:
    """What it calls, its macros and types, and what else it declares outside functions."""
    code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?m:^#pragma.*?$)', " ", code, flags=re.S)
    patterns = (
        r"(\w+)\(",
        r"#define (\w+)",
        r"(?m)(?:\}|^static [\w ]+) (\w+)(?:;| =)",
        r"\b(halide_(?:error_code|argument_kind|type)_\w+|\w+_t|[iuf]\d+(?:x\d+)?u?)\b",
    )
    return {name for pattern in patterns for name in re.findall(pattern, code)}
