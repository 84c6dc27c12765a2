"""The C file for a whole statement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyhalide.codegen.c import ENTRY
from pyhalide.codegen.c.functions import Function, Shared
from pyhalide.codegen.c.source import Unit, slot_member
from pyhalide.codegen.c.target import Target
from pyhalide.codegen.halves import as_bits
from pyhalide.codegen.sites import Site
from pyhalide.ir import Memory, Stmt, Var


class Source(NamedTuple):
    """C that defines ENTRY, with the `sites` and profiled `funcs` that its numbers stand for.

    The `functions` can be compiled apart, each after the `header`.
    """

    header: str
    functions: Sequence[str]
    sites: Sequence[Site]
    uses_libm: bool
    funcs: Sequence[str] = ()

    @property
    def text(self) -> str:
        return self.header + "".join(self.functions)


def emit(body: Stmt, arguments: Sequence[Var | Memory], interface: str, target: Target) -> Source:
    """`arguments` says what each Slot holds, and `interface` declares Slot and Context."""
    body, arguments = as_bits(body, arguments)
    unit = Unit(target, interface)
    shared = Shared.of(unit, body)
    function = Function(shared)
    parameters, slots = [], []
    for position, symbol in enumerate(arguments):
        name = unit.name_for(symbol)
        function.values.bind(symbol, name)
        parameters += function.declarations(symbol, name)
        slots.append(f"arguments[{position}].{slot_member(symbol)}")
    function.emit(body)
    head = f"int {ENTRY}(Context *context, const void *code, const Slot *arguments)"
    function.define(head, parameters, slots)
    header = unit.prelude + unit.definitions()
    return Source(header, unit.functions, unit.sites, unit.uses_libm, shared.funcs.names)
