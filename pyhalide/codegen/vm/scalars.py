"""Code for scalar expressions, and what it shares with code for strips."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import Any

from pyhalide import ir
from pyhalide.codegen.sites import Site, passed
from pyhalide.codegen.types import scalar_name
from pyhalide.codegen.vm.builder import Builder
from pyhalide.codegen.vm.code import Address, Register, bits_name
from pyhalide.codegen.vm.division import without_division
from pyhalide.codegen.vm.scalarize import Scalarizer
from pyhalide.errors import RunError
from pyhalide.ir import INDEX, TRUE, Expr, Has, Memory, Op, Var

_NAMES: dict[type, str] = {
    ir.Add: "add", ir.Sub: "sub", ir.Mul: "mul", ir.Div: "div", ir.Mod: "mod", ir.Min: "min",
    ir.Max: "max", ir.EQ: "eq", ir.NE: "ne", ir.LT: "lt", ir.LE: "le", ir.And: "bitwise_and",
    ir.Or: "bitwise_or",
}  # fmt: skip
_RESPELLED = frozenset((ir.Reinterpret, ir.Not, ir.Intrinsic, ir.Cast, ir.Div, ir.Mod, ir.Shuffle))
_OFFSETS = range(-(1 << 31), 1 << 31)


def kernel_of(node: Expr) -> str:
    """The name, less its form, of the kernel that applies `node` to its children."""
    if name := _NAMES.get(type(node)):
        return f"{name}.{scalar_name(node.children[0].type)}"
    if isinstance(node, ir.Select):
        return f"select.{bits_name(node.type)}"
    if isinstance(node, ir.Cast):
        source = node.value.type
        exact = node.type.is_float or (source.is_float and node.type.bits >= 32)
        return (
            f"to_{scalar_name(node.type) if exact else bits_name(node.type)}.{scalar_name(source)}"
        )
    if not (isinstance(node, ir.Intrinsic) and node.children):
        raise unsupported(node)
    return f"{node.op.value}.{scalar_name(node.children[0].type)}"


def unsupported(node: ir.Node) -> RunError:
    what = node.op.value if isinstance(node, ir.Intrinsic) else type(node).__name__
    return RunError(f"The vm engine runs only flat, lowered code, and has no {what} like this one.")


def as_slot(value: Expr) -> Expr:
    """A scalar in 64 bits, as the runtime takes it."""
    return ir.Cast(ir.FLOAT64 if value.type.is_float else ir.INT64, value)


def terms_of(index: Expr) -> tuple[list[tuple[Expr, int]], int]:
    """The terms with their coefficients, and the constant, of an address of either type."""
    if type(index) is ir.Sum:
        return list(zip(index.terms, index.coefficients, strict=True)), index.constant
    if type(index) is ir.Const:
        return [], index.value
    return [(index if index.type is INDEX else ir.Cast(INDEX, index), 1)], 0


def sum_of(terms: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The inverse of `terms_of`."""
    pairs = list(terms)
    if not pairs:
        return ir.const(INDEX, constant)
    if len(pairs) == 1 and pairs[0][1] == 1 and not constant:
        return pairs[0][0]
    return ir.Sum(tuple(term for term, _ in pairs), tuple(factor for _, factor in pairs), constant)


class Scalars:
    """Puts scalar expressions in registers."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.memories: dict[Memory, Register] = {}
        self.scalarizer = Scalarizer()
        self._known = builder.known
        self._reads: list[Expr] = []
        self._simpler: dict[Expr, Expr] = {}

    def bind(self, var: Var, register: Register) -> None:
        self.builder.remember(var, register)

    def forget_reads(self) -> None:
        """Makes later loads read memory again."""
        while self._reads:
            self._known.pop(self._reads.pop(), None)

    def value(self, expr: Expr) -> Register:
        known = self._known
        if expr not in known:
            for node in ir.postorder(expr, done=known, beneath=self._operands):
                self.builder.remember(node, self._compute(node))
                if node.has & Has.LOAD:
                    self._reads.append(node)
        return known[expr]

    def site(self, site: Site) -> list[Register]:
        """The operands by which an instruction passes a site's values to the runtime."""
        values = [
            self.memories[part] if isinstance(part, Memory) else self.value(as_slot(part))
            for part in passed(site)
        ]
        return self.builder.site(site, values)

    def address(self, memory: Memory, index: Expr) -> Address:
        """Where an element is. Elements a constant distance apart share their register."""
        (terms, constant), size = terms_of(index), memory.type.bytes
        scaled = [(self.memories[memory], 1)] + [(self.value(term), k * size) for term, k in terms]
        if constant * size in _OFFSETS:
            return Address(self.builder.sum(scaled), constant * size)
        return Address(self.builder.sum(scaled, constant * size), 0)

    def respelled(self, node: Expr) -> Expr | None:
        """A cheaper or more basic expression with the same bits, if there is one."""
        if type(node) not in _RESPELLED:
            return None
        match node:
            case ir.Reinterpret(_, value):
                return value
            case ir.Not(a):
                return ir.EQ(a, ir.FALSE)
            case ir.Intrinsic(type_, Op.BITWISE_NOT, (a,)):
                return ir.Intrinsic(type_, Op.BITWISE_XOR, (a, ir.const(type_, -1)))
            case ir.Intrinsic(_, Op.ABS, (a,)) if a.type.is_integer and not a.type.is_signed:
                return a
            case ir.Cast(type_, value) if type_.is_bool and not value.type.is_bool:
                low_bit = (ir.Cast(ir.UINT8, value), ir.const(ir.UINT8, 1))
                return ir.Intrinsic(ir.UINT8, Op.BITWISE_AND, low_bit)
            case ir.Cast(type_, value):
                integers = type_.is_integer and value.type.is_integer
                same_bits = type_ is value.type or (integers and type_.bytes == value.type.bytes)
                return value if same_bits else None
            case ir.Div() | ir.Mod():
                return without_division(node)
            case ir.Shuffle():
                return self.scalarizer.lanes(node)[0]
        return None

    def _operands(self, node: Any) -> Sequence[Expr]:
        """The expressions whose registers `_compute` takes."""
        if type(node) is ir.Load:
            return [*(term for term, _ in terms_of(node.index)[0]), node.mask]
        if simpler := self.respelled(node):
            self._simpler[node] = simpler
            return (simpler,)
        children: Sequence[Expr] = node.children
        return children

    def _compute(self, node: Expr) -> Register:
        builder, known = self.builder, self._known
        if type(node) is ir.Sum:
            terms = zip(map(known.__getitem__, node.terms), node.coefficients, strict=True)
            return builder.sum(terms, node.constant)
        if type(node) is ir.Const:
            return builder.constant(_bits(node))
        if type(node) is ir.Load:
            result, address = Register(builder.scope), self.address(node.memory, node.index)
            if node.mask is TRUE:
                builder.emit(f"load.{bits_name(node.type)}", result, address)
            else:
                builder.emit(f"load_if.{bits_name(node.type)}", result, address, known[node.mask])
            return result
        if type(node) is ir.Query:
            return builder.compute("act", *self.site(node))
        if type(node) is Var:
            raise RunError(f"The variable {node.name} is used where nothing binds it.")
        if node in self._simpler:
            return known[self._simpler[node]]
        name = f"{kernel_of(node)}.{'s' * len(node.children)}"
        if name not in builder.kernels:
            raise unsupported(node)
        return builder.compute(name, *map(known.__getitem__, node.children))


def _bits(constant: ir.Const) -> int:
    if not constant.type.is_float:
        return int(constant.value)
    packed = struct.pack("<f" if scalar_name(constant.type) == "f32" else "<d", constant.value)
    return int.from_bytes(packed, "little")
