"""The files that declare a compiled function to its callers."""

from __future__ import annotations

from importlib import resources

from pyhalide.aot.entry import prototype, variables_for
from pyhalide.aot.library import Buffer, Library
from pyhalide.aot.names import Names
from pyhalide.aot.tidy import wrapped

_HEADER = """\
/* {name}: made by pyhalide for {target}. */
#ifndef PYHALIDE_FUNCTION_{name}
#define PYHALIDE_FUNCTION_{name}

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

{types}
#ifdef __cplusplus
extern "C" {{
#endif

{declarations}
#ifdef __cplusplus
}}
#endif
#endif
"""

_DECLARATIONS = """\
/* Fills the outputs, which must overlap no other buffer. Returns 0, or a halide_error_code_t.
 *
{buffers} */
{prototype};

/* The same, given each buffer, and the address of each scalar. */
int {name}_argv(void **arguments);

const struct halide_filter_metadata_t *{name}_metadata(void);
"""

_HALIDES_TYPES = """\
/* Where Halide's own header is at hand, its definitions are used, so it can be included too. */
#if !defined(HALIDE_HALIDERUNTIME_H) && !defined(PYHALIDE_TYPES) && defined(__has_include)
#if __has_include("HalideRuntime.h")
#include "HalideRuntime.h"
#endif
#endif

"""

_REGISTRATION = """\
// Announces {name} as the program starts, to a driver such as Halide's RunGen.
#include <dlfcn.h>

extern "C" {{
struct halide_filter_metadata_t;
void halide_register_argv_and_metadata(int (*call)(void **), const halide_filter_metadata_t *,
                                       const char *const *keys_and_values);
int {name}_argv(void **arguments);
const halide_filter_metadata_t *{name}_metadata();

// RunGen calls these two as well. With no devices, there are no allocations to reuse.
__attribute__((weak)) void *halide_get_symbol(const char *name) {{
  return dlsym(RTLD_DEFAULT, name);
}}
__attribute__((weak)) int halide_reuse_device_allocations(void *, bool) {{ return 0; }}
}}

__attribute__((constructor)) static void {name}_register() {{
  halide_register_argv_and_metadata({name}_argv, {name}_metadata(), nullptr);
}}
"""


def fixed_part(name: str) -> str:
    return (resources.files("pyhalide.aot") / "c" / name).read_text(encoding="ascii")


def header(library: Library) -> str:
    names = Names()
    variables = variables_for(library, names)
    buffers = "".join(
        f" *   {name}: {'output' if one.is_output else 'input'}, {one.type}, {one.dimensions}-D\n"
        for one, name in variables.items()
        if isinstance(one, Buffer)
    )
    declarations = _DECLARATIONS.format(
        name=library.name, buffers=buffers, prototype=prototype(library, variables)
    )
    types = _HALIDES_TYPES + fixed_part("types.h")
    return _HEADER.format(
        name=library.name,
        target=library.target_name,
        types=types,
        declarations=wrapped(names.resolve(declarations)),
    )


def registration(library: Library) -> str:
    return _REGISTRATION.format(name=library.name)
