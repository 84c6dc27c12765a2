"""Code for scalar expressions, and what it shares with code for strips."""

from __future__ import annotations

import struct
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from pyhalide import ir
from pyhalide.codegen.types import scalar_name
from pyhalide.codegen.vm.builder import Builder
from pyhalide.codegen.vm.code import Address, Register, bits_name
from pyhalide.codegen.vm.division import without_division
from pyhalide.codegen.vm.scalarize import Scalarizer
from pyhalide.errors import RunError
from pyhalide.ir import INDEX, TRUE, Expr, Has, Memory, Op, Var

T = TypeVar("T")
# The making of one node's code. It yields each expression whose value it needs, and is sent that.
Steps = Generator[Expr, Any, T]

_NAMES: dict[type, str] = {
    ir.Add: "add", ir.Sub: "sub", ir.Mul: "mul", ir.Div: "div", ir.Mod: "mod", ir.Min: "min",
    ir.Max: "max", ir.EQ: "eq", ir.NE: "ne", ir.LT: "lt", ir.LE: "le", ir.And: "bitwise_and",
    ir.Or: "bitwise_or",
}  # fmt: skip
_OFFSETS = range(-(1 << 31), 1 << 31)


def drive(
    root: Expr,
    recall: Callable[[Expr], T | None],
    steps: Callable[[Expr], Steps[T]],
    remember: Callable[[Expr, T], None],
) -> T:
    """Runs `steps` for `root` and all that it asks for, on a stack of its own."""
    value = recall(root)
    stack = [(root, steps(root))] if value is None else []
    while stack:
        node, making = stack[-1]
        try:
            needed = making.send(value)
        except StopIteration as done:
            value = done.value
            remember(node, done.value)
            stack.pop()
        else:
            value = recall(needed)
            if value is None:
                stack.append((needed, steps(needed)))
    assert value is not None
    return value


def kernel_of(node: Expr) -> str:
    """The name, less its form, of the kernel that applies `node` to its children."""
    if isinstance(node, ir.Select):
        return f"select.{bits_name(node.type)}"
    if isinstance(node, ir.Cast):
        source = node.value.type
        exact = node.type.is_float or (source.is_float and node.type.bits >= 32)
        return (
            f"to_{scalar_name(node.type) if exact else bits_name(node.type)}.{scalar_name(source)}"
        )
    name = node.op.value if isinstance(node, ir.Intrinsic) else _NAMES.get(type(node))
    if name is None or not node.children:
        raise unsupported(node)
    return f"{name}.{scalar_name(node.children[0].type)}"


def unsupported(node: ir.Node) -> RunError:
    what = node.op.value if isinstance(node, ir.Intrinsic) else type(node).__name__
    return RunError(f"The vm engine runs only flat, lowered code, and has no {what} like this one.")


def terms_of(index: Expr) -> tuple[list[tuple[Expr, int]], int]:
    """The terms with their coefficients, and the constant, of an address of either type."""
    if isinstance(index, ir.Sum):
        return list(zip(index.terms, index.coefficients, strict=True)), index.constant
    if isinstance(index, ir.Const):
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
        self._pure: dict[Expr, Register] = {}
        self._read: dict[Expr, Register] = {}

    def bind(self, var: Var, register: Register) -> None:
        self._pure[var] = register

    def forget_reads(self) -> None:
        """Makes later loads read memory again."""
        self._read.clear()

    def value(self, expr: Expr) -> Register:
        return self._recall(expr) or drive(expr, self._recall, self._steps, self._remember)

    def address(self, memory: Memory, index: Expr) -> Address:
        """Where an element is. Elements a constant distance apart share their register."""
        terms, constant = terms_of(index)
        return self._locate(memory, [(self.value(term), k) for term, k in terms], constant)

    def respelled(self, node: Expr) -> Expr | None:
        """A cheaper or more basic expression with the same bits, if there is one."""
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

    def _locate(self, memory: Memory, terms: list[tuple[Register, int]], constant: int) -> Address:
        size = memory.type.bytes
        scaled = [(self.memories[memory], 1), *((term, factor * size) for term, factor in terms)]
        if constant * size in _OFFSETS:
            return Address(self.builder.sum(scaled), constant * size)
        return Address(self.builder.sum(scaled, constant * size), 0)

    def _recall(self, node: Expr) -> Register | None:
        register = (self._read if node.has & Has.LOAD else self._pure).get(node)
        return register if register and register.scope.is_open else None

    def _remember(self, node: Expr, register: Register) -> None:
        (self._read if node.has & Has.LOAD else self._pure)[node] = register

    def _steps(self, node: Expr) -> Steps[Register]:
        builder = self.builder
        if isinstance(node, ir.Const):
            return builder.constant(_bits(node))
        if isinstance(node, Var):
            raise RunError(f"The variable {node.name} is used where nothing binds it.")
        if isinstance(node, ir.Sum | ir.Load):
            pairs, constant = terms_of(node.index if isinstance(node, ir.Load) else node)
            terms = []
            for term, factor in pairs:
                terms.append(((yield term), factor))
            if isinstance(node, ir.Sum):
                return builder.sum(terms, constant)
            address = self._locate(node.memory, terms, constant)
            result = Register(builder.scope)
            if node.mask is TRUE:
                builder.emit(f"load.{bits_name(node.type)}", result, address)
            else:
                builder.emit(f"load_if.{bits_name(node.type)}", result, address, (yield node.mask))
            return result
        if simpler := self.respelled(node):
            same: Register = yield simpler
            return same
        name = f"{kernel_of(node)}.{'s' * len(node.children)}"
        if name not in builder.kernels:
            raise unsupported(node)
        operands = []
        for child in node.children:
            operands.append((yield child))
        return builder.compute(name, *operands)


def _bits(constant: ir.Const) -> int:
    if not constant.type.is_float:
        return int(constant.value)
    packed = struct.pack("<f" if scalar_name(constant.type) == "f32" else "<d", constant.value)
    return int.from_bytes(packed, "little")
