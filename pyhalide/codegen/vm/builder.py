"""Collects instructions. Scalar arithmetic is done once, and outside every loop that it can be."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby

from pyhalide.codegen.vm.code import Code, Instruction, Label, Operand, Register, Scope, Temporary
from pyhalide.codegen.vm.registers import allocate_registers, place_labels
from pyhalide.ir import Allocate, AssertStmt


class Builder:
    """The code so far. A scalar register is written by one instruction, or is a loop's own."""

    def __init__(self, kernels: Container[str], arguments: int) -> None:
        self.kernels = kernels
        self.sites: list[AssertStmt | Allocate] = []
        self._scopes = [Scope(loops=0)]
        self.arguments = [Register(self.scope, 1 + at) for at in range(arguments)]
        self.dropped: set[Instruction] = set()
        self._constants: dict[int, Register] = {}
        self._computed: dict[tuple[str, tuple[Register, ...]], Register] = {}

    @property
    def scope(self) -> Scope:
        return self._scopes[-1]

    def constant(self, bits: int) -> Register:
        """A register that holds the low 64 of these bits."""
        bits &= (1 << 64) - 1
        if bits not in self._constants:
            slot = 1 + len(self.arguments) + len(self._constants)
            self._constants[bits] = Register(self._scopes[0], slot)
        return self._constants[bits]

    def emit(self, name: str, *operands: Operand) -> Instruction:
        for operand in operands:
            if isinstance(operand, Temporary):
                operand.mentions += 1
        instruction = Instruction(name, list(operands))
        self.scope.code.append(instruction)
        return instruction

    def place(self, label: Label) -> None:
        self.scope.code.append(label)

    def compute(self, name: str, *operands: Register) -> Register:
        """The result of a scalar instruction that depends only on its operands, and cannot trap."""
        result = self._computed.get((name, operands))
        if result is None or not result.scope.is_open:
            loops = max(operand.scope.loops for operand in operands)
            scope = next(scope for scope in reversed(self._scopes) if scope.loops <= loops)
            result = self._computed[name, operands] = Register(scope)
            scope.code.append(Instruction(name, [result, *operands]))
        return result

    def sum(self, terms: Iterable[tuple[Register, int]], constant: int = 0) -> Register:
        """`constant` plus each index times its coefficient, adding the outermost ones first."""
        zero, total = self.constant(0), self.constant(constant)
        ordered = [term for term in terms if term[0] is not zero]
        ordered.sort(key=lambda term: (term[0].scope.loops, term[1] != 1))
        if total is zero and ordered and ordered[0][1] == 1:
            total, _ = ordered.pop(0)
        for _, group in groupby(ordered, key=lambda term: term[0].scope.loops):
            operands = [part for term, factor in group for part in (term, self.constant(factor))]
            for at in range(0, len(operands), 4):
                pairs = operands[at : at + 4]
                total = self.compute(f"sum{len(pairs) // 2}", total, *pairs)
        return total

    @contextmanager
    def nested(self, is_loop: bool) -> Iterator[Scope]:
        """A scope that `append` adds to this one later, behind whatever was hoisted out of it."""
        self._scopes.append(Scope(self.scope.loops + is_loop))
        yield self.scope
        self._scopes.pop().is_open = False

    def append(self, inner: Scope) -> None:
        self.scope.code += inner.code

    @contextmanager
    def skipped(self, name: str, *operands: Operand) -> Iterator[None]:
        """Code that an instruction may jump over. A label after it is added to the operands."""
        with self.nested(is_loop=False) as inner:
            yield
        after = Label()
        self.emit(name, *operands, after)
        self.append(inner)
        self.place(after)

    def finish(self) -> Code:
        self.emit("halt")
        body = [item for item in self.scope.code if item not in self.dropped]
        place_labels(body)
        reserved = 1 + len(self.arguments) + len(self._constants)
        slots, temporaries = allocate_registers(body, reserved)
        return Code(body, len(self.arguments), [*self._constants], slots, temporaries, self.sites)
