"""The source of a program's kernels.

A kernel takes its memories, then a record for a failure if it has assertions, then one struct of
scalars, and last its shared memory where the dialect wants that.
"""

from __future__ import annotations

import struct
from collections.abc import Container, Sequence
from typing import NamedTuple

from pyhalide import ir
from pyhalide.codegen.c.scalars import not_lowered
from pyhalide.codegen.c.source import Unit, commas
from pyhalide.codegen.c.survey import most_bytes
from pyhalide.codegen.c.target import BASELINE
from pyhalide.codegen.gpu import atomics
from pyhalide.codegen.gpu.barriers import with_unconditional_barriers
from pyhalide.codegen.gpu.closures import Closure
from pyhalide.codegen.gpu.dialects import PRELUDES, refuse
from pyhalide.codegen.gpu.expressions import Expressions
from pyhalide.codegen.gpu.widths import Widths
from pyhalide.codegen.halves import as_bits
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import Expr, Has, Memory, Stmt, Type, Var


class Function:
    """A Closure as a device will have it, with 16-bit floats as their bits."""

    def __init__(self, name: str, closure: Closure, on_a_cpu: bool = False) -> None:
        self.name, self.closure, kernel = name, closure, closure.kernel
        body, twins = as_bits(kernel.body, [*closure.memories, *kernel.shared])
        body = with_unconditional_barriers(body) if on_a_cpu else body
        memories = [twin for twin in twins if isinstance(twin, Memory)]
        self.memories = memories[: len(closure.memories)]
        self.kernel = kernel.replace(body=body, shared=tuple(memories[len(self.memories) :]))
        self.assertions = ir.find(body, ir.AssertStmt, Has.ASSERTION)  # a failure counts from 1
        self.widths = Widths(self.kernel)
        self.private_bytes = sum(map(most_bytes, ir.find(body, ir.Allocate, Has.ALLOCATION)))
        codes = "".join(_member(var.type)[1] for var in closure.scalars)
        self.scalars = struct.Struct(f"@{codes}q")  # C has no empty struct


def _member(type_: Type) -> tuple[str, str]:
    """The type of a scalar in the struct, in C and for `struct`."""
    if type_.is_float:
        return scalar_name(type_), type_.dtype.char
    return ("i64", "q") if type_.is_signed else ("u64", "Q")


class Source(NamedTuple):
    """`needs` has the Func of a kernel for each ability that the device must have."""

    text: str
    needs: dict[str, ir.Array | None]


def emit(functions: Sequence[Function], api: str, *, relaxed: bool, wide: bool = False) -> Source:
    """With `wide`, every index has 64 bits."""
    unit = Unit(BASELINE, "")
    needs: dict[str, ir.Array | None] = {}
    for function in functions:
        widths = function.widths
        indices = set(widths.indices) if wide else widths.usually_wide
        emitter = _Emitter(function, unit, indices, relaxed)
        unit.functions.append(emitter.definition())
        needs = dict.fromkeys(sorted(emitter.values.needs), function.kernel.array) | needs
    prelude = PRELUDES[api].format(contract="ON" if relaxed else "OFF")
    return Source(prelude + unit.definitions() + "".join(unit.functions), needs)


class _Emitter:
    def __init__(
        self, function: Function, unit: Unit, wide: Container[Expr], relaxed: bool
    ) -> None:
        self._function, self._kernel = function, function.kernel
        self.values = Expressions(unit, wide, relaxed)
        self._fresh, self._line = unit.fresh, self.values.body.line
        self._give_up = "return;"

    def definition(self) -> str:
        function, kernel = self._function, self._kernel
        parameters = self._parameters()
        members = self._scalars()
        for macro, ids in (("BLOCK", kernel.blocks), ("THREAD", kernel.threads)):
            for axis, var in enumerate(ids):
                self._declare(var, f"{macro}({axis})")
        self._share()
        self.values.divide_ahead_of(kernel.body)
        if function.assertions and kernel.body.has & Has.BARRIER:
            self._line("u8 has_failed = 0;")
            self._in_step(kernel.body)
        else:
            self._block(kernel.body)
        counts = [count.value for count in kernel.group if isinstance(count, ir.Const)]
        is_fixed = len(counts) == len(kernel.group)
        bounds = commas(map(str, [*counts, 1, 1, 1][:3]))
        listed = commas(parameters) + " AND_SHARED_MEMORY" * bool(kernel.shared)
        head = f"{f'KERNEL_OF({bounds})' if is_fixed else 'KERNEL'} {function.name}({listed})"
        lines = "\n".join(self.values.body.lines)
        return f"typedef struct {{ {members} }} {function.name}_scalars;\n{head} {{\n{lines}\n}}\n"

    def _parameters(self) -> list[str]:
        function, body = self._function, self._kernel.body
        written = {stmt.memory for stmt in ir.substatements(body) if isinstance(stmt, ir.Store)}
        # Told that nothing else touches a memory, a compiler may move accesses past a barrier.
        written_is = "" if body.has & (Has.BARRIER | Has.ATOMIC) else "RESTRICT "
        parameters = []
        for memory in function.memories:
            name = self.values.symbols[memory] = self._fresh("m")
            const, restrict = ("", written_is) if memory in written else ("const ", "RESTRICT ")
            parameters.append(f"GLOBAL {const}{scalar_name(memory.type)} *{restrict}{name}")
        parameters += ["GLOBAL u64 *failure"] * bool(function.assertions)
        is_apart = function.closure.has_scalars_in_memory
        scalars = "GLOBAL const {} *RESTRICT scalars" if is_apart else "const {} scalars"
        parameters.append(scalars.format(f"{function.name}_scalars"))
        return parameters

    def _scalars(self) -> str:
        closure, members = self._function.closure, ""
        for number, var in enumerate(closure.scalars):
            members += f"{_member(var.type)[0]} s{number}; "
            self._declare(var, f"scalars{'->' if closure.has_scalars_in_memory else '.'}s{number}")
        return f"{members}i64 end;"

    def _declare(self, var: Var, text: str) -> str:
        name = self.values.symbols[var] = self._fresh("n")
        self._line(f"{scalar_name(self.values.type_of(var))} {name} = {text};")
        return name

    def _share(self) -> None:
        for memory, offset in zip(self._kernel.shared, self._kernel.offsets, strict=True):
            name = self.values.symbols[memory] = self._fresh("m")
            pointer, start = f"SHARED {scalar_name(memory.type)} *", self.values.value(offset)
            self._line(f"{pointer}{name} = ({pointer})((SHARED u8 *)shared + {start});")

    def _block(self, block: Stmt) -> None:
        for stmt in ir.statements(block):
            self._statement(stmt)

    def _body(self, body: Stmt, of: Stmt) -> None:
        is_in_step = self._function.assertions and of.has & Has.BARRIER
        (self._in_step if is_in_step else self._block)(body)

    def _in_step(self, block: Stmt) -> None:
        """A thread that has failed skips all but the barriers, where the others wait for it."""
        for stmt in ir.statements(block):
            if stmt.has & Has.BARRIER or isinstance(stmt, ir.Allocate | ir.Free):
                self._statement(stmt)
                continue
            name = self._declare(stmt.var, "0") if isinstance(stmt, ir.LetStmt) else ""
            label = self._fresh("skip")
            self._give_up = f"has_failed = 1; goto {label};"
            with self.values.scope("if (!has_failed)"):
                if isinstance(stmt, ir.LetStmt):
                    self._line(f"{name} = {self.values.value(stmt.value)};")
                else:
                    self._statement(stmt)
            if stmt.has & Has.ASSERTION:
                self._line(f"{label}:;")

    def _statement(self, stmt: Stmt) -> None:
        values, line = self.values, self._line
        match stmt:
            case ir.Store(memory, at, value, mask):
                guard = "" if mask is ir.TRUE else f"if ({values.value(mask)}) "
                line(
                    f"{guard}{values.symbols[memory]}[{values.value(at)}] = {values.value(value)};"
                )
                values.forget_memory(memory)
            case ir.LetStmt(var, value):
                self._declare(var, values.value(value))
            case ir.For(var, start, extent, _, body):
                values.divide_ahead_of(stmt)
                first, type_name = values.value(start), scalar_name(values.type_of(var))
                stop = values.body.let(type_name, f"({type_name}){first} + {values.value(extent)}")
                name = values.symbols[var] = self._fresh("n")
                with values.scope(f"for ({type_name} {name} = {first}; {name} < {stop}; {name}++)"):
                    self._body(body, stmt)
            case ir.IfThenElse(condition, then, otherwise):
                with values.scope(f"if ({values.value(condition)})"):
                    self._body(then, stmt)
                if otherwise is not ir.NOTHING:
                    with values.scope("else"):
                        self._body(otherwise, stmt)
            case ir.Barrier():
                line("BARRIER();")
                values.forget_memory()
            case ir.Allocate(memory, ir.Const(value=count)):
                # Schedules may compute on garbage. A compiler that knew could drop its clamps.
                name = values.symbols[memory] = self._fresh("m")
                line(f"{scalar_name(memory.type)} {name}[{count}] = {{0}};")
            case ir.AssertStmt():
                self._assert(stmt)
            case ir.Atomic(body):
                self._atomic(body)
            case ir.Free() | ir.Evaluate():
                pass
            case _:
                raise not_lowered(stmt)

    def _assert(self, stmt: ir.AssertStmt) -> None:
        """The first thread to fail leaves the assertion's number, and the bits of its values."""
        values, number = self.values, self._function.assertions.index(stmt) + 1
        with values.scope(f"if (!{values.value(stmt.condition)})"):
            with values.scope(f"if (swap_u32((volatile GLOBAL u32 *)failure, 0u, {number}u) == 0)"):
                for slot, value in enumerate(stmt.values, 1):
                    text = values.value(value)
                    bits = values.bits_of(value.type, text) if value.type.is_float else text
                    self._line(f"failure[{slot}] = (u64){bits};")
            self._line(self._give_up)

    def _atomic(self, body: Stmt) -> None:
        updates = atomics.separate_updates(body)
        if updates is None:
            raise refuse(
                self._kernel.array,
                "has an atomic update that needs a lock, as one of a Tuple does unless each "
                "element depends only on itself, and a device has no mutex",
                "Use rfactor(), or keep that update on the host.",
            )
        for update in updates:
            is_shared = update.store.memory in self._kernel.shared
            atomics.emit(self.values, update, "SHARED" if is_shared else "GLOBAL")
