"""The C file for a whole statement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyhalide.codegen.c import ENTRY
from pyhalide.codegen.c.functions import Function, Shared, slot_member
from pyhalide.codegen.c.source import Unit, commas
from pyhalide.codegen.c.survey import locked_memory
from pyhalide.codegen.c.target import Target
from pyhalide.ir import Allocate, AssertStmt, Memory, Stmt, Var


class Source(NamedTuple):
    """A C file that defines ENTRY, and the statement behind each of its failure sites."""

    text: str
    sites: Sequence[AssertStmt | Allocate]
    uses_libm: bool


def emit(body: Stmt, arguments: Sequence[Var | Memory], interface: str, target: Target) -> Source:
    """`arguments` says what each Slot holds, and `interface` declares Slot and Context."""
    unit = Unit(target, interface)
    shared = Shared(unit, locked_memory(body))
    function = Function(shared)
    parameters, slots = [], ["context"]
    for position, symbol in enumerate(arguments):
        is_memory = isinstance(symbol, Memory)
        name = unit.fresh("m" if is_memory else "v")
        function.values.bind(symbol, name)
        parameters += function.declarations(symbol, name)
        slots.append(
            f"arguments[{position}].{'pointer' if is_memory else slot_member(symbol.type)}"
        )
    function.emit(body)
    function.define("pipeline", parameters)
    unit.define(
        ENTRY,
        f"int {ENTRY}(Context *context, const void *code, const Slot *arguments) {{\n"
        f"  return pipeline({commas(slots)});\n}}",
    )
    return Source(unit.text(), shared.sites, unit.uses_libm)
