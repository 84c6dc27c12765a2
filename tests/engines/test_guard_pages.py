"""Generated programs stay inside their memory, and their C has no undefined behaviour.

Every buffer and allocation touches a page that cannot be read, so a stray access ends the process.
"""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from pyhalide.engines import binding, native
from pyhalide.engines.executable import executable_for
from pyhalide.engines.kernel import C_INTERFACE
from pyhalide.graph import View
from pyhalide.strategies import Schedule
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from tests.codegen.c.harness import fenced
from tests.random import checks

SANITIZER = "-fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error"

# An entry that runs another, under a Context that gives each allocation pages of its own.
FENCING = """
#include <sys/mman.h>
#include <unistd.h>
typedef int (*Entry)(Context *, const void *, const Slot *);
typedef struct { Entry entry; void *code; long at_end; } Code;
typedef struct { Context context, *real; long at_end; } Fencing;

static void *allocate(Context *context, long long count, long long size) {
  long page = getpagesize(), bytes = count * size, room = (bytes + page) / page * page;
  char *start = mmap(0, room + 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (start == MAP_FAILED) return 0;
  *(long *)start = room + 3 * page;
  mprotect(start + page, page, PROT_NONE);
  mprotect(start + 2 * page + room, page, PROT_NONE);
  long skipped = ((Fencing *)context)->at_end && bytes % page ? room - bytes : 0;
  return __builtin_memset(start + 2 * page + skipped, 0xA5, bytes);
}
static void release(Context *context, void *memory) {
  long page = getpagesize(), *start = (long *)(((long)memory & -page) - 2 * page);
  munmap(start, *start);
}
static int in_order(Context *context, Task task, const void *closure, long long a, long long b) {
  return task(context, closure, a, b);
}
static int fail(Context *context, int site, int count, const Slot *values) {
  Context *real = ((Fencing *)context)->real;
  return real->fail(real, site, count, values);
}
static int poll(Context *context) { return 0; }

int entry(Context *real, const Code *code, const Slot *arguments) {
  Fencing fencing = {{in_order, allocate, release, fail, poll}, real, code->at_end};
  return code->entry(&fencing.context, code->code, arguments);
}
"""


@pytest.fixture
def fencing(compiler, tmp_path):
    path = tmp_path / "fencing.so"
    command = [*native.find_compiler().command, "-shared", "-fPIC", "-o", path, "-xc", "-"]
    subprocess.run(command, input=C_INTERFACE + FENCING, text=True, check=True)
    return ctypes.CDLL(str(path))


def fenced_view(view, side):
    """A copy with the same strides, whose lowest or highest element is next to the fence."""
    data = view.data
    if not data.size:
        return view
    reaches = [(extent - 1) * step for extent, step in zip(data.shape, data.strides, strict=True)]
    room = fenced(np.zeros(sum(map(abs, reaches)) + data.itemsize, np.uint8), side)
    first = -sum(reach for reach in reaches if reach < 0)
    copy = np.ndarray(data.shape, data.dtype, room, first, data.strides)
    copy[...] = data
    return View(copy, view.mins)


@pytest.fixture
def guarded(fencing, monkeypatch):
    """Each run of a fast engine becomes two: with the fences before the memory, and after it."""
    unguarded, entry = binding.Binding, ctypes.cast(fencing.entry, ctypes.c_void_p).value

    class Guarded:
        can_repeat = False  # each run must come through here

        def __init__(self, program, kernel):
            self.bindings = {}
            for side in ("start", "end"):
                code = (ctypes.c_size_t * 3)(kernel.entry, kernel.code, side == "end")
                outer = replace(
                    kernel, entry=entry, code=ctypes.addressof(code), owner=(kernel, code)
                )
                self.bindings[side] = unguarded(program, outer)

        def run(self, arguments):
            for side, each in self.bindings.items():
                copies = {
                    array: tuple(fenced_view(view, side) for view in views)
                    for array, views in arguments.views.items()
                }
                each.run(replace(arguments, views=copies))
            for array in arguments.requests:
                for view, copy in zip(arguments.views[array], copies[array], strict=True):
                    view.data[...] = copy.data

    monkeypatch.setattr(binding, "Binding", Guarded)
    monkeypatch.setenv("CC", " ".join([*native.find_compiler().command, SANITIZER]))
    executable_for.cache_clear()
    yield
    executable_for.cache_clear()


@pytest.mark.parametrize(
    ("engine", "seeds", "large"),
    [
        ("vm", range(6000, 6020), False),
        ("vm", range(6020, 6025), True),
        ("native", range(6030, 6035), False),
    ],
)
def test_generated_programs(guarded, engine, seeds, large):
    for seed in seeds:
        program = draw_program(Recorded(seed), Scope(large=large))
        # Python can borrow only the runtime's own allocations, and these are not.
        kept = (each for each in program.schedule.directives if each.method != "memoize")
        program = program.with_schedule(Schedule(tuple(kept)))
        failure = checks.engines_agree(program, [engine])
        assert failure is None, f"{failure}\n{program}"
