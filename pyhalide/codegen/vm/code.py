"""The vm's code: instructions, their operands, and their text and binary forms."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from pyhalide.codegen.sites import Site
from pyhalide.ir import Type

# A few dozen vector registers fit in the first-level cache.
VECTOR_BYTES = 2048
# One cache line more, so that registers do not compete for the same sets of that cache.
VECTOR_PITCH = VECTOR_BYTES + 64


@dataclass(eq=False, slots=True)
class Scope:
    """A run of code that is entered only at the top, inside `loops` loops.

    `results` are the keys in `Builder.known` whose registers end with it.
    """

    loops: int
    code: list[Instruction | Label] = field(default_factory=list)
    results: list[Hashable] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Register:
    """A scalar that is valid until `scope` ends. `slot` is its place in the frame.

    If it may be the address of vector registers, they are its `targets`, and last as long as it.
    """

    scope: Scope
    slot: int = -1
    targets: tuple[Temporary, ...] = ()


@dataclass(eq=False, slots=True)
class Temporary:
    """A vector register."""

    mentions: int = 0
    slot: int = -1


class Address(NamedTuple):
    """The memory `offset` bytes past the address in `base`. As a vector, it is used in place."""

    base: Register
    offset: int


@dataclass(eq=False, slots=True)
class Label:
    """A place in the code, in words from its start."""

    position: int = -1


Vector = Temporary | Address
Operand = Register | Vector | Label


@dataclass(eq=False, slots=True)
class Instruction:
    """A call of the kernel with this name."""

    name: str
    operands: list[Operand]


@cache
def bits_name(type_: Type) -> str:
    """What the kernels that only move values call a type."""
    return f"u{8 * type_.bytes}"


@dataclass(frozen=True)
class Code:
    """A whole program, with its registers allocated.

    Slot 0 of a frame points to the vector registers. The arguments come next, then the constants,
    which are given as their bits, and then all other scalars. `sites`, and the names of profiled
    `funcs`, are in the order of the numbers that the code reports for them.
    """

    body: list[Instruction | Label]
    arguments: int
    constants: list[int]
    slots: int
    vector_bytes: int
    sites: list[Site]
    funcs: tuple[str, ...]

    def assemble(self, kernels: Mapping[str, int]) -> array[int]:
        """The words that `_fast/vm.pyx` runs, given the address of each kernel."""
        header = [self.arguments, len(self.constants), self.slots, self.vector_bytes]
        words = array("Q", header + self.constants)
        first = len(words)
        for item in self.body:
            if type(item) is Instruction:
                start = len(words) - first
                words.append(kernels[item.name])
                words.fromlist(
                    [x.slot if type(x) is Register else _encode(x, start) for x in item.operands]
                )
        return words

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
    """A vector, or a label in the instruction at `start`."""
    if type(operand) is Address:
        slot, offset = operand.base.slot, operand.offset
    elif type(operand) is Label:
        slot, offset = 0, operand.position - start
    else:
        assert type(operand) is Temporary
        slot, offset = 0, operand.slot * VECTOR_PITCH
    return slot | (offset & 0xFFFFFFFF) << 32
