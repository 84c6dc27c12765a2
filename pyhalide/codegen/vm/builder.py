"""Collects instructions. Scalar arithmetic is done once, and outside every loop that it can be."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pyhalide.codegen.sites import ProfiledFuncs, Site
from pyhalide.codegen.vm.code import (
    VECTOR_PITCH,
    Code,
    Instruction,
    Label,
    Operand,
    Register,
    Scope,
    Temporary,
)
from pyhalide.codegen.vm.registers import allocate_registers, place_labels
from pyhalide.ir import Probe


class Builder:
    """The code so far. A scalar register is written by one instruction, or is a loop's own."""

    def __init__(self, kernels: Container[str], arguments: int, funcs: ProfiledFuncs) -> None:
        self.kernels, self.funcs = kernels, funcs
        self.sites: list[Site] = []
        self.most_values = 0
        self.scope = Scope(loops=0)
        self._scopes = [self.scope]
        self.arguments = [Register(self.scope, 1 + at) for at in range(arguments)]
        self.dropped: set[Instruction] = set()
        self.known: dict[Hashable, Register] = {}  # by the expression or the instruction
        self._constants: dict[int, Register] = {}
        self.zero = self.constant(0)

    def remember(self, key: Hashable, register: Register) -> None:
        """Puts a register in `known` for as long as it is valid."""
        self.known[key] = register
        register.scope.results.append(key)

    def constant(self, bits: int) -> Register:
        """A register that holds the low 64 of these bits."""
        bits &= (1 << 64) - 1
        if bits not in self._constants:
            slot = 1 + len(self.arguments) + len(self._constants)
            self._constants[bits] = Register(self._scopes[0], slot)
        return self._constants[bits]

    def emit(self, name: str, *operands: Operand) -> Instruction:
        for operand in operands:
            if type(operand) is Temporary:
                operand.mentions += 1
        instruction = Instruction(name, list(operands))
        self.scope.code.append(instruction)
        return instruction

    def place(self, label: Label) -> None:
        self.scope.code.append(label)

    def site(self, site: Site, values: Sequence[Register]) -> list[Register]:
        """The operands by which an instruction passes these values to the runtime."""
        self.sites.append(site)
        self.most_values = max(self.most_values, len(values))
        return [self.constant(len(self.sites) - 1), self.constant(len(values)), *values]

    def probe(self, probe: Probe) -> None:
        number = self.constant(self.funcs.number(probe.array))
        self.emit("mark" if probe.is_exact else "probe", number)

    def compute(self, name: str, *operands: Register) -> Register:
        """The result of a scalar instruction that is pure, and so may run early."""
        result = self.known.get(key := (name, operands))
        if result is None:
            loops = 0
            for operand in operands:
                if operand.scope.loops > loops:
                    loops = operand.scope.loops
            for scope in reversed(self._scopes):
                if scope.loops <= loops:
                    break
            result = Register(scope)
            self.remember(key, result)
            scope.code.append(Instruction(name, [result, *operands]))
        return result

    def sum(self, terms: Iterable[tuple[Register, int]], constant: int = 0) -> Register:
        """`constant` plus each index times its coefficient, adding the outermost ones first."""
        total = self.constant(constant)
        pending = [term for term in terms if term[0] is not self.zero]
        pending.sort(key=lambda term: (term[0].scope.loops, term[1] != 1))
        if total is self.zero and pending and pending[0][1] == 1:
            total, _ = pending.pop(0)
        while pending:
            a, k = pending.pop(0)
            if pending and pending[0][0].scope.loops == a.scope.loops:
                b, m = pending.pop(0)
                total = self.compute("sum2", total, a, self.constant(k), b, self.constant(m))
            else:
                total = self.compute("sum1", total, a, self.constant(k))
        return total

    @contextmanager
    def nested(self, is_loop: bool) -> Iterator[Scope]:
        """A scope that `append` adds to this one later, behind whatever was hoisted out of it."""
        outer, self.scope = self.scope, Scope(self.scope.loops + is_loop)
        self._scopes.append(self.scope)
        yield self.scope
        for key in self._scopes.pop().results:
            self.known.pop(key, None)
        self.scope = outer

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
        # Values reach the runtime through some room behind the vector registers.
        vector_bytes = temporaries * VECTOR_PITCH + 8 * self.most_values
        constants = [*self._constants]
        return Code(
            body, len(self.arguments), constants, slots, vector_bytes, self.sites, self.funcs.names
        )
