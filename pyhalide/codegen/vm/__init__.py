"""From flat IR to the vm's code. `docs/vm.md` describes the machine."""

from pyhalide.codegen.vm.code import Code
from pyhalide.codegen.vm.statements import generate

__all__ = ["Code", "generate"]
