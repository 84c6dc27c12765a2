"""What a fast engine makes of a Program, and how that code meets the runtime.

A fast engine is a module with `compile_program(program) -> Kernel`. `_fast/runtime.pxd` says
what the code may ask of the runtime.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyhalide.codegen.sites import Site
from pyhalide.ir import Expr, Memory, Program, Var

C_INTERFACE = """\
typedef union { long long integer; double real; void *pointer; } Slot;
typedef struct Context Context;
typedef int (*Task)(Context *context, const void *closure, long long first, long long stop);
struct Context {
  int (*parallel_for)(Context *, Task, const void *closure, long long first, long long stop);
  void *(*allocate)(Context *, long long count, long long size);
  void (*release)(Context *, void *memory);
  int (*fail)(Context *, int site, int count, const Slot *values);
  int (*poll)(Context *);
  int (*act)(Context *, int site, int count, const Slot *values, long long *answer);
  void (*mark)(Context *, int func);
  void (*account)(Context *, void *memory, int func);
  long long *stack_peaks;
  volatile int activity;
};
"""


@dataclass(frozen=True)
class Kernel:
    """Code that is ready to run.

    `entry` is the address of `int entry(Context *, const void *code, const Slot *arguments)`, and
    `owner` is whatever keeps that address and `code` valid.

    `sites[n]` is what makes the call `fail(n, ...)` or `act(n, ...)`. A negative site says that the
    engine found no room for its own working memory, and passes nothing. Profiled code has `funcs`,
    the names of the Funcs that it numbers from 1.
    """

    entry: int
    sites: Sequence[Site]
    code: int = 0
    owner: object = None
    engine: str = ""
    funcs: Sequence[str] = ()


def slot_format(content: Expr | Memory) -> str:
    """How `struct` packs the Slot that holds a scalar, or the address of a Memory."""
    if isinstance(content, Memory):
        return "Q"
    return "d" if content.type.is_float else "q" if content.type.is_signed else "Q"


def argument_symbols(program: Program) -> tuple[Var | Memory, ...]:
    """What each Slot of the entry's `arguments` holds. A Memory's is the address of element 0."""
    symbols: list[Var | Memory] = [*program.params]
    for buffer in program.buffers:
        symbols += (buffer.memory, *buffer.mins, *buffer.extents, *buffer.strides)
    for request in program.requests:
        symbols += (*request.mins, *request.extents)
    return tuple(symbols)
