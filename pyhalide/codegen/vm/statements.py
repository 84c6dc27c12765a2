"""Code for a whole program, and for the statements outside strips."""

from __future__ import annotations

from collections.abc import Container, Sequence

from pyhalide import ir
from pyhalide.analysis.strips import calls_python, strip_nest
from pyhalide.codegen.halves import as_bits
from pyhalide.codegen.sites import ProfiledFuncs
from pyhalide.codegen.types import scalar_name
from pyhalide.codegen.vm.builder import Builder
from pyhalide.codegen.vm.code import Code, Label, Register, bits_name
from pyhalide.codegen.vm.reductions import emit_accumulation, emit_contraction, outer_axis_first
from pyhalide.codegen.vm.scalarize import is_vector
from pyhalide.codegen.vm.scalars import Scalars, unsupported
from pyhalide.codegen.vm.strips import emit_strip, runs_as_lanes
from pyhalide.ir import Expr, For, LoopKind, Memory, Stmt, Var


def generate(body: Stmt, arguments: Sequence[Var | Memory], kernels: Container[str]) -> Code:
    """The code of a flat statement with these free symbols, for a vm that has these kernels."""
    body, arguments = as_bits(body, arguments)
    builder = Builder(kernels, len(arguments), ProfiledFuncs(body))
    scalars = Scalars(builder)
    for symbol, register in zip(arguments, builder.arguments, strict=True):
        if isinstance(symbol, Memory):
            scalars.memories[symbol] = register
        elif scalar_name(symbol.type) == "f32":  # it arrives as a double
            scalars.bind(symbol, builder.compute("to_f32.f64.s", register))
        else:
            scalars.bind(symbol, register)
    allocated = (stmt.memory for stmt in ir.substatements(body) if isinstance(stmt, ir.Allocate))
    if any(memory.type.is_bool for memory in (*scalars.memories, *allocated)):
        body = ir.rewrite(body, _as_zero_or_one, only_where=ir.Has.LOAD)
    _Statements(scalars).block(body)
    return builder.finish()


def _as_zero_or_one(node: ir.Node) -> ir.Node:
    """A caller's bool, or one that was never written, may be any byte, and may become an index."""
    if isinstance(node, ir.Load) and node.type.is_bool:
        return ir.NE(node, ir.const(node.type, 0))
    return node


class _Statements:
    def __init__(self, scalars: Scalars) -> None:
        self.scalars, self.builder = scalars, scalars.builder
        self.is_atomic = False

    def block(self, body: Stmt) -> None:
        for stmt in ir.statements(body):
            self.scalars.forget_reads()
            self.statement(stmt)
        for stmt in ir.statements(body):
            if isinstance(stmt, ir.Allocate):
                self.free(stmt.memory)

    def statement(self, stmt: Stmt) -> None:
        builder, scalars = self.builder, self.scalars
        match stmt:
            case ir.LetStmt() | ir.Store() if is_vector(stmt):
                for part in scalars.scalarizer.statements(stmt):
                    self.statement(part)
            case ir.LetStmt(var, value):
                scalars.bind(var, scalars.value(value))
            case ir.Store(memory, index, value, ir.TRUE):
                address = scalars.address(memory, index)
                builder.emit(f"store.{bits_name(memory.type)}", address, scalars.value(value))
            case ir.Store(memory, index, value, mask):
                self.branch(mask, ir.Store(memory, index, value), ir.NOTHING)
            case ir.IfThenElse(condition, then, otherwise):
                self.branch(condition, then, otherwise)
            case For():
                self.loop(stmt)
            case ir.AssertStmt(condition):
                with builder.skipped("jump_if", scalars.value(condition)):
                    builder.emit("fail", *scalars.site(stmt))
            case ir.Invoke():
                builder.emit("act", Register(builder.scope), *scalars.site(stmt))
            case ir.Allocate():
                self.allocate(stmt)
            case ir.Free(memory):
                self.free(memory)
            case ir.Atomic(body):
                self.atomic(body)
            case ir.Probe():
                builder.probe(stmt)
            case ir.Evaluate() | ir.Prefetch():
                pass  # no expression has an effect, and the vm takes no hints
            case _:
                raise unsupported(stmt)

    def allocate(self, stmt: ir.Allocate) -> None:
        builder, scalars, memory = self.builder, self.scalars, stmt.memory
        pointer = scalars.memories[memory] = Register(builder.scope)
        element = builder.constant(memory.type.bytes)
        with builder.skipped("allocate", pointer, scalars.value(stmt.size), element):
            builder.emit("fail", *scalars.site(stmt))
        if func := builder.funcs.number(memory.array):
            builder.emit("account", pointer, builder.constant(func))

    def free(self, memory: Memory) -> None:
        if pointer := self.scalars.memories.pop(memory, None):
            self.builder.emit("release", pointer)

    def atomic(self, body: Stmt) -> None:
        if self.is_atomic:
            self.block(body)
            return
        self.is_atomic = True
        self.builder.emit("lock")
        self.block(body)
        self.builder.emit("unlock")
        self.is_atomic = False

    def branch(self, condition: Expr, then: Stmt, otherwise: Stmt) -> None:
        after = Label()
        with self.builder.skipped("jump_unless", self.scalars.value(condition)):
            self.block(then)
            if otherwise is not ir.NOTHING:
                self.builder.emit("jump", after)
        if otherwise is not ir.NOTHING:
            with self.builder.nested(is_loop=False) as inner:
                self.block(otherwise)
            self.builder.append(inner)
            self.builder.place(after)

    def loop(self, loop: For) -> None:
        """One iteration at a time is right for a loop of any kind, so that is the last resort."""
        scalars, nest = self.scalars, strip_nest(loop)
        if loop.kind is LoopKind.PARALLEL and not self.is_atomic:
            self.parallel(loop)
        elif calls_python(loop):
            self.serial(loop, *self.bounds(loop))
        elif nest and runs_as_lanes(nest):
            emit_strip(scalars, nest)
        elif swapped := outer_axis_first(loop):
            self.loop(swapped)
        elif not (
            emit_contraction(scalars, loop) or emit_accumulation(scalars, loop, self.is_atomic)
        ):
            self.serial(loop, *self.bounds(loop))

    def bounds(self, loop: For) -> tuple[Register, Register]:
        first, extent = self.scalars.value(loop.min), self.scalars.value(loop.extent)
        return first, self.builder.sum([(first, 1), (extent, 1)])

    def serial(self, loop: For, first: Register, stop: Register) -> None:
        builder = self.builder
        with builder.nested(is_loop=True) as body:
            counter = Register(body)
            self.scalars.bind(loop.var, counter)
            self.block(loop.body)
        top, after = Label(), Label()
        builder.emit("loop", counter, first, stop, after)
        builder.place(top)
        builder.append(body)
        builder.emit("repeat", counter, stop, top)
        builder.place(after)

    def parallel(self, loop: For) -> None:
        bounds = self.bounds(loop)
        # A task has a copy of the registers, so what it computes is lost. What is hoisted out of
        # its scope is computed once, by the thread that forks.
        with self.builder.nested(is_loop=True) as task:
            piece = Register(task), Register(task)
            self.task(loop, *piece)
            self.builder.emit("halt")
        after = Label()
        self.builder.emit("parallel", *piece, *bounds, after)
        self.builder.append(task)
        self.builder.place(after)

    def task(self, loop: For, first: Register, stop: Register) -> None:
        """Iterations that may run on different threads may also be the lanes of a strip."""
        low, high = Var("first", ir.INDEX), Var("stop", ir.INDEX)
        piece = For(loop.var, low, ir.Sub(high, low), LoopKind.STRIP, loop.body)
        self.scalars.bind(low, first)
        self.scalars.bind(high, stop)
        if calls_python(loop):
            self.serial(loop, first, stop)
        elif runs_as_lanes(nest := strip_nest(piece)):
            emit_strip(self.scalars, nest)
        elif not emit_accumulation(self.scalars, piece, holds_lock=False):
            self.serial(loop, first, stop)
