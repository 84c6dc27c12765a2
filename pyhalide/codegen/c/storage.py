"""C for allocations: in registers, on the stack or on the heap."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pyhalide.codegen.c import survey
from pyhalide.codegen.c.expressions import Expressions
from pyhalide.codegen.sites import ProfiledFuncs
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import Allocate, Memory, MemoryType

# Some systems give a thread 512 kB of stack, and a few only 128 kB.
_STACK_BUDGET = 48 << 10
_STACK_BUDGET_IF_ASKED = 256 << 10
_LARGEST_ON_STACK = 16 << 10
_LARGEST_IN_REGISTERS = 2 << 10  # these have a little more budget, so that others cannot use it up
_RESERVE = 16 << 10

# The attribute tells the compiler that nothing else points into the result.
_ALLOCATE = """\
OUTLINE __attribute__((malloc)) void *allocate(Context *context, i64 count, i64 size) {
  return context->allocate(context, count, size);
}"""


class Uses(NamedTuple):
    """The memories that cannot be in registers, and those that Python is given a view of."""

    indexed: set[Memory]
    lent: set[Memory]


class Storage:
    """What one function has allocated. The thread that runs it may hold its `parent`'s too."""

    def __init__(
        self, values: Expressions, uses: Uses, funcs: ProfiledFuncs, parent: Storage | None
    ) -> None:
        self._values, self._body, self._uses, self._funcs = values, values.body, uses, funcs
        self._on_heap: dict[Memory, str] = {}  # with the variable that releases it
        # These two have sizes in bytes.
        self._on_stack: dict[Memory, int] = dict(parent._on_stack) if parent else {}
        self.in_registers: dict[Memory, int] = {}

    @contextmanager
    def block(self) -> Iterator[None]:
        """What is put on the stack inside a C block is gone after it."""
        outer = dict(self._on_stack), dict(self.in_registers)
        yield
        self._on_stack, self.in_registers = outer

    def allocate(self, stmt: Allocate) -> None:
        memory, size = stmt.memory, survey.most_bytes(stmt)
        name = self._body.unit.name_for(memory)
        self._values.bind(memory, name)
        fits_registers = size <= _LARGEST_IN_REGISTERS and memory not in self._uses.indexed
        if size <= self._room_on_stack(stmt, fits_registers):
            self._declare(memory, name, size, fits_registers)
        else:
            self._take_from_heap(stmt, name)

    def free(self, memory: Memory) -> None:
        if memory in self._on_heap:
            self._body.line(f"context->release(context, {self._on_heap[memory]});")

    def _room_on_stack(self, stmt: Allocate, fits_registers: bool) -> int:
        # A view may outlive the run, and only the heap can be lent for that long.
        if stmt.memory_type is MemoryType.HEAP or stmt.memory in self._uses.lent:
            return 0
        used = sum(
            -(-size // _alignment(size)) * _alignment(size) for size in self._on_stack.values()
        )
        if stmt.memory_type in (MemoryType.STACK, MemoryType.REGISTER):
            return _STACK_BUDGET_IF_ASKED - used
        return min(_STACK_BUDGET + _RESERVE * fits_registers - used, _LARGEST_ON_STACK)

    def _declare(self, memory: Memory, name: str, size: int, fits_registers: bool) -> None:
        self._on_stack[memory] = size
        array = f"{scalar_name(memory.type)} {name}[{size // memory.type.bytes}]"
        array += f" __attribute__((aligned({_alignment(size)}), unused))"
        # Schedules may compute on garbage. A compiler that knew could drop the clamps on it.
        if fits_registers:
            self.in_registers[memory] = size
            self._body.line(f"{array} = {{0}};")
        else:
            self._body.line(f'{array}; __asm__ volatile("" : "=m"({name}));')
        if func := self._funcs.number(memory.array):
            held = sum(n for x, n in self._on_stack.items() if self._funcs.number(x.array) == func)
            peak = f"context->stack_peaks[{func}]"
            self._body.line(f"if ({peak} < {held}) {peak} = {held};")

    def _take_from_heap(self, stmt: Allocate, name: str) -> None:
        memory = stmt.memory
        self._on_heap[memory] = name
        self._body.unit.define("allocate", _ALLOCATE)
        call = f"allocate(context, {self._values.value(stmt.size)}, {memory.type.bytes})"
        self._body.line(f"{scalar_name(memory.type)} *restrict {name} = {call};")
        self._values.fail_unless(name, stmt)
        if func := self._funcs.number(memory.array):
            self._body.line(f"context->account(context, {name}, {func});")


def _alignment(size: int) -> int:
    return min(1 << (size - 1).bit_length(), 64)
