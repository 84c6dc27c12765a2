"""The vm engine, which needs no compiler: a program becomes calls of prebuilt kernels."""

from __future__ import annotations

from pyhalide._fast import vm, vm_arithmetic, vm_memory
from pyhalide.codegen.vm import Code, generate
from pyhalide.engines.kernel import Kernel, argument_symbols
from pyhalide.ir import Program

KERNELS = vm.KERNELS | vm_arithmetic.KERNELS | vm_memory.KERNELS


def compile_program(program: Program) -> Kernel:
    """A flat program, ready to run."""
    code = _code_of(program)
    words = code.assemble(KERNELS)
    return Kernel(vm.ENTRY, code.sites, words.buffer_info()[0], words, "vm", code.funcs)


def disassemble(program: Program) -> str:
    """The instructions that the vm runs for a flat program."""
    return _code_of(program).disassemble()


def _code_of(program: Program) -> Code:
    return generate(program.body, argument_symbols(program), KERNELS)
