"""The last pass for a device. Kernels and copies become Actions, so a fast engine runs the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.codegen.gpu.closures import close
from pyhalide.engines.devices.mirrors import Mirror
from pyhalide.engines.devices.modules import Module
from pyhalide.engines.devices.runs import Run
from pyhalide.graph import Arguments, View
from pyhalide.ir import Expr, Has, Invoke, Memory, Stmt


@dataclass(frozen=True)
class _OnMemory(ir.Action):
    memory: Memory

    def __str__(self) -> str:
        return f"{type(self).__name__.strip('_').lower()} {self.memory}"


class _Declare(_OnMemory):
    """It is given the host's storage, or else the size of what stays on the device."""

    def __call__(self, arguments: Arguments, *values: Any) -> None:
        run, (given,) = Run.of(arguments), values
        if isinstance(given, View):
            mirror = Mirror(run.device, self.memory, given.data)
            mirror.is_on_host = False
        else:
            mirror = Mirror(run.device, self.memory, None, given * self.memory.type.bytes)
        run.mirrors[self.memory] = mirror


class _Release(_OnMemory):
    def __call__(self, arguments: Arguments, *values: Any) -> None:
        Run.of(arguments).mirrors.pop(self.memory).free()


@dataclass(frozen=True)
class _Copy(_OnMemory):
    on_device: bool
    writes: bool

    def __call__(self, arguments: Arguments, *values: Any) -> None:
        Run.of(arguments).sync(arguments, self.memory, self.on_device, self.writes)


@dataclass(frozen=True, eq=False)
class _Launch(ir.Action):
    module: Module
    number: int
    memories: Sequence[Memory]
    waits: bool

    def __str__(self) -> str:
        return f"launch kernel{self.number}"

    def __call__(self, arguments: Arguments, *values: Any) -> None:
        run = Run.of(arguments)
        blocks = [run.mirror(arguments, memory).allocate() for memory in self.memories]
        self.module.launch(self.number, blocks, values)
        if self.waits:
            run.device.wait()


def offload(program: ir.Program, module: Module) -> Stmt:
    """Adds the program's kernels to `module`. Expects `insert_copies` to have run."""
    syncs = ir.find(program.body, ir.Sync)
    kernels = ir.find(program.body, ir.Kernel, Has.KERNEL)
    closures = {kernel: close(kernel, program.buffers) for kernel in kernels}
    given = {buffer.memory for buffer in program.buffers}
    mirrored = {sync.memory for sync in syncs}.union(*(one.memories for one in closures.values()))
    on_host = given | _used_by_host(program.body)
    is_timed = bool(program.body.has & Has.PROBE)

    def convert(stmt: Any, children: list[Any]) -> Any:
        match stmt:
            case ir.Kernel(grid=grid, group=group, shared_bytes=shared_bytes):
                closure = closures[stmt]
                launch = _Launch(module, module.add(closure), closure.memories, is_timed)
                sizes = *_three(grid), *_three(group), shared_bytes
                return ir.block(closure.checks, Invoke(launch, (*sizes, *closure.scalars.values())))
            case ir.Sync(memory, on_device, writes) if memory in on_host:
                # A C compiler must be told that the call may touch the memory.
                return Invoke(_Copy(memory, on_device, writes), (_span(memory, index.ZERO, False),))
            case ir.Sync():
                return ir.NOTHING
            case ir.Allocate(memory, size) if memory in mirrored:
                if memory in on_host:
                    return ir.block(stmt, Invoke(_Declare(memory), (_span(memory, size, True),)))
                return Invoke(_Declare(memory), (size,))
            case ir.Free(memory) if memory in mirrored:
                return ir.block(Invoke(_Release(memory)), stmt if memory in on_host else ir.NOTHING)
        return ir.rebuild(stmt, children)

    host: Stmt = ir.transform(program.body, convert, lambda node: isinstance(node, Stmt))
    return host


def _used_by_host(body: Stmt) -> set[Memory]:
    nodes = ir.postorder(body, enter=lambda node: not isinstance(node, ir.Kernel))
    return {node.memory for node in nodes if isinstance(node, ir.Load | ir.Store | ir.Span)}


def _three(counts: Sequence[Expr]) -> Sequence[Expr]:
    return (*counts, index.ONE, index.ONE, index.ONE)[:3]


def _span(memory: Memory, size: Expr, writes: bool) -> Expr:
    return ir.Span(memory, index.ZERO, (index.ZERO,), (size,), (index.ONE,), writes)
