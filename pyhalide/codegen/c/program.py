"""The C file for a whole statement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyhalide.codegen.c import ENTRY
from pyhalide.codegen.c.functions import Function, Shared, slot_member
from pyhalide.codegen.c.source import Unit
from pyhalide.codegen.c.survey import indexed_memory, locked_memory
from pyhalide.codegen.c.target import Target
from pyhalide.ir import Allocate, AssertStmt, Memory, Stmt, Var


class Source(NamedTuple):
    """C that defines ENTRY, and the statement behind each of its failure sites.

    The `functions` can be compiled apart, each after the `header`.
    """

    header: str
    functions: Sequence[str]
    sites: Sequence[AssertStmt | Allocate]
    uses_libm: bool

    @property
    def text(self) -> str:
        return self.header + "".join(self.functions)


def emit(body: Stmt, arguments: Sequence[Var | Memory], interface: str, target: Target) -> Source:
    """`arguments` says what each Slot holds, and `interface` declares Slot and Context."""
    unit = Unit(target, interface)
    shared = Shared(unit, locked_memory(body), indexed_memory(body))
    function = Function(shared)
    parameters, slots = [], []
    for position, symbol in enumerate(arguments):
        is_memory = isinstance(symbol, Memory)
        name = unit.fresh("m" if is_memory else "v")
        function.values.bind(symbol, name)
        parameters += function.declarations(symbol, name)
        slots.append(
            f"arguments[{position}].{'pointer' if is_memory else slot_member(symbol.type)}"
        )
    function.emit(body)
    head = f"int {ENTRY}(Context *context, const void *code, const Slot *arguments)"
    function.define(head, parameters, slots)
    return Source(unit.header(), unit.functions, shared.sites, unit.uses_libm)
