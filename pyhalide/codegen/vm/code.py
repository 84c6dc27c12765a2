"""The vm's code: instructions, their operands, and their text and binary forms."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pyhalide.ir import Allocate, AssertStmt, Type

# A few dozen vector registers fit in the first-level cache.
VECTOR_BYTES = 2048
# One cache line more, so that registers do not compete for the same sets of that cache.
VECTOR_PITCH = VECTOR_BYTES + 64


@dataclass(eq=False)
class Scope:
    """A run of code that is entered only at the top, inside `loops` loops."""

    loops: int
    code: list[Instruction | Label] = field(default_factory=list)
    is_open: bool = True


@dataclass(eq=False)
class Register:
    """A scalar that is valid until `scope` ends. `slot` is its place in the frame.

    If it may be the address of vector registers, they are its `targets`, and last as long as it.
    """

    scope: Scope
    slot: int = -1
    targets: tuple[Temporary, ...] = ()


@dataclass(eq=False)
class Temporary:
    """A vector register."""

    mentions: int = 0
    slot: int = -1


class Address(NamedTuple):
    """The memory `offset` bytes past the address in `base`. As a vector, it is used in place."""

    base: Register
    offset: int


@dataclass(eq=False)
class Label:
    """A place in the code, in words from its start."""

    position: int = -1


Vector = Temporary | Address
Operand = Register | Vector | Label


@dataclass(eq=False)
class Instruction:
    """A call of the kernel with this name."""

    name: str
    operands: list[Operand]


def bits_name(type_: Type) -> str:
    """What the kernels that only move values call a type."""
    return f"u{8 * type_.bytes}"


@dataclass(frozen=True)
class Code:
    """A whole program, with its registers allocated.

    Slot 0 of a frame points to the vector registers. The arguments come next, then the constants,
    which are given as their bits, and then all other scalars. `sites` are the statements that can
    fail, by the number that they report.
    """

    body: list[Instruction | Label]
    arguments: int
    constants: list[int]
    slots: int
    temporaries: int
    sites: list[AssertStmt | Allocate]

    def assemble(self, kernels: Mapping[str, int]) -> array[int]:
        """The words that `_fast/vm.pyx` runs, given the address of each kernel."""
        # A failure passes its values through the vector registers.
        reported = max((8 * len(site.values) + 8 for site in self.sites), default=0)
        vector_bytes = max(self.temporaries * VECTOR_PITCH, reported)
        header = [self.arguments, len(self.constants), self.slots, vector_bytes, *self.constants]
        words: list[int] = []
        for item in self.body:
            if isinstance(item, Instruction):
                start = len(words)
                words.append(kernels[item.name])
                words.extend(_encode(operand, start) for operand in item.operands)
        return array("Q", header + words)

    def disassemble(self) -> str:
        """One line for each instruction, after its position. Constants show as their bits."""
        lines, position = [], 0
        for item in self.body:
            if isinstance(item, Instruction):
                operands = ", ".join(map(self._show, item.operands))
                lines.append(f"{position:5}  {item.name} {operands}".rstrip())
                position += 1 + len(item.operands)
        return "\n".join(lines)

    def _show(self, operand: Operand) -> str:
        match operand:
            case Label(position):
                return f"@{position}"
            case Temporary(slot=slot):
                return f"v{slot}"
            case Address(base, offset):
                return f"[{self._show(base)}{offset:+}]" if offset else f"[{self._show(base)}]"
        number = operand.slot - 1 - self.arguments
        if not 0 <= number < len(self.constants):
            return f"r{operand.slot}"
        bits = self.constants[number]
        signed = bits - (bits >> 63 << 64)
        return f"#{signed}" if abs(signed) < 1 << 24 else f"#{bits:#x}"


def _encode(operand: Operand, start: int) -> int:
    if isinstance(operand, Register):
        return operand.slot
    if isinstance(operand, Address):
        slot, offset = operand.base.slot, operand.offset
    elif isinstance(operand, Temporary):
        slot, offset = 0, operand.slot * VECTOR_PITCH
    else:
        slot, offset = 0, operand.position - start
    return slot | (offset & 0xFFFFFFFF) << 32
